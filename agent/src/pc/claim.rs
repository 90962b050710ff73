//! Keeps two Warplight processes from going for one GPU's counters at once.
//!
//! CUPTI takes the counters at a context's first launch. Processes that start together would all
//! find them free before that, and each loser's CUPTI would shut down, tracing and all.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::ptr;

use super::refusal::Refusal;

/// A lock on a file, kept alive by a mapping. Unlike a descriptor, the host cannot close that, and
/// its children do not inherit it.
pub struct Claim {
    mapping: usize,
}

impl Claim {
    /// Where no file can be locked, there is no claim and no refusal.
    pub fn take(uuid: [u8; 16]) -> Result<Option<Self>, Refusal> {
        match open(uuid).and_then(|file| Self::lock(&file)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Refusal::Claimed),
            outcome => Ok(outcome.ok()),
        }
    }

    fn lock(file: &File) -> io::Result<Self> {
        let file = file.as_raw_fd();
        // SAFETY: the descriptor is open, and the mapping is new and never touched.
        unsafe {
            if libc::flock(file, libc::LOCK_EX | libc::LOCK_NB) != 0 {
                return Err(io::Error::last_os_error());
            }
            let mapping = libc::mmap(
                ptr::null_mut(),
                1,
                libc::PROT_NONE,
                libc::MAP_SHARED,
                file,
                0,
            );
            if mapping == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(mapping, 1, libc::MADV_DONTFORK);
            Ok(Self {
                mapping: mapping.expose_provenance(),
            })
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.mapping), 1) };
    }
}

/// The file may be another user's, so it is only read, and is made only if it is missing.
fn open(uuid: [u8; 16]) -> io::Result<File> {
    let name = format!("warplight-gpu-{:032x}.lock", u128::from_be_bytes(uuid));
    let path = std::env::temp_dir().join(name);
    let mut options = OpenOptions::new();
    // Whoever comes second fails here, and needs only the file.
    if let Ok(made) = options.clone().write(true).create_new(true).open(&path) {
        // It outlives us, and our umask must not keep other users from ever locking it.
        let _ = made.set_permissions(Permissions::from_mode(0o444));
    }
    options.read(true);
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options.open(path)
}
