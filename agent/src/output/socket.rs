//! A collector's Unix socket. It carries what a file would, and starts afresh on each connection.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use warplight_proto::stream_header;

use super::writer::Destination;

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const MAX_BACK_OFF: Duration = Duration::from_secs(8);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct SocketDestination {
    path: PathBuf,
    stream: Option<UnixStream>,
    next_attempt: Instant,
    back_off: Duration,
}

impl SocketDestination {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            stream: None,
            next_attempt: Instant::now(),
            back_off: FIRST_BACK_OFF,
        }
    }

    fn connect(&mut self) -> io::Result<UnixStream> {
        if Instant::now() < self.next_attempt {
            return Err(ErrorKind::NotConnected.into());
        }
        self.next_attempt = Instant::now() + self.back_off;
        self.back_off = MAX_BACK_OFF.min(2 * self.back_off);
        let mut stream = UnixStream::connect(&self.path)?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        stream.write_all(&stream_header())?;
        self.back_off = FIRST_BACK_OFF;
        Ok(stream)
    }
}

impl Destination for SocketDestination {
    /// The collector may start later.
    fn open(&mut self, _description: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn write(&mut self, frame: &[u8], starts_segment: bool) -> io::Result<()> {
        self.stream.take_if(|it| starts_segment && has_hung_up(it));
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None if starts_segment => self.connect()?,
            None => return Err(ErrorKind::NotConnected.into()),
        };
        stream.write_all(frame)?;
        self.stream = Some(stream);
        Ok(())
    }

    /// An idle process would otherwise learn of a restart only by losing its next frame.
    fn wants_new_segment(&self) -> bool {
        self.stream.as_ref().is_some_and(has_hung_up)
    }

    fn explain(&self, error: &io::Error) -> String {
        format!(
            "cannot reach the collector at {}: {error}; start one there, and the agent will connect to it",
            self.path.display()
        )
    }
}

fn has_hung_up(stream: &UnixStream) -> bool {
    let mut entry = libc::pollfd {
        fd: stream.as_raw_fd(),
        events: 0,
        revents: 0,
    };
    // SAFETY: the pointer is to one valid entry. A hang-up is reported without being asked for.
    unsafe { libc::poll(&mut entry, 1, 0) > 0 }
}
