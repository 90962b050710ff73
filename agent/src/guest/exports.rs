//! The CUPTI functions that we stand in for. A guest that links CUPTI reaches them because we are
//! preloaded, and one that looks them up reaches them through [`super::dlsym`].
//!
//! Until we hold the subscription, each call goes straight to the real function.

use std::ffi::{CStr, CString, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::SeqCst;

use cupti_sys::{BufferCompleted, BufferRequested, Callback, Subscriber, result};

use once_cell::sync::OnceCell;

use super::clock::Clock;
use super::{CAME_FIRST, GUEST, dlsym};
use crate::cuda::{self, Cuda};
use crate::guard::guarded;
use crate::os::libraries;

/// The subscription, while it is ours to share.
pub fn host() -> Option<&'static Cuda> {
    cuda::get().filter(|cuda| !cuda.subscription.is_broken())
}

/// Whether a guest's calls would come to us.
pub fn can_see_guests() -> bool {
    dlsym::is_preloaded()
}

/// A function of the CUPTI that a linked guest is bound to: the one that was loaded first.
fn linked(name: &CStr) -> Option<*mut c_void> {
    let next = dlsym::real(libc::RTLD_NEXT, name);
    next.or_else(|| {
        let mut mapped = libraries::mapped().into_iter();
        let path = mapped.find(|path| libraries::name_after(path, "libcupti.so").is_some())?;
        let path = CString::new(path.into_os_string().into_vec()).ok()?;
        // SAFETY: the path is a C string, and nothing new is loaded.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        dlsym::real(Some(library).filter(|it| !it.is_null())?, name)
    })
}

/// Defines each function twice: exported, for a linked guest, and in `shared`, for a guest that is
/// known to use our CUPTI. The body sees the subscription, and `real`, which makes the guest's call.
macro_rules! stand_ins {
    ($($name:ident($($argument:ident: $type:ty),*) |$cuda:pat_param, $real:pat_param| $body:expr;)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
                let real = guarded(|| linked(name_of!($name)));
                let in_ours = |cuda: &Cuda| dlsym::real(cuda.subscription.cupti.handle(), name_of!($name));
                // SAFETY: either function has this signature, and gets the guest's own arguments.
                unsafe {
                    match real {
                        None => result::NOT_INITIALIZED,
                        Some(_) if host().and_then(in_ours) == real => shared::$name($($argument),*),
                        Some(real) => {
                            note_direct_use(name_of!($name));
                            transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> u32>(real)($($argument),*)
                        }
                    }
                }
            }
        )*

        #[allow(non_snake_case, unused_variables)]
        mod shared {
            use super::*;
            use crate::guest;
            $(
                pub unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
                    let code = guarded(|| {
                        let cuda = cuda::get()?;
                        // Looked up once: dlsym takes the loader's lock.
                        static ADDRESS: OnceCell<Option<usize>> = OnceCell::new();
                        let find = || dlsym::real(cuda.subscription.cupti.handle(), name_of!($name));
                        let address = (*ADDRESS.get_or_init(|| find().map(|it| it as usize)))? as *mut c_void;
                        // SAFETY: the function has this signature, and gets the guest's own arguments.
                        let real = || unsafe {
                            transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> u32>(address)($($argument),*)
                        };
                        let ($cuda, $real) = (cuda, real);
                        Some($body)
                    });
                    code.unwrap_or(result::NOT_INITIALIZED)
                }
            )*
        }

        /// Our stand-in for the function of this name, if we have one.
        pub fn stand_in(name: &CStr) -> Option<*mut c_void> {
            let all = [$((name_of!($name), shared::$name as *mut c_void)),*];
            all.into_iter().find(|&(known, _)| known == name).map(|(_, function)| function)
        }
    };
}

macro_rules! name_of {
    ($name:ident) => {
        CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap_or_default()
    };
}

stand_ins! {
    cuptiSubscribe(handle: *mut Subscriber, callback: Option<Callback>, data: *mut c_void)
        |cuda, _| subscribe(cuda, handle, callback, data);
    cuptiSubscribe_v2(handle: *mut Subscriber, callback: Option<Callback>, data: *mut c_void, params: *mut c_void)
        |cuda, _| subscribe(cuda, handle, callback, data);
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

fn note_direct_use(name: &CStr) {
    if name.to_bytes().starts_with(b"cuptiActivity") {
        CAME_FIRST.store(true, SeqCst);
    }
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
