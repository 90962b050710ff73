//! Checksummed frames around protobuf messages, readable past damage.

use std::io::{self, Read};

use prost::Message;

use crate::v1::Frame;

pub const MAGIC: [u8; 8] = *b"WARPLGHT";
pub const FORMAT_VERSION: u32 = 1;
pub const MAX_FRAME_BYTES: usize = 16 << 20;

const STREAM_HEADER_BYTES: usize = 12;
// 0xF7 never occurs in UTF-8, so no name can imitate a marker.
const MARKER: [u8; 4] = [0xF7, b'W', b'L', b'F'];
pub const FRAME_HEADER_BYTES: usize = 16;
const READ_AHEAD_BYTES: usize = 64 << 10;

/// The bytes that begin every stream.
pub fn stream_header() -> [u8; STREAM_HEADER_BYTES] {
    let mut header = [0; STREAM_HEADER_BYTES];
    header[..8].copy_from_slice(&MAGIC);
    header[8..].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    header
}

/// One frame as it is written. The caller keeps the message under [`MAX_FRAME_BYTES`].
pub fn encode_frame(frame: &Frame) -> Vec<u8> {
    let payload = frame.encode_to_vec();
    let mut bytes = Vec::with_capacity(FRAME_HEADER_BYTES + payload.len());
    bytes.extend(MARKER);
    bytes.extend((payload.len() as u32).to_le_bytes());
    bytes.extend(crc32fast::hash(&payload).to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(payload);
    bytes
}

/// The length, header included, of the frame that `bytes` begins. `None` if the header is unsound.
pub fn frame_length(bytes: &[u8]) -> Option<usize> {
    let header = bytes.get(..FRAME_HEADER_BYTES)?;
    let length = word(header, 4) as usize;
    let sound = header.starts_with(&MARKER)
        && crc32fast::hash(&header[..12]) == word(header, 12)
        && length <= MAX_FRAME_BYTES;
    sound.then_some(FRAME_HEADER_BYTES + length)
}

/// The message in exactly [`frame_length`] bytes. `None` if the payload is unsound.
pub fn decode_frame(bytes: &[u8]) -> Option<Frame> {
    let (header, payload) = bytes.split_at_checked(FRAME_HEADER_BYTES)?;
    (crc32fast::hash(payload) == word(header, 8)).then(|| Frame::decode(payload).ok())?
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it does not begin like a Warplight recording")]
    NotARecording,
    #[error(
        "it has format version {0}, and this release reads version {FORMAT_VERSION}; upgrade Warplight"
    )]
    UnknownVersion(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a reader had to pass over.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Damage {
    /// Bytes that belong to no sound frame.
    pub skipped_bytes: u64,
    /// The stream ends within a frame.
    pub cut_off: bool,
}

/// Yields every sound frame of a stream.
pub struct FrameReader<R> {
    source: R,
    buffer: Vec<u8>,
    position: usize,
    damage: Damage,
}

enum Attempt {
    Sound(Box<Frame>, usize),
    Unsound,
    Incomplete,
}

impl<R: Read> FrameReader<R> {
    /// Reads and checks the stream's header.
    pub fn new(source: R) -> Result<Self, ReadError> {
        let mut reader = Self {
            source,
            buffer: Vec::new(),
            position: 0,
            damage: Damage::default(),
        };
        if !reader.fill(STREAM_HEADER_BYTES)? || !reader.buffer.starts_with(&MAGIC) {
            return Err(ReadError::NotARecording);
        }
        let version = word(&reader.buffer, 8);
        if version != FORMAT_VERSION {
            return Err(ReadError::UnknownVersion(version));
        }
        reader.position = STREAM_HEADER_BYTES;
        Ok(reader)
    }

    /// The next sound frame, or `None` at the end of the stream.
    pub fn next_frame(&mut self) -> io::Result<Option<Frame>> {
        while self.fill(1)? {
            match self.attempt()? {
                Attempt::Sound(frame, length) => {
                    self.position += length;
                    self.damage.cut_off = false;
                    return Ok(Some(*frame));
                }
                // Frames may have been appended after a cut, so the search goes on.
                Attempt::Incomplete => self.damage.cut_off = true,
                Attempt::Unsound => {}
            }
            self.skip_to_next_candidate();
        }
        Ok(None)
    }

    pub fn damage(&self) -> Damage {
        self.damage
    }

    fn attempt(&mut self) -> io::Result<Attempt> {
        if !self.fill(FRAME_HEADER_BYTES)? {
            return Ok(Attempt::Incomplete);
        }
        let Some(length) = frame_length(&self.buffer[self.position..]) else {
            return Ok(Attempt::Unsound);
        };
        if !self.fill(length)? {
            return Ok(Attempt::Incomplete);
        }
        let frame = decode_frame(&self.buffer[self.position..][..length]);
        Ok(frame.map_or(Attempt::Unsound, |it| Attempt::Sound(Box::new(it), length)))
    }

    fn skip_to_next_candidate(&mut self) {
        let rest = &self.buffer[self.position + 1..];
        let next = rest.iter().position(|&byte| byte == MARKER[0]);
        let skipped = 1 + next.unwrap_or(rest.len());
        self.position += skipped;
        self.damage.skipped_bytes += skipped as u64;
    }

    /// Whether `wanted` unread bytes could be had. It never waits for more than those.
    fn fill(&mut self, wanted: usize) -> io::Result<bool> {
        while self.buffer.len() - self.position < wanted {
            self.buffer.drain(..self.position);
            self.position = 0;
            let held = self.buffer.len();
            self.buffer.resize(held + READ_AHEAD_BYTES, 0);
            let outcome = self.source.read(&mut self.buffer[held..]);
            self.buffer.truncate(held + *outcome.as_ref().unwrap_or(&0));
            match outcome {
                Ok(0) => return Ok(false),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(true)
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
