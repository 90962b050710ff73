//! Shares CUPTI with another profiler in the process, such as torch.profiler: the guest.
//!
//! CUPTI allows one subscriber and one pair of buffer callbacks, and Kineto never gives either
//! back. So we keep both, and when preloaded we stand between the guest and CUPTI ([`exports`]):
//!
//! - Its subscription is ours in disguise. It gets the callbacks that it enables.
//! - From its first activity kind to its last, all buffers are its own and we trace nothing. Our
//!   launches in that gap are counted as dropped.
//! - Its clock never reaches CUPTI, which corrupts records when its clock changes. We convert the
//!   times in its buffers instead.

mod clock;
mod dlsym;
mod exports;
mod targets;

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use cupti_sys::record::kind;
use cupti_sys::{BufferCompleted, BufferRequested, CallError, Callback, Flush, Subscriber, result};
use parking_lot::Mutex;

pub use exports::can_see_guests;

use crate::cuda::{self, CallbackTable, Client, Cuda};
use crate::{anomaly, log};
use clock::{Clock, GuestClock};

/// Kinds that follow the program's work: kernels, copies, memsets and API calls.
/// A guest that turns the last of these off has finished, whatever else it leaves on.
const WORK_KINDS: u128 = 1 << kind::MEMCPY
    | 1 << kind::MEMSET
    | 1 << kind::CONCURRENT_KERNEL
    | 1 << kind::KERNEL
    | 1 << kind::DRIVER
    | 1 << kind::RUNTIME;
/// Tracing graphs whole. Once a graph has been traced by node it can crash the host, and the nodes'
/// records never come back. A guest that asks for it gets those records instead.
const GRAPH_TRACE: u32 = kind::GRAPH_TRACE;

/// Never held during a call to CUPTI or to the guest.
static GUEST: Mutex<Guest> = Mutex::new(Guest::NONE);
static CAME_FIRST: AtomicBool = AtomicBool::new(false);
static HAS_VISITED: AtomicBool = AtomicBool::new(false);
static RECENT_VISIT: AtomicBool = AtomicBool::new(false);
/// Buffer requests go to the guest.
static TRACING: AtomicBool = AtomicBool::new(false);
static BUFFERS_HELD: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
struct Guest {
    /// Its callback, and the address to pass it.
    subscription: Option<(Callback, usize)>,
    buffers: Option<(BufferRequested, BufferCompleted)>,
    clock: Option<GuestClock>,
    /// A bit for each activity kind that it has enabled.
    kinds: u128,
}

impl Guest {
    const NONE: Self = Self {
        subscription: None,
        buffers: None,
        clock: None,
        kinds: 0,
    };
}

/// Whether a profiler began tracing before we could attach. We would take its buffers.
pub fn came_first() -> bool {
    CAME_FIRST.load(SeqCst)
}

fn note_direct_use(function: &CStr) {
    if function.to_bytes().starts_with(b"cuptiActivity") {
        CAME_FIRST.store(true, SeqCst);
    }
}

#[inline]
pub fn has_visited() -> bool {
    HAS_VISITED.load(Relaxed)
}

/// Whether a guest has traced since the last call.
pub fn take_recent_visit() -> bool {
    RECENT_VISIT.swap(false, Relaxed)
}

fn subscribe(cuda: &Cuda, callback: Callback, data: usize) -> Result<Subscriber, u32> {
    let mut guest = GUEST.lock();
    if guest.subscription.is_some() {
        return Err(result::MULTIPLE_SUBSCRIBERS);
    }
    guest.subscription = Some((callback, data));
    drop(guest);
    // The real handle, so that the calls which we do not stand in for work too.
    Ok(cuda.subscription.callbacks.subscriber())
}

fn unsubscribe(cuda: &Cuda) -> u32 {
    enable_all_domains(cuda, false);
    GUEST.lock().subscription = None;
    crate::pc::lose_sight();
    cuda.subscription
        .callbacks
        .reassert_ours(&cuda.subscription.cupti);
    result::SUCCESS
}

fn enable_callback(cuda: &Cuda, domain: u32, id: u32, enabled: bool) -> u32 {
    let subscription = &cuda.subscription;
    code_of(
        subscription
            .callbacks
            .set(&subscription.cupti, Client::Guest, domain, id, enabled),
    )
}

fn enable_domain(cuda: &Cuda, domain: u32, enabled: bool) -> u32 {
    let subscription = &cuda.subscription;
    let outcome = subscription
        .callbacks
        .set_domain_for_guest(&subscription.cupti, domain, enabled);
    outcome.map_or(result::NOT_INITIALIZED, code_of)
}

/// Domains that this CUPTI lacks are refused, and that is no failure.
fn enable_all_domains(cuda: &Cuda, enabled: bool) -> u32 {
    for domain in CallbackTable::domains() {
        enable_domain(cuda, domain, enabled);
    }
    result::SUCCESS
}

fn register_buffers(requested: BufferRequested, completed: BufferCompleted) -> u32 {
    GUEST.lock().buffers = Some((requested, completed));
    result::SUCCESS
}

fn register_clock(clock: Option<Clock>) -> u32 {
    let clock = clock.map(GuestClock::new);
    GUEST.lock().clock = clock;
    result::SUCCESS
}

/// `enable` makes the guest's own call.
fn enable_kind(cuda: &Cuda, kind: u32, enable: impl FnOnce() -> u32) -> u32 {
    if kind == GRAPH_TRACE {
        return result::SUCCESS;
    }
    let mut guest = GUEST.lock();
    let is_first = guest.kinds == 0;
    guest.kinds |= bit_of(kind);
    drop(guest);
    if is_first {
        HAS_VISITED.store(true, Relaxed);
        anomaly::GUEST_SESSION.count();
        log::notice(
            "another profiler began tracing; launches until it stops are counted as dropped".into(),
        );
        cuda.subscription.lend(|| TRACING.store(true, SeqCst));
    }
    let code = enable();
    if code != result::SUCCESS {
        forget_kind(cuda, kind, false);
    }
    code
}

