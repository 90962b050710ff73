//! Owns the CUPTI subscription and every change of its state, and knows which changes are safe.
//!
//! - Kernels, copies and memsets are always traced together. With kernels alone, CUPTI goes silent
//!   on graphs that have copy nodes.
//! - From 12.2 to 13.0 GA, times go to host memory: see [`Version::needs_times_in_host_memory`].
//! - Tracing resumes inside a launch callback, in time for that launch. If it can, it pauses in one too.
//! - Before API version 130001 a pause can deadlock, so there tracing never stops.
//! - A graph replayed during a pause overwrites the times of its records that CUPTI still holds.
//!   So a pause waits until CUPTI has returned every buffer with a wanted graph record in it.
//! - A pause during a launch can silence that thread for good, with no error. On 13.0 the first pause
//!   usually does, if tracing began before the context existed. So where we may pause, tracing begins
//!   at the first launch. And whatever turns tracing off first closes the [`Gate`].
//! - Once PC sampling is on, CUPTI refuses to start tracing kernels. So it pins tracing first,
//!   which then does not stop, whoever asks.
//! - CUPTI is never finalised. Each attach after that leaks 76 KB or more, and waits for every
//!   running kernel.
//! - While another profiler traces, we do not: see [`crate::guest`].

mod pause;

use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use cupti_sys::callback::{STATE_FATAL_ERROR, domain, resource};
use cupti_sys::driver_api::{self, ApiKind};
use cupti_sys::record::kind;
use cupti_sys::{CallError, Cupti, Flush, Version};
use parking_lot::Mutex;

use super::callback_table::{CallbackTable, Client};
use super::gate::{Gate, Phase};
use super::loading::{AttachError, load};
use super::{Buffers, callbacks, graph_events};
use crate::guard::rarely;
use crate::log;
use crate::session::Session;
use crate::settings::{Mode, Settings};
use crate::thread::Slot;

const OPERATION_KINDS: [u32; 3] = [kind::CONCURRENT_KERNEL, kind::MEMCPY, kind::MEMSET];
/// A launch waits this long for another thread's switch, then goes ahead untraced.
const MAX_SWITCH_WAIT: Duration = Duration::from_millis(100);
/// A pin may be asked for under the driver's lock, which a change under way may be waiting for.
const MAX_PIN_WAIT: Duration = Duration::from_secs(1);
/// A stop that cannot be put off holds them for this long, then goes ahead.
const MAX_STOP_WAIT: Duration = Duration::from_millis(20);

pub struct Subscription {
    pub cupti: Cupti,
    pub path: PathBuf,
    pub version: Version,
    pub callbacks: CallbackTable,
    may_pause: bool,
    has_pc_windows: bool,
    /// Tracing stays on unless this is 0. It rises only while `state` is held.
    pins: AtomicU32,
    /// Held during every change.
    state: Mutex<State>,
    /// Held while the worker flushes. CUPTI does not promise that a pause may overlap that.
    flushing: Mutex<()>,
    gate: Gate,
    broken: AtomicBool,
    /// Another profiler has the activity API, and we must not so much as flush.
    lent: AtomicBool,
    /// No wanted graph record is in a buffer with a later serial number than this. 0 if none.
    last_graph_buffer: AtomicU64,
    pause_wanted: AtomicBool,
    /// When a launching thread should try the pause that is wanted.
    pause_due_ns: AtomicU64,
    pauses: AtomicU64,
    pauses_in_launches: AtomicU64,
}

#[derive(Default)]
struct State {
    activity_enabled: bool,
    watching_launches: bool,
}

impl Subscription {
    pub fn open(settings: &Settings) -> Result<Self, AttachError> {
        let (cupti, path) = load()?;
        let version = cupti.version();
        let traces_for_good = settings.mode == Mode::Trace && settings.output.is_some();
        let could_pause = version.can_pause() && !traces_for_good;
        let has_pc_windows =
            could_pause && settings.pc.as_ref().is_some_and(|it| it.window.is_some());
        let never_stops = settings.pc.is_some() && !has_pc_windows;
        // After a refusal no call may follow: it would disturb the subscriber that is there.
        let subscriber = cupti.subscribe(callbacks::for_mode(settings.mode, has_pc_windows))?;
        log::info(&format!(
            "using {}, API version {}",
            path.display(),
            version.0
        ));
        Ok(Self {
            cupti,
            path,
            version,
            callbacks: CallbackTable::new(subscriber),
            lent: AtomicBool::new(false),
            may_pause: could_pause && !never_stops,
            has_pc_windows,
            pins: AtomicU32::new(never_stops.into()),
            state: Mutex::default(),
            flushing: Mutex::default(),
            gate: Gate::default(),
            broken: AtomicBool::new(false),
            last_graph_buffer: AtomicU64::new(0),
            pause_wanted: AtomicBool::new(false),
            pause_due_ns: AtomicU64::new(pause::LEFT_TO_WORKER),
            pauses: AtomicU64::new(0),
            pauses_in_launches: AtomicU64::new(0),
        })
    }

