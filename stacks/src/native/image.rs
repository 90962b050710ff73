//! An ELF file as it is loaded, described from its program headers in memory.

use std::mem::offset_of;
use std::ops::Range;
use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::mappings::Mapping;
use super::rule::{self, Rule};
use crate::checked_memory::{CheckedMemory, field};

const MAX_SEGMENTS: usize = 256;
const MAX_NOTE_BYTES: u64 = 4096;
const PIECE_BYTES: usize = 1024;
const NT_GNU_BUILD_ID: u32 = 3;

pub struct Image {
    pub code: Range<u64>,
    /// What the loader added to the file's addresses.
    pub bias: u64,
    /// In hexadecimal.
    pub build_id: String,
    unwind_index: Option<u64>,
    readable: Vec<Range<u64>>,
    /// Bytes that tell it from a file loaded here later: its build id, or else its headers.
    fingerprint: Excerpt,
}

struct Excerpt {
    address: u64,
    bytes: Vec<u8>,
}

struct Segment {
    kind: u32,
    flags: u32,
    file_offset: u64,
    address: u64,
    size: u64,
}

impl Image {
    /// The image that has `address` in `code`, one of `mappings`. `None` if that is no ELF file.
    pub fn read(address: u64, code: &Mapping, mappings: &[Mapping]) -> Option<Self> {
        let memory = CheckedMemory::new();
        let of_file = || {
            let all = mappings.iter();
            all.filter(|other| other.inode == code.inode && other.path == code.path)
        };
        // The file may be mapped again elsewhere, for a while.
        let excerpt = |file_offset, length| {
            let copies = of_file().filter_map(|mapping| mapping.address_of(file_offset));
            let address = copies.min_by_key(|copy| copy.abs_diff(code.addresses.start))?;
            let bytes = memory.bytes(address, length).ok()?;
            Some(Excerpt { address, bytes })
        };
        let header = excerpt(0, size_of::<Elf64_Ehdr>())?.bytes;
        let table_offset = u64::from_ne_bytes(field(&header, offset_of!(Elf64_Ehdr, e_phoff))?);
        let count = u16::from_ne_bytes(field(&header, offset_of!(Elf64_Ehdr, e_phnum))?).into();
        if !header.starts_with(b"\x7fELF") || MAX_SEGMENTS < count {
            return None;
        }
        let table = excerpt(table_offset, count * size_of::<Elf64_Phdr>())?;
        let entries = table.bytes.chunks(size_of::<Elf64_Phdr>());
        let segments: Vec<_> = entries.filter_map(Segment::parse).collect();
        let of_kind = |kind| segments.iter().filter(move |segment| segment.kind == kind);

        let file_offset = address - code.addresses.start + code.file_offset;
        let text = of_kind(libc::PT_LOAD).find(|segment| {
            segment.flags & libc::PF_X != 0
                && file_offset.wrapping_sub(segment.file_offset) < segment.size
        })?;
        let text_start = address.wrapping_sub(file_offset.wrapping_sub(text.file_offset));
        let bias = text_start.wrapping_sub(text.address);

        let build_id = of_kind(libc::PT_NOTE).find_map(|notes| {
            let start = notes.address.wrapping_add(bias);
            let notes = memory.bytes(start, notes.size.min(MAX_NOTE_BYTES) as usize);
            find_build_id(&notes.ok()?, start)
        });
        let digits = build_id.iter().flat_map(|id| &id.bytes);
        let readable = of_file().filter(|mapping| mapping.readable);
        Some(Self {
            code: text_start..text_start.saturating_add(text.size),
            bias,
            build_id: digits.map(|byte| format!("{byte:02x}")).collect(),
            unwind_index: of_kind(libc::PT_GNU_EH_FRAME)
                .map(|segment| segment.address.wrapping_add(bias))
                .next(),
            readable: join(readable.map(|mapping| mapping.addresses.clone())),
            fingerprint: build_id.unwrap_or(table),
        })
    }

    pub fn is_loaded(&self, memory: CheckedMemory) -> bool {
        let Excerpt { address, bytes } = &self.fingerprint;
        let mut now = [0; PIECE_BYTES];
        let mut pieces = bytes
            .chunks(PIECE_BYTES)
            .zip((*address..).step_by(PIECE_BYTES));
        pieces.all(|(piece, address)| {
            let now = now.get_mut(..piece.len()).unwrap_or_default();
            memory.fill(address, now).is_ok() && now == piece
        })
    }

    /// How to leave the frame of a call at `address`; `None` for a thread's outermost frame.
    ///
    /// # Safety
    /// The image must stay loaded during the call.
    pub unsafe fn rule(&self, address: u64) -> Option<Rule> {
        let mapped_from = |start: u64| {
            let range = self.readable.iter().find(|range| range.contains(&start))?;
            // SAFETY: the kernel listed the range as readable, and the caller keeps it so.
            Some(unsafe { slice::from_raw_parts(start as *const u8, (range.end - start) as usize) })
        };
        self.unwind_index
            .and_then(|index| rule::read(address, index, mapped_from))
            .unwrap_or(Some(Rule::FRAME_POINTER))
    }
}

impl Segment {
    fn parse(entry: &[u8]) -> Option<Self> {
        let half = |offset| field(entry, offset).map(u32::from_ne_bytes);
        let word = |offset| field(entry, offset).map(u64::from_ne_bytes);
        Some(Self {
            kind: half(offset_of!(Elf64_Phdr, p_type))?,
            flags: half(offset_of!(Elf64_Phdr, p_flags))?,
            file_offset: word(offset_of!(Elf64_Phdr, p_offset))?,
            address: word(offset_of!(Elf64_Phdr, p_vaddr))?,
            size: word(offset_of!(Elf64_Phdr, p_filesz))?,
        })
    }
}

/// Each note is three numbers, then its owner's name and its content, both padded.
fn find_build_id(notes: &[u8], notes_address: u64) -> Option<Excerpt> {
    let number = |offset| field(notes, offset).map(u32::from_ne_bytes);
    let mut note = 0;
    loop {
        let name = note + 12;
        let content = name + (number(note)? as usize).next_multiple_of(4);
        let end = content + number(note + 4)? as usize;
        if number(note + 8)? == NT_GNU_BUILD_ID && notes.get(name..content)? == b"GNU\0" {
            return Some(Excerpt {
                address: notes_address + content as u64,
                bytes: notes.get(content..end)?.to_vec(),
            });
        }
        note = end.next_multiple_of(4);
    }
}

/// Joins ranges that touch: a change of protection splits a mapping.
fn join(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => joined.push(range),
        }
    }
    joined
}
