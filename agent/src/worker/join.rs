//! Joins CUPTI's records to the launches and graph nodes that they came from.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cupti_sys::record::{Operation, Record, Work};

use super::frame_builder::{FrameBuilder, JoinedOperation};
use super::health::Health;
use crate::anomaly;
use crate::cuda::{Cuda, Launch, NodeId};
use crate::probes::{self, Emitter};
use crate::sampling::{Controller, Sample};
use crate::session::Session;
use crate::settings::{Mode, Settings};
use crate::tables::contexts::ContextId;
use crate::tables::paths::PathId;

const MAX_KERNEL_NAME_BYTES: usize = 64 << 10;
/// A tracer that keeps one batch of buffers longer misses the rest, so that the recording does not.
const MAX_PROBING_TIME: Duration = Duration::from_secs(1);

pub struct Joiner {
    /// Only in sample mode.
    pub controller: Option<Controller>,
    /// Bytes of records since the field was last taken.
    pub record_bytes: usize,
    pub health: Health,
    probes: Emitter,
    probes_are_late: bool,
    /// Of the latest record.
    correlation: u32,
}

impl Joiner {
    pub fn new(settings: &Settings) -> Self {
        Self {
            controller: (settings.mode == Mode::Sample)
                .then(|| Controller::new(settings.budget, settings.window_operations)),
            record_bytes: 0,
            health: Health::default(),
            probes_are_late: false,
            correlation: 0,
            probes: Emitter::new(settings.scale_probe_durations),
        }
    }

    pub fn drain(&mut self, session: &Session, cuda: &Cuda, frames: &mut FrameBuilder) {
        frames.identity.note_cupti(&cuda.subscription);
        let (began, mut operations) = (Instant::now(), 0);
        cuda.buffers.drain(|buffer| {
            self.probes_are_late = began.elapsed() > MAX_PROBING_TIME;
            self.record_bytes += buffer.len();
            // SAFETY: this CUPTI completed the buffer.
            for raw in unsafe { cuda.subscription.cupti.records(buffer) } {
                match Record::parse(raw) {
                    Some(Record::Operation(operation)) => {
                        operations += 1;
                        self.correlation = operation.correlation;
                        self.join(session, cuda, &operation, raw, frames)
                    }
                    // SAFETY: the address is from a record.
                    Some(Record::Device(device)) => frames
                        .identity
                        .note_device(&device, unsafe { name_at(device.name) }),
                    None => {}
                }
            }
            self.probes.finish_batch();
        });
        cuda.traced_operations.fetch_add(operations, Relaxed);
        cuda.ring.prepare_after(self.correlation);
    }

    #[inline]
    fn join(
        &mut self,
        session: &Session,
        cuda: &Cuda,
        operation: &Operation,
        raw: &[u8],
        frames: &mut FrameBuilder,
    ) {
        self.health.saw_record(operation.has_valid_time());
        let in_graph = operation.graph_node != 0 || operation.graph != 0;
        let launch = match cuda.ring.get(operation.correlation) {
            Some(Some(launch)) => launch,
            // Its weight is not known, and a pause may have falsified a graph's time.
            None if cuda.sampler.probability() < 1.0
                || (in_graph && cuda.subscription.pauses() > 0) =>
            {
                session.dropped_operations.fetch_add(1, Relaxed);
                return;
            }
            None if cuda.sampler.is_on() => Launch {
                context: ContextId::UNATTRIBUTED,
                sample: Sample::CERTAIN,
                probe_rate: None,
            },
            // PC sampling pays for these, and a thinner sample would not save them.
            _ if cuda.subscription.is_pinned() => return,
            _ => {
                return self
                    .controller
                    .iter_mut()
                    .for_each(Controller::saw_unwanted_operation);
            }
        };
        let captured = if in_graph {
            captured_path(cuda, operation)
        } else {
            PathId::ROOT
        };
        let weight = self.controller.as_mut().map_or(1, |controller| {
            let duration_ns = if operation.has_valid_time() {
                operation.end - operation.start
            } else {
                0
            };
            controller.saw_operation(launch.sample, operation.correlation, in_graph, duration_ns)
        });
        if self.probes_are_late && probes::has_tracer() {
            anomaly::SKIPPED_PROBE.count();
        } else {
            self.probes.emit(operation, raw, &launch, captured, weight);
        }
        let name = match operation.work {
            // SAFETY: the address is from a record.
            Work::Kernel { name, .. } => unsafe { name_at(name) },
            _ => &[],
        };
        frames.add_operation(&JoinedOperation {
            operation,
            name,
            context: launch.context,
            captured,
            weight,
            window: cuda.sampler.window_number(launch.sample),
        });
    }
}

fn captured_path(cuda: &Cuda, operation: &Operation) -> PathId {
    let path = cuda
        .graphs
        .lock()
        .path(NodeId(operation.graph_node), operation.correlation);
    path.unwrap_or_else(|| {
        anomaly::UNKNOWN_GRAPH_NODE.count();
        PathId::ROOT
    })
}

/// Read afresh for each record: CUPTI reuses an address once its module is unloaded.
///
/// # Safety
/// `address` is 0 or a name in one of CUPTI's records.
unsafe fn name_at<'a>(address: usize) -> &'a [u8] {
    let text = address as *const c_char;
    if text.is_null() {
        return b"[unknown]";
    }
    // SAFETY: CUPTI keeps its names alive and terminated.
    unsafe { std::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_KERNEL_NAME_BYTES)) }
}
