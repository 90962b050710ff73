//! The result, laid out as `--format json` prints it.

use serde::Serialize;

use super::measure::Measure;
use super::pairing::{self, Pair};
use super::side::Side;
use super::verdict::{Change, Judged, Judgement, Verdict};
use crate::model::demangle;
use crate::report::remarks;

#[derive(Clone, Copy, Serialize)]
pub struct Limits {
    pub tolerance_percent: f64,
    pub floor_percent: f64,
}

#[derive(Serialize)]
pub struct Comparison {
    pub within_tolerance: bool,
    /// Every kernel, however small, ran equally often.
    pub counts_equal: bool,
    #[serde(flatten)]
    pub limits: Limits,
    /// A side was sampled.
    pub estimated: bool,
    /// The sum of all kernels.
    pub total: Row,
    pub kernels: Vec<Row>,
    pub transfers: Vec<Row>,
    pub ranges: Vec<Row>,
    pub remarks: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub subject: Subject,
    pub base: Amount,
    pub new: Amount,
    /// The sum of the next two.
    pub change_ns: i64,
    /// What the change in each kernel's count would cost at its mean in the base.
    pub from_calls_ns: i64,
    pub from_duration_ns: i64,
    pub noise_ns: u64,
    pub verdict: Verdict,
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Subject {
    Total {},
    Kernel { kernel: String, mangled: String },
    Transfer { kernel: String },
    Range { range: Vec<String> },
}

#[derive(Default, Serialize)]
pub struct Amount {
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: Option<u64>,
}

struct Judge<'a> {
    /// Base and new.
    sides: [&'a Side; 2],
    limits: Limits,
}

impl Comparison {
    /// With `folded`, one side's graphs were folded to match the other's. Tracing each node slows a
    /// graph, so only their counts can then be compared.
    pub fn new(sides: [&Side; 2], limits: Limits, folded: bool) -> Self {
        let judge = Judge { sides, limits };
        let mut kernels = pairing::kernels(sides.map(|side| &side.kernels));
        let graphs = pairing::by_key(sides.map(|side| &side.graphs));
        let (graphs, graphs_by_count) = match folded {
            true => (Default::default(), graphs),
            false => (graphs, Default::default()),
        };
        kernels.extend(graphs);
        let total = judge.total(&kernels);

        let kernel = |mangled: String| Subject::Kernel {
            kernel: demangle(&mangled).into_owned(),
            mangled,
        };
        let mut kernels = judge.rows(kernels, kernel, Judged::Everything);
        kernels.extend(judge.rows(graphs_by_count, kernel, Judged::Count));
        let transfers = pairing::by_key(sides.map(|side| &side.transfers));
        let transfer = |kernel| Subject::Transfer { kernel };
        let ranges = pairing::by_key(sides.map(|side| &side.ranges));
        let range = |range| Subject::Range { range };
        let unchanged = |row: &Row| row.verdict != Verdict::Changed;
        Self {
            within_tolerance: kernels.iter().all(unchanged) && unchanged(&total),
            counts_equal: kernels.iter().all(|row| row.base.count == row.new.count),
            limits,
            estimated: sides.into_iter().any(estimated),
            total,
            kernels,
            transfers: judge.rows(transfers, transfer, Judged::Everything),
            ranges: judge.rows(ranges, range, Judged::Everything),
            remarks: remarks(sides, folded),
        }
    }
}

impl Judge<'_> {
    /// The largest change first.
    fn rows<K>(
        &self,
        pairs: impl IntoIterator<Item = (K, Pair)>,
        subject: impl Fn(K) -> Subject,
        judged: Judged,
    ) -> Vec<Row> {
        let row = |(key, pair)| self.row(subject(key), &pair, judged);
        let mut rows: Vec<_> = pairs.into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.change_ns.unsigned_abs(), row.new.total_ns)));
        rows
    }

    fn total(&self, kernels: &[(String, Pair)]) -> Row {
        let (mut sums, mut missable_ns) = (Pair::default(), 0.0);
        for (_, pair) in kernels {
            for (side, work) in pair.iter().enumerate() {
                let Some(work) = work else { continue };
                sums[side].get_or_insert_default().merge(work);
                if pair[1 - side].is_none() && self.missable(work, side) {
                    missable_ns += work.total().value;
                }
            }
        }
        self.row(Subject::Total {}, &sums, Judged::Total { missable_ns })
    }

    fn missable(&self, work: &Measure, seen_on: usize) -> bool {
        self.sides[1 - seen_on].could_miss(work, self.sides[seen_on])
    }

    fn row(&self, subject: Subject, pair: &Pair, judged: Judged) -> Row {
        let tolerance = self.limits.tolerance_percent / 100.0;
        let nothing = Measure::default();
        let [base, new] = [0, 1].map(|side| pair[side].as_ref().unwrap_or(&nothing));
        let mut judgement = match pair {
            [None, Some(new)] => Judgement::of_one(new, Change::New, self.missable(new, 1)),
            [Some(old), None] => Judgement::of_one(old, Change::Vanished, self.missable(old, 0)),
            _ => Judgement::of_both(base, new, judged, tolerance),
        };
        let below_floor = [base, new].iter().zip(self.sides).all(|(work, side)| {
            work.stats.share_of(&side.everything.stats) * 100.0 < self.limits.floor_percent
        });
        if below_floor && judgement.verdict == Verdict::Changed {
            judgement.verdict = Verdict::BelowFloor;
        }

        let change_ns = (new.stats.total_ns as i64).saturating_sub(base.stats.total_ns as i64);
        let from_duration_ns = new.mix.slowdown_ns(&base.mix).round() as i64;
        Row {
            subject,
            base: Amount::of(base),
            new: Amount::of(new),
            change_ns,
            from_calls_ns: change_ns.saturating_sub(from_duration_ns),
            from_duration_ns,
            noise_ns: judgement.noise_ns.round() as u64,
            verdict: judgement.verdict,
            changes: judgement.changes,
        }
    }
}

impl Amount {
    fn of(Measure { stats, .. }: &Measure) -> Self {
        Self {
            count: stats.count,
            total_ns: stats.total_ns,
            mean_ns: stats.mean_ns().map(|mean| mean.round() as u64),
        }
    }
}

fn estimated(side: &Side) -> bool {
    remarks::estimated(&side.profile, &side.everything.stats)
}

fn remarks(sides: [&Side; 2], folded: bool) -> Vec<String> {
    let mut all = Vec::new();
    for (name, side) in ["Base", "New"].into_iter().zip(sides) {
        let (profile, total) = (&side.profile, &side.everything.stats);
        let headline = estimated(side).then(|| remarks::headline(profile, total));
        let own = headline.into_iter().chain(remarks::remarks(profile, total));
        all.extend(own.map(|remark| format!("{name}: {remark}")));
    }
    if folded {
        all.push(
            "One side traced graphs whole, so kernels inside graphs are not compared. \
             Graph launches are compared by count alone, as tracing their nodes slows them"
                .to_owned(),
        );
    }
    all
}
