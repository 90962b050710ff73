//! One input, summed by kernel and by range.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::measure::{Measure, Scatter};
use super::whole_graphs::GraphFolder;
use crate::error::Result;
use crate::filter::Filter;
use crate::model::{Catalog, Operation, PathId, Profile, Shape, ShapeId, Sink, Wants};
use crate::read;

/// Work that sampling would catch this often on average is missed in under 1% of runs.
const SURE_SIGHTINGS: f64 = 5.0;

#[derive(Default)]
pub struct Side {
    pub profile: Profile,
    /// By the name in the input, which is mangled if it can be.
    pub kernels: BTreeMap<String, Measure>,
    pub graphs: BTreeMap<String, Measure>,
    /// Copies and memsets.
    pub transfers: BTreeMap<String, Measure>,
    /// Each includes the ranges within it. The empty path is the work outside all ranges.
    pub ranges: BTreeMap<Vec<String>, Measure>,
    pub everything: Measure,
    sampling_windows: u32,
}

#[derive(Default)]
struct Tally {
    /// By shape without details.
    shapes: FxHashMap<Shape, (ShapeId, Measure)>,
    paths: FxHashMap<PathId, Measure>,
    /// One kernel can be launched at many sizes, and the spread between those is not noise.
    scatters: FxHashMap<(ShapeId, PathId), Scatter>,
    last_window: u32,
}

impl Side {
    pub fn read(path: &Path, filter: &Filter) -> Result<Self> {
        let mut tally = Tally::default();
        let profile = filter.read(path, &mut tally)?;
        Ok(tally.finish(profile))
    }

    /// Reads `path` again, with each graph launch as one operation.
    pub fn with_whole_graphs(self, path: &Path, filter: &Filter) -> Result<Self> {
        let mut tally = Tally::default();
        let mut catalog = self.profile.catalog;
        let graph = catalog.intern_shape(Shape::Graph);
        let mut filtered = filter.apply(&mut tally);
        let mut folder = GraphFolder::new(graph, &mut filtered);
        let profile = read::read_again(path, catalog, &mut folder)?;
        folder.finish(&profile.catalog)?;
        drop(filtered);
        Ok(tally.finish(profile))
    }

    /// Whether sampling could have missed all of `work`, had it run here as it did on `other`.
    pub fn could_miss(&self, work: &Measure, other: &Self) -> bool {
        let seen = &self.everything.stats;
        let share_of_run = work.lifetime_ns() as f64 / other.everything.lifetime_ns().max(1) as f64;
        let by_calls = work.stats.count as f64 * seen.coverage();
        let by_windows = share_of_run * f64::from(self.sampling_windows);
        seen.seen < seen.count && by_calls.min(by_windows) < SURE_SIGHTINGS
    }
}

impl Tally {
    fn finish(mut self, profile: Profile) -> Side {
        let catalog = &profile.catalog;
        for ((shape, path), scatter) in &self.scatters {
            let shape = self
                .shapes
                .get_mut(&catalog.shape(*shape).without_details());
            let measures = [shape.map(|it| &mut it.1), self.paths.get_mut(path)];
            for measure in measures.into_iter().flatten() {
                measure.variance += scatter.variance_of_sum();
            }
        }
        let mut side = Side::default();
        for (shape, (id, measure)) in self.shapes {
            let (table, name) = match shape {
                Shape::Kernel(kernel) => (&mut side.kernels, catalog.text(kernel.name).into()),
                Shape::Unknown => (&mut side.kernels, catalog.operation_name(id)),
                Shape::Graph => (&mut side.graphs, catalog.operation_name(id)),
                Shape::Copy(_) | Shape::Memset(_) => {
                    (&mut side.transfers, catalog.operation_name(id))
                }
            };
            table.entry(name).or_default().merge(&measure);
            side.everything.merge(&measure);
        }
        for (path, measure) in self.paths {
            let names = catalog.path_names(path);
            for depth in names.len().min(1)..=names.len() {
                let range = side.ranges.entry(names[..depth].to_vec());
                range.or_default().merge(&measure);
            }
        }
        Side {
            profile,
            sampling_windows: self.last_window.saturating_add(1),
            ..side
        }
    }
}

impl Sink for Tally {
    fn wants(&self) -> Wants {
        Wants {
            shape_details: true,
            ..Wants::SUMMARY
        }
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        let (shape, path) = (operation.shape, operation.context.path);
        let named = self.shapes.entry(catalog.shape(shape).without_details());
        let (_, measure) = named.or_insert_with(|| (shape, Measure::default()));
        measure.add(operation);
        self.paths.entry(path).or_default().add(operation);
        if let Some(time) = operation.time {
            let scatter = self.scatters.entry((shape, path)).or_default();
            scatter.add(time.duration_ns);
        }
        self.last_window = self.last_window.max(operation.sampling.window);
        Ok(())
    }
}
