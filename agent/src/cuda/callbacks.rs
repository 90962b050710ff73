//! The C functions that CUPTI calls.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::Callback;
use cupti_sys::callback::{ApiData, GraphData, ResourceData, STATE_FATAL_ERROR, domain, resource};
use cupti_sys::record::Record;
use parking_lot::Mutex;

use super::{Cuda, driver_calls, graph_events};
use crate::guard::{guarded, rarely};
use crate::session::Session;
use crate::settings::Mode;
use crate::{guest, log, pc, thread};

const SPARE_BUFFER_WORDS: usize = 32 << 10;

/// Before 12.9 CUPTI crashes if it is refused a buffer. When the pool is empty it gets one of
/// these, whose records are then counted as dropped. They last only while CUPTI holds them.
static SPARE_BUFFERS: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

pub fn for_mode(mode: Mode, has_pc_windows: bool) -> Callback {
    match (mode, has_pc_windows) {
        (Mode::Sample, false) => on_callback::<true>,
        (Mode::Sample, true) => on_callback_among_pc_windows::<true>,
        (_, false) => on_callback::<false>,
        (_, true) => on_callback_among_pc_windows::<false>,
    }
}

unsafe extern "C" fn on_callback_among_pc_windows<const SAMPLES: bool>(
    user_data: *mut c_void,
    callback_domain: u32,
    id: u32,
    data: *const c_void,
) {
    // SAFETY: the arguments are CUPTI's. A driver callback's data is null or of this type.
    unsafe {
        let rest = || on_callback::<SAMPLES>(user_data, callback_domain, id, data);
        match (callback_domain == domain::DRIVER_API).then(|| data.cast::<ApiData>().as_ref()) {
            Some(Some(call)) => pc::around_callback(id, call, rest),
            _ => rest(),
        }
    }
}

unsafe extern "C" fn on_callback<const SAMPLES: bool>(
    _: *mut c_void,
    callback_domain: u32,
    id: u32,
    data: *const c_void,
) {
    let Some(cuda) = super::get() else {
        return rarely();
    };
    let is_usual =
        callback_domain == domain::DRIVER_API && !cuda.subscription.callbacks.has_had_guest();
    // SAFETY: the arguments are CUPTI's. A driver callback's data is null or of this type.
    unsafe {
        match data.cast::<ApiData>().as_ref() {
            Some(data) if is_usual => driver_calls::on_call::<SAMPLES>(cuda, id, data),
            _ => on_any_callback::<SAMPLES>(cuda, callback_domain, id, data),
        }
    }
}

#[cold]
#[inline(never)]
unsafe fn on_any_callback<const SAMPLES: bool>(
    cuda: &'static Cuda,
    callback_domain: u32,
    id: u32,
    data: *const c_void,
) {
    let (for_us, for_guest) = cuda.subscription.callbacks.recipients(callback_domain, id);
    if for_guest {
        // SAFETY: the arguments are CUPTI's.
        unsafe { guest::pass_callback(callback_domain, id, data) };
    }
    if !for_us {
        return;
    }
    guarded(|| {
        // SAFETY: each domain's data is null or of this type, and lives until we return.
        unsafe {
            match callback_domain {
                domain::DRIVER_API => {
                    driver_calls::on_call::<SAMPLES>(cuda, id, data.cast::<ApiData>().as_ref()?);
                    None
                }
                domain::RESOURCE => on_resource(cuda, id, data.cast::<ResourceData>().as_ref()?),
                domain::STATE if id == STATE_FATAL_ERROR => {
                    cuda.subscription.give_up();
                    log::problem("CUPTI has shut down after a fatal error, so GPU work is no longer profiled; run `warplight doctor`".into());
                    None
                }
                _ => None,
            }
        }
    });
}

/// # Safety
/// `data` is CUPTI's, for the resource callback `id`.
unsafe fn on_resource(cuda: &'static Cuda, id: u32, data: &ResourceData) -> Option<()> {
    Session::current()?;
    let cupti = &cuda.subscription.cupti;
    // SAFETY: the handles in a callback are null or alive.
    unsafe {
        if pc::on_resource(id, data) {
            return Some(());
        }
        match id {
            resource::CONTEXT_CREATED => {
                cuda.remember_handle(data.context.addr(), cupti.context_id(data.context)?)
            }
            resource::STREAM_CREATED => cuda.remember_handle(
                data.stream.addr(),
                cupti.stream_id(data.context, data.stream)?,
            ),
            _ => {
                let graph = data.descriptor.cast::<GraphData>().as_ref()?;
                thread::with(|state| graph_events::on_event(cuda, state, id, graph))?;
            }
        }
    }
    Some(())
}

pub unsafe extern "C" fn on_buffer_requested(
    start: *mut *mut u8,
    bytes: *mut usize,
    max_records: *mut usize,
) {
    // SAFETY: the arguments are CUPTI's.
    if unsafe { guest::pass_buffer_request(start, bytes, max_records) } {
        return;
    }
    let granted = guarded(|| {
        let cuda = super::get()?;
        let grant = cuda.buffers.grant();
        if let Some(session) =
            Session::current().filter(|_| grant.as_ref().is_none_or(|it| it.should_wake_worker))
        {
            session.worker.wake();
        }
        match grant {
            Some(grant) => Some((grant.start, grant.bytes)),
            None if cuda.subscription.version.survives_declined_buffer() => None,
            None => {
                let mut spare = vec![0u64; SPARE_BUFFER_WORDS];
                let grant = (spare.as_mut_ptr().cast(), size_of_val(&*spare));
                SPARE_BUFFERS.lock().push(spare);
                Some(grant)
            }
        }
    });
    let (granted_start, granted_bytes) = granted.unwrap_or((ptr::null_mut(), 0));
    // SAFETY: each pointer is null or writable.
    unsafe {
        if let (Some(start), Some(bytes)) = (start.as_mut(), bytes.as_mut()) {
            (*start, *bytes) = (granted_start, granted_bytes);
        }
        if let Some(max_records) = max_records.as_mut() {
            *max_records = 0;
        }
    }
}

pub unsafe extern "C" fn on_buffer_completed(
    context: *mut c_void,
    stream: u32,
    start: *mut u8,
    bytes: usize,
    valid_bytes: usize,
) {
    guarded(|| {
        let cuda = super::get()?;
        if !cuda.buffers.complete(start, valid_bytes)
            && discard_spare(cuda, start, valid_bytes).is_none()
        {
            // SAFETY: the arguments are CUPTI's, and the buffer is not ours.
            unsafe { guest::pass_buffer(cuda, context, stream, start, bytes, valid_bytes) };
        }
        Some(())
    });
}

/// `None` if the buffer is not a spare.
fn discard_spare(cuda: &Cuda, start: *mut u8, valid_bytes: usize) -> Option<()> {
    // Also when the agent is off: the pool then stays empty, and every buffer is a spare.
    let mut spares = SPARE_BUFFERS.lock();
    let position = spares
        .iter()
        .position(|spare| spare.as_ptr().addr() == start.addr())?;
    let spare = spares.swap_remove(position);
    drop(spares);
    // SAFETY: CUPTI completed this buffer, and `spare` keeps it alive.
    let records = unsafe {
        let valid = std::slice::from_raw_parts(start, valid_bytes.min(size_of_val(&*spare)));
        cuda.subscription.cupti.records(valid)
    };
    let operations =
        records.filter(|bytes| matches!(Record::parse(bytes), Some(Record::Operation(_))));
    if let Some(session) = Session::current() {
        let dropped = &session.dropped_operations;
        dropped.fetch_add(operations.count() as u64, Relaxed);
    }
    Some(())
}
