//! Tells a `parcagpu` consumer what it needs to make sense of samples, whenever it attaches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::PcSampler;
use super::gpu::Gpu;
use crate::probes::pc_usdt;

/// A semaphore rises a little before its tracer can hear the probe.
const REPEAT_DELAY: Duration = Duration::from_secs(1);
/// For a tracer that came while another was there, or as one left, and moved no semaphore.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);

pub struct Announcer {
    tracers: [u16; 3],
    next_replay: Instant,
    announced: Vec<Arc<Gpu>>,
}

impl Announcer {
    pub fn new() -> Self {
        Self {
            tracers: [0; 3],
            next_replay: Instant::now() + REFRESH_PERIOD,
            announced: Vec::new(),
        }
    }

    /// `gpus` are those being sampled.
    pub fn announce(&mut self, sampler: &PcSampler, gpus: Vec<Arc<Gpu>>) {
        let everything = self.is_replay_due(pc_usdt::metadata_tracers(), Instant::now());
        for gpu in &gpus {
            if everything || !self.announced.iter().any(|it| Arc::ptr_eq(it, gpu)) {
                let hardware = &gpu.hardware;
                let (clock, multiprocessors) = (hardware.clock_khz, hardware.multiprocessors);
                pc_usdt::report_gpu(gpu.device, gpu.period_exponent, clock, multiprocessors);
                pc_usdt::report_reasons(&gpu.reasons);
            }
        }
        self.announced = gpus;
        let news = sampler.cubins.lock().take_news(everything);
        for cubin in news.loaded {
            pc_usdt::report_cubin(cubin.crc, &cubin.image);
        }
        news.unloaded.into_iter().for_each(pc_usdt::report_unload);
    }

    fn is_replay_due(&mut self, tracers: [u16; 3], now: Instant) -> bool {
        let before = std::mem::replace(&mut self.tracers, tracers);
        let has_risen = tracers.iter().zip(before).any(|(&now, then)| now > then);
        let is_due = has_risen || now >= self.next_replay;
        if is_due {
            self.next_replay = now
                + if has_risen {
                    REPEAT_DELAY
                } else {
                    REFRESH_PERIOD
                };
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_follows_each_attach_at_once_then_shortly_after_and_then_slowly() {
        let (mut announcer, start) = (Announcer::new(), Instant::now());
        let tracers = |tenth| match tenth {
            ..50 | 800.. => [0, 0, 0],
            50..700 => [1, 1, 0],
            700..800 => [1, 2, 0],
        };
        let mut is_due = |tenth: &u64| {
            announcer.is_replay_due(tracers(*tenth), start + Duration::from_millis(100 * tenth))
        };
        let replays: Vec<_> = (0..900).filter(&mut is_due).collect();
        assert_eq!(replays, [50, 60, 360, 660, 700, 710]);
    }
}
