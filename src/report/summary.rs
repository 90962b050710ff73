//! Sums operations into rows. Memory grows with the rows, never with the operations.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::key::{Group, Key, Value};
use super::stats::{Observation, Stats};
use crate::error::Result;
use crate::model::{Catalog, Operation, Sink, Wants};

/// Give it to a reader, then call [`Aggregator::finish`].
pub struct Aggregator {
    keys: Vec<Key>,
    groups: IndexMap<Group, Tally, FxBuildHasher>,
}

pub struct Summary {
    pub keys: Vec<Key>,
    /// Heaviest first. Each operation is in exactly one.
    pub rows: Vec<Row>,
    pub total: Stats,
}

pub struct Row {
    /// One for each key.
    pub values: Vec<Value>,
    pub stats: Stats,
}

impl Aggregator {
    /// A repeated key counts once.
    pub fn new(keys: &[Key]) -> Self {
        let distinct: IndexSet<Key> = keys.iter().copied().collect();
        Self {
            keys: distinct.into_iter().collect(),
            groups: IndexMap::default(),
        }
    }

    /// The sums so far, by id. Two groups can turn out to have the same names.
    pub fn groups(&self) -> impl Iterator<Item = (&Group, Stats)> {
        self.groups.iter().map(|(group, tally)| {
            let mut stats = Stats::default();
            tally.add_to(&mut stats);
            (group, stats)
        })
    }

    /// Names the rows, and merges those whose names turn out equal.
    pub fn finish(self, catalog: &Catalog) -> Summary {
        // Naming is slow, so each id is named once, and rows are merged by position in `values`.
        let mut values = IndexSet::<Value, FxBuildHasher>::default();
        let mut positions = FxHashMap::<(Key, usize), usize>::default();
        let mut named = IndexMap::<Vec<usize>, Stats, FxBuildHasher>::default();
        for (group, tally) in self.groups {
            let row = self.keys.iter().map(|&key| {
                let position = positions.entry((key, group.id(key)));
                *position.or_insert_with(|| values.insert_full(group.value(key, catalog)).0)
            });
            tally.add_to(named.entry(row.collect()).or_default());
        }
        let mut total = Stats::default();
        named.values().for_each(|stats| total.merge(stats));
        let rows = named.into_iter().map(|(row, stats)| Row {
            values: row.into_iter().map(|at| values[at].clone()).collect(),
            stats,
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|a, b| {
            let by_time = b.stats.total_ns.cmp(&a.stats.total_ns);
            by_time.then_with(|| a.values.cmp(&b.values))
        });
        Summary {
            keys: self.keys,
            rows,
            total,
        }
    }
}

impl Sink for Aggregator {
    fn wants(&self) -> Wants {
        Wants::SUMMARY
    }

    fn operation(&mut self, _: &Catalog, operation: &Operation) -> Result<()> {
        let group = Group::of(operation, &self.keys);
        let tally = self.groups.entry(group).or_insert_with(Tally::new);
        tally.add(Observation::of(operation));
        Ok(())
    }
}

/// Operations are summed in batches. With thousands of groups, that spares most cache misses. And
/// until `step 0` to `step 255` turn out to be one name, each row is split 256 ways into groups of
/// an operation or two, which take far less room as they are than as statistics.
struct Tally {
    batch: Vec<Observation>,
    earlier: Option<Box<Stats>>,
}

impl Tally {
    const BATCH: usize = 32;

    fn new() -> Self {
        Self {
            batch: Vec::with_capacity(1),
            earlier: None,
        }
    }

    fn add(&mut self, observation: Observation) {
        self.batch.push(observation);
        if self.batch.len() == Self::BATCH {
            let stats = self.earlier.get_or_insert_default();
            self.batch.drain(..).for_each(|it| stats.observe(it));
        }
    }

    fn add_to(&self, sum: &mut Stats) {
        if let Some(earlier) = &self.earlier {
            sum.merge(earlier);
        }
        self.batch.iter().for_each(|&it| sum.observe(it));
    }
}
