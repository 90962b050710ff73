//! Reads what CUPTI says of a driver call, and hands it to [`super::launch`].
//!
//! The driver's own work evicts our code between any two callbacks, so a launch pays for each cache
//! line of it. Hence one copy for each mode (`SAMPLES`), with all that is rare moved out of the way.

use cupti_sys::callback::{API_ENTER, ApiData, GraphExecUpdateParams};
use cupti_sys::driver_api::{ApiKind, handle_field};

use super::launch::{self, CallSite};
use super::{Cuda, graph_events};
use crate::guard::guarded;
use crate::thread;

/// # Safety
/// `data` is CUPTI's, for the driver callback `id`.
#[inline(always)]
pub unsafe fn on_call<const SAMPLES: bool>(cuda: &'static Cuda, id: u32, data: &ApiData) {
    // SAFETY: as the caller promised.
    unsafe {
        match ApiKind::by_id(id) {
            None => {}
            Some(ApiKind::GraphUpdate) => on_update(cuda, data),
            Some(kind) if data.site == API_ENTER => on_enter::<SAMPLES>(cuda, id, data, kind),
            Some(_) if SAMPLES && cuda.subscription.expects_no_exit() => {}
            Some(_) => on_exit::<SAMPLES>(cuda, data),
        }
    }
}

#[inline(never)]
unsafe fn on_enter<const SAMPLES: bool>(cuda: &Cuda, id: u32, data: &ApiData, kind: ApiKind) {
    let site = CallSite {
        api: id as u16,
        kind,
        correlation: data.correlation_id,
    };
    // SAFETY: the data is this call's.
    let handle = || unsafe { handle_of_call(id, kind, data) };
    thread::with(|state| launch::enter::<SAMPLES>(cuda, state, site, handle));
}

#[inline(never)]
unsafe fn on_exit<const SAMPLES: bool>(cuda: &Cuda, data: &ApiData) {
    thread::with(|state| {
        let names = || (data.symbol_name, data.function_name);
        // SAFETY: the call has ended.
        let result = unsafe { result_of_call(data) };
        launch::exit::<SAMPLES>(cuda, state, data.correlation_id, result, names);
    });
}

#[cold]
#[inline(never)]
unsafe fn on_update(cuda: &Cuda, data: &ApiData) {
    // SAFETY: the parameters are null or this call's, and its handles were valid if it worked.
    guarded(|| unsafe {
        let params = data.params.cast::<GraphExecUpdateParams>().as_ref()?;
        (data.site != API_ENTER && result_of_call(data) == 0)
            .then(|| graph_events::on_update(cuda, params, data.correlation_id))?
    });
}

/// The address of the function or graph that is launched.
///
/// # Safety
/// `data` is CUPTI's, for the driver callback `id`.
#[inline(always)]
pub unsafe fn handle_of_call(id: u32, kind: ApiKind, data: &ApiData) -> usize {
    let field = handle_field(id, kind).filter(|_| !data.params.is_null());
    // SAFETY: the parameters are this call's, and hold a pointer in that field.
    field.map_or(data.symbol_name.addr(), |field| unsafe {
        data.params.cast::<usize>().add(field).read()
    })
}

/// # Safety
/// `data` is that of an exit.
#[inline]
pub unsafe fn result_of_call(data: &ApiData) -> u32 {
    // SAFETY: on exit the return value is null or a CUresult.
    unsafe { data.return_value.as_ref() }.copied().unwrap_or(0)
}
