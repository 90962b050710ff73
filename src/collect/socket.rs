//! The socket on which agents connect.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use super::{POLL, is_stopping};
use crate::error::{Error, Result};

pub struct Socket {
    listener: UnixListener,
    path: SocketPath,
}

/// Removed when dropped.
struct SocketPath(PathBuf);

pub fn parse_mode(text: &str) -> std::result::Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&it| it <= 0o777);
    mode.ok_or("give three octal digits, such as 660")
}

impl Socket {
    pub fn bind(path: &Path, mode: u32) -> Result<Self> {
        let listener = remove_if_stale(path).and_then(|()| bind_with_mode(path, mode));
        let listener = listener.map_err(|cause| {
            Error::Refused(format!("cannot listen on {}: {cause}", path.display()))
        })?;
        Ok(Self {
            listener,
            path: SocketPath(path.to_owned()),
        })
    }

    pub fn accept_until_stopped(self, mut serve: impl FnMut(UnixStream)) {
        while !is_stopping() {
            match self.listener.accept() {
                Ok((stream, _)) => serve(stream),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait(),
                // Out of descriptors, most likely. The client stays in the backlog.
                Err(_) => std::thread::sleep(POLL),
            }
        }
        // Those in the backlog believe that their frames have arrived.
        drop(self.path);
        while let Ok((stream, _)) = self.listener.accept() {
            serve(stream);
        }
    }

    fn wait(&self) {
        let mut awaited = libc::pollfd {
            fd: self.listener.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: the pointer is to one valid entry.
        unsafe { libc::poll(&mut awaited, 1, POLL.as_millis() as i32) };
    }
}

impl Drop for SocketPath {
    fn drop(&mut self) {
        // The next collector removes it otherwise.
        let _ = fs::remove_file(&self.0);
    }
}

fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(existing) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    if !existing.file_type().is_socket() {
        return Err(io::Error::other("it exists and is not a socket"));
    }
    match UnixStream::connect(path) {
        Ok(_) => Err(io::Error::other("another program is listening there")),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
}

/// Changing the mode afterwards would leave a moment in which anyone could connect.
fn bind_with_mode(path: &Path, mode: u32) -> io::Result<UnixListener> {
    // SAFETY: umask has no preconditions.
    let set_umask = |mask| unsafe { libc::umask(mask) };
    let before = set_umask(!mode & 0o777);
    let listener = UnixListener::bind(path);
    set_umask(before);
    listener.and_then(|it| it.set_nonblocking(true).map(|()| it))
}

/// Whether the other end runs as our user, or as root.
pub fn is_trusted(stream: &UnixStream) -> bool {
    // SAFETY: geteuid has no preconditions.
    let trusted = [0, unsafe { libc::geteuid() }];
    peer(stream).is_some_and(|it| trusted.contains(&it.uid))
}

/// The other end's pid in our own PID namespace, if it has one there.
pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
    peer(stream)?.pid.try_into().ok().filter(|&pid| pid != 0)
}

fn peer(stream: &UnixStream) -> Option<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: libc::uid_t::MAX,
        gid: 0,
    };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let (socket, value) = (stream.as_raw_fd(), (&raw mut peer).cast());
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: `value` points to `size` bytes of the type that this option has.
    let status = unsafe { libc::getsockopt(socket, level, option, value, &mut size) };
    (status == 0).then_some(peer)
}
