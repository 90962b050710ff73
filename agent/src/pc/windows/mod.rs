//! PC sampling in windows, and the watch on the program's driver calls that makes it safe.
//!
//! As seen with CUPTI 13.0:
//!
//! - Tracing cannot restart while sampling is enabled, even if stopped. So a window ends by
//!   disabling it, and keeps tracing on meanwhile.
//! - Disabling takes CUPTI's lock and then the driver's, and a launch takes them in the other order.
//!   It waits for running kernels, as does the check of the counters, and starting can invalidate a
//!   capture. So a switch holds the program outside the driver, and needs an idle GPU.
//! - CUPTI learns of a function at its first use or never: at a launch if tracing or sampling is
//!   on, and at a graph's instantiation only if sampling is. So a first launch is traced, and a graph
//!   with new code waits for a window.

mod barrier;
mod fence;
mod functions;
mod schedule;
mod switcher;
mod trial;

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use cupti_sys::callback::ApiData;
use cupti_sys::driver_api::ApiKind;
use cupti_sys::pc_sampling::calls::{KNOWN_IDS, Role, error, role_by_name, role_of};

pub use fence::{Fence, FenceApi};
pub use schedule::Switch;
pub use switcher::Switcher;

use super::PcSampler;
use super::context::SampledContext;
use crate::cuda;
use crate::settings::{Mode, Settings};
use barrier::{Barrier, CallBarrier, POLL_PERIOD};
use functions::{Functions, Key};
use schedule::Terms;

/// The longest that a graph's instantiation waits for a window.
const MAX_OPENING_WAIT: Duration = Duration::from_secs(2);

thread_local! {
    /// Whether this thread is in a function's first launch, and so holds a pin on tracing.
    static HOLDS_PIN: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread's capture has been counted among the new graphs.
    static HAS_CAPTURED_NEW_CODE: Cell<bool> = const { Cell::new(false) };
}

pub struct Windows {
    terms: Terms,
    fences: FenceApi,
    barrier: CallBarrier,
    functions: Functions,
    /// Captures and destructions of contexts that are under way, which a fence must not meet.
    delicate: Barrier,
    launches: AtomicU64,
    /// Modules loaded, and functions launched for the first time.
    novelties: AtomicU64,
    /// How many of the next graphs may hold a function that CUPTI does not know.
    new_graphs: AtomicU32,
    is_asked_for: AtomicBool,
    has_lost_sight: AtomicBool,
}

impl Windows {
    pub fn new(settings: &Settings, own: &super::Settings) -> Option<Self> {
        Some(Self {
            terms: Terms {
                budget: settings.budget,
                is_trace_mode: settings.mode != Mode::Sample,
                length: own.window?,
                serial: own.serial,
            },
            fences: FenceApi::find()?,
            barrier: CallBarrier::default(),
            functions: Functions::new()?,
            delicate: Barrier::default(),
            launches: AtomicU64::new(0),
            novelties: AtomicU64::new(0),
            new_graphs: AtomicU32::new(0),
            is_asked_for: AtomicBool::new(false),
            has_lost_sight: AtomicBool::new(false),
        })
    }

    /// # Safety
    /// `data` is CUPTI's, for the entry of the driver function `id`.
    pub unsafe fn before_call(&self, sampler: &PcSampler, id: u32, data: &ApiData) {
        // SAFETY: as the caller promised.
        let role = unsafe { role_of_call(id, data) };
        if role == Some(Role::Harmless) {
            return;
        }
        self.barrier.enter();
        match (role, ApiKind::by_id(id)) {
            (Some(Role::BeginsCapture | Role::DestroysContext), _) => {
                HAS_CAPTURED_NEW_CODE.set(false);
                self.delicate.enter();
            }
            (Some(Role::Instantiates), _) => self.before_instantiation(sampler),
            (_, Some(kind)) if kind.runs_kernels() => {
                self.launches.fetch_add(1, Relaxed);
                if kind == ApiKind::KernelLaunch {
                    // SAFETY: as the caller promised.
                    let function = unsafe { cuda::handle_of_call(id, kind, data) };
                    self.before_launch(sampler, Key::of(data.context.addr(), function));
                }
            }
            _ => {}
        }
    }

