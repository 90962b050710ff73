//! The time by the clock that CUPTI stamps its records with, and a quicker stamp for hot paths.
//!
//! Asking the C library for the time was half of what a traced launch cost us. So where the kernel
//! itself trusts the processor's counter, threads read that, and the worker converts.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
/// With one for each turn of the worker, they reach back for minutes.
const MAX_ANCHORS: usize = 2048;
/// The quickest of these is kept, since one may be preempted.
const READINGS: usize = 4;

static USES_COUNTER: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn now_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A moment, which only a [`Converter`] can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub u64);

impl Stamp {
    #[inline]
    pub fn now() -> Self {
        #[cfg(target_arch = "x86_64")]
        if USES_COUNTER.load(Relaxed) {
            // SAFETY: the C library's clock runs this same instruction here.
            return Self(unsafe { std::arch::x86_64::_rdtsc() });
        }
        #[cfg(target_arch = "x86_64")]
        crate::guard::rarely();
        Self(now_ns())
    }

    /// After everything that this thread has read so far.
    fn ordered() -> Self {
        // SAFETY: every x86-64 processor has the instruction.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_lfence()
        };
        Self::now()
    }
}

/// Interpolates between moments at which both clocks were read.
pub struct Converter {
    /// Empty if stamps are nanoseconds already.
    anchors: VecDeque<Anchor>,
}

#[derive(Clone, Copy)]
struct Anchor {
    stamp: u64,
    ns: u64,
}

impl Converter {
    /// Decides what stamps are, so it must come before the first.
    pub fn new() -> Self {
        let uses_counter = cfg!(target_arch = "x86_64")
            && std::fs::read(CLOCK_SOURCE).is_ok_and(|source| source == b"tsc\n");
        USES_COUNTER.store(uses_counter, Relaxed);
        Self {
            anchors: uses_counter.then(Anchor::now).into_iter().collect(),
        }
    }

    /// Reads both clocks, so that no stretch between anchors is long enough for them to drift.
    pub fn refresh(&mut self) {
        if let Some(latest) = self.anchors.back() {
            let anchor = Anchor::now();
            // Suspending or migrating a machine can restart its counter.
            if anchor.stamp < latest.stamp {
                self.anchors.clear();
            }
            self.add(anchor);
        }
    }

    #[inline]
    pub fn ns(&mut self, stamp: Stamp) -> u64 {
        if self.anchors.back().is_some_and(|it| it.stamp < stamp.0) {
            self.refresh();
        }
        let mut later = None;
        for earlier in self.anchors.iter().rev() {
            if earlier.stamp <= stamp.0 {
                return later.map_or(earlier.ns, |later| earlier.towards(later, stamp));
            }
            later = Some(earlier);
        }
        later.map_or(stamp.0, |oldest| oldest.ns)
    }

    fn add(&mut self, anchor: Anchor) {
        if self.anchors.len() >= MAX_ANCHORS {
            // The oldest stays, for a call that has lasted longer than the rest reach back.
            self.anchors.remove(1);
        }
        self.anchors.push_back(anchor);
    }
}

impl Anchor {
    fn now() -> Self {
        let read = || {
            let (before, ns, after) = (Stamp::ordered().0, now_ns(), Stamp::ordered().0);
            let stamp = before.midpoint(after);
            (after.wrapping_sub(before), Self { stamp, ns })
        };
        let quicker = |best: (u64, Self), _| std::cmp::min_by_key(best, read(), |it| it.0);
        (1..READINGS).fold(read(), quicker).1
    }

    #[inline]
    fn towards(&self, later: &Self, stamp: Stamp) -> u64 {
        let part = (stamp.0 - self.stamp) as f64 / (later.stamp - self.stamp) as f64;
        // The clock can be set back.
        let between_ns = later.ns.wrapping_sub(self.ns).cast_signed();
        self.ns
            .wrapping_add_signed((part * between_ns as f64) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_lies_between_the_times_read_around_it() {
        const SLACK_NS: u64 = 20_000;
        let mut converter = Converter::new();
        let take = |_| {
            std::thread::sleep(std::time::Duration::from_micros(300));
            (now_ns(), Stamp::ordered(), now_ns())
        };
        for _ in 0..3 {
            for (before, stamp, after) in (0..20).map(take).collect::<Vec<_>>() {
                let range = before - SLACK_NS..after + SLACK_NS;
                assert!(range.contains(&converter.ns(stamp)));
            }
        }
    }

    #[test]
    fn each_stretch_has_its_own_rate_and_the_oldest_anchor_stays() {
        let mut converter = Converter {
            anchors: VecDeque::new(),
        };
        for (stamp, ns) in [(100, 1000), (200, 1050), (300, 1250), (400, 250)] {
            converter.add(Anchor { stamp, ns });
        }
        let times = [50, 150, 200, 250, 350].map(|stamp| converter.ns(Stamp(stamp)));
        assert_eq!(times, [1000, 1025, 1050, 1150, 750]);
        for stamp in 1000..1000 + 2 * MAX_ANCHORS as u64 {
            let ns = stamp + 900;
            converter.add(Anchor { stamp, ns });
        }
        assert_eq!(converter.anchors.len(), MAX_ANCHORS);
        assert!(converter.ns(Stamp(500)).abs_diff(1400) <= 1);
    }
}
