//! The CUPTI functions that we stand in for. A guest that links CUPTI reaches them because we are
//! preloaded, and one that looks them up reaches them through [`super::dlsym`].
//!
//! Until we hold the subscription, each call goes straight to the real function.

use std::ffi::{CStr, c_void};
use std::mem::transmute;

use cupti_sys::{BufferCompleted, BufferRequested, Callback, Subscriber, result};

use super::clock::Clock;
use super::targets::{Address, Targets};
use super::{GUEST, dlsym};
use crate::cuda::{self, Cuda};
use crate::guard::guarded;

/// The subscription, while it is ours to share.
pub fn host() -> Option<&'static Cuda> {
    cuda::get().filter(|cuda| !cuda.subscription.is_broken())
}

/// Whether a guest's calls would come to us.
pub fn can_see_guests() -> bool {
    dlsym::is_preloaded()
}

/// Defines each function's three ways in: exported, looked up before CUDA started, and looked up
/// since. The body runs if the call is bound for our CUPTI, with `real` to make the guest's call.
macro_rules! stand_ins {
    ($($name:ident($($argument:ident: $type:ty),*) |$cuda:pat_param, $real:pat_param| $body:expr;)*) => {
        $(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;
                use crate::guest;

                pub static TARGETS: Targets = Targets::new(c_string(concat!(stringify!($name), "\0")));

                #[unsafe(no_mangle)]
                extern "C" fn $name($($argument: $type),*) -> u32 {
                    call(guarded(|| TARGETS.linked()), $($argument),*)
                }

                pub extern "C" fn early($($argument: $type),*) -> u32 {
                    call(TARGETS.looked_up(), $($argument),*)
                }

                pub extern "C" fn late($($argument: $type),*) -> u32 {
                    call(guarded(|| TARGETS.ours(cuda::get()?)), $($argument),*)
                }

                fn call(target: Option<Address>, $($argument: $type),*) -> u32 {
                    let Some(target) = target else { return result::NOT_INITIALIZED };
                    // SAFETY: the function has this signature, and gets the guest's own arguments.
                    let real = || unsafe {
                        transmute::<Address, unsafe extern "C" fn($($type),*) -> u32>(target)($($argument),*)
                    };
                    let shared = guarded(|| {
                        let ($cuda, $real) = (host().filter(|it| TARGETS.ours(it) == Some(target))?, real);
                        Some(crate::pc::outside_switches(|| $body))
                    });
                    shared.unwrap_or_else(|| {
                        guest::note_direct_use(TARGETS.name());
                        real()
                    })
                }
            }
        )*

        pub fn stand_in(name: &CStr) -> Option<StandIn> {
            let all = [$(StandIn { targets: &$name::TARGETS, early: $name::early as _, late: $name::late as _ }),*];
            all.into_iter().find(|it| it.targets.name() == name)
        }
    };
}

pub struct StandIn {
    pub targets: &'static Targets,
    pub early: *mut c_void,
    pub late: *mut c_void,
}

const fn c_string(terminated: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(terminated.as_bytes()) {
        Ok(text) => text,
        Err(_) => c"",
    }
}

stand_ins! {
    cuptiSubscribe(handle: *mut Subscriber, callback: Option<Callback>, data: *mut c_void)
        |cuda, _| subscribe(cuda, handle, callback, data);
    cuptiSubscribe_v2(handle: *mut Subscriber, callback: Option<Callback>, data: *mut c_void, params: *mut c_void)
        |cuda, real| if has_second_api(cuda) { real() } else { subscribe(cuda, handle, callback, data) };
    cuptiUnsubscribe(handle: Subscriber)
        |cuda, _| guest::unsubscribe(cuda);
    cuptiEnableCallback(enable: u32, handle: Subscriber, domain: u32, id: u32)
        |cuda, _| guest::enable_callback(cuda, domain, id, enable != 0);
    cuptiEnableDomain(enable: u32, handle: Subscriber, domain: u32)
        |cuda, _| guest::enable_domain(cuda, domain, enable != 0);
    cuptiEnableAllDomains(enable: u32, handle: Subscriber)
        |cuda, _| guest::enable_all_domains(cuda, enable != 0);
    cuptiActivityRegisterCallbacks(requested: Option<BufferRequested>, completed: Option<BufferCompleted>)
        |_, _| requested.zip(completed).map_or(result::INVALID_PARAMETER, |(a, b)| guest::register_buffers(a, b));
    cuptiActivityRegisterTimestampCallback(clock: Option<Clock>)
        |_, _| guest::register_clock(clock);
    cuptiGetTimestamp(time: *mut u64)
        |_, real| timestamp(time).unwrap_or_else(real);
    cuptiActivityEnable(kind: u32)
        |cuda, real| guest::enable_kind(cuda, kind, real);
    cuptiActivityEnableAndDump(kind: u32)
        |cuda, real| guest::enable_kind(cuda, kind, real);
    cuptiActivityEnableContext(context: *mut c_void, kind: u32)
        |cuda, real| guest::enable_kind(cuda, kind, real);
    cuptiActivityDisable(kind: u32)
        |cuda, real| guest::disable_kind(cuda, kind, real);
    cuptiActivityDisableContext(context: *mut c_void, kind: u32)
        |cuda, real| guest::disable_kind(cuda, kind, real);
    cuptiFinalize()
        |cuda, _| guest::finalize(cuda);
}

/// The second family of activity calls, from 13.2, cannot be mixed with the first, which we use.
fn has_second_api(cuda: &Cuda) -> bool {
    dlsym::real(cuda.subscription.cupti.handle(), c"cuptiActivityEnable_v2").is_some()
}

fn subscribe(
    cuda: &Cuda,
    handle: *mut Subscriber,
    callback: Option<Callback>,
    data: *mut c_void,
) -> u32 {
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    // SAFETY: the guest passes null or a place for its handle.
    let Some(handle) = (unsafe { handle.as_mut() }) else {
        return result::INVALID_PARAMETER;
    };
    let subscribed = super::subscribe(cuda, callback.unwrap_or(ignore), data as usize);
    subscribed
        .map(|subscriber| *handle = subscriber)
        .err()
        .unwrap_or(result::SUCCESS)
}

/// `None` unless the guest has a clock of its own.
fn timestamp(time: *mut u64) -> Option<u32> {
    let clock = GUEST.lock().clock?;
    // SAFETY: the guest passes null or a place for the time.
    *unsafe { time.as_mut() }? = clock.now();
    Some(result::SUCCESS)
}
