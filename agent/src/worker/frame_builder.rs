//! Gathers operations, calls and ranges into columns, and sends them off as frames.

use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::driver_api::DriverApi;
use cupti_sys::record::Operation;
use warplight_proto::v1::{
    Calls, CubinPiece, Ending, Frame, Losses, Operations, PayloadField, PcSamples, RangeDetail,
    Ranges, Tables, payload_field,
};

use super::identity::Identity;
use super::segment::{RangeLabel, Segment};
use crate::output::{FIRST_SEGMENT, Outputs};
use crate::session::Session;
use crate::settings::Mode;
use crate::tables::contexts::ContextId;
use crate::tables::names;
use crate::tables::paths::PathId;
use crate::timeline::{Call, Extra, Extras, Opening, Value};
use crate::{anomaly, log, os};

/// About what one row takes in a frame.
const ROW_BYTES: usize = 16;
const MAX_FRAME_BYTES: usize = 512 << 10;
/// This bounds the tables' memory.
const MAX_SEGMENT_TABLE_BYTES: usize = 2 << 20;
/// A segment ends once defining its tables again would add no more than this share.
const TABLE_SHARE_OF_SEGMENT: usize = 32;
const MIN_SEGMENT_BYTES: usize = 256 << 10;

pub struct JoinedOperation<'a> {
    pub operation: &'a Operation,
    pub name: &'a [u8],
    pub context: ContextId,
    pub captured: PathId,
    pub weight: u32,
    pub window: u32,
}

pub struct FinishedRange<'a> {
    pub opening: Opening,
    pub thread: u32,
    pub end_ns: u64,
    /// `None` if it was never closed.
    pub closed_by: Option<u32>,
    /// Those of its opening and of its close.
    pub extras: [&'a [u8]; 2],
}

pub struct FrameBuilder {
    pub identity: Identity,
    session: &'static Session,
    outputs: Outputs,
    segment: Segment,
    segment_number: u64,
    segment_bytes: usize,
    table_bytes_sent: usize,
    rows: Rows,
}

#[derive(Default)]
struct Rows {
    operations: Operations,
    calls: Calls,
    ranges: Ranges,
    /// The last value in the delta columns of each of those.
    last: [LastValues; 3],
    pc_samples: Vec<PcSamples>,
    cubins: Vec<CubinPiece>,
    bytes: usize,
}

#[derive(Default)]
struct LastValues {
    start_ns: u64,
    correlation: u32,
    thread: u32,
    window: u32,
}

impl FrameBuilder {
    pub fn new(session: &'static Session, outputs: Outputs, identity: Identity) -> Self {
        Self {
            identity,
            session,
            outputs,
            segment: Segment::default(),
            segment_number: FIRST_SEGMENT,
            segment_bytes: 0,
            table_bytes_sent: 0,
            rows: Rows::default(),
        }
    }

    pub fn has_output(&self) -> bool {
        !self.outputs.is_empty()
    }

    #[inline]
    pub fn add_operation(&mut self, joined: &JoinedOperation) {
        if !self.has_output() {
            return;
        }
        let operation = joined.operation;
        let Rows {
            operations: columns,
            last: [last, ..],
            ..
        } = &mut self.rows;
        let (start_ns, end_ns) = if operation.has_valid_time() {
            (operation.start, operation.end)
        } else {
            (0, 0)
        };
        columns
            .shape
            .push(self.segment.shape(operation.work, joined.name));
        columns.queue.push(self.segment.queue(operation));
        columns
            .context
            .push(self.segment.context(joined.context, joined.captured));
        columns.start_ns_delta.push(last.start_delta(start_ns));
        columns.duration_ns.push(end_ns - start_ns);
        columns
            .correlation_delta
            .push(delta(&mut last.correlation, operation.correlation));
        columns.graph_node.push(operation.graph_node as u32);
        if self.session.settings.mode == Mode::Sample {
            columns.weight.push(joined.weight);
            columns.window_delta.push(if joined.weight > 1 {
                delta(&mut last.window, joined.window)
            } else {
                0
            });
        }
        self.row_added(0);
    }

    #[inline]
    pub fn add_call(&mut self, call: &Call, thread: u32) {
        let Some(api) = DriverApi::by_id(call.api.into()) else {
            return;
        };
        let Rows {
            calls: columns,
            last: [_, last, _],
            ..
        } = &mut self.rows;
        columns
            .api
            .push(self.segment.api(api, call.result, call.captured));
        columns
            .context
            .push(self.segment.context(call.context, PathId::ROOT));
        columns.thread_delta.push(delta(&mut last.thread, thread));
        columns.start_ns_delta.push(last.start_delta(call.start));
        // The clock can be set back.
        columns
            .duration_ns
            .push(call.end.saturating_sub(call.start));
        columns
            .correlation_delta
            .push(delta(&mut last.correlation, call.correlation));
        self.row_added(0);
    }

