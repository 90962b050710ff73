//! The hot path: what the launching thread does around each driver call.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::driver_api::ApiKind;
use warplight_stacks::{StackId, StackWalker};

use super::autograd::Inheritance;
use super::graph_events::Instantiation;
use super::{Cuda, Launch};
use crate::guard::rarely;
use crate::os::Stamp;
use crate::probes;
use crate::sampling::{LastDraw, Sample, Site};
use crate::settings::Settings;
use crate::tables::contexts::{Context, ContextId, Origin};
use crate::tables::paths::PathId;
use crate::thread::{Slot, ThreadState};
use crate::timeline::Call;

pub struct LaunchState {
    call: Option<CallInProgress>,
    last_draw: LastDraw,
    last_context: (Context, ContextId),
    /// The range path and span of that context, if they are all that it depends on.
    plain_key: Option<[PathId; 2]>,
    walker: Option<Box<StackWalker>>,
    pub(super) inheritance: Inheritance,
    pub(super) instantiation: Option<Instantiation>,
}

#[derive(Clone, Copy)]
pub struct CallSite {
    /// CUPTI's id of the driver function.
    pub api: u16,
    pub kind: ApiKind,
    pub correlation: u32,
}

#[derive(Clone, Copy)]
struct CallInProgress {
    site: CallSite,
    role: Role,
    context: ContextId,
    /// Only if the timeline wants the call.
    start: Option<Stamp>,
    shown_to_probe: bool,
    captured: bool,
}

/// Unless it is a wait, the subscription expects `end_launch`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Wait,
    Unwanted,
    Wanted,
}

impl LaunchState {
    pub fn new(settings: &Settings) -> Self {
        Self {
            call: None,
            last_draw: LastDraw::default(),
            last_context: (Context::default(), ContextId::UNATTRIBUTED),
            plain_key: None,
            walker: settings.stacks.then(|| Box::new(StackWalker::new())),
            inheritance: Inheritance::default(),
            instantiation: None,
        }
    }

    /// The call in progress, if any, has added a node to a graph.
    pub(super) fn note_capture(&mut self) {
        if let Some(call) = &mut self.call {
            call.captured = true;
        }
    }

    /// Forgets a call whose exit callback never came.
    #[cold]
    #[inline(never)]
    pub fn abandon_call(&mut self, thread: Option<&Slot>) {
        if let (Some(call), Some(cuda)) = (self.call.take(), super::get()) {
            call.release(cuda, thread);
        }
    }
}

impl CallInProgress {
    #[inline]
    fn new(site: CallSite, role: Role, context: ContextId, start: Option<Stamp>) -> Self {
        Self {
            site,
            role,
            context,
            start,
            shown_to_probe: false,
            captured: false,
        }
    }

    #[inline(always)]
    fn release(&self, cuda: &Cuda, thread: Option<&Slot>) {
        if self.site.kind == ApiKind::GraphLaunch && self.role == Role::Wanted {
            cuda.subscription.await_graph_records(&cuda.buffers);
        }
        if self.role != Role::Wait {
            cuda.subscription.end_launch(thread);
        }
    }
}

/// `handle` gives the address of the function or graph, which tells one launch site from another.
#[inline(always)]
pub fn enter<const SAMPLES: bool>(
    cuda: &Cuda,
    state: &mut ThreadState,
    site: CallSite,
    handle: impl FnOnce() -> usize,
) {
    if state.launch.call.is_some() {
        state.launch.abandon_call(state.slot);
    }
    if site.kind == ApiKind::Synchronize {
        // Sample mode hears of waits only for the sake of PC sampling's windows.
        if !SAMPLES {
            enter_wait(state, site);
        }
        return;
    }
    if let Some(slot) = state.slot {
        slot.count_launch(site.kind == ApiKind::GraphLaunch, site.kind.runs_kernels());
    }
    let sample = if SAMPLES {
        let place = Site::of(site.api, handle(), state.ranges.path());
        let last_draw = &mut state.launch.last_draw;
        cuda.sampler.choose(site.correlation, place, last_draw)
    } else {
        cuda.sampler.is_on().then_some(Sample::CERTAIN)
    };
    if sample.is_some() == SAMPLES {
        rarely();
    }
    match sample {
        Some(sample) => enter_wanted(cuda, state, site, sample),
        None => enter_unwanted(cuda, state, site),
    }
}

