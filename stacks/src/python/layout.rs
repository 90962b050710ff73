//! Byte offsets in CPython's structures, for 64-bit release builds with the GIL.
//!
//! The test below compares every one with that version's headers.

pub const OBJECT_TYPE: u64 = 8;
pub const TYPE_BASIC_SIZE: u64 = 32;
/// Of bytes in a `bytes`, or characters in a `str`.
pub const OBJECT_LENGTH: u64 = 16;
pub const BYTES_DATA: u64 = 32;
pub const STR_STATE: u64 = 32;
pub const STR_WIDTH_SHIFT: u32 = 2;
pub const STR_COMPACT: u32 = 1 << 5;
pub const STR_ASCII: u32 = 1 << 6;

pub const OWNED_BY_GENERATOR: u8 = 1;
/// This owner, and any above it, marks the frame that a call of the evaluation loop begins with.
pub const OWNED_BY_LOOP: u8 = 3;
/// From 3.14, a reference to a code object may carry this tag.
pub const REFERENCE_TAG: u64 = 1;

#[derive(Clone, Copy)]
pub struct Layout {
    pub chain: Chain,
    pub frame_code: u64,
    pub frame_previous: u64,
    pub frame_instruction: u64,
    /// `None` in 3.10, where a frame holds the index of its instruction and not its address.
    pub inline_code: Option<InlineCode>,
    /// The qualified name, from 3.11.
    pub code_name: u64,
    pub code_file: u64,
    pub code_line_table: u64,
    pub code_first_line: u64,
    /// Where instructions are inline, they begin here.
    pub code_size: u64,
    pub ascii_size: u64,
    pub compact_size: u64,
}

/// How a thread state leads to its innermost frame, and to the C stack.
#[derive(Clone, Copy)]
pub enum Chain {
    /// 3.10: it points to a frame and a `CFrame`, and there is one of each for every call.
    Parallel {
        frame: u64,
        c_frame: u64,
        c_previous: u64,
    },
    /// 3.11 and 3.12: it points to a `_PyCFrame`, which points to the innermost of its frames.
    Indirect {
        c_frame: u64,
        c_current: u64,
        c_previous: u64,
    },
    /// From 3.13: it points to a frame, and those owned by the loop are on the C stack.
    Direct { frame: u64 },
}

#[derive(Clone, Copy)]
pub struct InlineCode {
    pub frame_owner: u64,
    pub code_first_traceable: u64,
}

const V3_10: Layout = Layout {
    chain: Chain::Parallel {
        frame: 24,
        c_frame: 48,
        c_previous: 8,
    },
    frame_code: 32,
    frame_previous: 24,
    frame_instruction: 96,
    inline_code: None,
    code_name: 112,
    code_file: 104,
    code_line_table: 120,
    code_first_line: 40,
    code_size: 176,
    ascii_size: 48,
    compact_size: 72,
};

const V3_11: Layout = Layout {
    chain: Chain::Indirect {
        c_frame: 56,
        c_current: 8,
        c_previous: 16,
    },
    frame_previous: 48,
    frame_instruction: 56,
    inline_code: Some(InlineCode {
        frame_owner: 69,
        code_first_traceable: 168,
    }),
    code_name: 128,
    code_file: 112,
    code_line_table: 136,
    code_first_line: 72,
    code_size: 184,
    ..V3_10
};

const V3_12: Layout = Layout {
    chain: Chain::Indirect {
        c_frame: 56,
        c_current: 0,
        c_previous: 8,
    },
    frame_code: 0,
    frame_previous: 8,
    inline_code: Some(InlineCode {
        frame_owner: 70,
        code_first_traceable: 176,
    }),
    code_first_line: 68,
    code_size: 192,
    ascii_size: 40,
    compact_size: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    chain: Chain::Direct { frame: 72 },
    inline_code: Some(InlineCode {
        frame_owner: 70,
        code_first_traceable: 184,
    }),
    code_size: 200,
    ..V3_12
};

const V3_14: Layout = Layout {
    inline_code: Some(InlineCode {
        frame_owner: 74,
        code_first_traceable: 192,
    }),
    code_size: 208,
    ..V3_13
};

const LAYOUTS: [(&str, Layout); 5] = [
    ("3.10", V3_10),
    ("3.11", V3_11),
    ("3.12", V3_12),
    ("3.13", V3_13),
    ("3.14", V3_14),
];

/// For a version such as `3.12.4`. Pre-releases have none: their structures still change.
pub fn for_version(version: &str) -> Option<Layout> {
    let (series, patch) = version.trim_end_matches('+').rsplit_once('.')?;
    patch.parse::<u32>().ok()?;
    let known = LAYOUTS.iter().find(|(known, _)| *known == series);
    known.map(|&(_, layout)| layout)
}

#[cfg(test)]
#[path = "layout_tests.rs"]
mod tests;
