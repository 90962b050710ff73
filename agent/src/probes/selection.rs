//! Chooses the launches that a `parcagpu` consumer sees.
//!
//! It knows no weights, so its shares are true only if every launch has the same chance: on any
//! thread, eager or graph, early or late in a burst. The chance is the highest that keeps the
//! busiest thread within its rate limits.

use std::num::NonZeroU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::os;
use crate::sampling::Sample;
use crate::settings::Settings;
use crate::thread::Slot;

const STEPS_PER_HALVING: f64 = 4.0;
/// Room below the limits for the luck of the draw.
const HEADROOM: f64 = 0.9;
/// Long, so that the phases of a program share one chance.
const MEMORY_SECONDS: f64 = 30.0;
/// Before any rate is known, a thread may show this many seconds' worth.
const FIRST_SECONDS: f64 = 0.1;
/// Allowances are paid this far ahead, so that they outlast a late turn of the worker.
const ADVANCE_SECONDS: f64 = 1.0;
const MAX_SAVED_SECONDS: f64 = 10.0;
const THREAD_BUCKETS: usize = 1024;
/// 2^64 over the golden ratio. Its multiples spread evenly over a burst. They would fall in step
/// with a loop of 233 or 987 launches, so their offset keeps changing.
const GOLDEN_STRIDE: u64 = 0x9E37_79B9_7F4A_7C15;

/// A chance, in quarter halvings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProbeRate(NonZeroU8);

impl ProbeRate {
    pub const BITS: u32 = 7;

    pub fn pack(rate: Option<Self>) -> u8 {
        rate.map_or(0, |rate| rate.0.get())
    }

    pub fn unpack(bits: u32) -> Option<Self> {
        NonZeroU8::new(bits as u8).map(Self)
    }

    pub fn chance(self) -> f64 {
        0.5f64.powf(f64::from(self.0.get() - 1) / STEPS_PER_HALVING)
    }

    fn at_most(chance: f64) -> Self {
        let steps = (-chance.log2() * STEPS_PER_HALVING).ceil() as u8;
        Self(NonZeroU8::MIN.saturating_add(steps.min((1 << Self::BITS) - 2)))
    }
}

pub struct ProbeSelection {
    rate: AtomicU8,
    /// The chance, out of 2^32.
    threshold: AtomicU64,
    offset: AtomicU64,
    limits: [f64; 2],
    /// Eager and graph launches that each thread may still show. It is only a backstop, for when
    /// the chance lags behind a program that speeds up.
    allowances: Vec<[AtomicU32; 2]>,
}

impl ProbeSelection {
    pub fn new(settings: &Settings) -> Self {
        let limits = [settings.eager_probe_rate, settings.graph_probe_rate];
        let first = |_| limits.map(|limit| AtomicU32::new((limit * FIRST_SECONDS).ceil() as u32));
        Self {
            rate: AtomicU8::new(1),
            threshold: AtomicU64::new(1 << 32),
            offset: AtomicU64::new(os::random()),
            limits,
            allowances: (0..THREAD_BUCKETS).map(first).collect(),
        }
    }

    /// A launch that stands for several is that many times as likely to be shown.
    #[inline(never)]
    pub fn choose(
        &self,
        correlation: u32,
        sample: Sample,
        is_graph: bool,
        thread: Option<&Slot>,
    ) -> Option<ProbeRate> {
        let draw = u64::from(correlation)
            .wrapping_mul(GOLDEN_STRIDE)
            .wrapping_add(self.offset.load(Relaxed))
            >> 32;
        if draw >= self.threshold.load(Relaxed) * u64::from(sample.weight()) {
            return None;
        }
        let allowance = self
            .allowance(thread?.thread_id())?
            .get(usize::from(is_graph))?;
        if allowance
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_err()
        {
            // All stop until the chance is next set, or quiet threads would get more than their due.
            self.threshold.store(0, Relaxed);
            return None;
        }
        ProbeRate::unpack(self.rate.load(Relaxed).into())
    }

    fn allowance(&self, thread_id: u32) -> Option<&[AtomicU32; 2]> {
        self.allowances.get(thread_id as usize % THREAD_BUCKETS)
    }
}

/// Runs on the worker, and sets the chance from the rates seen.
#[derive(Default)]
pub struct RateKeeper {
    /// Fading sums: the busiest thread's eager and graph launches, and the time they took.
    launches: [f64; 2],
    seconds: f64,
    unpaid: [f64; 2],
}

impl RateKeeper {
    /// `busiest` are the most eager and graph launches by any one thread in the last `seconds`.
    /// `traced` is the chance that a launch is traced at all, which ours cannot exceed.
    pub fn adjust(
        &mut self,
        selection: &ProbeSelection,
        busiest: [u64; 2],
        seconds: f64,
        traced: f64,
    ) {
        // The quiet before the first launch says nothing of the rate.
        if self.seconds == 0.0 {
            if busiest == [0; 2] {
                return;
            }
            self.unpaid = selection.limits.map(|limit| limit * ADVANCE_SECONDS);
        }
        let kept = (-seconds / MEMORY_SECONDS).exp();
        self.seconds = self.seconds * kept + seconds;
        let mut chance = traced;
        let kinds = self
            .launches
            .iter_mut()
            .zip(busiest)
            .zip(selection.limits)
            .zip(&mut self.unpaid);
        for (kind, (((launches, count), limit), unpaid)) in kinds.enumerate() {
            *launches = *launches * kept + count as f64;
            chance = chance.min(HEADROOM * limit * self.seconds / *launches);

            *unpaid += limit * seconds;
            let (more, most) = (*unpaid as u32, (limit * MAX_SAVED_SECONDS).ceil() as u32);
            *unpaid = unpaid.fract();
            for allowance in selection
                .allowances
                .iter()
                .filter_map(|kinds| kinds.get(kind))
            {
                let _ = allowance.fetch_update(Relaxed, Relaxed, |left| {
                    (left < most).then(|| left.saturating_add(more).min(most))
                });
            }
        }
        let rate = ProbeRate::at_most(chance);
        selection.offset.store(os::random(), Relaxed);
        selection.rate.store(rate.0.get(), Relaxed);
        selection
            .threshold
            .store((rate.chance() * 2f64.powi(32)) as u64, Relaxed);
    }
}
