//! Turns the arguments of an NVTX call into a name and extras.

use std::borrow::Cow;
use std::ffi::{c_char, c_void};

use libc::wchar_t;
use nvtx_sys::attributes::{COLOR_ARGB, EventAttributes, SelfSized, message_type, payload_type};

use super::payload;
use super::text::Character;
use crate::anomaly;
use crate::tables::domains::DomainId;
use crate::tables::names::{self, Name};
use crate::thread::ThreadState;
use crate::timeline::{Extra, Value};

pub enum Message<'a> {
    Text(Cow<'a, [u8]>),
    Registered(&'static Name),
}

impl Message<'_> {
    /// # Safety
    /// `value` is what `kind` says, or null.
    #[inline]
    pub unsafe fn read(kind: i32, value: *const c_void) -> Option<Self> {
        // SAFETY: as the caller promised.
        unsafe {
            match kind {
                message_type::ASCII => c_char::read(value.cast()).map(Self::Text),
                message_type::UNICODE => wchar_t::read(value.cast()).map(Self::Text),
                message_type::REGISTERED => name_of_handle(value.addr()).map(Self::Registered),
                _ => None,
            }
        }
    }

    pub fn text(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::Registered(name) => name.text,
        }
    }
}

/// A handle is never null, even for the overflow name.
pub fn handle_of_name(name: &Name) -> usize {
    name.id as usize + 1
}

#[inline]
pub fn name_of_handle(handle: usize) -> Option<&'static Name> {
    Some(names::by_id(handle.checked_sub(1)?.try_into().ok()?))
}

/// The name of an event. Text that the table does not keep goes to the extras.
#[inline]
pub fn name_of(state: &mut ThreadState, message: Option<Message>) -> &'static Name {
    match message {
        Some(Message::Registered(name)) => name,
        Some(Message::Text(text)) => {
            let name = names::for_range(&text, &mut state.name_scratch);
            if name.is_stand_in() && state.session.keeps_timeline() {
                state.extras.add(Extra::RawName(&text));
            }
            name
        }
        None => {
            anomaly::MISSING_MESSAGE.count();
            names::for_range(b"[unnamed]", &mut state.name_scratch)
        }
    }
}

/// The name in an attribute struct. The rest of it goes to the extras.
///
/// # Safety
/// `source` is null, or as NVTX describes it.
#[inline]
pub unsafe fn read(
    state: &mut ThreadState,
    domain: DomainId,
    source: *const EventAttributes,
) -> &'static Name {
    // SAFETY: as the caller promised.
    let (attributes, whole) = unsafe { EventAttributes::read(source) };
    if !whole {
        anomaly::SHORT_ATTRIBUTES.count();
    }
    // SAFETY: as the caller promised.
    let message = unsafe { Message::read(attributes.message_type, attributes.message) };
    let keeps_timeline = state.session.keeps_timeline();
    let named = message.is_some().then(|| name_of(state, message));
    if keeps_timeline {
        add_plain_extras(state, &attributes);
    }
    let mut named_by_payload = None;
    if attributes.payload_type == payload_type::EXTENDED && (keeps_timeline || named.is_none()) {
        let count = attributes.payload_count.try_into().unwrap_or(0);
        // SAFETY: with this type the payload is the address of that many payloads.
        named_by_payload =
            unsafe { payload::read(state, domain, attributes.payload as *const _, count) };
    }
    named
        .or(named_by_payload)
        .unwrap_or_else(|| name_of(state, None))
}

#[inline]
fn add_plain_extras(state: &mut ThreadState, attributes: &EventAttributes) {
    if attributes.category != 0 {
        state.extras.add(Extra::Category(attributes.category));
    }
    if attributes.color_type == COLOR_ARGB {
        state.extras.add(Extra::Color(attributes.color));
    }
    let bits = attributes.payload;
    let value = match attributes.payload_type {
        payload_type::UNSIGNED_INT64 => Value::Unsigned(bits),
        payload_type::INT64 => Value::Signed(bits as i64),
        payload_type::DOUBLE => Value::Real(f64::from_bits(bits)),
        payload_type::UNSIGNED_INT32 => Value::Unsigned((bits as u32).into()),
        payload_type::INT32 => Value::Signed((bits as i32).into()),
        payload_type::FLOAT => Value::Real(f32::from_bits(bits as u32).into()),
        _ => return,
    };
    state.extras.add(Extra::Field(0, value));
}
