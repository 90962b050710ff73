//! Chooses the launches to trace, each with a known probability whose inverse is its weight.
//!
//! Windows are runs of correlation ids, and not stretches of time. Tracing slows a launch-bound
//! program, so a window of time would hold fewer launches than it stands for. Ids are divided into
//! blocks, and of every 2^level blocks one is drawn.
//!
//! A rare, long kernel would make that estimate wild. So launches from a site that is new are all
//! taken, and a site far heavier than the average has a draw of its own, as dense as the budget
//! allows. Both are decided from the past alone, which keeps the estimate unbiased.
//! The worker then corrects each site's weights by the exact count of its launches.

mod calibration;
mod controller;
mod ledger;
mod sites;
#[cfg(test)]
pub mod trials;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

pub use controller::Controller;
pub use sites::Site;

use sites::{Sites, Standing};

const MAX_LEVEL: u8 = 15;
const LEVEL_BITS: u32 = 4;
const WINDOW_BITS: u32 = 7;
/// What tracing costs the program for a graph node, or for a launch in a tight loop.
const SECONDS_PER_OPERATION: f64 = 1.5e-6;
/// What opening and closing a window costs it.
const SECONDS_PER_WINDOW: f64 = 80e-6;
/// Tracing outlasts a window by as long, so that windows in quick succession cost one switch.
pub const LINGER_NS: u64 = (SECONDS_PER_WINDOW * 1e9) as u64;

pub struct Sampler {
    /// A packed [`Plan`], or 0 in standby.
    plan: AtomicU64,
    sites: Sites,
    /// The plan's seed and the block of the latest window.
    latest_block: AtomicU64,
    windows: AtomicU32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Plan {
    seed: u32,
    /// One block in 2^level is drawn.
    level: u8,
    /// A block is 2^block_bits ids.
    block_bits: u8,
}

impl Plan {
    fn pack(self) -> u64 {
        u64::from(self.seed) << 32
            | u64::from(self.block_bits) << 16
            | u64::from(self.level) << 8
            | 1
    }

    #[inline]
    fn unpack(bits: u64) -> Option<Self> {
        (bits != 0).then_some(Self {
            seed: (bits >> 32) as u32,
            level: (bits >> 8) as u8,
            block_bits: (bits >> 16) as u8,
        })
    }
}

/// The latest block that a thread found to be outside the sample, so that it need not draw again.
#[derive(Default)]
pub struct LastDraw {
    plan: u64,
    missed_block: u32,
}

/// How a launch came to be taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    level: u8,
    /// The low bits of its window's number.
    window: u8,
    site: Site,
}

impl Sampler {
    pub fn new() -> Option<Self> {
        Some(Self {
            plan: AtomicU64::new(0),
            sites: Sites::new()?,
            latest_block: AtomicU64::new(0),
            windows: AtomicU32::new(0),
        })
    }

    pub fn take_all(&self) {
        self.set_plan(Some(Plan {
            seed: 0,
            level: 0,
            block_bits: 0,
        }));
    }

    pub fn take_none(&self) {
        self.set_plan(None);
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.plan().is_some()
    }

    /// The lowest probability with which a launch is now taken.
    pub fn probability(&self) -> f64 {
        0.5f64.powi(self.plan().map_or(0, |plan| plan.level.into()))
    }

    #[inline(always)]
    pub fn choose(&self, correlation: u32, site: Site, last: &mut LastDraw) -> Option<Sample> {
        let bits = self.plan.load(Relaxed);
        let block = correlation >> Plan::unpack(bits)?.block_bits;
        if (bits, block) == (last.plan, last.missed_block) && self.sites.is_ordinary(site) {
            self.sites.tally(site, 0);
            return None;
        }
        self.draw(bits, block, site, last)
    }

    #[cold]
    #[inline(never)]
    fn draw(&self, bits: u64, block: u32, site: Site, last: &mut LastDraw) -> Option<Sample> {
        let plan = Plan::unpack(bits)?;
        let sample = |level, window: u32| Sample {
            level,
            window: (window % (1 << WINDOW_BITS)) as u8,
            site,
        };
        match self.sites.note_launch(site, plan.level > 0) {
            _ if plan.level == 0 => Some(sample(0, 0)),
            Standing::New => Some(sample(0, 0)),
            Standing::Heavy { level, turn } if level <= plan.level => {
                is_drawn(plan.seed ^ (u32::from(site.0) + 1), level, turn)
                    .then(|| sample(level, turn >> level))
            }
            _ if is_drawn(plan.seed, plan.level, block) => {
                self.sites.tally(site, 1 << plan.level);
                Some(sample(plan.level, self.window_of(plan, block)))
            }
            _ => {
                self.sites.tally(site, 0);
                (last.plan, last.missed_block) = (bits, block);
                None
            }
        }
    }

