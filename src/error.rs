//! Why a command could not do its job. Every error ends in one line and exit status 2.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Input { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Output { path: PathBuf, cause: String },
    /// A closed pipe is not reported.
    #[error("cannot write to standard output: {0}")]
    Stdout(io::Error),
    /// The text names the cause and the remedy.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn input(path: &Path, cause: impl Display) -> Self {
        Self::Input {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub fn output(path: &Path, cause: impl Display) -> Self {
        Self::Output {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}