    /// The rest of attaching, once callbacks can find their tables.
    pub fn prepare(&self, session: &Session, listened_to: bool) -> Result<(), CallError> {
        let mut state = self.state.lock();
        if self.version.needs_times_in_host_memory()
            && let Some(Err(error)) = self.cupti.collect_times_in_host_memory()
        {
            log::problem(format!(
                "{error}; with several streams this CUPTI can then give false times or crash, so use that of CUDA 13.0 Update 1 or later"
            ));
        }
        let outcome = (|| {
            self.cupti.register_buffers(
                callbacks::on_buffer_requested,
                callbacks::on_buffer_completed,
            )?;
            // Graphs are watched even in standby: they are built once, and replayed for days.
            graph_events::WATCHED
                .into_iter()
                .for_each(|id| self.watch(domain::RESOURCE, id, true));
            self.watch_driver(|kind| kind == ApiKind::GraphUpdate, true);
            self.watch(domain::STATE, STATE_FATAL_ERROR, true);
            if session.keeps_timeline() {
                self.watch(domain::RESOURCE, resource::CONTEXT_CREATED, true);
                self.watch(domain::RESOURCE, resource::STREAM_CREATED, true);
                self.watch_driver(|kind| kind == ApiKind::Synchronize, true);
            }
            if listened_to {
                // Only the devices' names depend on it.
                let _ = self.cupti.enable_activity(kind::DEVICE);
                self.set_watching_launches(&mut state, true);
            }
            if self.is_pinned() || (listened_to && !self.may_pause) {
                self.enable_activity(&mut state)?;
            }
            Ok(())
        })();
        if outcome.is_err() {
            self.give_up();
            let _ = self.cupti.unsubscribe(self.callbacks.subscriber());
        }
        outcome
    }

