//! Copies the program's schemas, which need not outlive their registration.

use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nvtx_sys::payload::{
    DYNAMIC_SCHEMA_ID_START, EnumAttributes, SchemaAttributes, SchemaEntry, entry_flag, enum_field,
    schema_field, schema_type,
};

use super::schema::{
    self, Count, Definition, Element, Enum, Field, Layout, MAX_FIELDS, Registered,
};
use crate::guard::guarded;
use crate::nvtx::text::Character;
use crate::tables::domains::DomainId;
use crate::tables::{hash_of, names};

const MAX_ENUM_VALUES: usize = 256;
/// `NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY`.
const DEEP_COPY: u64 = 1 << 8;

static NEXT_ID: AtomicU64 = AtomicU64::new(DYNAMIC_SCHEMA_ID_START);

/// Returns the schema's id, or 0.
pub extern "C" fn register_schema(handle: usize, attributes: Option<&SchemaAttributes>) -> u64 {
    let domain = DomainId::from_handle(handle);
    guarded(|| {
        let attributes = attributes?;
        let optional = |field: u64, value: usize| {
            Some(value).filter(|&it| attributes.field_mask & field != 0 && it != 0)
        };
        let is_struct =
            [schema_type::STATIC, schema_type::DYNAMIC].contains(&attributes.schema_type);
        let has_entries = is_struct && attributes.field_mask & schema_field::ENTRIES != 0;
        // SAFETY: NVTX's contract for a schema that says it has entries.
        let entries = unsafe {
            entries(
                attributes.entries,
                attributes.entry_count,
                has_entries,
                MAX_FIELDS,
            )
        };
        let pack = optional(schema_field::ALIGNMENT, attributes.pack_align).unwrap_or(usize::MAX);
        let mut layout = lay_out(domain, entries, pack);
        if attributes.schema_type == schema_type::STATIC {
            layout.size =
                optional(schema_field::STATIC_SIZE, attributes.static_size).or(layout.size);
        }
        let id = optional(schema_field::SCHEMA_ID, attributes.schema_id as usize);
        keep(domain, id, Definition::Struct(layout))
    })
    .unwrap_or(0)
}

pub extern "C" fn register_enum(handle: usize, attributes: Option<&EnumAttributes>) -> u64 {
    guarded(|| {
        let attributes = attributes.filter(|it| [1, 2, 4, 8].contains(&it.size))?;
        let has = |field: u64| attributes.field_mask & field != 0;
        // SAFETY: NVTX's contract for an enum that says it has entries.
        let entries = unsafe {
            entries(
                attributes.entries,
                attributes.entry_count,
                has(enum_field::ENTRIES),
                MAX_ENUM_VALUES,
            )
        };
        let names = entries
            .iter()
            .map(|entry| (entry.value, name_id(entry.name)))
            .collect();
        let id = has(enum_field::SCHEMA_ID)
            .then_some(attributes.schema_id as usize)
            .filter(|&id| id != 0);
        keep(
            DomainId::from_handle(handle),
            id,
            Definition::Enum(Enum {
                size: attributes.size,
                names,
            }),
        )
    })
    .unwrap_or(0)
}

fn keep(domain: DomainId, id: Option<usize>, definition: Definition) -> Option<u64> {
    let id = id.map_or_else(|| NEXT_ID.fetch_add(1, Relaxed), |id| id as u64);
    let matches = |it: &Registered| it.domain == domain && it.id == id;
    schema::TABLE.intern(hash_of((domain, id)), matches, |_| Registered {
        domain,
        id,
        definition,
    })?;
    Some(id)
}

