//! A process's files in a recording.
//!
//! The file is opened for each write. No descriptor of ours then lies about for the host to close
//! and reuse, or for its children to inherit.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use warplight_proto::v1::{Ending, Frame};
use warplight_proto::{FILE_EXTENSION, encode_frame, stream_header};

use super::writer::Destination;

/// Under a size cap, this many files share it.
const KEPT_FILES: u64 = 8;

pub struct FileDestination {
    directory: PathBuf,
    stem: String,
    max_file_bytes: Option<u64>,
    number: u64,
    /// 0 until the file exists with its header.
    file_bytes: u64,
}

impl FileDestination {
    pub fn new(directory: PathBuf, stem: String, max_bytes: Option<u64>) -> Self {
        // One share is slack, as a file ends only where a segment does.
        let max_file_bytes = max_bytes.map(|bytes| bytes / (KEPT_FILES + 1));
        Self {
            directory,
            stem,
            max_file_bytes,
            number: 0,
            file_bytes: 0,
        }
    }

    fn path(&self, number: u64) -> PathBuf {
        let suffix = if number == 0 {
            String::new()
        } else {
            format!("_{number:06}")
        };
        self.directory
            .join(format!("{}{suffix}.{FILE_EXTENSION}", self.stem))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let opened = OpenOptions::new().append(true).open(self.path(self.number));
        if opened
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
        {
            self.file_bytes = 0;
        }
        opened?.write_all(bytes)?;
        self.file_bytes += bytes.len() as u64;
        Ok(())
    }

    fn rotate(&mut self) {
        // The next file is readable whether or not either of these works.
        let _ = self.append(&encode_frame(&Frame {
            ending: Ending::Rotated.into(),
            ..Frame::default()
        }));
        (self.number, self.file_bytes) = (self.number + 1, 0);
        let _ = self
            .number
            .checked_sub(KEPT_FILES)
            .map(|oldest| fs::remove_file(self.path(oldest)));
    }
}

impl Destination for FileDestination {
    fn open(&mut self) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let path = self.path(self.number);
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        self.append(&stream_header())
            .inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn write(&mut self, frame: &[u8], starts_segment: bool) -> io::Result<()> {
        if starts_segment && self.wants_new_segment() {
            self.rotate();
        }
        if self.file_bytes == 0 {
            self.open()?;
        }
        self.append(frame)
    }

    fn wants_new_segment(&self) -> bool {
        self.max_file_bytes
            .is_some_and(|max| self.file_bytes >= max)
    }

    fn explain(&self, error: &io::Error) -> String {
        format!(
            "cannot write to {}: {error}; set WARPLIGHT_OUTPUT to a writable directory with free space",
            self.directory.display()
        )
    }
}
