//! The stream of an imaginary agent: a model of 300 kernels with long names, in 12 layers.

use warplight_proto::encode_frame;
use warplight_proto::v1::{self, Frame};

use crate::tables::model;

const KERNELS: u32 = 300;
const LAYERS: u32 = 12;
/// Each kernel runs in this many layers.
const PLACES: u32 = 4;
pub const DURATION_NS: u64 = 5000;

/// The frame that begins a segment.
pub fn tables(rank: u32, segment: u64) -> Vec<u8> {
    let kernels = (1..=KERNELS).map(|id| {
        let functor = format!("Functor{:x}", id.wrapping_mul(0x9e37_79b9));
        format!(
            "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_{}{functor}IfEESt5arrayIPcLm3EEEEviT0_T1_",
            functor.len()
        )
    });
    let process = v1::Process {
        pid: rank + 1,
        instance: rank.into(),
        name: "train".into(),
        rank: Some(rank),
        ..Default::default()
    };
    encode_frame(&Frame {
        segment,
        process: Some(process),
        tables: Some(model(kernels, LAYERS, 1)),
        ..Frame::default()
    })
}

pub fn operations(segment: u64, count: u32, weight: u32) -> Vec<u8> {
    let mut columns = v1::Operations::default();
    for number in 0..count {
        let kernel = number % KERNELS;
        columns.shape.push(kernel + 1);
        columns
            .context
            .push((kernel + number / KERNELS % PLACES) % LAYERS + 1);
        columns.queue.push(1);
        columns.start_ns_delta.push(2 * DURATION_NS as i64);
        columns.duration_ns.push(DURATION_NS);
        columns.correlation_delta.push(1);
        columns.weight.push(weight);
    }
    encode_frame(&Frame {
        segment,
        operations: Some(columns),
        ..Frame::default()
    })
}
