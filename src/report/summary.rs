//! Sums operations into rows. Memory grows with the rows, never with the operations.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::key::{Group, Key, Value};
use super::stats::Stats;
use crate::error::Result;
use crate::model::{Catalog, Operation, Sink, Wants};

/// Give it to a reader, then call [`Aggregator::finish`].
pub struct Aggregator {
    keys: Vec<Key>,
    groups: IndexMap<Group, Stats, FxBuildHasher>,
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
        let distinct: indexmap::IndexSet<Key> = keys.iter().copied().collect();
        Self {
            keys: distinct.into_iter().collect(),
            groups: IndexMap::default(),
        }
    }

    /// The sums so far, by id. Two groups can turn out to have the same names.
    pub fn groups(&self) -> impl Iterator<Item = (&Group, &Stats)> {
        self.groups.iter()
    }

    /// Names the rows, and merges those whose names turn out equal.
    pub fn finish(self, catalog: &Catalog) -> Summary {
        let mut named = IndexMap::<Vec<Value>, Stats, FxBuildHasher>::default();
        let mut total = Stats::default();
        for (group, stats) in self.groups {
            let values = self.keys.iter().map(|&key| group.value(key, catalog));
            named.entry(values.collect()).or_default().merge(&stats);
            total.merge(&stats);
        }
        let rows = named.into_iter();
        let mut rows: Vec<_> = rows.map(|(values, stats)| Row { values, stats }).collect();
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
        self.groups.entry(group).or_default().add(operation);
        Ok(())
    }
}
