//! Rotating recordings. A file holds whole segments of one connection, so any can be deleted.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use warplight_proto::{FILE_EXTENSION, FrameReader, stream_header};

use super::client::SegmentStart;
use super::{lock, unix_ns};
use crate::error::{Error, Result};
use crate::read::rotation;
use crate::terminal;

const PREFIX: &str = "collected-";
/// A file ends with the first segment that takes it past either of these.
const MAX_FILE_AGE: Duration = Duration::from_secs(300);
const MAX_FILE_BYTES: u64 = 16 << 20;

pub struct Store {
    directory: PathBuf,
    max_bytes: u64,
    /// Set if the directory is temporary.
    max_age: Option<Duration>,
    state: Mutex<State>,
}

/// The time at which a file was made, which is all of its name that varies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FileId(u64);

#[derive(Default)]
struct State {
    files: BTreeMap<FileId, Entry>,
    bytes: u64,
    open_files: u64,
    unwritten_frames: u64,
    is_failing: bool,
}

struct Entry {
    bytes: u64,
    written: SystemTime,
    is_open: bool,
    /// Unknown for an earlier collector's file.
    process_start_ns: Option<u64>,
}

/// Writes one connection's frames.
pub struct Recorder<'a> {
    store: &'a Store,
    current: Option<OpenFile>,
}

struct OpenFile {
    id: FileId,
    file: File,
    bytes: u64,
    opened: Instant,
}

impl Store {
    /// An earlier collector's files count towards the limit, unless it is still writing them.
    pub fn open(directory: &Path, max_bytes: u64) -> Result<Self> {
        let mut store = Self {
            directory: directory.to_owned(),
            max_bytes,
            max_age: None,
            state: Mutex::default(),
        };
        let state = store
            .take_stock()
            .map_err(|it| Error::output(directory, it))?;
        store.state = Mutex::new(state);
        Ok(store)
    }

    pub fn temporary(max_bytes: u64, max_age: Duration) -> Result<Self> {
        let mut store = Self::open(&private_directory()?.keep(), max_bytes)?;
        store.max_age = Some(max_age);
        Ok(store)
    }