    /// # Safety
    /// `data` is CUPTI's, for the exit of the driver function `id`.
    pub unsafe fn after_call(&self, sampler: &PcSampler, id: u32, data: &ApiData) {
        // SAFETY: as the caller promised.
        let (role, result) = unsafe { (role_of_call(id, data), cuda::result_of_call(data)) };
        let has_ended = match role {
            Some(Role::Harmless) => return,
            Some(Role::BeginsCapture) => result != 0,
            Some(Role::EndsCapture) => matches!(
                result,
                0 | error::STREAM_CAPTURE_INVALIDATED | error::STREAM_CAPTURE_UNJOINED
            ),
            Some(Role::DestroysContext) => true,
            Some(Role::Instantiates) | None => false,
        };
        if has_ended {
            self.delicate.leave();
        }
        if ApiKind::by_id(id) == Some(ApiKind::KernelLaunch) && HOLDS_PIN.replace(false) {
            sampler.cuda.subscription.unpin();
        }
        self.barrier.leave();
    }

    /// For calls to CUPTI, which may also take the driver's lock.
    pub fn outside_switches<T>(&self, work: impl FnOnce() -> T) -> T {
        self.barrier.enter();
        let outcome = work();
        self.barrier.leave();
        outcome
    }

    /// We may have missed callbacks, and cannot know any more when a switch is safe.
    pub fn lose_sight(&self) {
        self.has_lost_sight.store(true, SeqCst);
    }

    pub fn note_load(&self) {
        self.novelties.fetch_add(1, Relaxed);
        self.new_graphs.fetch_max(1, SeqCst);
    }

    pub fn note_unload(&self) {
        self.functions.clear();
    }

    pub fn is_asked_for(&self) -> bool {
        self.is_asked_for.load(SeqCst)
    }

    fn before_launch(&self, sampler: &PcSampler, function: Key) {
        if self.functions.contains(function) || HOLDS_PIN.get() {
            return;
        }
        let subscription = &sampler.cuda.subscription;
        // Another profiler's tracing does as well as ours.
        let is_needed = !subscription.is_lent() && !sampler.contexts.lock().is_empty();
        HOLDS_PIN.set(is_needed && subscription.pin().is_some());
        self.functions.insert(function);
        self.novelties.fetch_add(1, Relaxed);
        if !self.delicate.is_empty() && !HAS_CAPTURED_NEW_CODE.replace(true) {
            self.new_graphs.fetch_add(1, SeqCst);
        }
    }

    fn before_instantiation(&self, sampler: &PcSampler) {
        if self.new_graphs.load(SeqCst) == 0 {
            return;
        }
        self.novelties.fetch_add(1, Relaxed);
        let is_closed = sampler
            .contexts
            .lock()
            .iter()
            .any(|it| it.needs(Switch::Open));
        if is_closed {
            self.barrier.leave();
            self.ask_for_window(sampler);
            self.barrier.enter();
        }
        let _ = (self.new_graphs).fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }

    fn ask_for_window(&self, sampler: &PcSampler) {
        self.is_asked_for.store(true, SeqCst);
        sampler.reader.get().inspect(|reader| reader.unpark());
        let began = Instant::now();
        while self.is_asked_for() {
            if began.elapsed() > MAX_OPENING_WAIT {
                return self.is_asked_for.store(false, SeqCst);
            }
            std::thread::sleep(POLL_PERIOD);
        }
    }

    /// Returns whether all were placed.
    fn place_fences(&self, contexts: &[Arc<SampledContext>]) -> bool {
        let hold = self.delicate.close();
        // SAFETY: while the hold lasts, no context is destroyed and no stream is captured.
        let place = |context: &Arc<SampledContext>| unsafe { context.place_fence(&self.fences) };
        hold.is_everyone_out() && contexts.iter().all(place)
    }

    /// `None` if a context has faulted, is gone, or has no fence.
    fn are_fences_passed(&self, contexts: &[Arc<SampledContext>]) -> Option<bool> {
        let hold = self.delicate.close();
        contexts
            .iter()
            .try_fold(hold.is_everyone_out(), |so_far, context| {
                // SAFETY: as in `place_fences`. Nothing is asked unless everyone is out.
                Some(so_far && unsafe { context.is_fence_passed(&self.fences) }?)
            })
    }
}

/// # Safety
/// `data` is CUPTI's, for the driver function `id`.
unsafe fn role_of_call(id: u32, data: &ApiData) -> Option<Role> {
    if id < KNOWN_IDS || data.function_name.is_null() {
        return role_of(id);
    }
    // SAFETY: the name is a C string that outlives the callback.
    role_by_name(unsafe { CStr::from_ptr(data.function_name) }.to_bytes())
}
