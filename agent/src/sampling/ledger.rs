//! What the worker has seen of each launch site, from which it picks the new and the heavy ones.

use super::calibration::Calibration;
use super::sites::Sites;
use super::{MAX_LEVEL, SECONDS_PER_OPERATION, SECONDS_PER_WINDOW, Sample, Site, ratio, settle};

/// A site is heavy if its launches take this many times the average of all others.
const HEAVY_FACTOR: f64 = 16.0;
/// It then stays heavy down to this many.
const STILL_HEAVY_FACTOR: f64 = 4.0;
/// Windows see enough of a site that makes more than this part of the launches.
const MAX_HEAVY_LAUNCH_SHARE: f64 = 0.25;
/// A light site stays new until this many of its launches have been seen.
const LAUNCHES_TO_KNOW: f64 = 8.0;
/// Truth comes before cost: about this many of a heavy site's launches are traced whatever the budget.
/// At 4, its total over 30 s can be 6% off.
const MIN_HEAVY_PER_SECOND: f64 = 6.0;
const RATE_MEMORY_SECONDS: f64 = 5.0;
/// A light site unseen for this long is too rare for the windows, or gone. Its slot starts afresh.
const FORGET_AFTER_SECONDS: f64 = 2.0;
/// But windows will come back to a site that makes this part of their launches.
const FREQUENT_SHARE: f64 = 1.0 / 16.0;
/// Old launches fade only as new ones come, or a rare site would be forgotten.
const MAX_REMEMBERED_LAUNCHES: f64 = 1024.0;

pub struct Ledger {
    accounts: Vec<Account>,
    /// The part of one new site's launch that is not yet allowed.
    unpaid: f64,
    idle_seconds: f64,
}

#[derive(Default, Clone, Copy)]
struct Account {
    launches: f64,
    operations: f64,
    total_ns: f64,
    /// Launches a second, seen or not.
    rate: f64,
    /// As of the last review.
    turns: u32,
    unseen_seconds: f64,
    latest_graph_launch: Option<u32>,
    /// Only if it is heavy.
    level: Option<u8>,
    /// The launches that it left to the windows, between the last two reviews.
    tallied: u32,
    calibration: Calibration,
}

