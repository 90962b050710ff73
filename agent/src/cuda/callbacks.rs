//! The C functions that CUPTI calls.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::callback::{
    API_ENTER, ApiData, GraphData, GraphExecUpdateParams, ResourceData, STATE_FATAL_ERROR, domain,
    resource,
};
use cupti_sys::driver_api::{ApiKind, DriverApi};
use cupti_sys::record::Record;
use parking_lot::Mutex;

use super::launch::{self, CallSite};
use super::{Cuda, graph_events};
use crate::guard::guarded;
use crate::session::Session;
use crate::{guest, log, pc, thread};

const SPARE_BUFFER_WORDS: usize = 32 << 10;

/// Before 12.9 CUPTI crashes if it is refused a buffer. When the pool is empty it gets one of
/// these, whose records are then counted as dropped. They last only while CUPTI holds them.
static SPARE_BUFFERS: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

pub unsafe extern "C" fn on_callback(
    _: *mut c_void,
    callback_domain: u32,
    id: u32,
    data: *const c_void,
) {
    let Some(cuda) = super::get() else { return };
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
                domain::DRIVER_API => on_driver_call(
                    cuda,
                    DriverApi::by_id(id)?,
                    data.cast::<ApiData>().as_ref()?,
                ),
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
/// `data` is CUPTI's, for a call of `api`.
#[inline(always)]
unsafe fn on_driver_call(
    cuda: &'static Cuda,
    api: &'static DriverApi,
    data: &ApiData,
) -> Option<()> {
    let entering = data.site == API_ENTER;
    // SAFETY: on exit the return value is null or a CUresult.
    let result = || unsafe { data.return_value.as_ref() }.copied().unwrap_or(0);
    if api.kind == ApiKind::GraphUpdate {
        // SAFETY: the parameters are null or this call's, and its handles were valid if it worked.
        return unsafe {
            let params = data.params.cast::<GraphExecUpdateParams>().as_ref()?;
            (!entering && result() == 0)
                .then(|| graph_events::on_update(cuda, params, data.correlation_id))?
        };
    }
    thread::with(|state| {
        if !entering {
            return launch::exit(
                cuda,
                state,
                data.correlation_id,
                result(),
                (data.symbol_name, data.function_name),
            );
        }
        let handle = || {
            let field = api.handle_field().filter(|_| !data.params.is_null());
            // SAFETY: the parameters are this call's, and hold a pointer in that field.
            field.map_or(data.symbol_name.addr(), |field| unsafe {
                data.params.cast::<usize>().add(field).read()
            })
        };
        launch::enter(
            cuda,
            state,
            CallSite {
                api,
                correlation: data.correlation_id,
            },
            handle,
        );
    })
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
