//! The file that an export writes. It appears whole or not at all: the export fills a draft beside
//! it, and a rename puts that in its place.

use std::ffi::{CString, c_int};
use std::fmt::Display;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::NamedTempFile;
use warplight_proto::MAGIC;

use crate::error::{Error, Result};
use crate::terminal;

/// As in Linux.
const MAX_LINKS: usize = 40;

pub struct Output {
    /// As the user spelled it.
    name: PathBuf,
    destination: Destination,
    draft: NamedTempFile,
}

enum Destination {
    /// With links resolved, so that a link stays a link.
    File(PathBuf),
    /// A pipe or a device, which a rename would destroy.
    Special,
    /// A file that is already open, as `/dev/stderr` or `/dev/fd/3` names it. What it holds stays.
    Open(File),
    Stdout,
}

impl Output {
    pub fn create(name: &Path, input: &Path) -> Result<Self> {
        let fail = |cause: io::Error| Error::output(name, cause);
        let mut builder = tempfile::Builder::new();
        builder.prefix(".warplight-").suffix(".partial");
        let destination = Destination::of(name, input).map_err(fail)?;
        let draft = match &destination {
            Destination::File(path) => {
                let folder = path.parent().unwrap_or(Path::new("/"));
                // Asked first, so that the error does not name the draft.
                folder.metadata().map_err(fail)?;
                let like_any_new_file = Permissions::from_mode(0o666);
                let permissions = path.metadata().map(|existing| existing.permissions());
                builder
                    .permissions(permissions.unwrap_or(like_any_new_file))
                    .tempfile_in(folder)
            }
            Destination::Special | Destination::Open(_) | Destination::Stdout => builder.tempfile(),
        };
        let draft = draft.map_err(fail)?;
        remove_when_interrupted(draft.path());
        Ok(Self {
            name: name.to_owned(),
            destination,
            draft,
        })
    }

    /// An empty file to fill, for a writer that needs a path.
    pub fn draft_path(&self) -> &Path {
        self.draft.path()
    }

    /// Fills the draft.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, self.draft.as_file());
        write(&mut out)
            .and_then(|()| out.flush())
            .map_err(|cause| self.error(cause))
    }

    /// A failure that names the user's file and not the draft.
    pub fn error(&self, cause: impl Display) -> Error {
        Error::output(&self.name, cause)
    }

    pub fn commit(self) -> Result<()> {
        let copy_to = |out: &mut dyn Write| io::copy(&mut self.draft.reopen()?, out).map(drop);
        let committed = match &self.destination {
            Destination::Stdout => return terminal::print(copy_to),
            Destination::Open(file) => copy_to(&mut &*file),
            Destination::Special => File::create(&self.name).and_then(|mut to| copy_to(&mut to)),
            Destination::File(path) => self.draft.as_file().sync_all().and_then(|()| {
                let renamed = self.draft.persist(path);
                renamed.map(drop).map_err(|failure| failure.error)
            }),
        };
        committed.map_err(|cause| Error::output(&self.name, cause))
    }
}

impl Destination {
    fn of(name: &Path, input: &Path) -> io::Result<Self> {
        if name == Path::new("-") {
            return Ok(Self::Stdout);
        }
        let refuse = |cause| Err(io::Error::other(cause));
        let special = match name.metadata() {
            Ok(found) if found.is_dir() => return refuse("it is a directory; name a file"),
            Ok(found) if !found.is_file() => true,
            Ok(found) if is_same_file(&found, input) => {
                return refuse("it is the input; name another file");
            }
            Ok(_) if is_recording(name) => {
                return refuse("it is part of a recording; name another file");
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => false,
        };
        // One link at a time, as the last may lead nowhere yet, or to a descriptor.
        let mut path = std::path::absolute(name)?;
        for _ in 0..MAX_LINKS {
            let (Ok(target), Some(folder)) = (fs::read_link(&path), path.parent()) else {
                break;
            };
            let folder = fs::canonicalize(folder)?;
            if folder.starts_with("/proc") && folder.ends_with("fd") {
                return Self::of_descriptor(&path, &folder);
            }
            path = folder.join(target);
        }
        Ok(if special {
            Self::Special
        } else {
            Self::File(path)
        })
    }

    /// `link` is in `folder`, the `fd` directory of some process.
    fn of_descriptor(link: &Path, folder: &Path) -> io::Result<Self> {
        let is_ours = folder.starts_with(fs::canonicalize("/proc/self")?);
        let number = link.file_name().and_then(|it| it.to_str()?.parse().ok());
        match number.filter(|_| is_ours) {
            Some(libc::STDOUT_FILENO) => Ok(Self::Stdout),
            Some(number) => {
                // SAFETY: its link shows that it is open, and no other thread runs to close it.
                let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
                Ok(Self::Open(descriptor.try_clone_to_owned()?.into()))
            }
            None => File::options().append(true).open(link).map(Self::Open),
        }
    }
}

fn is_same_file(file: &Metadata, other: &Path) -> bool {
    let other = other.metadata();
    other.is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
}

fn is_recording(path: &Path) -> bool {
    let mut head = [0; MAGIC.len()];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut head));
    read.is_ok() && head == MAGIC
}

/// A signal ends the process without running the draft's destructor.
fn remove_when_interrupted(draft: &Path) {
    static DRAFT: OnceLock<CString> = OnceLock::new();

    extern "C" fn remove_and_die(signal: c_int) {
        // SAFETY: these calls are async-signal-safe, and the path is never freed.
        unsafe {
            if let Some(draft) = DRAFT.get() {
                libc::unlink(draft.as_ptr());
            }
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }

    if let Ok(draft) = CString::new(draft.as_os_str().as_bytes()) {
        DRAFT.get_or_init(|| draft);
    }
    let handler = remove_and_die as extern "C" fn(c_int) as libc::sighandler_t;
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGXFSZ] {
        // SAFETY: the handler may run at any time. What was ignored, as by nohup, stays ignored.
        unsafe {
            if libc::signal(signal, handler) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}
