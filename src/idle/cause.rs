//! Why a GPU was idle.
//!
//! A gap lasts until the next operation starts. The part after that operation's launch returned is
//! not the host's doing. The part before is, and a blocking call is blamed for as much of it as the
//! call took: without the call, the launch could have come that much sooner. Blaming the whole gap
//! on it would hide a slow data loader behind any synchronisation that came first.

use std::ops::AddAssign;

use serde::Serialize;

use super::launches::Launch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    LaunchedLate,
    Synchronization,
    Copy,
    Queued,
    Unknown,
}

impl Cause {
    pub const ALL: [Self; 5] = [
        Self::LaunchedLate,
        Self::Synchronization,
        Self::Copy,
        Self::Queued,
        Self::Unknown,
    ];

    pub fn text(self) -> &'static str {
        match self {
            Self::LaunchedLate => "launched late",
            Self::Synchronization => "synchronisation",
            Self::Copy => "copy",
            Self::Queued => "queued",
            Self::Unknown => "unknown",
        }
    }
}

/// Idle nanoseconds by cause.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Blame([u64; Cause::ALL.len()]);

impl Blame {
    pub fn all_on(cause: Cause, duration_ns: u64) -> Self {
        let mut blame = Self::default();
        blame.0[cause as usize] = duration_ns;
        blame
    }

    /// For a gap that ended with the operation of `launch`.
    pub fn for_gap(start_ns: u64, end_ns: u64, launch: &Launch) -> Self {
        let launched_ns = launch.end_ns.clamp(start_ns, end_ns);
        let mut blame = Self::all_on(Cause::Queued, end_ns - launched_ns);
        let mut late_ns = launched_ns - start_ns;
        let mut waits = [
            (Cause::Synchronization, launch.waits.synchronization_ns),
            (Cause::Copy, launch.waits.copy_ns),
        ];
        // Either may be enough to explain the gap, and the longer is the one to remove.
        if waits[1].1 > waits[0].1 {
            waits.reverse();
        }
        for (cause, waited_ns) in waits {
            blame.0[cause as usize] = waited_ns.min(late_ns);
            late_ns -= blame.on(cause);
        }
        blame.0[Cause::LaunchedLate as usize] = late_ns;
        blame
    }

    pub fn on(&self, cause: Cause) -> u64 {
        self.0[cause as usize]
    }

    pub fn total_ns(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn main_cause(&self) -> Cause {
        let causes = Cause::ALL.into_iter().rev();
        let main = causes.max_by_key(|&cause| self.on(cause));
        main.unwrap_or(Cause::Unknown)
    }
}

impl AddAssign for Blame {
    fn add_assign(&mut self, other: Self) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours += theirs;
        }
    }
}

impl Serialize for Blame {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Cause::ALL.map(|cause| (cause, self.on(cause))))
    }
}
