//! One input, summed by kernel and by range.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::measure::{Measure, Scatter};
use super::mix::Calls;
use super::pairing::plain_name;
use super::trimmed::Durations;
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
    alike: FxHashMap<(ShapeId, PathId), (Calls, Scatter, Durations)>,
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
        let mut plain_names = FxHashMap::<Shape, Rc<str>>::default();
        for ((id, path), (calls, scatter, durations)) in &self.alike {
            let shape = catalog.shape(*id).without_details();
            let name = plain_names.entry(shape);
            let name = name.or_insert_with(|| plain_name(&name_in_input(catalog, *id)).into());
            let trimmed = durations.trim(name, calls);
            let by_shape = self.shapes.get_mut(&shape).map(|(_, measure)| measure);
            for measure in by_shape.into_iter().chain(self.paths.get_mut(path)) {
                measure.mix.add(name, calls);
                measure.variance += scatter.variance_of_sum();
                measure.trimmed.merge(&trimmed);
            }
        }
        let mut side = Side::default();
        for (shape, (id, measure)) in self.shapes {
            let table = match shape {
                Shape::Kernel(_) | Shape::Unknown => &mut side.kernels,
                Shape::Graph => &mut side.graphs,
                Shape::Copy(_) | Shape::Memset(_) => &mut side.transfers,
            };
            let name = name_in_input(catalog, id);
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

fn name_in_input(catalog: &Catalog, shape: ShapeId) -> String {
    match catalog.shape(shape) {
        Shape::Kernel(kernel) => catalog.text(kernel.name).to_owned(),
        _ => catalog.operation_name(shape),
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
        let (calls, scatter, durations) = self.alike.entry((shape, path)).or_default();
        calls.add(operation);
        if let Some(time) = operation.time {
            scatter.add(time.duration_ns);
            durations.add(time.duration_ns);
        }
        self.last_window = self.last_window.max(operation.sampling.window);
        Ok(())
    }
}
