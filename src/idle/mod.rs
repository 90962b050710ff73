//! When each GPU was busy, and why it was not.
//!
//! Busy time is the union of intervals, which takes them in order, and operations come in none.
//! Sorting them all would take memory for each. So they wait in a window, and leave it sorted for
//! a [`Sweep`]; one that comes too late for that is counted and reported. The wait also gives an
//! operation's launch the time to arrive.

mod activity;
mod cause;
mod host_ranges;
mod launches;
mod outcome;
mod sweep;
pub mod table;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::error::Result;
use crate::filter::Filter;
use crate::model::{
    Call, Catalog, Mode, Operation, PayloadField, ProcessId, Profile, Range, Sink, Wants,
};
pub use activity::Activity;
pub use cause::Cause;
use host_ranges::HostRanges;
use launches::Launches;
pub use outcome::{DeviceIdle, Idle};
use sweep::{Sweep, Work};

/// An operation may come this many later than one that started after it.
const WINDOW: usize = 1 << 18;

/// Give it to a reader, then call [`Analysis::finish`].
pub struct Analysis {
    /// The filter drops some of a device's operations, which would look like gaps.
    partial: bool,
    devices: IndexMap<(ProcessId, u32), Device, FxBuildHasher>,
    /// Operations since the window last moved.
    arrivals: usize,
    launches: Launches,
    host_ranges: HostRanges,
}

/// One GPU as one process used it.
#[derive(Default)]
struct Device {
    waiting: Vec<Work>,
    /// How many were waiting when the window last moved.
    due: usize,
    sweep: Sweep,
    /// The first start and the last end. A sampled process has these too.
    extent: Option<(u64, u64)>,
    sampled: bool,
    untimed: u64,
}

impl Analysis {
    pub fn new(filter: &Filter) -> Self {
        Self {
            partial: filter.selects_by_name(),
            devices: IndexMap::default(),
            arrivals: 0,
            launches: Launches::default(),
            host_ranges: HostRanges::default(),
        }
    }

    pub fn finish(mut self, profile: &Profile) -> Idle {
        // Once for those that were due, and once for the rest.
        self.move_window();
        self.move_window();
        self.devices.sort_keys();
        Idle::new(&self, profile)
    }

    fn move_window(&mut self) {
        self.arrivals = 0;
        self.launches.sort();
        for (&(process, _), device) in &mut self.devices {
            // This sort is close to linear on input that is close to sorted.
            device.waiting.sort_by_key(|work| work.start_ns);
            for work in device.waiting.drain(..device.due) {
                let find_launch = || self.launches.find(process, work.correlation);
                device.sweep.add(&work, find_launch);
            }
            device.due = device.waiting.len();
            device.waiting.shrink_to(4 * device.due);
        }
    }
}

impl Sink for Analysis {
    fn wants(&self) -> Wants {
        Wants {
            calls: !self.partial,
            ranges: !self.partial && self.host_ranges.wants_more(),
            ..Wants::SUMMARY
        }
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        if self.partial {
            return Ok(());
        }
        let key = (operation.process, operation.queue.device);
        let device = self.devices.entry(key).or_default();
        device.sampled |= operation.sampling.weight > 1
            || catalog.process(operation.process).mode == Mode::Sample;
        if let Some(time) = operation.time {
            let (start_ns, end_ns) = device.extent.unwrap_or((u64::MAX, 0));
            device.extent = Some((start_ns.min(time.start_ns), end_ns.max(time.end_ns())));
        }
        match operation.time {
            _ if device.sampled => {}
            None => device.untimed += 1,
            Some(time) => {
                device.waiting.push(Work {
                    start_ns: time.start_ns,
                    end_ns: time.end_ns(),
                    correlation: operation.correlation,
                    path: operation.context.path,
                    shape: operation.shape,
                });
                self.arrivals += 1;
            }
        }
        if self.arrivals == WINDOW {
            self.move_window();
        }
        Ok(())
    }

    fn call(&mut self, _: &Catalog, call: &Call) -> Result<()> {
        self.launches.add(call);
        Ok(())
    }

    fn range(&mut self, _: &Catalog, range: &Range, _: &[PayloadField]) -> Result<()> {
        self.host_ranges.add(range);
        Ok(())
    }
}