    /// The whole number of a recent sample's window.
    pub fn window_number(&self, sample: Sample) -> u32 {
        let latest = self.windows.load(Relaxed);
        latest.wrapping_sub(latest.wrapping_sub(sample.window.into()) % (1 << WINDOW_BITS))
    }

    #[inline]
    fn window_of(&self, plan: Plan, block: u32) -> u32 {
        let key = u64::from(plan.seed) << 32 | u64::from(block);
        if self.latest_block.load(Relaxed) != key && self.latest_block.swap(key, Relaxed) != key {
            self.windows.fetch_add(1, Relaxed);
        }
        self.windows.load(Relaxed)
    }

    #[inline]
    fn plan(&self) -> Option<Plan> {
        Plan::unpack(self.plan.load(Relaxed))
    }

    fn set_plan(&self, plan: Option<Plan>) {
        // The draws at a plan's two ends are cut short. The error bound compares windows in pairs
        // and would miss that, so the plan's first window is left without a partner.
        let _ = self.windows.fetch_update(Relaxed, Relaxed, |latest| {
            Some((latest | 1).wrapping_add(1))
        });
        self.plan.store(plan.map_or(0, Plan::pack), Relaxed);
    }
}

/// Of each group of 2^level neighbouring numbers, one is drawn. Over 2^level groups each place in
/// the group is drawn once, in shuffled order, so work in step with the groups is seen evenly.
#[inline]
fn is_drawn(seed: u32, level: u8, number: u32) -> bool {
    let (group, mask) = (number >> level, (1 << level) - 1);
    let key = scramble(u64::from(seed) << 32 | u64::from(group >> level));
    let mut place = group;
    for round in [key >> 16, key >> 21, key >> 26] {
        place = place.wrapping_add(round).wrapping_mul(0x9E37_79B5) & mask;
        place ^= place >> (level / 2 + 1);
    }
    (place ^ key ^ number) & mask == 0
}

/// From SplitMix64's finaliser.
#[inline]
fn scramble(mut bits: u64) -> u32 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    (bits >> 32) as u32
}

/// The power of two to use, as an exponent. It changes only when it is well off the ideal, so that
/// it does not follow the luck of its own draws. An ideal that is undefined gives 0.
fn settle(now: u8, ideal: f64, most: u8) -> u8 {
    let off = ideal.clamp(-1.0, most.into()) - f64::from(now);
    if (-1.0..=0.5).contains(&off) && ideal > -1.0 {
        now
    } else {
        (ideal.round() as u8).min(most)
    }
}

/// The share of its time that a program pays for having all its eager launches traced. They cost
/// more when other work lies between them: under PyTorch up to 4 µs each, and 15% in all.
pub fn cost_of_eager_launches(per_second: f64) -> f64 {
    (per_second * 4e-6)
        .min(0.15)
        .max(per_second * SECONDS_PER_OPERATION)
}

/// 1 while there is nothing to divide by.
fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 {
        numerator / denominator
    } else {
        1.0
    }
}

impl Sample {
    pub const BITS: u32 = LEVEL_BITS + WINDOW_BITS + Site::BITS;
    pub const CERTAIN: Self = Self {
        level: 0,
        window: 0,
        site: Site(0),
    };

    #[inline]
    pub fn weight(self) -> u32 {
        1 << self.level
    }

    #[inline]
    pub fn pack(self) -> u32 {
        u32::from(self.level)
            | u32::from(self.window) << LEVEL_BITS
            | u32::from(self.site.0) << (LEVEL_BITS + WINDOW_BITS)
    }

    #[inline]
    pub fn unpack(bits: u32) -> Self {
        Self {
            level: (bits % (1 << LEVEL_BITS)) as u8,
            window: ((bits >> LEVEL_BITS) % (1 << WINDOW_BITS)) as u8,
            site: Site((bits >> (LEVEL_BITS + WINDOW_BITS)) as u16),
        }
    }
}
