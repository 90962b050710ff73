//! The bounded table of distinct frames and stacks.

use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHashMap;

const MAX_STACKS: usize = 65_536;
const MAX_BYTES: usize = 32 << 20;
/// What an entry costs beyond its content: its counts and its places in a map and a list.
const ENTRY_BYTES: usize = 96;

/// Names one distinct stack for the life of the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackId(pub NonZeroU32);

impl StackId {
    /// Stands for every stack that came after the table was full.
    pub const OVERFLOW: Self = Self(NonZeroU32::MIN);
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Frame {
    Native {
        module: String,
        /// In hexadecimal; empty if the file has none.
        build_id: String,
        /// Within the call instruction, as the ELF file numbers addresses.
        address: u64,
    },
    /// Also markers such as `[stack cut]`, which have no file.
    Python {
        function: String,
        file: String,
        line: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FrameId(u32);

impl FrameId {
    const OVERFLOW: Self = Self(0);
    pub const CUT: Self = Self(1);
    pub const MISSING: Self = Self(2);
    pub const GENERATED: Self = Self(3);
}

/// In the order of their ids.
const MARKERS: [&str; 4] = [
    "[too many stacks]",
    "[stack cut]",
    "[native frames missing]",
    "[generated code]",
];

/// Innermost first.
pub type FrameList = Arc<[FrameId]>;

pub struct StackTable {
    frames: Vec<Arc<Frame>>,
    frame_ids: FxHashMap<Arc<Frame>, FrameId>,
    stacks: Vec<FrameList>,
    stack_ids: FxHashMap<FrameList, StackId>,
    bytes: usize,
}

impl Default for StackTable {
    fn default() -> Self {
        let marker = |name: &str| Frame::Python {
            function: name.to_owned(),
            file: String::new(),
            line: 0,
        };
        Self {
            frames: MARKERS.map(marker).map(Arc::new).into(),
            frame_ids: FxHashMap::default(),
            stacks: vec![Arc::new([FrameId::OVERFLOW])],
            stack_ids: FxHashMap::default(),
            bytes: 0,
        }
    }
}

impl StackTable {
    pub fn intern_frame(&mut self, frame: Frame) -> FrameId {
        if let Some(&id) = self.frame_ids.get(&frame) {
            return id;
        }
        let text_bytes = match &frame {
            Frame::Native {
                module, build_id, ..
            } => module.len() + build_id.len(),
            Frame::Python { function, file, .. } => function.len() + file.len(),
        };
        if !self.reserve(size_of::<Frame>() + text_bytes) {
            return FrameId::OVERFLOW;
        }
        let id = FrameId(self.frames.len() as u32);
        let frame = Arc::new(frame);
        self.frames.push(Arc::clone(&frame));
        self.frame_ids.insert(frame, id);
        id
    }

    /// The table's own copy of the list, and its id. `None` if there is no room for it.
    pub fn intern_stack(&mut self, frames: &[FrameId]) -> Option<(FrameList, StackId)> {
        if let Some((list, &id)) = self.stack_ids.get_key_value(frames) {
            return Some((Arc::clone(list), id));
        }
        if self.stack_ids.len() >= MAX_STACKS
            || frames.contains(&FrameId::OVERFLOW)
            || !self.reserve(size_of_val(frames))
        {
            return None;
        }
        let id = StackId(NonZeroU32::MIN.saturating_add(self.stacks.len() as u32));
        let list = FrameList::from(frames);
        self.stacks.push(Arc::clone(&list));
        self.stack_ids.insert(Arc::clone(&list), id);
        Some((list, id))
    }

    /// Outermost first.
    pub fn resolve(&self, stack: StackId) -> Vec<Frame> {
        let list = self.stacks.get(stack.0.get() as usize - 1);
        list.into_iter()
            .flat_map(|list| list.iter().rev())
            .filter_map(|id| self.frames.get(id.0 as usize))
            .map(|frame| Frame::clone(frame))
            .collect()
    }

    fn reserve(&mut self, content_bytes: usize) -> bool {
        let total = self.bytes + ENTRY_BYTES + content_bytes;
        if total <= MAX_BYTES {
            self.bytes = total;
        }
        total <= MAX_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fill_the_table_and_what_it_holds_stays() {
        let frame = |line| Frame::Python {
            function: "f".repeat(1 << 20),
            file: String::new(),
            line,
        };
        let mut table = StackTable::default();
        let mut intern = |line| {
            let frame = table.intern_frame(frame(line));
            table.intern_stack(&[frame]).map(|(_, id)| id)
        };
        let ids: Vec<_> = (0..40).map_while(&mut intern).collect();
        assert_eq!(ids.len(), 31);
        assert_eq!(intern(7), Some(ids[7]));
        assert!(table.resolve(ids[7]) == [frame(7)]);
    }
}
