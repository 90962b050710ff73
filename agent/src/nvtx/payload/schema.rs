//! Registered schemas and enums, in the form that the decoder wants.

use nvtx_sys::payload::entry_type::*;

use crate::tables::domains::DomainId;
use crate::tables::{Interner, hash_of};

pub const MAX_FIELDS: usize = 64;
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
/// `NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED`.
const REFERENCED_DATA: u64 = 1022;

/// The fuzzer registers several for each case.
const CAPACITY: u32 = if cfg!(test) { 1 << 20 } else { 2048 };

pub static TABLE: Interner<Registered> = Interner::new(CAPACITY);

pub struct Registered {
    pub domain: DomainId,
    pub id: u64,
    pub definition: Definition,
}

pub enum Definition {
    Struct(Layout),
    Enum(Enum),
}

#[derive(Debug)]
pub struct Enum {
    pub size: usize,
    /// Each value, and the id of its name.
    pub names: Vec<(u64, u32)>,
}

#[derive(Debug)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// Unknown if the length of a field depends on the data.
    pub size: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct Field {
    /// The id of its name, or 0.
    pub name: u32,
    pub element: Element,
    pub count: Count,
    /// `None` puts it after the field before, aligned.
    pub offset: Option<usize>,
    pub align: usize,
    pub is_message: bool,
    pub is_hidden: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Element {
    Unsigned(usize),
    Signed(usize),
    Real(usize),
    /// A byte of a string.
    Character,
    StringPointer {
        deep_copy: bool,
    },
    RegisteredString,
    Enum(&'static Enum),
    /// Something of this size that is not shown.
    Opaque(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Count {
    One,
    Fixed(usize),
    ZeroTerminated,
    /// The value of the field at this position.
    InField(usize),
}

impl Element {
    /// For NVTX's predefined types.
    pub fn of_type(entry_type: u64) -> Option<Self> {
        Some(match entry_type {
            CHAR | INT8 => Self::Signed(1),
            SHORT | INT16 => Self::Signed(2),
            INT | INT32 => Self::Signed(4),
            LONG | LONGLONG | INT64 => Self::Signed(8),
            UCHAR | UINT8 | CHAR8 | BYTE => Self::Unsigned(1),
            USHORT | UINT16 | CHAR16 => Self::Unsigned(2),
            UINT | UINT32 | WCHAR | CHAR32 | CATEGORY | COLOR_ARGB | PID_UINT32 | TID_UINT32 => {
                Self::Unsigned(4)
            }
            ULONG | ULONGLONG | UINT64 | SIZE | ADDRESS | RANGE_ID | SCOPE_ID | PID_UINT64
            | TID_UINT64 => Self::Unsigned(8),
            FLOAT | FLOAT32 | TF32 => Self::Real(4),
            DOUBLE | FLOAT64 => Self::Real(8),
            FLOAT16 | BF16 => Self::Opaque(2),
            LONGDOUBLE | INT128 | UINT128 | FLOAT128 => Self::Opaque(16),
            CSTRING | CSTRING_UTF8 => Self::Character,
            NVTX_REGISTERED_STRING_HANDLE => Self::RegisteredString,
            _ => return None,
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::Unsigned(size) | Self::Signed(size) | Self::Real(size) | Self::Opaque(size) => {
                size
            }
            Self::Character => 1,
            Self::StringPointer { .. } | Self::RegisteredString => size_of::<usize>(),
            Self::Enum(definition) => definition.size,
        }
    }
}

impl Layout {
    pub fn is_bare_string(&self) -> bool {
        matches!(
            *self.fields,
            [Field {
                element: Element::Character,
                count: Count::ZeroTerminated,
                offset: Some(0),
                ..
            }]
        )
    }
}

pub fn find(domain: DomainId, id: u64) -> Option<&'static Definition> {
    let registered = TABLE.find(hash_of((domain, id)), |it| {
        it.domain == domain && it.id == id
    })?;
    Some(&registered.definition)
}

/// Bytes that other payloads point into, and that mean nothing alone.
pub fn is_referenced_data(schema_id: u64) -> bool {
    schema_id == REFERENCED_DATA
}

/// A predefined type serves as a schema of one field.
pub fn with_layout<T>(
    domain: DomainId,
    id: u64,
    body: impl FnOnce(&Layout) -> Option<T>,
) -> Option<T> {
    let element = match find(domain, id) {
        Some(Definition::Struct(layout)) => return body(layout),
        Some(Definition::Enum(definition)) => Element::Enum(definition),
        None => Element::of_type(id)?,
    };
    let is_string = matches!(element, Element::Character);
    let count = if is_string {
        Count::ZeroTerminated
    } else {
        Count::One
    };
    let field = Field {
        name: 0,
        element,
        count,
        offset: Some(0),
        align: 1,
        is_message: false,
        is_hidden: false,
    };
    body(&Layout {
        fields: vec![field],
        size: Some(element.size()),
    })
}