    pub fn add_range(&mut self, range: &FinishedRange) {
        let Opening {
            kind,
            domain,
            time: time_ns,
            ..
        } = range.opening;
        let Rows {
            ranges: columns,
            last: [.., last],
            ..
        } = &mut self.rows;
        let mut name = None;
        let mut label = RangeLabel {
            kind,
            name: 0,
            domain,
            category: 0,
            color: None,
        };
        let mut detail = RangeDetail {
            end_thread: range
                .closed_by
                .filter(|&thread| thread != range.thread)
                .unwrap_or(0),
            unclosed: range.closed_by.is_none(),
            ..RangeDetail::default()
        };
        for extra in range.extras.into_iter().flat_map(Extras::parse) {
            match extra {
                Extra::Category(category) => label.category = category,
                Extra::Color(color) => label.color = Some(color),
                Extra::RawName(text) => name = name.or(Some(text)),
                Extra::Field(name, value) => {
                    detail
                        .payload
                        .push(payload_field(&mut self.segment, name, value))
                }
            }
        }
        let interned = names::by_id(range.opening.name);
        label.name = self.segment.text(
            name.filter(|_| interned.is_stand_in())
                .unwrap_or(interned.text),
        );
        if detail != RangeDetail::default() {
            columns.details.push(RangeDetail {
                index: columns.label.len() as u32,
                ..detail
            });
        }
        columns.label.push(self.segment.range_label(label));
        columns
            .thread_delta
            .push(delta(&mut last.thread, range.thread));
        columns.start_ns_delta.push(last.start_delta(time_ns));
        columns
            .duration_ns
            .push(range.end_ns.saturating_sub(time_ns));
        self.row_added(range.extras.iter().map(|extras| extras.len()).sum());
    }

    pub fn add_pc_samples(&mut self, describe: impl FnOnce(&mut Segment) -> PcSamples) {
        let samples = describe(&mut self.segment);
        let bytes = samples.count.len() * ROW_BYTES;
        self.rows.pc_samples.push(samples);
        self.row_added(bytes);
    }

    pub fn send_cubin_piece(&mut self, piece: CubinPiece) {
        self.rows.cubins.push(piece);
        self.send();
    }

    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// Sends what has gathered, if anything has.
    pub fn send(&mut self) {
        self.send_with(Ending::None);
    }

    /// Sends the last frame, and waits for it to be written.
    pub fn finish(mut self) {
        // An output that has fallen behind takes nothing before a new segment.
        self.send();
        self.send_with(Ending::Exit);
        self.outputs.close();
    }

    #[inline]
    fn row_added(&mut self, extra_bytes: usize) {
        self.rows.bytes += ROW_BYTES + extra_bytes;
        if self.rows.bytes + self.segment.table_bytes - self.table_bytes_sent >= MAX_FRAME_BYTES {
            self.send();
        }
    }

    fn send_with(&mut self, ending: Ending) {
        warplight_stacks::take_notes()
            .into_iter()
            .for_each(log::notice);
        self.outputs.report_problems();
        let session = self.session;
        let starts_segment = self.segment_bytes == 0;
        let Rows {
            operations,
            calls,
            ranges,
            pc_samples,
            cubins,
            ..
        } = std::mem::take(&mut self.rows);
        let anomalies = anomaly::take_all().chain(warplight_stacks::take_anomalies());
        let losses = Losses {
            dropped: session.dropped_operations.swap(0, Relaxed),
            dropped_events: session.dropped_events.swap(0, Relaxed),
            anomalies: anomalies
                .map(|(name, count)| (name.into(), count))
                .collect(),
        };
        self.identity.note_names(&self.segment.fresh.texts);
        let mut frame = Frame {
            process: self.identity.take(false),
            tables: unless_empty::<Tables>(std::mem::take(&mut self.segment.fresh)),
            operations: unless_empty(operations),
            calls: unless_empty(calls),
            ranges: unless_empty(ranges),
            names: session.object_names.take(false),
            notices: std::iter::from_fn(|| session.notices.pop()).collect(),
            losses: unless_empty(losses),
            ending: ending.into(),
            pc_samples,
            cubins,
            ..Frame::default()
        };
        // Even an idle process begins the segment: that frame is what reconnects to a collector.
        if frame != Frame::default() || (starts_segment && self.segment_number > 0) {
            if starts_segment {
                frame.process = self.identity.take(true);
                frame.names = session.object_names.take(true);
            }
            (frame.segment, frame.time_ns) = (self.segment_number, os::now_ns());
            self.segment_bytes += self.outputs.send(&frame, starts_segment);
            self.table_bytes_sent = self.segment.table_bytes;
        }
        if self.segment_should_end() {
            self.segment = Segment::default();
            self.segment_number += 1;
            (self.segment_bytes, self.table_bytes_sent) = (0, 0);
        }
    }

    fn segment_should_end(&self) -> bool {
        let table_bytes = self.segment.table_bytes;
        let long_enough =
            self.segment_bytes > MIN_SEGMENT_BYTES.max(TABLE_SHARE_OF_SEGMENT * table_bytes);
        self.segment_bytes > 0
            && (long_enough
                || table_bytes > MAX_SEGMENT_TABLE_BYTES
                || self.outputs.want_new_segment())
    }
}

impl LastValues {
    fn start_delta(&mut self, start_ns: u64) -> i64 {
        start_ns.wrapping_sub(std::mem::replace(&mut self.start_ns, start_ns)) as i64
    }
}

fn delta(last: &mut u32, value: u32) -> i32 {
    value.wrapping_sub(std::mem::replace(last, value)) as i32
}

fn unless_empty<T: Default + PartialEq>(message: T) -> Option<T> {
    (message != T::default()).then_some(message)
}

fn payload_field(segment: &mut Segment, name: u32, value: Value) -> PayloadField {
    let value = match value {
        Value::Unsigned(it) => payload_field::Value::Unsigned(it),
        Value::Signed(it) => payload_field::Value::Signed(it),
        Value::Real(it) => payload_field::Value::Real(it),
        Value::Text(it) => payload_field::Value::Text(String::from_utf8_lossy(it).into()),
    };
    let name = if name == 0 {
        0
    } else {
        segment.text(names::by_id(name).text)
    };
    PayloadField {
        name,
        value: Some(value),
    }
}
