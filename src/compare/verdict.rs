//! Decides whether the two sides of a row differ.

use serde::Serialize;

use super::measure::{Estimate, Measure};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    WithinTolerance,
    /// Outside the tolerance, by no more than chance explains.
    Noise,
    /// Changed, but too small a part of both sides to count.
    BelowFloor,
    Changed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    New,
    Vanished,
    MoreCalls,
    FewerCalls,
    Slower,
    Faster,
    /// The total moved, and neither the count nor the mean did so alone.
    MoreTime,
    LessTime,
}

/// Which of a row's numbers mean the same on both sides.
#[derive(Clone, Copy, PartialEq)]
pub enum Judged {
    Everything,
    Count,
    /// For a sum of unlike kernels, with the time that sampling could have missed altogether.
    Total {
        missable_ns: f64,
    },
}

pub struct Judgement {
    pub verdict: Verdict,
    pub changes: Vec<Change>,
    /// How far chance alone could move the difference of the totals.
    pub noise_ns: f64,
}

impl Judgement {
    /// `tolerance` is a fraction of the base's value.
    pub fn of_both(base: &Measure, new: &Measure, judged: Judged, tolerance: f64) -> Self {
        let mut judgement = Self {
            verdict: Verdict::WithinTolerance,
            changes: Vec::new(),
            noise_ns: base.total().noise.hypot(new.total().noise),
        };
        if matches!(judged, Judged::Everything | Judged::Count) {
            let changes = [Change::FewerCalls, Change::MoreCalls];
            judgement.weigh([base.count(), new.count()], tolerance, changes);
        }
        let (Some(mut base_mean), Some(new_mean)) = (base.mean(), new.mean()) else {
            return judgement;
        };
        if judged == Judged::Everything {
            base_mean.value = new_mean.value - new.mix.slowdown_ns(&base.mix) / new.count().value;
            let changes = [Change::Faster, Change::Slower];
            let trimmed = base.trimmed_mean().zip(new.trimmed_mean());
            let trimmed = trimmed.map(|(mut base_mean, new_mean)| {
                let slowdown_ns = new.trimmed.mix.slowdown_ns(&base.trimmed.mix);
                base_mean.value = new_mean.value - slowdown_ns / new.count().value;
                [base_mean, new_mean]
            });
            judgement.weigh_times([base_mean, new_mean], trimmed, tolerance, changes);
        }
        if judged != Judged::Count && judgement.changes.is_empty() {
            let mut totals = [base.total(), new.total()];
            let trimmed = base.trimmed_total().zip(new.trimmed_total());
            let mut trimmed = trimmed.map(<[Estimate; 2]>::from);
            if let Judged::Total { missable_ns } = judged {
                if let Some([base, _]) = &mut trimmed {
                    base.noise += missable_ns;
                }
                totals[0].noise += missable_ns;
                judgement.noise_ns = totals[0].noise.hypot(totals[1].noise);
            }
            judgement.weigh_times(
                totals,
                trimmed,
                tolerance,
                [Change::LessTime, Change::MoreTime],
            );
        }
        judgement
    }

    /// `missable` if the side that lacks `work` may only have failed to sample it.
    pub fn of_one(work: &Measure, change: Change, missable: bool) -> Self {
        match missable {
            true => Self {
                verdict: Verdict::Noise,
                changes: Vec::new(),
                noise_ns: work.total().value,
            },
            false => Self {
                verdict: Verdict::Changed,
                changes: vec![change],
                noise_ns: 0.0,
            },
        }
    }

    /// Where `all` are too uncertain to show a change of the tolerance, `trimmed` may still do so.
    fn weigh_times(
        &mut self,
        all: [Estimate; 2],
        trimmed: Option<[Estimate; 2]>,
        tolerance: f64,
        changes: [Change; 2],
    ) {
        let found = self.changes.len();
        self.weigh(all, tolerance, changes);
        let [base, new] = all;
        let uncertain = base.noise.hypot(new.noise) > tolerance * base.value;
        if let Some([base, new]) = trimmed
            && uncertain
            && self.changes.len() == found
            && (new.value - base.value).abs() > base.noise.hypot(new.noise)
        {
            self.weigh([base, new], tolerance, changes);
        }
    }

    fn weigh(&mut self, [base, new]: [Estimate; 2], tolerance: f64, [down, up]: [Change; 2]) {
        let difference = new.value - base.value;
        if difference.abs() <= tolerance * base.value {
            return;
        }
        if difference.abs() <= base.noise.hypot(new.noise) {
            self.verdict = self.verdict.max(Verdict::Noise);
            return;
        }
        self.verdict = Verdict::Changed;
        self.changes.push(if difference < 0.0 { down } else { up });
    }
}
