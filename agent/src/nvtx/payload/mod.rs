//! NVTX's payload extension. NCCL needs it: it closes some of its ranges only through here.

mod decode;
#[cfg(test)]
mod fuzz;
mod register;
mod schema;

use std::ffi::{c_char, c_int};

use nvtx_sys::injection::{ExtensionModule, Hook};
use nvtx_sys::payload::{MODULE_ID, PayloadData, slot};

use super::attributes::{self, Message};
use super::events::{self, ReadName};
use super::text::{Character, within_limit};
use crate::anomaly;
use crate::session::Session;
use crate::tables::domains::DomainId;
use crate::tables::names::Name;
use crate::thread::ThreadState;
use crate::timeline::{Extra, Value};

const MAX_PAYLOADS_PER_EVENT: usize = 16;

/// # Safety
/// `module` came from NVTX.
pub unsafe fn install_extension(module: &ExtensionModule) -> Option<()> {
    // The high byte changes when NVTX breaks compatibility.
    if module.module_id != MODULE_ID || module.compat_id >> 8 != 1 {
        return None;
    }
    schema::TABLE.reserve()?;
    let hooks: [Hook; 8] = [
        (slot::SCHEMA_REGISTER, register::register_schema as _),
        (slot::ENUM_REGISTER, register::register_enum as _),
        (slot::MARK, mark as _),
        (slot::RANGE_PUSH, push as _),
        (slot::RANGE_POP, pop as _),
        (slot::RANGE_START, start as _),
        (slot::RANGE_END, end as _),
        (slot::DOMAIN_IS_ENABLED, domain_is_enabled as _),
    ];
    // SAFETY: each hook has its slot's signature.
    unsafe { module.install(&hooks) }
}

/// Adds the payloads' fields to the extras, and returns the name if one of them holds it.
///
/// # Safety
/// `payloads` is null, or points to `count` payloads as NVTX describes them.
pub unsafe fn read(
    state: &mut ThreadState,
    domain: DomainId,
    payloads: *const PayloadData,
    count: usize,
) -> Option<&'static Name> {
    if payloads.is_null() {
        return None;
    }
    if count > MAX_PAYLOADS_PER_EVENT {
        anomaly::UNDECODED_PAYLOAD.count();
    }
    // SAFETY: as the caller promised.
    let payloads =
        unsafe { std::slice::from_raw_parts(payloads, count.min(MAX_PAYLOADS_PER_EVENT)) };
    // A pointer may be followed if the schema says so, or it leads into one of these payloads.
    let string_at = |address: usize, deep_copy: bool| {
        let rest = payloads.iter().find_map(|data| {
            // SAFETY: as the caller promised.
            let bytes = unsafe { bytes_of(data, None) }?;
            bytes
                .get(address.checked_sub(bytes.as_ptr().addr())?..)
                .filter(|rest| !rest.is_empty())
        });
        match rest {
            Some(rest) => Some(rest.into()),
            // SAFETY: with this flag the program asks us to read the string.
            None => deep_copy.then(|| unsafe { c_char::read(address as *const c_char) })?,
        }
    };

    let mut name = None;
    for data in payloads {
        let mut each = |field: &schema::Field, value: Value| match value {
            Value::Text(text) if field.is_message => {
                name = Some(attributes::name_of(
                    state,
                    Some(Message::Text(within_limit(text).into())),
                ));
            }
            _ if state.session.keeps_timeline() => {
                state.extras.add(Extra::Field(field.name, value))
            }
            _ => {}
        };
        let decoded = schema::with_layout(domain, data.schema_id, |layout| {
            // SAFETY: as the caller promised.
            let bytes = unsafe { bytes_of(data, Some(layout)) }?;
            decode::fields(layout, bytes, string_at, &mut each)
        });
        if decoded.is_none() && !schema::is_referenced_data(data.schema_id) {
            anomaly::UNDECODED_PAYLOAD.count();
        }
    }
    name
}

/// # Safety
/// `data` is as NVTX describes it, and `layout` is its schema's.
unsafe fn bytes_of<'a>(data: &'a PayloadData, layout: Option<&schema::Layout>) -> Option<&'a [u8]> {
    if data.payload.is_null() {
        return None;
    }
    let size = match (data.size, layout) {
        (usize::MAX, Some(layout)) if layout.is_bare_string() => {
            // SAFETY: a bare string of no stated size is terminated.
            unsafe { c_char::read(data.payload.cast()) }?.len()
        }
        (usize::MAX, layout) => layout?.size?,
        (size, _) => size,
    };
    // SAFETY: as the caller promised.
    Some(unsafe { std::slice::from_raw_parts(data.payload, size.min(schema::MAX_PAYLOAD_BYTES)) })
}

fn from_payloads(domain: DomainId, payloads: *const PayloadData, count: usize) -> impl ReadName {
    move |state: &mut ThreadState| {
        // SAFETY: the hooks' callers pass what NVTX describes.
        unsafe { read(state, domain, payloads, count) }
            .unwrap_or_else(|| attributes::name_of(state, None))
    }
}

fn closing_extras(
    domain: DomainId,
    payloads: *const PayloadData,
    count: usize,
) -> impl FnOnce(&mut ThreadState) {
    move |state| {
        // SAFETY: the hooks' callers pass what NVTX describes.
        unsafe { read(state, domain, payloads, count) };
    }
}

extern "C" fn mark(handle: usize, payloads: *const PayloadData, count: usize) {
    let domain = DomainId::from_handle(handle);
    events::mark(domain, from_payloads(domain, payloads, count));
}

extern "C" fn push(handle: usize, payloads: *const PayloadData, count: usize) -> c_int {
    let domain = DomainId::from_handle(handle);
    events::push(domain, from_payloads(domain, payloads, count))
}

extern "C" fn pop(handle: usize, payloads: *const PayloadData, count: usize) -> c_int {
    let domain = DomainId::from_handle(handle);
    events::pop(domain, closing_extras(domain, payloads, count))
}

extern "C" fn start(handle: usize, payloads: *const PayloadData, count: usize) -> u64 {
    let domain = DomainId::from_handle(handle);
    events::start(domain, from_payloads(domain, payloads, count))
}

extern "C" fn end(handle: usize, id: u64, payloads: *const PayloadData, count: usize) {
    events::end(
        id,
        closing_extras(DomainId::from_handle(handle), payloads, count),
    );
}

extern "C" fn domain_is_enabled(handle: usize) -> u8 {
    let is_kept = |session| DomainId::from_handle(handle).is_kept(session);
    crate::guard::guarded(|| Session::get().map(is_kept))
        .unwrap_or(false)
        .into()
}
