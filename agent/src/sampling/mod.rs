//! Chooses the launches to trace, each with a known probability whose inverse is its weight.
//!
//! Windows are runs of correlation ids, and not stretches of time. Tracing slows a launch-bound
//! program, so a window of time would hold fewer launches than it stands for. Ids are divided into
//! blocks, and of every 2^level blocks one is drawn.
//!
//! A rare, long kernel would make that estimate wild. So launches from a site that is new, or far
//! heavier than the average, are all taken, with weight 1. That is decided from the past alone,
//! which keeps the estimate unbiased.

mod controller;
mod sites;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

pub use controller::Controller;
pub use sites::Site;

use sites::Sites;

const MAX_LEVEL: u8 = 15;
const LEVEL_BITS: u32 = 4;
const WINDOW_BITS: u32 = 7;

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

    pub fn is_on(&self) -> bool {
        self.plan().is_some()
    }

    /// The lowest probability with which a launch is now taken.
    pub fn probability(&self) -> f64 {
        0.5f64.powi(self.plan().map_or(0, |plan| plan.level.into()))
    }

    #[inline]
    pub fn choose(&self, correlation: u32, site: Option<Site>) -> Option<Sample> {
        let plan = self.plan()?;
        let certain = Sample {
            site: site.unwrap_or_default(),
            ..Sample::CERTAIN
        };
        if site.is_some_and(|site| self.sites.demands(site, plan.level > 0)) || plan.level == 0 {
            return Some(certain);
        }
        let block = correlation >> plan.block_bits;
        plan.draws(block).then(|| Sample {
            level: plan.level,
            window: self.window_of(plan, block),
            ..certain
        })
    }

    /// The whole number of a recent sample's window.
    pub fn window_number(&self, sample: Sample) -> u32 {
        let latest = self.windows.load(Relaxed);
        latest.wrapping_sub(latest.wrapping_sub(sample.window.into()) % (1 << WINDOW_BITS))
    }

    #[inline]
    fn window_of(&self, plan: Plan, block: u32) -> u8 {
        let key = u64::from(plan.seed) << 32 | u64::from(block);
        if self.latest_block.load(Relaxed) != key && self.latest_block.swap(key, Relaxed) != key {
            self.windows.fetch_add(1, Relaxed);
        }
        (self.windows.load(Relaxed) % (1 << WINDOW_BITS)) as u8
    }

    #[inline]
    fn plan(&self) -> Option<Plan> {
        let bits = self.plan.load(Relaxed);
        (bits != 0).then_some(Plan {
            seed: (bits >> 32) as u32,
            level: (bits >> 8) as u8,
            block_bits: (bits >> 16) as u8,
        })
    }

    fn set_plan(&self, plan: Option<Plan>) {
        let pack = |it: Plan| {
            u64::from(it.seed) << 32 | u64::from(it.block_bits) << 16 | u64::from(it.level) << 8 | 1
        };
        self.plan.store(plan.map_or(0, pack), Relaxed);
    }
}

impl Plan {
    #[inline]
    fn draws(self, block: u32) -> bool {
        // SplitMix64's finaliser.
        let mut mixed = u64::from(self.seed) << 32 | u64::from(block >> self.level);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed >> 32) as u32 ^ block) & ((1 << self.level) - 1) == 0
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
