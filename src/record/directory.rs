//! The directory of a new recording. An earlier recording is never overwritten or added to.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use warplight_proto::FILE_EXTENSION;

use crate::error::{Error, Result};

pub struct Directory {
    /// Absolute, because the program may change its working directory.
    path: PathBuf,
    created: bool,
    /// Locked, so that two commands that start together do not both find it empty.
    handle: File,
}

impl Directory {
    /// `wanted`, or else a fresh directory in the current one.
    pub fn claim(wanted: Option<&Path>) -> Result<Self> {
        let (path, created) = match wanted {
            Some(path) => (path.to_owned(), create_if_absent(path)?),
            None => (create_fresh()?, true),
        };
        let unusable = |cause| Error::output(&path, cause);
        let directory = Self {
            path: std::path::absolute(&path).map_err(unusable)?,
            created,
            handle: File::open(&path).map_err(unusable)?,
        };
        let refusal = if directory.is_locked_by_another() {
            "is being recorded into"
        } else if directory.holds_recording() {
            "already holds a recording"
        } else {
            tempfile::tempfile_in(&path).map_err(unusable)?;
            return Ok(directory);
        };
        let path = path.display();
        Err(Error::Refused(format!(
            "{path} {refusal}; choose another directory"
        )))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn holds_recording(&self) -> bool {
        let mut entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension() == Some(FILE_EXTENSION.as_ref()))
    }

    /// Removes it if this command made it and it is still empty.
    pub fn remove_if_unused(self) {
        if self.created {
            let _ = fs::remove_dir(&self.path);
        }
    }

    /// Takes the lock if it is free. A file system without locks counts as free.
    fn is_locked_by_another(&self) -> bool {
        // SAFETY: the descriptor is open for as long as `self` lives.
        let outcome =
            unsafe { libc::flock(self.handle.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
        outcome != 0 && io::Error::last_os_error().kind() == ErrorKind::WouldBlock
    }
}

fn create_if_absent(path: &Path) -> Result<bool> {
    let absent = !path.exists();
    fs::create_dir_all(path).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::output(path, "it exists and is not a directory"),
        _ => Error::output(path, cause),
    })?;
    Ok(absent)
}

fn create_fresh() -> Result<PathBuf> {
    let mut number = 1_u64;
    loop {
        let path = PathBuf::from(format!("warplight-{number}"));
        match fs::create_dir(&path) {
            Ok(()) => return Ok(path),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(cause) => {
                let cause = format!("{cause}; name another directory with -o");
                return Err(Error::output(&path, cause));
            }
        }
    }
}
