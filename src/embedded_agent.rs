//! The agent is built into the command, and put on disk when it is needed.
//!
//! Its path is named by its content. Tracers attach by inode, so a sound copy is never replaced.

use std::env;
use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::terminal;

pub const FILE_NAME: &str = "libwarplight.so";
static AGENT: &[u8] = include_bytes!(env!("WARPLIGHT_AGENT_FILE"));

/// `warplight agent-path`.
pub fn print_path() -> Result<ExitCode> {
    let path = extract()?;
    terminal::print(|out| out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))?;
    Ok(ExitCode::SUCCESS)
}

/// The absolute path of a verified copy, fit for `LD_PRELOAD`.
pub fn extract() -> Result<PathBuf> {
    let mut refusals = Vec::new();
    for place in places() {
        match extract_to(&place) {
            Ok(path) => return Ok(path),
            Err(cause) => refusals.push(format!("{}: {cause}", place.display())),
        }
    }
    Err(Error::Refused(format!(
        "found no place for the agent ({}); set XDG_CACHE_HOME to a directory of yours",
        refusals.join("; ")
    )))
}

fn user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() }
}

/// Best first: lasting, then private, then shared with other users.
fn places() -> impl Iterator<Item = PathBuf> {
    let own = [
        ("XDG_CACHE_HOME", "warplight"),
        ("HOME", ".cache/warplight"),
        ("XDG_RUNTIME_DIR", "warplight"),
    ];
    let own = own
        .into_iter()
        .filter_map(|(variable, below)| Some(Path::new(&env::var_os(variable)?).join(below)));
    let shared = [env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    let shared = shared.map(|directory| directory.join(format!("warplight-{}", user())));
    own.chain(shared).filter(|place| place.is_absolute())
}

fn extract_to(place: &Path) -> io::Result<PathBuf> {
    // LD_PRELOAD splits at the first two and expands the third, and has no way to quote them.
    if place
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|it| b" :$".contains(it))
    {
        return Err(io::Error::other("LD_PRELOAD cannot hold this path"));
    }
    make_own_directory(place)?;
    if forbids_execution(place)? {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(AGENT);
    let directory = place.join(format!("{:016x}", hasher.finish()));
    make_own_directory(&directory)?;

    let path = directory.join(FILE_NAME);
    let is_sound = || fs::read(&path).is_ok_and(|content| content == AGENT);
    if is_sound() {
        return Ok(path);
    }
    let mut file = NamedTempFile::new_in(&directory)?;
    file.write_all(AGENT)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o755))?;
    match file.persist_noclobber(&path) {
        Ok(_) => {}
        // Another command got there first, or an earlier copy is damaged.
        Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists && is_sound() => {}
        Err(refusal) => drop(refusal.file.persist(&path)?),
    }
    Ok(path)
}

/// Code is loaded from here, so no other user may be able to change it.
fn make_own_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)?;
    for metadata in [path.symlink_metadata()?, path.metadata()?] {
        let open_to_others = metadata.is_dir() && metadata.mode() & 0o022 != 0;
        if metadata.uid() != user() || open_to_others {
            return Err(io::Error::other("another user could change it"));
        }
    }
    Ok(())
}

fn forbids_execution(path: &Path) -> io::Result<bool> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut status = MaybeUninit::uninit();
    // SAFETY: the path is a C string, and the status is read only once statvfs has filled it.
    unsafe {
        if libc::statvfs(path.as_ptr(), status.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(status.assume_init().f_flag & libc::ST_NOEXEC != 0)
    }
}
