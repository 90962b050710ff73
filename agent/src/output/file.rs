//! A process's files in a recording.
//!
//! The file is opened for each write. No descriptor of ours then lies about for the host to close
//! and reuse, or for its children to inherit.

use std::collections::VecDeque;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use warplight_proto::v1::{Ending, Frame};
use warplight_proto::{FILE_EXTENSION, encode_frame, stream_header};

use super::writer::Destination;

/// Under a size cap, a file ends with the segment that takes it past this share of the cap.
const FILES_IN_CAP: u64 = 8;

pub struct FileDestination {
    directory: PathBuf,
    stem: String,
    max_bytes: u64,
    number: u64,
    /// 0 until the file exists with its header.
    file_bytes: u64,
    /// The number and size of each earlier file that is kept, oldest first.
    earlier: VecDeque<(u64, u64)>,
}

impl FileDestination {
    pub fn new(directory: PathBuf, stem: String, max_bytes: Option<u64>) -> Self {
        Self {
            directory,
            stem,
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            number: 0,
            file_bytes: 0,
            earlier: VecDeque::new(),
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

    /// The header and the frame go in one write, since a file without a frame cannot be read.
    fn create(&mut self, frame: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let (path, bytes) = (self.path(self.number), [&stream_header(), frame].concat());
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let written = options.open(&path)?.write_all(&bytes);
        written.inspect_err(|_| drop(fs::remove_file(&path)))?;
        self.file_bytes = bytes.len() as u64;
        Ok(())
    }

    fn append(&mut self, frame: &[u8]) -> io::Result<()> {
        let opened = OpenOptions::new().append(true).open(self.path(self.number));
        let mut file = opened.inspect_err(|error| {
            if error.kind() == ErrorKind::NotFound {
                self.file_bytes = 0;
            }
        })?;
        let written = file.write_all(frame);
        // A write that fails may have left part of the frame.
        self.file_bytes = self.file_bytes.max(file.stream_position().unwrap_or(0));
        written
    }

    fn rotate(&mut self) {
        // The next file is readable whether or not this works.
        let _ = self.append(&encode_frame(&Frame {
            ending: Ending::Rotated.into(),
            ..Frame::default()
        }));
        self.earlier.push_back((self.number, self.file_bytes));
        (self.number, self.file_bytes) = (self.number + 1, 0);
    }

    fn make_room(&mut self, bytes: usize) {
        let current = self.file_bytes + (stream_header().len() + bytes) as u64;
        while current + self.earlier.iter().map(|&(_, size)| size).sum::<u64>() > self.max_bytes
            && let Some((oldest, _)) = self.earlier.pop_front()
        {
            // Somebody may have collected it already.
            let _ = fs::remove_file(self.path(oldest));
        }
    }
}

impl Destination for FileDestination {
    fn open(&mut self, description: &[u8]) -> io::Result<()> {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self.create(description) {
            // There may be room later, and the first write that fails is reported.
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn write(&mut self, frame: &[u8], starts_segment: bool) -> io::Result<()> {
        if starts_segment && self.wants_new_segment() {
            self.rotate();
        }
        self.make_room(frame.len());
        match self.file_bytes {
            0 if starts_segment => self.create(frame),
            _ => self.append(frame),
        }
    }

    fn wants_new_segment(&self) -> bool {
        self.file_bytes >= self.max_bytes / FILES_IN_CAP
    }

    fn explain(&self, error: &io::Error) -> String {
        format!(
            "cannot write to {}: {error}; set WARPLIGHT_OUTPUT to a writable directory with free space",
            self.directory.display()
        )
    }
}
