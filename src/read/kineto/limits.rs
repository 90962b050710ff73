//! Bounds on a JSON document, checked as its bytes go by. The parser has none for what it skips.

use std::io::{self, Read};

const MAX_NESTING: u32 = 64;
const MAX_ENTRY_MIB: usize = 16;
const EVENT_LIST_DEPTH: u32 = 2;

pub struct Limited<R> {
    source: R,
    depth: u32,
    in_string: bool,
    escaped: bool,
    /// The length so far of the current event, or of another entry at its depth or above.
    entry_bytes: usize,
}

impl<R> Limited<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            depth: 0,
            in_string: false,
            escaped: false,
            entry_bytes: 0,
        }
    }

    fn pass(&mut self, byte: u8) {
        self.entry_bytes += 1;
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b',' if self.depth <= EVENT_LIST_DEPTH => self.entry_bytes = 0,
            _ => {}
        }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        for &byte in &buffer[..length] {
            self.pass(byte);
            if self.depth > MAX_NESTING {
                let cause = format!("its JSON nests deeper than the limit of {MAX_NESTING} levels");
                return Err(io::Error::other(cause));
            }
        }
        if self.entry_bytes > MAX_ENTRY_MIB << 20 {
            let cause = format!("one entry is longer than the limit of {MAX_ENTRY_MIB} MiB");
            return Err(io::Error::other(cause));
        }
        Ok(length)
    }
}