/// Fields after one of unknown size cannot be placed, and are left out.
fn lay_out(domain: DomainId, entries: &[SchemaEntry], pack: usize) -> Layout {
    let mut fields: Vec<Field> = Vec::new();
    let mut end = Some(0usize);
    for (position, entry) in entries.iter().enumerate() {
        let offset = (position == 0 || entry.offset != 0).then_some(entry.offset as usize);
        let Some(mut field) = field_of(domain, entry, offset) else {
            end = None;
            break;
        };
        field.align = field.align.min(pack);
        field.offset = field
            .offset
            .or_else(|| end?.checked_next_multiple_of(field.align));
        end = match field.count {
            Count::One => Some(1),
            Count::Fixed(count) => Some(count),
            _ => None,
        }
        .and_then(|count| {
            field
                .offset?
                .checked_add(field.element.size().checked_mul(count)?)
        });
        fields.push(field);
    }
    // Members of nested structs go last, so that `Count::InField` keeps its meaning.
    let nested = entries
        .iter()
        .zip(&fields)
        .flat_map(|(entry, field)| members(domain, entry, field));
    let nested: Vec<Field> = nested.take(MAX_FIELDS).collect();
    let align = fields.iter().map(|field| field.align).max().unwrap_or(1);
    fields.extend(nested);
    Layout {
        fields,
        size: end.and_then(|end| end.checked_next_multiple_of(align)),
    }
}

fn field_of(domain: DomainId, entry: &SchemaEntry, offset: Option<usize>) -> Option<Field> {
    let flagged = |flags: u64| entry.flags & flags != 0;
    let detail = entry.detail as usize;
    let mut count = match entry.flags & entry_flag::IS_ARRAY {
        0 => Count::One,
        entry_flag::ARRAY_FIXED_SIZE => Count::Fixed(detail),
        entry_flag::ARRAY_ZERO_TERMINATED => Count::ZeroTerminated,
        entry_flag::ARRAY_LENGTH_INDEX => Count::InField(detail),
        _ => return None,
    };
    let mut align = None;
    let mut element = match schema::find(domain, entry.entry_type) {
        Some(Definition::Enum(definition)) => Element::Enum(definition),
        Some(Definition::Struct(layout)) => {
            align = layout.fields.iter().map(|field| field.align).max();
            Element::Opaque(layout.size?)
        }
        None => Element::of_type(entry.entry_type)?,
    };
    let is_string = matches!(element, Element::Character);
    if is_string && (flagged(entry_flag::POINTER) || (count == Count::One && detail == 0)) {
        // A string of stated length need not be terminated, so only a terminated one is followed.
        let deep_copy = flagged(DEEP_COPY) && detail == 0;
        (element, count) = (Element::StringPointer { deep_copy }, Count::One);
    } else if flagged(
        entry_flag::POINTER | entry_flag::OFFSET_FROM_BASE | entry_flag::OFFSET_FROM_HERE,
    ) {
        (element, count, align) = (Element::Opaque(size_of::<usize>()), Count::One, None);
    } else if is_string && count == Count::One {
        count = Count::Fixed(detail);
    }
    Some(Field {
        name: name_id(entry.name),
        element,
        count,
        offset,
        align: align.unwrap_or(element.size()).max(1),
        is_message: flagged(entry_flag::EVENT_MESSAGE),
        is_hidden: flagged(entry_flag::HIDE),
    })
}

/// The fields of a struct nested at a known place, named `outer.inner`.
fn members(domain: DomainId, entry: &SchemaEntry, outer: &Field) -> Vec<Field> {
    let inline = entry.flags & !DEEP_COPY == 0;
    let (Some(Definition::Struct(layout)), Some(base), true) =
        (schema::find(domain, entry.entry_type), outer.offset, inline)
    else {
        return Vec::new();
    };
    let member = |inner: &Field| {
        let name = match outer.name {
            0 => inner.name,
            _ => {
                names::for_handle(
                    &[names::by_id(outer.name).text, names::by_id(inner.name).text].join(&b'.'),
                )
                .id
            }
        };
        Some(Field {
            name,
            offset: Some(base.checked_add(inner.offset?)?),
            ..inner.clone()
        })
    };
    layout.fields.iter().filter_map(member).collect()
}

fn name_id(name: *const c_char) -> u32 {
    // SAFETY: a name in a schema is null or a C string.
    unsafe { c_char::read(name) }.map_or(0, |name| names::for_handle(&name).id)
}

/// # Safety
/// If `present`, `first` is null or points to `count` entries.
unsafe fn entries<'a, T>(first: *const T, count: usize, present: bool, limit: usize) -> &'a [T] {
    if !present || first.is_null() {
        return &[];
    }
    // SAFETY: as the caller promised.
    unsafe { std::slice::from_raw_parts(first, count.min(limit)) }
}
