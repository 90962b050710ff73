//! Inside kernels: where their warps were when they were sampled, and what they waited for.
//!
//! Samples say how a function's time divides. How much time it took is still known from its
//! operations, and so is how that divides among ranges, unless kernels were serialised.

pub mod leaves;
mod lines;
mod outcome;
mod ranges;
mod reasons;
pub mod table;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::error::Result;
use crate::filter::Filter;
use crate::model::{
    Catalog, Operation, PathId, PcSamples, PcSampling, ProcessId, Profile, Shape, ShapeId, Sink,
    TextId, Wants,
};
use lines::{LineTable, SourceLine};
pub use outcome::Outcome;

/// A function's mangled name, and the ranges of its launches if those are known.
type Owner = (TextId, Option<PathId>);
/// A device, as one process numbers it.
type Gpu = (ProcessId, u32);

/// Give it to a reader, then call [`Analysis::finish`].
pub struct Analysis {
    /// By cubin, offset and reason.
    samples: IndexMap<Owner, FxHashMap<(u64, u64, TextId), u64>, FxBuildHasher>,
    /// Each kernel's nanoseconds under each path, wherever sampling was asked for.
    times: FxHashMap<(Gpu, TextId, PathId), u64>,
    sampled: FxHashSet<Gpu>,
    inside: Inside,
}

/// All samples, with their places known.
#[derive(Default)]
pub struct Inside {
    /// By position in `places`, and reason.
    samples: IndexMap<Owner, FxHashMap<(usize, TextId), u64>, FxBuildHasher>,
    places: IndexSet<Place, FxBuildHasher>,
    /// Each kernel's nanoseconds under each path, on the GPUs that have samples.
    times: FxHashMap<TextId, FxHashMap<PathId, u64>>,
    undescribed: u64,
    periods: BTreeSet<u64>,
    /// A filter has left out launches by their ranges, which it cannot do to most samples.
    is_narrowed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Place {
    /// A line, and then each call that it was inlined into.
    Source(Vec<SourceLine>),
    Offset(u64),
}

impl Analysis {
    pub fn new(filter: &Filter) -> Self {
        Self {
            samples: IndexMap::default(),
            times: FxHashMap::default(),
            sampled: FxHashSet::default(),
            inside: Inside {
                is_narrowed: filter.selects_ranges(),
                ..Inside::default()
            },
        }
    }

    pub fn finish(self, profile: &Profile) -> Inside {
        let mut inside = self.inside;
        for ((gpu, function, path), nanoseconds) in self.times {
            // A process that was refused the counters may run the same kernel in other ranges.
            if self.sampled.contains(&gpu) {
                let paths = inside.times.entry(function).or_default();
                add(paths.entry(path).or_default(), nanoseconds);
            }
        }
        let mut by_cubin = BTreeMap::<_, Vec<_>>::new();
        for (owner @ (function, path), samples) in self.samples {
            if inside.is_narrowed && path.is_none() && !inside.times.contains_key(&function) {
                continue;
            }
            for ((cubin, offset, reason), count) in samples {
                let rows = by_cubin.entry(cubin).or_default();
                rows.push((owner, offset, reason, count));
            }
        }
        // One table at a time, as each may take many times the memory of its cubin.
        for (cubin, rows) in by_cubin {
            let table = LineTable::of(profile.cubins.get(cubin).unwrap_or_default());
            for (owner @ (function, _), offset, reason, count) in rows {
                let lines = table.lines(profile.catalog.text(function), offset);
                let place = match lines.is_empty() {
                    true => Place::Offset(offset),
                    false => Place::Source(lines),
                };
                let place = inside.places.insert_full(place).0;
                let placed = inside.samples.entry(owner).or_default();
                add(placed.entry((place, reason)).or_default(), count);
            }
        }
        inside
    }
}

impl Sink for Analysis {
    fn wants(&self) -> Wants {
        Wants {
            pc_samples: true,
            ..Wants::SUMMARY
        }
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        if catalog.process(operation.process).pc_sampling != PcSampling::Off
            && let Some(name) = kernel_name(catalog, operation.shape)
            && let Some(time) = operation.time.filter(|it| it.duration_ns > 0)
        {
            let gpu = (operation.process, operation.queue.device);
            let weight = operation.sampling.weight.into();
            let sum = self.times.entry((gpu, name, operation.context.path));
            add(sum.or_default(), time.duration_ns.saturating_mul(weight));
        }
        Ok(())
    }

    fn pc_samples(&mut self, catalog: &Catalog, samples: &PcSamples) -> Result<()> {
        self.inside.periods.insert(samples.period_cycles);
        self.sampled.insert((samples.process, samples.device));
        let function = samples.function.and_then(|it| kernel_name(catalog, it));
        let owner = function.map(|name| (name, samples.context.map(|it| it.path)));
        for row in samples.rows.iter().filter(|row| row.count > 0) {
            let sum = match owner {
                None => &mut self.inside.undescribed,
                Some(owner) => {
                    let sums = self.samples.entry(owner).or_default();
                    let place = (samples.cubin, row.offset, row.reason);
                    sums.entry(place).or_default()
                }
            };
            add(sum, row.count);
        }
        Ok(())
    }
}

fn kernel_name(catalog: &Catalog, shape: ShapeId) -> Option<TextId> {
    match catalog.shape(shape) {
        Shape::Kernel(kernel) => Some(kernel.name),
        _ => None,
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