#[cold]
#[inline(never)]
fn enter_wait(state: &mut ThreadState, site: CallSite) {
    let context = new_context(state, None);
    let call = CallInProgress::new(site, Role::Wait, context, start_of_call(state));
    state.launch.call = Some(call);
}

#[inline(always)]
fn enter_unwanted(cuda: &Cuda, state: &mut ThreadState, site: CallSite) {
    cuda.ring.skip(site.correlation);
    if cuda.subscription.expects_no_exit() {
        return;
    }
    rarely();
    if cuda.subscription.note_unwanted_launch(&cuda.buffers) {
        state.session.worker.wake();
    }
    if cuda.subscription.begin_unwanted_launch(state.slot) {
        let call = CallInProgress::new(site, Role::Unwanted, ContextId::UNATTRIBUTED, None);
        state.launch.call = Some(call);
    }
}

#[inline(always)]
fn enter_wanted(cuda: &Cuda, state: &mut ThreadState, site: CallSite, sample: Sample) {
    if !cuda.subscription.begin_launch(state.slot) {
        rarely();
        cuda.ring.skip(site.correlation);
        let dropped = &state.session.dropped_operations;
        dropped.fetch_add(sample.weight().into(), Relaxed);
        return;
    }
    let context = if state.launch.plain_key == Some(key_of(state)) {
        state.launch.last_context.1
    } else {
        context_of_launch(state)
    };
    let mut probe_rate = None;
    if probes::has_parcagpu_tracer() && site.kind.runs_kernels() {
        rarely();
        let is_graph = site.kind == ApiKind::GraphLaunch;
        let selection = &cuda.probe_selection;
        probe_rate = selection.choose(site.correlation, sample, is_graph, state.slot);
    }
    let launch = Launch {
        context,
        sample,
        probe_rate,
    };
    cuda.ring.insert(site.correlation, launch);
    state.launch.call = Some(CallInProgress {
        shown_to_probe: probe_rate.is_some(),
        ..CallInProgress::new(site, Role::Wanted, context, start_of_call(state))
    });
}

/// `names` gives the kernel's and the function's, either of which may be null.
#[inline(always)]
pub fn exit<const SAMPLES: bool>(
    cuda: &Cuda,
    state: &mut ThreadState,
    correlation: u32,
    result: u32,
    names: impl FnOnce() -> (*const c_char, *const c_char),
) {
    let in_progress = &mut state.launch.call;
    let Some(call) = in_progress.take_if(|call| call.site.correlation == correlation) else {
        return rarely();
    };
    call.release(cuda, state.slot);
    if !SAMPLES && let Some(start) = call.start {
        state.record_call(Call {
            api: call.site.api,
            result: result as u16,
            captured: call.captured,
            correlation,
            context: call.context,
            start,
            end: Stamp::now(),
        });
    }
    // No timing will follow a launch that failed or was captured, and the consumer would wait.
    if call.shown_to_probe && result == 0 && !call.captured {
        rarely();
        let (kernel, function) = names();
        let is_named = call.site.kind == ApiKind::KernelLaunch && !kernel.is_null();
        let name = if is_named { kernel } else { function };
        probes::report_launch(correlation, call.site.api, name);
    }
}

#[inline(always)]
fn start_of_call(state: &ThreadState) -> Option<Stamp> {
    state.session.keeps_timeline().then(Stamp::now)
}

#[inline(always)]
fn key_of(state: &ThreadState) -> [PathId; 2] {
    [state.ranges.path(), state.session.spans.latest()]
}

#[cold]
#[inline(never)]
fn context_of_launch(state: &mut ThreadState) -> ContextId {
    let walker = state.launch.walker.as_mut();
    let stack = walker.and_then(|walker| walker.capture());
    new_context(state, stack)
}

fn new_context(state: &mut ThreadState, stack: Option<StackId>) -> ContextId {
    let [own_path, span] = key_of(state);
    let launch = &mut state.launch;
    let (path, origin) = if state.is_autograd {
        launch.inheritance.path_of(&state.session.slots, own_path)
    } else {
        (own_path, Origin::Own)
    };
    let context = Context {
        path,
        span,
        stack,
        origin,
    };
    if launch.last_context.0 != context {
        launch.last_context = (context, context.id());
    }
    let is_plain = !state.is_autograd && launch.walker.is_none();
    launch.plain_key = is_plain.then_some([own_path, span]);
    launch.last_context.1
}
