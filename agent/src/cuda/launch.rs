//! The hot path: what the launching thread does around each driver call.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::driver_api::{ApiKind, DriverApi};
use warplight_stacks::StackWalker;

use super::autograd::Inheritance;
use super::gate::Lane;
use super::graph_events::Instantiation;
use super::{Cuda, Launch};
use crate::os::Stamp;
use crate::probes;
use crate::sampling::Site;
use crate::settings::{Mode, Settings};
use crate::tables::contexts::{Context, ContextId, Origin};
use crate::thread::ThreadState;
use crate::timeline::{Call, Event};

pub struct LaunchState {
    call: Option<CallInProgress>,
    lane: Lane,
    last_context: (Context, ContextId),
    walker: Option<StackWalker>,
    pub(super) inheritance: Inheritance,
    pub(super) instantiation: Option<Instantiation>,
}

#[derive(Clone, Copy)]
pub struct CallSite {
    pub api: &'static DriverApi,
    pub correlation: u32,
}

struct CallInProgress {
    site: CallSite,
    context: ContextId,
    /// Only if the timeline wants the call.
    start: Option<Stamp>,
    /// The subscription is waiting for `end_launch`.
    traced: bool,
    wanted: bool,
    shown_to_probe: bool,
    captured: bool,
}

impl LaunchState {
    pub fn new(settings: &Settings) -> Self {
        Self {
            call: None,
            lane: Lane::next(),
            last_context: (Context::default(), ContextId::UNATTRIBUTED),
            walker: settings.stacks.then(StackWalker::new),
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
    #[inline]
    pub fn abandon_call(&mut self) {
        if let (Some(call), Some(cuda)) = (self.call.take(), super::get()) {
            call.release(cuda, self.lane);
        }
    }
}

impl CallInProgress {
    #[inline]
    fn release(&self, cuda: &Cuda, lane: Lane) {
        if self.traced {
            let is_graph = self.wanted && self.site.api.kind == ApiKind::GraphLaunch;
            cuda.subscription
                .end_launch(lane, is_graph.then_some(&cuda.buffers));
        }
    }
}

/// `handle` gives the address of the function or graph, which tells one launch site from another.
#[inline(always)]
pub fn enter(cuda: &Cuda, state: &mut ThreadState, site: CallSite, handle: impl FnOnce() -> usize) {
    state.launch.abandon_call();
    let CallSite { api, correlation } = site;
    let mut call = CallInProgress {
        site,
        context: ContextId::UNATTRIBUTED,
        start: None,
        traced: false,
        wanted: false,
        shown_to_probe: false,
        captured: false,
    };
    if api.kind == ApiKind::Synchronize {
        call.context = context(state, false);
    } else {
        let is_graph = api.kind == ApiKind::GraphLaunch;
        let runs_kernels = is_graph || api.kind == ApiKind::KernelLaunch;
        if let Some(slot) = state.slot {
            slot.count_launch(is_graph, runs_kernels);
        }
        let site = (state.session.settings.mode == Mode::Sample)
            .then(|| Site::of(api.id, handle(), state.ranges.path()));
        let Some(sample) = cuda.sampler.choose(correlation, site) else {
            cuda.ring.skip(correlation);
            if cuda.subscription.want_pause() {
                state.session.worker.wake();
            }
            call.traced = cuda.subscription.begin_unwanted_launch(state.launch.lane);
            state.launch.call = call.traced.then_some(call);
            return;
        };
        call.wanted = true;
        call.traced = cuda.subscription.begin_launch(state.launch.lane);
        if !call.traced {
            cuda.ring.skip(correlation);
            state
                .session
                .dropped_operations
                .fetch_add(sample.weight().into(), Relaxed);
            return;
        }
        call.context = context(state, true);
        let probe_rate = runs_kernels
            .then(|| {
                cuda.probe_selection
                    .choose(correlation, sample, is_graph, state.slot)
            })
            .flatten();
        call.shown_to_probe = probe_rate.is_some();
        cuda.ring.insert(
            correlation,
            Launch {
                context: call.context,
                sample,
                probe_rate,
            },
        );
    }
    call.start = state.session.keeps_timeline().then(Stamp::now);
    state.launch.call = Some(call);
}

/// `names` are the kernel's and the function's, either of which may be null.
#[inline(always)]
pub fn exit(
    cuda: &Cuda,
    state: &mut ThreadState,
    correlation: u32,
    result: u32,
    names: (*const c_char, *const c_char),
) {
    let Some(call) = state
        .launch
        .call
        .take_if(|call| call.site.correlation == correlation)
    else {
        return;
    };
    call.release(cuda, state.launch.lane);
    let api = call.site.api;
    if let Some(start) = call.start {
        state.record(Event::Call(Call {
            api: api.id as u16,
            result: result as u16,
            captured: call.captured,
            correlation,
            context: call.context,
            start,
            end: Stamp::now(),
        }));
    }
    // No timing will follow a launch that failed or was captured, and the consumer would wait.
    if call.shown_to_probe && result == 0 && !call.captured {
        let is_named = api.kind == ApiKind::KernelLaunch && !names.0.is_null();
        probes::report_launch(correlation, api, if is_named { names.0 } else { names.1 });
    }
}

#[inline(always)]
fn context(state: &mut ThreadState, with_stack: bool) -> ContextId {
    let (mut path, mut origin) = (state.ranges.path(), Origin::Own);
    if state.is_autograd {
        (path, origin) = state.launch.inheritance.path_of(&state.session.slots, path);
    }
    let stack = state
        .launch
        .walker
        .as_mut()
        .filter(|_| with_stack)
        .and_then(StackWalker::capture);
    let context = Context {
        path,
        span: state.session.spans.latest(),
        stack,
        origin,
    };
    if state.launch.last_context.0 != context {
        state.launch.last_context = (context, context.id());
    }
    state.launch.last_context.1
}
