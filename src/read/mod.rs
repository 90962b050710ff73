//! Turns any input into the [`crate::model`].
//!
//! A format is a variant in `detect.rs` and a function
//! `read(&Path, &mut Profile, &mut dyn Sink, &Progress) -> Result<()>`. The profile's catalog may
//! hold the entries of an earlier pass, so a reader must not assume that it starts empty.

mod detect;
mod kineto;
mod launches;
mod nsys;
mod progress;
mod recording;

use std::path::Path;

use crate::error::Result;
use crate::model::{Catalog, Profile, Sink};
use crate::terminal;
use detect::{Format, detect};
pub use progress::Progress;
pub use recording::{FrameDecoder, rotation};

/// Hands the events of `path` to `sink`, and prints any warnings.
pub fn read(path: &Path, sink: &mut dyn Sink) -> Result<Profile> {
    let profile = read_again(path, Catalog::default(), sink)?;
    for warning in &profile.warnings {
        terminal::note(format_args!("warning: {warning}"));
    }
    Ok(profile)
}

/// A further pass, which prints no warnings. Ids from the pass that filled `catalog` stay valid,
/// and its names are final from the first event on. An event may get other ids than before, and a
/// recording that is still being written may have grown.
pub fn read_again(path: &Path, catalog: Catalog, sink: &mut dyn Sink) -> Result<Profile> {
    let mut profile = Profile {
        catalog,
        ..Profile::default()
    };
    let progress = Progress::new();
    match detect(path)? {
        Format::Recording => recording::read(path, &mut profile, sink, &progress)?,
        Format::NsysExport => nsys::read_export(path, &mut profile, sink, &progress)?,
        Format::NsysReport => nsys::read_report(path, &mut profile, sink, &progress)?,
        Format::Kineto => kineto::read(path, &mut profile, sink, &progress)?,
    }
    Ok(profile)
}
