//! Bounds on a JSON document, checked as its bytes go by. The parser has none for what it skips.

use std::io::{self, Read};

const MAX_NESTING: u32 = 64;
const MAX_TOKEN_MIB: usize = 16;

pub struct Limited<R> {
    source: R,
    depth: u32,
    in_string: bool,
    escaped: bool,
    /// Bytes since the last punctuation outside a string.
    token_bytes: usize,
}

impl<R> Limited<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            depth: 0,
            in_string: false,
            escaped: false,
            token_bytes: 0,
        }
    }

    fn pass(&mut self, byte: u8) {
        self.token_bytes += 1;
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b',' | b':' => self.token_bytes = 0,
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
        if self.token_bytes > MAX_TOKEN_MIB << 20 {
            let cause = format!("a JSON value is longer than the limit of {MAX_TOKEN_MIB} MiB");
            return Err(io::Error::other(cause));
        }
        Ok(length)
    }
}
