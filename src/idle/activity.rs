//! Busy time over the run, in a fixed number of bins that widen as the run goes on.

use serde::Serialize;

const MAX_BINS: u64 = 512;

#[derive(Default, Clone, Serialize)]
pub struct Activity {
    /// Each bin is 2 to this power nanoseconds wide.
    bin_bits: u32,
    busy_ns: Vec<u64>,
}

impl Activity {
    /// Times count from the first operation. Intervals must not overlap.
    pub fn add(&mut self, mut start_ns: u64, end_ns: u64) {
        while end_ns >> self.bin_bits >= MAX_BINS {
            let pairs = self.busy_ns.chunks(2);
            self.busy_ns = pairs.map(|pair| pair.iter().sum()).collect();
            self.bin_bits += 1;
        }
        while start_ns < end_ns {
            let bin = (start_ns >> self.bin_bits) as usize;
            let bin_end_ns = (start_ns | ((1 << self.bin_bits) - 1)).saturating_add(1);
            if self.busy_ns.len() <= bin {
                self.busy_ns.resize(bin + 1, 0);
            }
            self.busy_ns[bin] += bin_end_ns.min(end_ns) - start_ns;
            start_ns = bin_end_ns;
        }
    }
}
