//! The C functions that go into NVTX's tables. Their callers pass what NVTX's headers describe,
//! or null, and every `unsafe` block here relies on that alone.

use std::ffi::{c_char, c_int};

use libc::wchar_t;
use nvtx_sys::attributes::{EventAttributes, ResourceAttributes, SelfSized};
use nvtx_sys::injection::{GetExportTable, Hook, core, core2, cuda, cudart, install};
use warplight_proto::v1::ObjectKind;

use super::attributes::{self, Message, handle_of_name};
use super::events::{self, ReadName};
use super::naming::{kind_of_resource, name_object};
use super::text::Character;
use crate::guard::guarded;
use crate::session::Session;
use crate::tables::domains::DomainId;
use crate::tables::names;
use crate::thread::ThreadState;

type Attributes = *const EventAttributes;

const DEFAULT: DomainId = DomainId::DEFAULT;

macro_rules! hooks {
    ($($slot:path => $function:expr,)*) => { &[$(($slot, $function as *const ()),)*] as &[Hook] };
}

/// # Safety
/// `get_export_table` came from NVTX.
pub unsafe fn install_core(get_export_table: GetExportTable) -> Option<()> {
    let core = hooks! {
        core::MARK_EX => mark_ex,
        core::MARK_A => mark::<c_char>,
        core::MARK_W => mark::<wchar_t>,
        core::RANGE_START_EX => start_ex,
        core::RANGE_START_A => start::<c_char>,
        core::RANGE_START_W => start::<wchar_t>,
        core::RANGE_END => end,
        core::RANGE_PUSH_EX => push_ex,
        core::RANGE_PUSH_A => push::<c_char>,
        core::RANGE_PUSH_W => push::<wchar_t>,
        core::RANGE_POP => pop,
        core::NAME_CATEGORY_A => name_category::<c_char>,
        core::NAME_CATEGORY_W => name_category::<wchar_t>,
        core::NAME_OS_THREAD_A => name_thread::<c_char>,
        core::NAME_OS_THREAD_W => name_thread::<wchar_t>,
    };
    let core2 = hooks! {
        core2::DOMAIN_MARK_EX => domain_mark,
        core2::DOMAIN_RANGE_START_EX => domain_start,
        core2::DOMAIN_RANGE_END => domain_end,
        core2::DOMAIN_RANGE_PUSH_EX => domain_push,
        core2::DOMAIN_RANGE_POP => domain_pop,
        core2::DOMAIN_RESOURCE_CREATE => create_resource,
        core2::DOMAIN_NAME_CATEGORY_A => domain_name_category::<c_char>,
        core2::DOMAIN_NAME_CATEGORY_W => domain_name_category::<wchar_t>,
        core2::DOMAIN_REGISTER_STRING_A => register_string::<c_char>,
        core2::DOMAIN_REGISTER_STRING_W => register_string::<wchar_t>,
        core2::DOMAIN_CREATE_A => create_domain::<c_char>,
        core2::DOMAIN_CREATE_W => create_domain::<wchar_t>,
    };
    let cuda = hooks! {
        cuda::NAME_DEVICE_A => name_device::<c_char>,
        cuda::NAME_DEVICE_W => name_device::<wchar_t>,
        cuda::NAME_CONTEXT_A => name_context::<c_char>,
        cuda::NAME_CONTEXT_W => name_context::<wchar_t>,
        cuda::NAME_STREAM_A => name_stream::<c_char>,
        cuda::NAME_STREAM_W => name_stream::<wchar_t>,
        cuda::NAME_EVENT_A => name_event::<c_char>,
        cuda::NAME_EVENT_W => name_event::<wchar_t>,
    };
    let cudart = hooks! {
        cudart::NAME_DEVICE_A => name_device::<c_char>,
        cudart::NAME_DEVICE_W => name_device::<wchar_t>,
        cudart::NAME_STREAM_A => name_stream::<c_char>,
        cudart::NAME_STREAM_W => name_stream::<wchar_t>,
        cudart::NAME_EVENT_A => name_event::<c_char>,
        cudart::NAME_EVENT_W => name_event::<wchar_t>,
    };
    // SAFETY: each hook has its slot's signature. An old NVTX lacks the later modules.
    unsafe {
        install(get_export_table, cudart::MODULE, cudart);
        install(get_export_table, cuda::MODULE, cuda);
        install(get_export_table, core2::MODULE, core2);
        install(get_export_table, core::MODULE, core)
    }
}

