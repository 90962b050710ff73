//! Reads a payload's fields. It sees only a slice, so no schema can make it read out of bounds.

use std::borrow::Cow;
use std::fmt::Write;

use super::schema::{Count, Element, Field, Layout, MAX_FIELDS};
use crate::nvtx::attributes::name_of_handle;
use crate::nvtx::text::within_limit;
use crate::tables::names;
use crate::timeline::Value;

const MAX_SHOWN_ELEMENTS: usize = 16;

/// Calls `each` for every visible field. `None` if the bytes end before the fields do.
/// `string_at` follows a pointer, given whether the schema asks for a deep copy.
pub fn fields<'a>(
    layout: &Layout,
    bytes: &[u8],
    string_at: impl Fn(usize, bool) -> Option<Cow<'a, [u8]>>,
    each: &mut impl FnMut(&Field, Value),
) -> Option<()> {
    let mut integers = [0; MAX_FIELDS];
    let mut end = 0usize;
    for (position, field) in layout.fields.iter().enumerate() {
        let start = field
            .offset
            .or_else(|| end.checked_next_multiple_of(field.align))?;
        let rest = bytes.get(start..)?;
        let size = field.element.size().max(1);
        let (count, terminators) = match field.count {
            Count::One => (1, 0),
            Count::Fixed(count) => (count, 0),
            Count::InField(other) => (*integers.get(other)? as usize, 0),
            Count::ZeroTerminated => {
                let elements = rest.chunks_exact(size);
                (
                    elements
                        .take_while(|it| it.iter().any(|&byte| byte != 0))
                        .count(),
                    1,
                )
            }
        };
        let data = rest.get(..count.checked_mul(size)?)?;
        end = (start + data.len()).checked_add(terminators * size)?;
        if let Some(integer) = integers.get_mut(position) {
            *integer = unsigned(data);
        }
        match field.element {
            _ if field.is_hidden && !field.is_message => {}
            Element::Opaque(_) => {}
            Element::Character => each(field, terminated(data)),
            Element::StringPointer { deep_copy } => {
                if let Some(text) = string_at(unsigned(data) as usize, deep_copy) {
                    each(field, terminated(&text));
                }
            }
            element if field.count == Count::One => each(field, scalar(element, data)),
            element => each(field, terminated(list(element, data).as_bytes())),
        }
    }
    Some(())
}

fn terminated(bytes: &[u8]) -> Value<'_> {
    Value::Text(within_limit(
        bytes.split(|&byte| byte == 0).next().unwrap_or_default(),
    ))
}

fn unsigned(data: &[u8]) -> u64 {
    data.iter()
        .take(8)
        .rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn scalar(element: Element, data: &[u8]) -> Value<'static> {
    let bits = unsigned(data);
    let unused_bits = 64 - 8 * data.len().clamp(1, 8);
    let name = match element {
        Element::Signed(_) => return Value::Signed((bits << unused_bits) as i64 >> unused_bits),
        Element::Real(4) => return Value::Real(f32::from_bits(bits as u32).into()),
        Element::Real(_) => return Value::Real(f64::from_bits(bits)),
        Element::RegisteredString => name_of_handle(bits as usize),
        Element::Enum(definition) => {
            let entry = definition
                .names
                .iter()
                .find(|(value, _)| value << unused_bits == bits << unused_bits);
            entry.map(|&(_, name)| names::by_id(name))
        }
        _ => None,
    };
    name.map_or(Value::Unsigned(bits), |name| Value::Text(name.text))
}

fn list(element: Element, data: &[u8]) -> String {
    let mut text = String::from("[");
    for (index, item) in data.chunks_exact(element.size().max(1)).enumerate() {
        text.push_str(if index > 0 { ", " } else { "" });
        if index == MAX_SHOWN_ELEMENTS {
            text.push_str("...");
            break;
        }
        // Writing to a string cannot fail.
        let _ = match scalar(element, item) {
            Value::Unsigned(value) => write!(text, "{value}"),
            Value::Signed(value) => write!(text, "{value}"),
            Value::Real(value) => write!(text, "{value}"),
            Value::Text(value) => write!(text, "{}", String::from_utf8_lossy(value)),
        };
    }
    text + "]"
}
