//! Samples summed by function, instruction and reason, until somebody takes them.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cupti_sys::pc_sampling::Buffer;
use rustc_hash::FxHashMap;

use super::gpu::Gpu;
use crate::os;

/// Past this, samples at new places are left out. A tally is due long before.
const MAX_ROWS: usize = 1 << 18;
const DUE_ROWS: usize = MAX_ROWS / 4;

pub struct Tally {
    pub start_ns: u64,
    began: Instant,
    functions: FxHashMap<Key, Function>,
    rows: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    device: u32,
    cubin: u64,
    index: u32,
    tag: Option<u32>,
}

pub struct Function {
    pub gpu: Arc<Gpu>,
    pub cubin: u64,
    pub index: u32,
    /// `None` for code that CUPTI does not describe.
    pub name: Option<&'static CStr>,
    /// Whatever the tally's owner keeps of the launch.
    pub tag: Option<u32>,
    /// By offset and reason.
    pub samples: FxHashMap<(u64, u32), u64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            start_ns: os::now_ns(),
            began: Instant::now(),
            functions: FxHashMap::default(),
            rows: 0,
        }
    }
}

impl Tally {
    /// `tag_of` gets each correlation id. Returns how many samples there was no room for.
    pub(super) fn add(
        &mut self,
        gpu: &Arc<Gpu>,
        buffer: &Buffer,
        tag_of: impl Fn(u32) -> Option<u32>,
    ) -> u64 {
        let mut left_out = 0;
        for pc in buffer.pcs() {
            let tag = tag_of(pc.correlation);
            for stall in pc.stalls {
                let key = Key {
                    device: gpu.device,
                    cubin: pc.cubin,
                    index: pc.function_index,
                    tag,
                };
                let place = (pc.offset, stall.reason);
                left_out += self.count(gpu, key, pc.function, place, stall.samples.into());
            }
        }
        left_out
    }

    pub(super) fn add_undescribed(&mut self, gpu: &Arc<Gpu>, samples: u64) -> u64 {
        let key = Key {
            device: gpu.device,
            cubin: 0,
            index: u32::MAX,
            tag: None,
        };
        self.count(gpu, key, None, (0, u32::MAX), samples)
    }

    fn count(
        &mut self,
        gpu: &Arc<Gpu>,
        key: Key,
        name: Option<&'static CStr>,
        place: (u64, u32),
        samples: u64,
    ) -> u64 {
        let function = self.functions.get_mut(&key);
        if let Some(sum) = function.and_then(|it| it.samples.get_mut(&place)) {
            *sum += samples;
            return 0;
        }
        if samples == 0 || self.rows >= MAX_ROWS {
            return samples;
        }
        self.rows += 1;
        let function = self
            .functions
            .entry(key)
            .or_insert_with_key(|key| Function {
                gpu: Arc::clone(gpu),
                cubin: key.cubin,
                index: key.index,
                name,
                tag: key.tag,
                samples: FxHashMap::default(),
            });
        function.samples.insert(place, samples);
        0
    }

    pub(super) fn take_if_due(&mut self, age: Duration) -> Option<Self> {
        (self.age() >= age || self.rows >= DUE_ROWS).then(|| std::mem::take(self))
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.values()
    }
}