pub struct Entry {
    pub weight: u32,
    /// Whether the operation is the first of its launch.
    pub is_first: bool,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            accounts: vec![Account::default(); 1 << Site::BITS],
            unpaid: 0.0,
            idle_seconds: 0.0,
        }
    }

    pub fn add(
        &mut self,
        sample: Sample,
        correlation: u32,
        in_graph: bool,
        duration_ns: u64,
    ) -> Option<Entry> {
        let account = self.accounts.get_mut(usize::from(sample.site.0))?;
        let graph_launch = in_graph.then_some(correlation);
        // The records of neighbouring graph launches can be mixed.
        let is_first = match (graph_launch, account.latest_graph_launch) {
            (Some(this), Some(latest)) => this.wrapping_sub(latest).cast_signed() > 0,
            _ => true,
        };
        if is_first {
            account.latest_graph_launch = graph_launch;
            account.launches += 1.0;
            // A heavy site is counted instead: a level that rose after each lucky draw would bias.
            if account.level.is_none() {
                account.rate += f64::from(sample.weight()) / RATE_MEMORY_SECONDS;
            }
        }
        account.operations += 1.0;
        account.total_ns += duration_ns as f64;
        account.unseen_seconds = 0.0;
        let calibration = &mut account.calibration;
        Some(Entry {
            weight: calibration.weigh(sample.weight(), correlation, is_first),
            is_first,
        })
    }

    /// New sites may cost `budget`, and so may the heavy ones, which share it equally.
    pub fn review(&mut self, sites: &Sites, seconds: f64, is_idle: bool, budget: f64) {
        self.unpaid += seconds * budget / SECONDS_PER_WINDOW;
        sites.allow(self.unpaid as u32);
        self.unpaid = self.unpaid.fract();

        let busy_seconds = if is_idle { 0.0 } else { seconds };
        let frequent = FREQUENT_SHARE * self.calibrate(sites, busy_seconds);
        let (mut all_rates, mut all_ns) = (0.0, 0.0);
        let accounts = self.accounts.iter_mut().enumerate();
        for (index, account) in accounts.filter(|(_, it)| it.launches > 0.0) {
            let before = std::mem::replace(&mut account.turns, sites.turns(index));
            if account.level.is_some() {
                account.rate += f64::from(account.turns.wrapping_sub(before)) / RATE_MEMORY_SECONDS;
            }
            all_rates += account.rate;
            all_ns += account.rate * account.mean_ns();
        }
        let is_heavy = |it: &Account| {
            let factor = it.level.map_or(HEAVY_FACTOR, |_| STILL_HEAVY_FACTOR);
            it.launches > 0.0
                && it.rate < MAX_HEAVY_LAUNCH_SHARE * all_rates
                && it.mean_ns() * (all_rates - it.rate) > factor * (all_ns - it.rate * it.mean_ns())
        };
        let is_active = |it: &Account| it.unseen_seconds < RATE_MEMORY_SECONDS;
        let sharing = self.accounts.iter();
        let share = ratio(
            budget,
            sharing.filter(|it| is_heavy(it) && is_active(it)).count() as f64,
        );
        // An idle program forgets nothing, and will go on much as it left off.
        self.idle_seconds = if is_idle {
            self.idle_seconds + seconds
        } else {
            0.0
        };
        let kept = if self.idle_seconds < RATE_MEMORY_SECONDS {
            (-seconds / RATE_MEMORY_SECONDS).exp()
        } else {
            1.0
        };
        let accounts = self.accounts.iter_mut().enumerate();
        for (index, account) in accounts.filter(|(_, it)| it.launches > 0.0) {
            let was_heavy = account.level.is_some();
            account.level = is_heavy(account).then(|| account.level_within(share));
            account.age(busy_seconds, kept);
            let is_missed = account.unseen_seconds > FORGET_AFTER_SECONDS
                && f64::from(account.tallied) <= frequent;
            if account.level.is_none() && is_missed && !is_idle {
                // Its debt stays: a long wait for a window is when it is owed the most.
                *account = Account {
                    calibration: account.calibration,
                    ..Account::default()
                };
                sites.make_new(index);
            } else if was_heavy || account.level.is_some() || account.launches >= LAUNCHES_TO_KNOW {
                sites.make_known(index, account.level);
            }
        }
    }

    /// Returns how many launches were left to the windows.
    fn calibrate(&mut self, sites: &Sites, seconds: f64) -> f64 {
        let mut launches = 0.0;
        for (index, account) in self.accounts.iter_mut().enumerate() {
            let tally = sites.take_tally(index);
            account.tallied = tally.launches;
            launches += f64::from(tally.launches);
            if account.level.is_some() {
                // Its own draw keeps its count true.
                account.calibration = Calibration::default();
            } else if account.launches > 0.0 || tally.launches > 0 {
                account.calibration.review(tally, seconds);
            }
        }
        launches
    }
}

impl Account {
    fn mean_ns(&self) -> f64 {
        self.total_ns / self.launches
    }

    fn level_within(&self, budget: f64) -> u8 {
        let cost = SECONDS_PER_WINDOW + SECONDS_PER_OPERATION * self.operations / self.launches;
        let affordable = (budget / cost).max(MIN_HEAVY_PER_SECOND);
        let ideal = (self.rate / affordable).log2();
        settle(self.level.unwrap_or(0), ideal, MAX_LEVEL)
    }

    fn age(&mut self, seconds: f64, kept: f64) {
        self.rate *= kept;
        self.unseen_seconds += seconds;
        if self.launches > MAX_REMEMBERED_LAUNCHES {
            self.launches /= 2.0;
            self.operations /= 2.0;
            self.total_ns /= 2.0;
        }
    }
}