/// `disable` makes the guest's own call.
fn disable_kind(cuda: &Cuda, kind: u32, disable: impl FnOnce() -> u32) -> u32 {
    if kind == GRAPH_TRACE {
        return result::SUCCESS;
    }
    // With no session of its own, it would be turning our tracing off.
    let is_ours =
        !cuda.subscription.is_lent() && bit_of(kind) & (WORK_KINDS | 1 << kind::PEER_MEMCPY) != 0;
    let stays_on = is_ours || cuda.subscription.keeps(kind);
    let code = if stays_on { result::SUCCESS } else { disable() };
    forget_kind(cuda, kind, true);
    code
}

/// Stands in for `cuptiFinalize`, which would end our subscription too, and can crash the host.
fn finalize(cuda: &Cuda) -> u32 {
    let cupti = &cuda.subscription.cupti;
    if cuda.subscription.is_lent() {
        let kinds = GUEST.lock().kinds;
        let enabled = (0..u128::BITS).filter(|&kind| kinds & bit_of(kind) != 0);
        for kind in enabled.filter(|&kind| !cuda.subscription.keeps(kind)) {
            let _ = cupti.disable_activity(kind);
        }
        let _ = cupti.flush(Flush::Forced);
    }
    unsubscribe(cuda);
    *GUEST.lock() = Guest::NONE;
    BUFFERS_HELD.store(0, SeqCst);
    take_back_if_finished(cuda);
    result::SUCCESS
}

fn forget_kind(cuda: &Cuda, kind: u32, was_enabled: bool) {
    let mut guest = GUEST.lock();
    let ends_work = was_enabled && guest.kinds & WORK_KINDS == bit_of(kind);
    guest.kinds &= if ends_work { 0 } else { !bit_of(kind) };
    drop(guest);
    take_back_if_finished(cuda);
}

/// Not before its last buffer is back, or our records would go into that.
fn take_back_if_finished(cuda: &Cuda) {
    let guest = GUEST.lock();
    if guest.kinds == 0 && BUFFERS_HELD.load(SeqCst) == 0 && TRACING.swap(false, SeqCst) {
        RECENT_VISIT.store(true, Relaxed);
        cuda.subscription.take_back();
        drop(guest);
        log::notice("the other profiler has stopped, and recording goes on".into());
    }
}

/// The worker calls this, for a guest that has stopped without collecting its last buffers.
pub fn collect_leftovers() {
    if let Some(cuda) = cuda::get().filter(|_| TRACING.load(SeqCst) && GUEST.lock().kinds == 0) {
        let _ = cuda.subscription.cupti.flush(Flush::Finished);
    }
}

/// # Safety
/// The arguments are those of a callback from CUPTI.
#[cold]
pub unsafe fn pass_callback(domain: u32, id: u32, data: *const c_void) {
    let subscription = GUEST.lock().subscription;
    if let Some((callback, user_data)) = subscription {
        // SAFETY: this is the call that the guest subscribed for.
        unsafe { callback(user_data as *mut c_void, domain, id, data) };
    }
}

/// Returns whether the guest has answered.
///
/// # Safety
/// The arguments are those of a buffer request from CUPTI.
pub unsafe fn pass_buffer_request(
    start: *mut *mut u8,
    bytes: *mut usize,
    max_records: *mut usize,
) -> bool {
    let guest = TRACING.load(SeqCst).then(|| *GUEST.lock());
    // A guest that has finished would otherwise never be rid of the records of kinds that stay on.
    let kinds_stay_on =
        || cuda::get().is_some_and(|it| it.subscription.keeps(kind::CONCURRENT_KERNEL));
    let guest = guest.filter(|guest| guest.kinds != 0 || !kinds_stay_on());
    let Some((requested, _)) = guest.and_then(|guest| guest.buffers) else {
        return false;
    };
    // SAFETY: this is the call that the guest registered for, and it leaves its answer there.
    unsafe {
        requested(start, bytes, max_records);
        if start.as_ref().is_some_and(|it| !it.is_null()) && bytes.as_ref() != Some(&0) {
            BUFFERS_HELD.fetch_add(1, SeqCst);
        }
    }
    true
}

/// # Safety
/// The arguments are those of a completion from CUPTI, of a buffer that is not ours.
pub unsafe fn pass_buffer(
    cuda: &Cuda,
    context: *mut c_void,
    stream: u32,
    start: *mut u8,
    bytes: usize,
    valid_bytes: usize,
) {
    // Without a guest that we know of, it is somebody's and not ours to free.
    let Some(Guest {
        buffers: Some((_, completed)),
        clock,
        ..
    }) = has_visited().then(|| *GUEST.lock())
    else {
        return;
    };
    // SAFETY: CUPTI has finished with the buffer, and this is the call that the guest registered for.
    unsafe {
        if let Some(clock) = clock.filter(|_| !start.is_null()) {
            clock.convert(
                &cuda.subscription.cupti,
                std::slice::from_raw_parts_mut(start, valid_bytes),
            );
        }
        completed(context, stream, start, bytes, valid_bytes);
    }
    let _ = BUFFERS_HELD.fetch_update(SeqCst, SeqCst, |held| held.checked_sub(1));
    take_back_if_finished(cuda);
}

fn bit_of(kind: u32) -> u128 {
    1 << kind.min(u128::BITS - 1)
}

fn code_of(outcome: Result<(), CallError>) -> u32 {
    outcome.err().map_or(result::SUCCESS, |error| error.code)
}
