//! The input of an export, as the user's filters narrow it.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::filter::Filter;
use crate::model::{Profile, Sink};

#[derive(clap::Args)]
pub struct Source {
    /// A recording or one file of it, an nsys SQLite export, or a Kineto trace
    input: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

impl Source {
    pub fn path(&self) -> &Path {
        &self.input
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn read(&self, sink: &mut dyn Sink) -> Result<Profile> {
        self.filter.read(&self.input, sink)
    }
}
