//! The characters of a `str` object.

use super::layout::{Layout, STR_ASCII, STR_COMPACT, STR_WIDTH_SHIFT};

/// A longer name or path keeps its end.
const MAX_CHARACTERS: u64 = 1024;

/// Where the characters are.
pub struct Text {
    pub address: u64,
    pub byte_count: usize,
    /// Bytes a character: 1, 2 or 4.
    width: usize,
}

impl Text {
    /// From the object's address and the two fields of its header. `word` reads memory.
    pub fn locate(
        layout: &Layout,
        object: u64,
        (length, state): (u64, u32),
        word: impl FnOnce(u64) -> Option<u64>,
    ) -> Option<Self> {
        let width = Some((state >> STR_WIDTH_SHIFT) & 7).filter(|width| width.is_power_of_two())?;
        let start = match (state & STR_COMPACT != 0, state & STR_ASCII != 0) {
            (true, true) => object.wrapping_add(layout.ascii_size),
            (true, false) => object.wrapping_add(layout.compact_size),
            (false, _) => word(object.wrapping_add(layout.compact_size))?,
        };
        let kept = length.min(MAX_CHARACTERS);
        Some(Self {
            address: start.wrapping_add((length - kept).wrapping_mul(width.into())),
            byte_count: kept as usize * width as usize,
            width: width as usize,
        })
    }

    /// Surrogates, which stand for a path's undecodable bytes, become U+FFFD.
    pub fn decode(&self, bytes: &[u8]) -> String {
        let character = |bytes: &[u8]| {
            let from_highest = bytes.iter().rev();
            let point = from_highest.fold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        bytes.chunks(self.width).map(character).collect()
    }
}
