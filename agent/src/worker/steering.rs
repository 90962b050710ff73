//! Enters and leaves standby, and fits sampling, probes and buffers to the program's pace.

use std::time::{Duration, Instant};

use super::join::Joiner;
use super::timeline_reader::TimelineReader;
use crate::cuda::Cuda;
use crate::probes::{self, RateKeeper};

const MIN_PERIOD: Duration = Duration::from_millis(50);
/// A buffer should fill in about this time, since CUPTI may hold it back until it has.
const BUFFER_SECONDS: f64 = 0.25;
/// A window stays open until its last buffer comes back, so sampling wants them smaller.
const MAX_SAMPLING_BUFFER_BYTES: usize = 64 << 10;

pub struct Steering {
    last: Instant,
    probe_rates: RateKeeper,
}

impl Steering {
    pub fn new() -> Self {
        Self {
            last: Instant::now(),
            probe_rates: RateKeeper::default(),
        }
    }

    /// The timeline read its launch counts at `counted_at`. A slow tracer can put that well in the past.
    pub fn steer(
        &mut self,
        cuda: &Cuda,
        joiner: &mut Joiner,
        timeline: &mut TimelineReader,
        counted_at: Instant,
        has_output: bool,
    ) {
        let elapsed = counted_at.duration_since(self.last);
        if elapsed < MIN_PERIOD {
            return;
        }
        self.last = counted_at;
        let seconds = elapsed.as_secs_f64();
        let launches = timeline.take_launch_counts();
        let Cuda {
            subscription,
            sampler,
            ..
        } = cuda;

        if !has_output && !probes::has_tracer() {
            sampler.take_none();
            subscription.want_pause();
            subscription.stop_watching_launches();
            self.probe_rates = RateKeeper::default();
            return;
        }
        if !sampler.is_on() {
            sampler.take_all();
            subscription.watch_launches();
        }

        joiner
            .health
            .check(cuda, launches.total.iter().sum(), seconds);
        let mut buffer_bytes =
            (std::mem::take(&mut joiner.record_bytes) as f64 / seconds * BUFFER_SECONDS) as usize;
        if let Some(controller) = &mut joiner.controller {
            controller.adjust(sampler, launches.total, seconds, subscription.may_pause());
            if subscription.may_pause() && !subscription.is_pinned() {
                buffer_bytes = buffer_bytes.min(MAX_SAMPLING_BUFFER_BYTES);
            }
        }
        cuda.buffers.prefer_size(buffer_bytes);
        self.probe_rates.adjust(
            &cuda.probe_selection,
            launches.busiest,
            seconds,
            sampler.probability(),
        );
    }
}