#[inline(always)]
fn from_text<C: Character>(text: *const C) -> impl ReadName {
    move |state: &mut ThreadState| {
        // SAFETY: see the top of the file.
        attributes::name_of(state, unsafe { C::read(text) }.map(Message::Text))
    }
}

#[inline(always)]
fn from_attributes(domain: DomainId, source: Attributes) -> impl ReadName {
    // SAFETY: see the top of the file.
    move |state: &mut ThreadState| unsafe { attributes::read(state, domain, source) }
}

fn with_text<C: Character, T>(text: *const C, body: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    // SAFETY: see the top of the file.
    guarded(|| body(&unsafe { C::read(text) }?))
}

extern "C" fn push<C: Character>(text: *const C) -> c_int {
    events::push(DEFAULT, from_text(text))
}

extern "C" fn push_ex(source: Attributes) -> c_int {
    domain_push(DEFAULT.handle(), source)
}

extern "C" fn domain_push(handle: usize, source: Attributes) -> c_int {
    let domain = DomainId::from_handle(handle);
    events::push(domain, from_attributes(domain, source))
}

extern "C" fn pop() -> c_int {
    events::pop(DEFAULT, |_| ())
}

extern "C" fn domain_pop(handle: usize) -> c_int {
    events::pop(DomainId::from_handle(handle), |_| ())
}

extern "C" fn start<C: Character>(text: *const C) -> u64 {
    events::start(DEFAULT, from_text(text))
}

extern "C" fn start_ex(source: Attributes) -> u64 {
    domain_start(DEFAULT.handle(), source)
}

extern "C" fn domain_start(handle: usize, source: Attributes) -> u64 {
    let domain = DomainId::from_handle(handle);
    events::start(domain, from_attributes(domain, source))
}

extern "C" fn end(id: u64) {
    events::end(id, |_| ());
}

extern "C" fn domain_end(_handle: usize, id: u64) {
    end(id);
}

extern "C" fn mark<C: Character>(text: *const C) {
    events::mark(DEFAULT, from_text(text));
}

extern "C" fn mark_ex(source: Attributes) {
    domain_mark(DEFAULT.handle(), source);
}

extern "C" fn domain_mark(handle: usize, source: Attributes) {
    let domain = DomainId::from_handle(handle);
    events::mark(domain, from_attributes(domain, source));
}

extern "C" fn create_domain<C: Character>(name: *const C) -> usize {
    with_text(name, |name| {
        Some(DomainId::create(Session::get()?, name).handle())
    })
    .unwrap_or(0)
}

extern "C" fn register_string<C: Character>(_domain: usize, text: *const C) -> usize {
    with_text(text, |text| Some(handle_of_name(names::for_handle(text)))).unwrap_or(0)
}

extern "C" fn name_category<C: Character>(category: u32, name: *const C) {
    domain_name_category(DEFAULT.handle(), category, name);
}

extern "C" fn domain_name_category<C: Character>(handle: usize, category: u32, name: *const C) {
    let domain = DomainId::from_handle(handle);
    with_text(name, |name| {
        name_object(ObjectKind::Category, domain, category.into(), name)
    });
}

macro_rules! naming_hooks {
    ($($function:ident($id:ty) => $kind:ident,)*) => {$(
        extern "C" fn $function<C: Character>(id: $id, name: *const C) {
            with_text(name, |name| name_object(ObjectKind::$kind, DEFAULT, id.into(), name));
        }
    )*};
}

naming_hooks! {
    name_thread(u32) => Thread,
    name_device(u32) => Device,
    name_context(u64) => CudaContext,
    name_stream(u64) => Stream,
    name_event(u64) => Resource,
}

/// A name outlives its resource in a recording, so the handle need only be non-null.
extern "C" fn create_resource(handle: usize, source: *const ResourceAttributes) -> usize {
    guarded(|| {
        // SAFETY: see the top of the file.
        let (resource, _) = unsafe { ResourceAttributes::read(source) };
        // SAFETY: see the top of the file.
        let name = unsafe { Message::read(resource.message_type, resource.message) }?;
        let kind = kind_of_resource(resource.identifier_type);
        name_object(
            kind,
            DomainId::from_handle(handle),
            resource.identifier,
            name.text(),
        )
    });
    1
}
