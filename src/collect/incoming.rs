//! Cuts a client's bytes into frames. A file's reader searches on past damage; a socket does not
//! damage bytes, so here the first fault ends the connection.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use warplight_proto::{FRAME_HEADER_BYTES, frame_length, stream_header};

use super::{POLL, is_stopping};

/// The agent's frames are about a quarter of this at most.
const MAX_FRAME_BYTES: usize = 2 << 20;
/// For the first frame, and for the rest of any frame that has begun.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why a client is dropped.
pub type Fault = String;

pub enum Arrival {
    /// All that was asked for has come.
    Complete,
    Nothing,
    End,
}

pub struct Incoming<'a> {
    stream: &'a UnixStream,
    bytes: Vec<u8>,
    deadline: Option<Instant>,
    is_shut: bool,
}

impl<'a> Incoming<'a> {
    pub fn new(stream: &'a UnixStream) -> Result<Self, Fault> {
        let timed = stream.set_read_timeout(Some(POLL));
        timed.map_err(|cause| cause.to_string())?;
        Ok(Self {
            stream,
            bytes: Vec::new(),
            deadline: Some(Instant::now() + PATIENCE),
            is_shut: false,
        })
    }

    /// As many bytes as a stream's header has. `None` if the client left before that.
    pub fn greeting(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        loop {
            match self.fill(stream_header().len())? {
                Arrival::Complete => return Ok(Some(std::mem::take(&mut self.bytes))),
                Arrival::Nothing => {}
                Arrival::End => return Ok(None),
            }
        }
    }

    /// Waits a short while for a whole frame. A frame that the end cuts off is left out: if its
    /// agent lives, its write has failed, and it counts the loss.
    pub fn next_frame(&mut self) -> Result<Arrival, Fault> {
        match self.fill(FRAME_HEADER_BYTES)? {
            Arrival::Complete => {}
            other => return Ok(other),
        }
        match frame_length(&self.bytes) {
            Some(length @ ..=MAX_FRAME_BYTES) => self.fill(length),
            Some(length) => Err(format!(
                "it sent a frame of {length} bytes, and the limit is {MAX_FRAME_BYTES}"
            )),
            None => Err("it sent something that is not a frame".into()),
        }
    }

    /// What was [`Arrival::Complete`].
    pub fn take(&mut self) -> Vec<u8> {
        self.deadline = None;
        std::mem::take(&mut self.bytes)
    }

    fn fill(&mut self, wanted: usize) -> Result<Arrival, Fault> {
        if !self.is_shut && is_stopping() {
            // What has arrived can still be read, and the agent's next write fails.
            self.is_shut = self.stream.shutdown(Shutdown::Read).is_ok();
        }
        let held = self.bytes.len();
        if held >= wanted {
            return Ok(Arrival::Complete);
        }
        self.bytes.resize(wanted, 0);
        let outcome = self.stream.read(&mut self.bytes[held..]);
        self.bytes.truncate(held + outcome.as_ref().unwrap_or(&0));
        match outcome.map_err(|error| error.kind()) {
            Ok(_) if self.bytes.len() == wanted => return Ok(Arrival::Complete),
            Ok(1..) | Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Ok(0) | Err(_) => return Ok(Arrival::End),
        }
        let now = Instant::now();
        if !self.bytes.is_empty() {
            self.deadline.get_or_insert(now + PATIENCE);
        }
        match self.deadline {
            Some(deadline) if now > deadline => {
                Err(format!("it sent no whole frame in {PATIENCE:?}"))
            }
            _ => Ok(Arrival::Nothing),
        }
    }
}