    pub fn recorder(&self) -> Recorder<'_> {
        Recorder {
            store: self,
            current: None,
        }
    }

    /// Each file written since then, and when its process started.
    pub fn files_since(&self, since: SystemTime) -> Vec<(PathBuf, u64)> {
        let state = lock(&self.state);
        let recent = state.files.iter().filter(|(_, it)| it.written >= since);
        let recent: Vec<_> = recent
            .map(|(&id, it)| (self.path(id), it.process_start_ns))
            .collect();
        drop(state);
        let recent = recent.into_iter().filter_map(|(path, start_ns)| {
            let start_ns = start_ns.or_else(|| read_process_start(&path))?;
            Some((path, start_ns))
        });
        recent.collect()
    }

    /// The marker of rotation, if that has deleted anything written since then.
    pub fn marker_since(&self, since: SystemTime) -> Option<PathBuf> {
        let is_cut = rotation::marked(&self.directory) >= Some(unix_ns(since));
        is_cut.then(|| self.directory.join(rotation::MARKER))
    }

    pub fn is_failing(&self) -> bool {
        lock(&self.state).is_failing
    }

    pub fn unwritten_frames(&self) -> u64 {
        lock(&self.state).unwritten_frames
    }

    /// Removes a temporary directory.
    pub fn close(&self) {
        if self.max_age.is_some() {
            let _ = fs::remove_dir_all(&self.directory);
        }
    }

    fn path(&self, id: FileId) -> PathBuf {
        self.directory
            .join(format!("{PREFIX}{}.{FILE_EXTENSION}", id.0))
    }

    fn take_stock(&self) -> io::Result<State> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.directory)?;
        tempfile::tempfile_in(&self.directory)?;
        let mut state = State::default();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            let stem = path.file_stem().and_then(|it| it.to_str());
            let id = stem.and_then(|it| it.strip_prefix(PREFIX)?.parse().ok().map(FileId));
            if let Some(id) = id.filter(|&id| self.path(id) == path && !is_being_written(&path))
                && let Ok(file) = fs::metadata(path)
            {
                state.bytes += file.len();
                let entry = Entry {
                    bytes: file.len(),
                    written: file.modified()?,
                    is_open: false,
                    process_start_ns: None,
                };
                state.files.insert(id, entry);
            }
        }
        Ok(state)
    }

    fn create(&self, start: SegmentStart) -> io::Result<OpenFile> {
        let mut state = lock(&self.state);
        let after_last = state
            .files
            .last_key_value()
            .map_or(0, |(id, _)| id.0.saturating_add(1));
        let id = FileId(unix_ns(SystemTime::now()).max(after_last));
        let mut options = File::options();
        let file = options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.path(id))?;
        // For `is_being_written`. A file system without locks still records.
        let _ = try_lock(&file, libc::LOCK_EX);
        let entry = Entry {
            bytes: 0,
            written: SystemTime::UNIX_EPOCH,
            is_open: true,
            process_start_ns: Some(start.process_start_ns),
        };
        state.files.insert(id, entry);
        state.open_files += 1;
        Ok(OpenFile {
            id,
            file,
            bytes: 0,
            opened: Instant::now(),
        })
    }

    /// Open files cannot be deleted, so together they stay a small part of the limit.
    fn is_full(&self, file: &OpenFile) -> bool {
        let share = self.max_bytes / (4 * lock(&self.state).open_files.max(1));
        file.bytes >= share.min(MAX_FILE_BYTES) || file.opened.elapsed() >= MAX_FILE_AGE
    }

    fn append(&self, file: &mut OpenFile, frame: &[u8]) -> io::Result<()> {
        let with_header = (file.bytes == 0).then(|| [&stream_header(), frame].concat());
        let bytes = with_header.as_deref().unwrap_or(frame);
        file.file.write_all(bytes)?;
        file.bytes += bytes.len() as u64;
        let mut state = lock(&self.state);
        state.is_failing = false;
        state.bytes += bytes.len() as u64;
        if let Some(entry) = state.files.get_mut(&file.id) {
            (entry.bytes, entry.written) = (file.bytes, SystemTime::now());
        }
        self.trim(&mut state);
        Ok(())
    }

    fn trim(&self, state: &mut State) {
        let mut deleted_until = None;
        while let Some((&id, oldest)) = state.files.iter().find(|(_, it)| !it.is_open) {
            let age = oldest.written.elapsed().unwrap_or_default();
            if state.bytes <= self.max_bytes && self.max_age.is_none_or(|limit| age < limit) {
                break;
            }
            state.bytes -= oldest.bytes;
            deleted_until = deleted_until.max(Some(oldest.written));
            state.files.remove(&id);
            // Someone may have moved it away.
            let _ = fs::remove_file(self.path(id));
        }
        if let Some(time) = deleted_until {
            // What fails this fails the recordings too, and is reported there.
            let _ = rotation::mark(&self.directory, unix_ns(time));
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}

impl Recorder<'_> {
    /// After a failure, the rest of the segment is counted and not written.
    pub fn write(&mut self, frame: &[u8], start: Option<SegmentStart>) {
        if let Err(cause) = self.try_write(frame, start) {
            self.close_file();
            let mut state = lock(&self.store.state);
            state.unwritten_frames += 1;
            if let Some(cause) = cause
                && !std::mem::replace(&mut state.is_failing, true)
            {
                terminal::note(Error::output(&self.store.directory, cause));
            }
        }
    }

    /// The error is `None` if an earlier one is the cause.
    fn try_write(
        &mut self,
        frame: &[u8],
        start: Option<SegmentStart>,
    ) -> std::result::Result<(), Option<io::Error>> {
        if let Some(start) = start
            && self
                .current
                .as_ref()
                .is_none_or(|it| self.store.is_full(it))
        {
            self.close_file();
            self.current = Some(self.store.create(start)?);
        }
        Ok(self
            .store
            .append(self.current.as_mut().ok_or(None)?, frame)?)
    }

    fn close_file(&mut self) {
        if let Some(file) = self.current.take() {
            let mut state = lock(&self.store.state);
            state.open_files -= 1;
            if file.bytes == 0 {
                // A full disk would otherwise gain an unreadable file with every segment.
                state.files.remove(&file.id);
                let _ = fs::remove_file(self.store.path(file.id));
            } else if let Some(entry) = state.files.get_mut(&file.id) {
                entry.is_open = false;
            }
        }
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.close_file();
    }
}

pub fn private_directory() -> Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("warplight-")
        .permissions(fs::Permissions::from_mode(0o700));
    builder
        .tempdir()
        .map_err(|cause| Error::output(&std::env::temp_dir(), cause))
}

fn is_being_written(path: &Path) -> bool {
    let locked = File::open(path).and_then(|file| try_lock(&file, libc::LOCK_SH));
    locked.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
}

fn try_lock(file: &File, kind: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open for as long as `file` is.
    match unsafe { libc::flock(file.as_raw_fd(), kind | libc::LOCK_NB) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn read_process_start(path: &Path) -> Option<u64> {
    let mut frames = FrameReader::new(File::open(path).ok()?).ok()?;
    Some(frames.next_frame().ok()??.process?.start_ns)
}
