//! Turns the frames of one stream into events. It knows nothing of files, so it serves a socket too.

use warplight_proto::v1::{self as wire, Ending, Frame};

use super::pc;
use super::segment::Segment;
use crate::error::Result;
use crate::model::{
    Call, Catalog, Interval, Location, Notice, ObjectKey, Operation, PayloadField, Process,
    ProcessId, Profile, Range, Sampling, Shape, Sink,
};

/// Further notices are counted and not kept.
const MAX_NOTICES: usize = 1000;

pub struct FrameDecoder {
    process: ProcessId,
    segment_number: u64,
    segment: Segment,
    ending: Ending,
    ragged_rows: u64,
}

impl FrameDecoder {
    pub fn new(process: ProcessId) -> Self {
        Self {
            process,
            segment_number: 0,
            segment: Segment::default(),
            ending: Ending::None,
            ragged_rows: 0,
        }
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// Entries that were left out because a column was too short to describe them.
    pub fn ragged_rows(&self) -> u64 {
        self.ragged_rows
    }

    pub fn decode(
        &mut self,
        frame: Frame,
        profile: &mut Profile,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let wants = sink.wants();
        let catalog = &mut profile.catalog;
        if frame.ending() != Ending::None {
            self.ending = frame.ending();
        }
        // Symbols are appended by another program, which does not know the segment.
        if frame.segment != self.segment_number && frame.symbols.is_empty() {
            self.segment_number = frame.segment;
            self.segment = Segment::default();
        }
        if let Some(description) = frame.process {
            describe(catalog.process_mut(self.process), description);
        }
        if let Some(tables) = frame.tables {
            self.segment.extend(tables, catalog, wants);
        }
        for name in frame.names {
            let key = ObjectKey {
                kind: name.kind(),
                id: name.id,
                domain: name.domain,
            };
            let names = &mut catalog.process_mut(self.process).names;
            names.insert(key, name.name);
        }
        for symbol in &frame.symbols {
            add_symbol(catalog, symbol);
        }
        if let Some(calls) = frame.calls.filter(|_| wants.calls) {
            self.calls(&calls, catalog, sink)?;
        }
        if let Some(operations) = frame.operations {
            self.operations(&operations, catalog, sink)?;
        }
        if let Some(ranges) = frame.ranges.filter(|_| wants.ranges) {
            self.ranges(ranges, profile, sink)?;
        }
        for columns in frame.pc_samples.iter().filter(|_| wants.pc_samples) {
            let lengths = [
                columns.offset_delta.len(),
                columns.reason.len(),
                columns.count.len(),
            ];
            let (rows, catalog) = (self.complete_rows(&lengths), &mut profile.catalog);
            let samples = pc::translate(columns, rows, self.process, &self.segment, catalog);
            sink.pc_samples(catalog, &samples)?;
        }
        for piece in frame.cubins.iter().filter(|_| wants.pc_samples) {
            profile.cubins.add(piece);
        }
        self.add_remarks(frame.notices, frame.losses.unwrap_or_default(), profile);
        Ok(())
    }

    fn add_remarks(&self, notices: Vec<wire::Notice>, lost: wire::Losses, profile: &mut Profile) {
        let losses = &mut profile.losses;
        for notice in notices {
            if profile.notices.len() == MAX_NOTICES {
                losses.add_anomaly("notices_not_shown", 1);
                continue;
            }
            profile.notices.push(Notice {
                process: self.process,
                time_ns: notice.time_ns,
                text: notice.text,
            });
        }
        losses.dropped = losses.dropped.saturating_add(lost.dropped);
        losses.dropped_events = losses.dropped_events.saturating_add(lost.dropped_events);
        for (name, count) in lost.anomalies {
            losses.add_anomaly(&name, count);
        }
    }

    /// How many entries all of these columns describe.
    fn complete_rows(&mut self, lengths: &[usize]) -> usize {
        let shortest = lengths.iter().copied().min().unwrap_or(0);
        let longest = lengths.iter().copied().max().unwrap_or(0);
        self.ragged_rows += (longest - shortest) as u64;
        shortest
    }

    fn operations(
        &mut self,
        columns: &wire::Operations,
        catalog: &mut Catalog,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let unless_empty = |length| match length {
            0 => columns.shape.len(),
            length => length,
        };
        let rows = self.complete_rows(&[
            columns.shape.len(),
            columns.queue.len(),
            columns.context.len(),
            columns.start_ns_delta.len(),
            columns.duration_ns.len(),
            columns.correlation_delta.len(),
            unless_empty(columns.graph_node.len()),
            unless_empty(columns.weight.len()),
            unless_empty(columns.window_delta.len()),
        ]);
        let (mut start_ns, mut correlation, mut window) = (0_u64, 0_u32, 0_u32);
        for row in 0..rows {
            start_ns = start_ns.wrapping_add_signed(columns.start_ns_delta[row]);
            correlation = correlation.wrapping_add_signed(columns.correlation_delta[row]);
            window = window.wrapping_add_signed(*columns.window_delta.get(row).unwrap_or(&0));
            let shape = self.segment.shape(columns.shape[row]);
            let queue = self.segment.queue(columns.queue[row]);
            let mut context = self.segment.context(columns.context[row], catalog);
            context.unattributed |= shape.is_none() || queue.is_none();
            let operation = Operation {
                process: self.process,
                shape: shape.unwrap_or_else(|| catalog.intern_shape(Shape::Unknown)),
                context,
                queue: queue.unwrap_or_default(),
                time: (start_ns != 0).then_some(Interval {
                    start_ns,
                    duration_ns: columns.duration_ns[row],
                }),
                correlation,
                graph_node: columns.graph_node.get(row).copied().unwrap_or(0),
                sampling: Sampling {
                    weight: columns.weight.get(row).map_or(1, |&weight| weight.max(1)),
                    window,
                },
            };
            sink.operation(catalog, &operation)?;
        }
        Ok(())
    }

    fn calls(
        &mut self,
        columns: &wire::Calls,
        catalog: &mut Catalog,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let rows = self.complete_rows(&[
            columns.api.len(),
            columns.context.len(),
            columns.thread_delta.len(),
            columns.start_ns_delta.len(),
            columns.duration_ns.len(),
            columns.correlation_delta.len(),
        ]);
        let (mut thread, mut start_ns, mut correlation) = (0_u32, 0_u64, 0_u32);
        for row in 0..rows {
            thread = thread.wrapping_add_signed(columns.thread_delta[row]);
            start_ns = start_ns.wrapping_add_signed(columns.start_ns_delta[row]);
            correlation = correlation.wrapping_add_signed(columns.correlation_delta[row]);
            let (name, api) = self.segment.api(columns.api[row], catalog);
            let call = Call {
                process: self.process,
                thread,
                name,
                kind: api.kind(),
                result: api.result,
                captured: api.captured,
                context: self.segment.context(columns.context[row], catalog),
                time: Interval {
                    start_ns,
                    duration_ns: columns.duration_ns[row],
                },
                correlation,
            };
            sink.call(catalog, &call)?;
        }
        Ok(())
    }

    fn ranges(
        &mut self,
        columns: wire::Ranges,
        profile: &mut Profile,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let rows = self.complete_rows(&[
            columns.label.len(),
            columns.thread_delta.len(),
            columns.start_ns_delta.len(),
            columns.duration_ns.len(),
        ]);
        let mut details = columns.details.into_iter().peekable();
        let (mut thread, mut start_ns) = (0_u32, 0_u64);
        for row in 0..rows {
            thread = thread.wrapping_add_signed(columns.thread_delta[row]);
            start_ns = start_ns.wrapping_add_signed(columns.start_ns_delta[row]);
            let detail = details.next_if(|detail| detail.index as usize == row);
            let detail = detail.unwrap_or_default();
            // Without its label, not even the kind is known, and a timeline could not place it.
            let Some(label) = self.segment.label(columns.label[row]) else {
                profile.losses.dropped_events = profile.losses.dropped_events.saturating_add(1);
                continue;
            };
            let range = Range {
                process: self.process,
                kind: label.wire.kind(),
                name: label.name,
                domain: label.domain,
                category: label.wire.category,
                color: label.wire.color,
                thread,
                end_thread: match detail.end_thread {
                    0 => thread,
                    other => other,
                },
                unclosed: detail.unclosed,
                time: Interval {
                    start_ns,
                    duration_ns: columns.duration_ns[row],
                },
            };
            let fields = detail.payload.into_iter().filter_map(|field| {
                Some(PayloadField {
                    name: self.segment.intern(field.name, &mut profile.catalog),
                    value: field.value?,
                })
            });
            let payload: Vec<_> = fields.collect();
            sink.range(&profile.catalog, &range, &payload)?;
        }
        Ok(())
    }
}

fn describe(process: &mut Process, description: wire::Process) {
    *process = Process {
        mode: description.mode(),
        pc_sampling: description.pc_sampling(),
        pid: description.pid,
        host: description.host,
        name: description.name,
        start_ns: description.start_ns,
        agent_version: description.agent_version,
        cupti_path: description.cupti_path,
        cupti_version: description.cupti_version,
        driver_version: description.driver_version,
        cuda_runtime_major: description.cuda_runtime_major,
        nccl_version: description.nccl_version,
        rank: description.rank,
        labels: description.labels,
        devices: description.devices,
        ..std::mem::take(process)
    };
}

fn add_symbol(catalog: &mut Catalog, symbol: &wire::Symbol) {
    let location = Location::Native {
        module: catalog.intern_text(&symbol.module),
        build_id: catalog.intern_text(&symbol.build_id),
        address: symbol.address,
    };
    let location = catalog.intern_location(location);
    let function = catalog.intern_text(&symbol.function);
    catalog.set_symbol(location, function);
}