    /// After this we make no more calls to CUPTI.
    pub fn give_up(&self) {
        self.broken.store(true, SeqCst);
        self.gate.set(Phase::Untraced);
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    pub fn may_pause(&self) -> bool {
        self.may_pause
    }

    pub fn has_pc_windows(&self) -> bool {
        self.has_pc_windows
    }

    /// Turns tracing on, and keeps it so until [`Self::unpin`].
    pub fn pin(&self) -> Option<()> {
        let mut state = self.state.try_lock_for(MAX_PIN_WAIT)?;
        if self.is_broken() {
            return None;
        } else if !self.is_lent() {
            self.enable_activity(&mut state).ok()?;
        } else if !self.is_pinned() {
            self.enable_kinds().ok()?;
        }
        self.pins.fetch_add(1, SeqCst);
        Some(())
    }

    pub fn unpin(&self) {
        self.pins.fetch_sub(1, SeqCst);
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.pins.load(SeqCst) > 0
    }

    /// Whether an activity kind must stay on, even if another profiler has finished with it.
    pub fn keeps(&self, kind: u32) -> bool {
        self.is_pinned() && (OPERATION_KINDS.contains(&kind) || kind == kind::PEER_MEMCPY)
    }

    pub fn watch_launches(&self) {
        self.set_watching_launches(&mut self.state.lock(), true);
    }

    /// Returns to standby, if the last window has closed or never can.
    pub fn stop_watching_launches(&self) {
        let mut state = self.state.lock();
        if !(self.has_pc_windows || self.may_pause && state.activity_enabled) {
            self.set_watching_launches(&mut state, false);
        }
    }

    /// Makes sure that the calling thread's launch is traced. If so, [`Self::end_launch`] follows.
    #[inline]
    pub fn begin_launch(&self, thread: Option<&Slot>) -> bool {
        if self.is_pause_wanted() {
            rarely();
            self.pause_wanted.store(false, Relaxed);
        }
        self.gate.enter(thread) || self.enter_after_change(thread, true)
    }

    /// Keeps a pause out of a launch that is not wanted. If it must, [`Self::end_launch`] follows.
    pub fn begin_unwanted_launch(&self, thread: Option<&Slot>) -> bool {
        !self.gate.is(Phase::Untraced)
            && (self.gate.enter(thread) || self.enter_after_change(thread, false))
    }

    #[cold]
    #[inline(never)]
    fn enter_after_change(&self, thread: Option<&Slot>, is_wanted: bool) -> bool {
        let is_ours = || !self.is_broken() && !self.is_lent();
        let must_wait = is_ours() || self.gate.is(Phase::Changing);
        let state = must_wait.then(|| self.state.try_lock_for(MAX_SWITCH_WAIT));
        let Some(mut state) = state.flatten().filter(|_| is_ours()) else {
            return false;
        };
        if is_wanted && let Err(error) = self.enable_activity(&mut state) {
            self.give_up();
            log::problem(AttachError::from(error).to_string());
        }
        self.gate.enter(thread)
    }

    /// Whether no launch is inside the gate, nor need an unwanted one go through it.
    #[inline]
    pub fn expects_no_exit(&self) -> bool {
        // A guest may have stopped our tracing in the middle of a launch.
        self.gate.is(Phase::Untraced) && !crate::guest::has_visited()
    }

    #[inline]
    pub fn end_launch(&self, thread: Option<&Slot>) {
        self.gate.leave(thread);
    }

    /// Hands the activity API to another profiler. `redirect` sends it the buffer requests.
    pub fn lend(&self, redirect: impl FnOnce()) {
        let mut state = self.state.lock();
        self.close_gate_firmly();
        let was_lent = self.lent.swap(true, SeqCst);
        redirect();
        if !was_lent {
            // Its first records would otherwise go into what is left of our buffers.
            let _ = self.cupti.flush(Flush::Forced);
        }
        if state.activity_enabled && self.version.can_pause() {
            self.disable_activity(&mut state);
        }
        state.activity_enabled = false;
        self.pause_wanted.store(false, Relaxed);
        self.reopen_gate(&state);
    }

    /// The next wanted launch resumes tracing.
    pub fn take_back(&self) {
        self.lent.store(false, SeqCst);
    }

    #[inline]
    pub fn is_lent(&self) -> bool {
        self.lent.load(SeqCst)
    }

    /// Claims the buffers again, and makes the next wanted launch enable tracing afresh.
    pub fn restart(&self, buffers: &Buffers) {
        let mut state = self.state.lock();
        if self.is_lent() {
            return;
        }
        let is_quiet = self.close_gate_firmly();
        let _ = self.cupti.register_buffers(
            callbacks::on_buffer_requested,
            callbacks::on_buffer_completed,
        );
        if is_quiet && self.version.can_pause() && buffers.oldest_held().is_none() {
            self.disable_activity(&mut state);
        }
        state.activity_enabled = false;
        if !is_quiet {
            // With tracing off, we would miss the exit of the launch that is still inside.
            let _ = self.enable_activity(&mut state);
        }
        self.reopen_gate(&state);
    }

    fn close_gate_firmly(&self) -> bool {
        let began = Instant::now();
        self.gate.close(|| began.elapsed() > MAX_STOP_WAIT)
    }

    fn reopen_gate(&self, state: &State) {
        self.gate
            .set(if state.activity_enabled && !self.is_broken() {
                Phase::Traced
            } else {
                Phase::Untraced
            });
    }

    /// Only while the gate is closed.
    fn disable_activity(&self, state: &mut State) {
        let kinds = OPERATION_KINDS.into_iter().chain([kind::PEER_MEMCPY]);
        for kind in kinds.filter(|&kind| !self.keeps(kind)) {
            // Tracing that stays on costs time, and its records are discarded.
            let _ = self.cupti.disable_activity(kind);
        }
        state.activity_enabled = false;
        self.last_graph_buffer.store(0, SeqCst);
        self.pause_wanted.store(false, Relaxed);
    }

    fn enable_activity(&self, state: &mut State) -> Result<(), CallError> {
        if !state.activity_enabled {
            // CUPTI may trace a launch that begins now, and the next pause has to know of it.
            self.gate.set(Phase::Changing);
            (self.enable_kinds()).inspect_err(|_| self.reopen_gate(state))?;
            state.activity_enabled = true;
        }
        self.reopen_gate(state);
        Ok(())
    }

    fn enable_kinds(&self) -> Result<(), CallError> {
        OPERATION_KINDS
            .into_iter()
            .try_for_each(|kind| self.cupti.enable_activity(kind))?;
        // Most versions imply it, and some refuse it.
        let _ = self.cupti.enable_activity(kind::PEER_MEMCPY);
        Ok(())
    }

    fn set_watching_launches(&self, state: &mut State, watching: bool) {
        if state.watching_launches != watching && !self.is_broken() {
            state.watching_launches = watching;
            self.watch_driver(
                |kind| !matches!(kind, ApiKind::Synchronize | ApiKind::GraphUpdate),
                watching,
            );
        }
    }

    /// Runtime calls are left alone: each makes a driver call, and watching both costs double.
    fn watch_driver(&self, wanted: impl Fn(ApiKind) -> bool, watching: bool) {
        for api in driver_api::ALL.iter().filter(|api| wanted(api.kind)) {
            self.watch(domain::DRIVER_API, api.id, watching);
        }
    }

    fn watch(&self, domain: u32, id: u32, watching: bool) {
        // An older CUPTI refuses ids that it does not know, and its driver never uses them.
        let _ = self
            .callbacks
            .set(&self.cupti, Client::Agent, domain, id, watching);
    }
}
