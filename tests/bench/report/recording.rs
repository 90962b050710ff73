//! Writes a recording shaped like a traced training run: a call for each kernel, within ranges.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use warplight_proto::v1::{self, Frame};
use warplight_proto::{encode_frame, stream_header};

use crate::tables::{add_text, model};

const KERNELS: u32 = 200;
const LAYERS: u32 = 24;
const STREAMS: u32 = 4;
const OPERATIONS_PER_LAYER: u64 = 40;
const OPERATIONS_PER_FRAME: u64 = 20_000;
const FRAMES_PER_SEGMENT: u64 = 10;
const START_NS: u64 = 1_700_000_000_000_000_000;
const THREAD: i32 = 7;
const CALL_NS: u64 = 1_500;
const GAP_NS: u64 = 2_000;

/// Returns the sum of the operations' durations.
pub fn write(path: &Path, operations: u64) -> io::Result<u64> {
    let mut file = File::create(path)?;
    file.write_all(&stream_header())?;
    let mut run = Run {
        now_ns: START_NS + GAP_NS,
        total_ns: 0,
        random: 1,
    };
    for number in 0..operations.div_ceil(OPERATIONS_PER_FRAME) {
        let first = number * OPERATIONS_PER_FRAME;
        let end = operations.min(first + OPERATIONS_PER_FRAME);
        let mut frame = run.frame(first..end);
        frame.segment = number / FRAMES_PER_SEGMENT;
        if number % FRAMES_PER_SEGMENT == 0 {
            frame.process = Some(process());
            frame.tables = Some(tables());
        }
        if end == operations {
            frame.set_ending(v1::Ending::Exit);
        }
        file.write_all(&encode_frame(&frame))?;
    }
    Ok(run.total_ns)
}

struct Run {
    now_ns: u64,
    total_ns: u64,
    random: u64,
}

impl Run {
    fn frame(&mut self, indices: std::ops::Range<u64>) -> Frame {
        let mut operations = v1::Operations::default();
        let mut calls = v1::Calls::default();
        let mut ranges = v1::Ranges::default();
        let (mut last_start, mut last_range, mut layer_start) = (0, 0, self.now_ns);
        for index in indices.clone() {
            let first = index == indices.start;
            let layer = (index / OPERATIONS_PER_LAYER % u64::from(LAYERS)) as u32 + 1;
            let kernel = (index * 7 % u64::from(KERNELS)) as u32 + 1;
            let duration_ns = u64::from(kernel) * 500 + self.jitter_ns();
            let correlation_delta = if first { index as i32 + 1 } else { 1 };
            let start_delta =
                (self.now_ns - std::mem::replace(&mut last_start, self.now_ns)) as i64;

            calls.api.push(1);
            calls.context.push(layer);
            calls.thread_delta.push(if first { THREAD } else { 0 });
            calls.start_ns_delta.push(start_delta);
            calls.duration_ns.push(CALL_NS);
            calls.correlation_delta.push(correlation_delta);

            operations.shape.push(kernel);
            operations.queue.push(layer % STREAMS + 1);
            operations.context.push(layer);
            let latency_ns = if first { GAP_NS as i64 } else { 0 };
            operations.start_ns_delta.push(start_delta + latency_ns);
            operations.duration_ns.push(duration_ns);
            operations.correlation_delta.push(correlation_delta);
            operations.graph_node.push(0);
            self.total_ns += duration_ns;
            self.now_ns += duration_ns + GAP_NS;

            if (index + 1) % OPERATIONS_PER_LAYER == 0 {
                let thread_delta = if ranges.label.is_empty() { THREAD } else { 0 };
                ranges.label.push(layer);
                ranges.thread_delta.push(thread_delta);
                ranges
                    .start_ns_delta
                    .push((layer_start - last_range) as i64);
                ranges.duration_ns.push(self.now_ns - layer_start - 1);
                (last_range, layer_start) = (layer_start, self.now_ns);
            }
        }
        Frame {
            time_ns: self.now_ns,
            operations: Some(operations),
            calls: Some(calls),
            ranges: Some(ranges),
            ..Frame::default()
        }
    }

    /// Knuth's linear congruential generator.
    fn jitter_ns(&mut self) -> u64 {
        self.random = (self.random.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        self.random >> 53
    }
}

fn process() -> v1::Process {
    v1::Process {
        pid: 7,
        name: "train".into(),
        instance: 1,
        start_ns: START_NS,
        mode: v1::Mode::Trace.into(),
        ..Default::default()
    }
}

fn tables() -> v1::Tables {
    let kernels = (1..=KERNELS).map(|id| format!("_ZN2at6native11elementwiseILi{id}EEEvPf"));
    let mut tables = model(kernels, LAYERS, STREAMS);
    for shape in &mut tables.shapes {
        (shape.grid, shape.block) = (vec![shape.id, 1, 1], vec![128, 1, 1]);
    }
    let name = add_text(&mut tables, "cuLaunchKernel".into());
    tables.apis.push(v1::Api {
        id: 1,
        name,
        kind: v1::ApiKind::KernelLaunch.into(),
        ..Default::default()
    });
    let labels = tables.paths.iter().map(|path| v1::RangeLabel {
        id: path.id,
        kind: v1::RangeKind::PushPop.into(),
        name: path.name,
        ..Default::default()
    });
    tables.range_labels = labels.collect();
    tables
}
