//! Tells inputs apart by their content.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

/// Enough to get past the blank lines before a JSON document.
const HEAD_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A directory, or one file of it.
    Recording,
    NsysExport,
    /// A `.nsys-rep` file.
    NsysReport,
    Kineto,
}

pub fn detect(path: &Path) -> Result<Format> {
    let metadata = path.metadata().map_err(|cause| Error::input(path, cause))?;
    if metadata.is_dir() {
        return Ok(Format::Recording);
    }
    if !metadata.is_file() {
        let cause = "it is a pipe or a device; save the profile to a file first";
        return Err(Error::input(path, cause));
    }
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(|cause| Error::input(path, cause))?;
    if head.is_empty() {
        return Err(Error::input(path, "the file is empty"));
    }
    if head.starts_with(&warplight_proto::MAGIC) {
        return Ok(Format::Recording);
    }
    if head.starts_with(b"SQLite format 3\0") {
        return Ok(Format::NsysExport);
    }
    if head.starts_with(b"NVIDIA Tegra Profiler Report") {
        return Ok(Format::NsysReport);
    }
    if super::kineto::recognises(&head) {
        return Ok(Format::Kineto);
    }
    Err(Error::input(
        path,
        "it is not a Warplight recording, an nsys SQLite export or a Kineto trace",
    ))
}
