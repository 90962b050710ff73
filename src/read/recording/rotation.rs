//! How a reader learns that a collector has deleted files.
//!
//! The files that are left cannot show it: a process may have lost all of its own, and one that
//! began before its collector lacks its first segments too. So the collector leaves a marker, which
//! holds the time of the last write to any file that it deleted, in nanoseconds since 1970.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub const MARKER: &str = ".rotated";
const MAX_MARKER_BYTES: u64 = 64;

pub fn mark(directory: &Path, time_ns: u64) -> io::Result<()> {
    if marked(directory) < Some(time_ns) {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(file, "{time_ns}")?;
        file.persist(directory.join(MARKER))?;
    }
    Ok(())
}

pub fn marked(directory: &Path) -> Option<u64> {
    let path = directory.join(MARKER);
    // Opening a pipe would block.
    let file = path.is_file().then(|| File::open(&path))?.ok()?;
    let text = io::read_to_string(file.take(MAX_MARKER_BYTES)).ok()?;
    text.trim().parse().ok()
}
