//! Range names. Ever-changing ones fold into their pattern, so that they cannot fill the table.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warplight_proto::name_group::{MAX_NAMES_PER_PATTERN, write_pattern};

use super::{Interner, hash_of};
use crate::anomaly;

pub const MAX_NAME_BYTES: usize = 1024;
const CAPACITY: u32 = 65_536;
/// Long names are refused sooner, or a full table of them would take 64 MiB.
const MAX_TOTAL_BYTES: u32 = 8 << 20;

pub static TABLE: Interner<Name> = Interner::new(CAPACITY);
static TOTAL_BYTES: AtomicU32 = AtomicU32::new(0);

/// Stands for every name that found no room.
pub static OTHER: Name = Name {
    id: 0,
    text: b"[other ranges]",
    is_pattern: false,
    pattern: None,
    folded: false,
    members: AtomicU32::new(0),
};

pub struct Name {
    pub id: u32,
    pub text: &'static [u8],
    pub is_pattern: bool,
    pattern: Option<&'static Name>,
    /// It came after its pattern had filled up, and is kept only because it has a handle.
    folded: bool,
    /// For a pattern, how many names have it.
    members: AtomicU32,
}

impl Name {
    /// The name that a range path shows for this one.
    #[inline]
    pub fn in_path(&'static self) -> &'static Self {
        self.pattern.filter(|_| self.folded).unwrap_or(self)
    }

    /// Its pattern, if more than `members` names share that.
    pub fn pattern_with_more_than(&self, members: u32) -> Option<&'static Self> {
        self.pattern
            .filter(|pattern| pattern.members.load(Relaxed) > members)
    }

    /// Whether this stands for a name that the table does not hold.
    pub fn is_stand_in(&self) -> bool {
        self.is_pattern || self.id == OTHER.id
    }
}

pub fn by_id(id: u32) -> &'static Name {
    TABLE.by_id(id).unwrap_or(&OTHER)
}

/// The entry for `text`, or a stand-in. `scratch` saves an allocation.
#[inline]
pub fn for_range(text: &[u8], scratch: &mut Vec<u8>) -> &'static Name {
    find(text).unwrap_or_else(|| add(text, scratch, false))
}

/// Like [`for_range`], but keeps the text while there is room, since only a handle comes back.
pub fn for_handle(text: &[u8]) -> &'static Name {
    find(text).unwrap_or_else(|| add(text, &mut Vec::new(), !is_crowded()))
}

#[inline]
fn find(text: &[u8]) -> Option<&'static Name> {
    TABLE.find(hash_of((text, false)), |name| {
        name.text == text && !name.is_pattern
    })
}

fn is_crowded() -> bool {
    TABLE.is_half_full() || TOTAL_BYTES.load(Relaxed) > MAX_TOTAL_BYTES / 2
}

fn add(text: &[u8], scratch: &mut Vec<u8>, keep_if_folded: bool) -> &'static Name {
    if str::from_utf8(text).is_err() {
        anomaly::INVALID_TEXT.count();
    }
    let pattern = write_pattern(text, scratch)
        .then(|| intern(scratch, true, None, false))
        .flatten();
    let full_pattern = pattern.filter(|it| it.members.load(Relaxed) >= MAX_NAMES_PER_PATTERN);
    match full_pattern {
        Some(pattern) if !keep_if_folded => pattern,
        _ => intern(text, false, pattern, full_pattern.is_some())
            .or(pattern)
            .unwrap_or(&OTHER),
    }
}

fn intern(
    text: &[u8],
    is_pattern: bool,
    pattern: Option<&'static Name>,
    folded: bool,
) -> Option<&'static Name> {
    let hash = hash_of((text, is_pattern));
    let matches = |name: &Name| name.text == text && name.is_pattern == is_pattern;
    if TOTAL_BYTES.load(Relaxed) > MAX_TOTAL_BYTES {
        anomaly::TABLE_FULL.count();
        return TABLE.find(hash, matches);
    }
    TABLE.intern(hash, matches, |id| {
        TOTAL_BYTES.fetch_add(text.len() as u32, Relaxed);
        if let Some(pattern) = pattern {
            pattern.members.fetch_add(1, Relaxed);
        }
        Name {
            id,
            text: Box::leak(text.into()),
            is_pattern,
            pattern,
            folded,
            members: AtomicU32::new(0),
        }
    })
}
