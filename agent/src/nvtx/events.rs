//! What pushes, pops, starts, ends and marks do, whichever NVTX function they came through.
//!
//! Each takes a closure that reads the call's arguments, and skips it when they are not wanted.

use std::ffi::c_int;

use warplight_proto::v1::RangeKind;

use crate::os::Stamp;
use crate::tables::domains::DomainId;
use crate::tables::names::Name;
use crate::tables::paths::{PathId, Step};
use crate::thread::{self, ThreadState};
use crate::timeline::{Event, Opening};
use crate::{anomaly, cuda};

/// NVTX's answer to a pop with nothing to pop. A push never gets it: some programs would then skip
/// the pop.
const POP_ERROR: c_int = -1;

pub trait ReadName: FnOnce(&mut ThreadState) -> &'static Name {}
impl<F: FnOnce(&mut ThreadState) -> &'static Name> ReadName for F {}

#[inline(always)]
pub fn push(domain: DomainId, read: impl ReadName) -> c_int {
    let level = in_kept_domain(domain, |state| {
        if state.ranges.is_full() {
            anomaly::TOO_DEEP.count();
            return state.ranges.push_past_limit(domain);
        }
        let name = read(state);
        let key = state.ranges.next_key();
        let recorded = open(state, RangeKind::PushPop, key, domain, name);
        let step = Step {
            domain,
            name: name.in_path(),
        };
        let level = state
            .ranges
            .push(step, cuda::graph_epoch(), recorded.then_some(key));
        state.publish_path();
        level
    });
    level.map_or(0, as_level)
}

#[inline(always)]
pub fn pop(domain: DomainId, read_extras: impl FnOnce(&mut ThreadState)) -> c_int {
    let level = in_kept_domain(domain, |state| {
        let Some(popped) = state.ranges.pop(domain) else {
            anomaly::UNBALANCED_POP.count();
            return POP_ERROR;
        };
        state.publish_path();
        if let Some(key) = popped.key {
            close(state, RangeKind::PushPop, key, read_extras);
        }
        as_level(popped.level)
    });
    level.unwrap_or(0)
}

/// Returns the range's id, or 0 if it is ignored.
pub fn start(domain: DomainId, read: impl ReadName) -> u64 {
    let id = in_kept_domain(domain, |state| {
        let name = read(state);
        let id = state.session.spans.open(PathId::ROOT.child(Step {
            domain,
            name: name.in_path(),
        }));
        open(state, RangeKind::StartEnd, id, domain, name);
        id
    });
    id.unwrap_or(0)
}

pub fn end(id: u64, read_extras: impl FnOnce(&mut ThreadState)) {
    if id == 0 {
        return;
    }
    thread::with(|state| {
        if state.session.spans.close(id) {
            close(state, RangeKind::StartEnd, id, read_extras);
        } else {
            anomaly::UNMATCHED_END.count();
        }
    });
}

pub fn mark(domain: DomainId, read: impl ReadName) {
    in_kept_domain(domain, |state| {
        if state.session.keeps_timeline() {
            let name = read(state);
            open(state, RangeKind::Mark, 0, domain, name);
        }
    });
}

#[inline(always)]
fn in_kept_domain<T>(domain: DomainId, body: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
    thread::with(|state| domain.is_kept(state.session).then(|| body(state))).flatten()
}

/// Returns whether the timeline has the event.
#[inline(always)]
fn open(state: &mut ThreadState, kind: RangeKind, key: u64, domain: DomainId, name: &Name) -> bool {
    state.session.keeps_timeline()
        && state.record(Event::Open(Opening {
            kind,
            key,
            name: name.id,
            domain,
            time: Stamp::now(),
        }))
}

#[inline(always)]
fn close(
    state: &mut ThreadState,
    kind: RangeKind,
    key: u64,
    read_extras: impl FnOnce(&mut ThreadState),
) {
    if state.session.keeps_timeline() {
        read_extras(state);
        state.record(Event::Close {
            kind,
            key,
            time: Stamp::now(),
        });
    }
}

fn as_level(level: u32) -> c_int {
    level.try_into().unwrap_or(c_int::MAX)
}
