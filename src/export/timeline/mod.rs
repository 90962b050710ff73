//! A profile laid out on tracks, for the timeline formats.
//!
//! Viewers need the slices of a track to nest, and an arrow needs both its ends, so unlike a
//! summary this holds every event in memory.

mod args;
mod lanes;
mod open_ranges;
mod projection;
mod tracks;

use rustc_hash::FxHashMap;

use super::{Source, note_remarks};
use crate::error::Result;
use crate::model::{
    Call, Catalog, Interval, Mode, Operation, PathId, PayloadField, ProcessId, Profile, Range,
    ShapeId, Sink, Wants,
};
use crate::report::Stats;
pub use tracks::{Numbering, Place, Track};

#[derive(Clone, Copy)]
pub struct Slice {
    pub time: Interval,
    pub item: Item,
}

/// Each number is a position in the matching list of [`Events`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Item {
    Operation(usize),
    Call(usize),
    Range(usize),
    /// A range on the GPU, with the host's range if that is known.
    Projected(PathId, Option<usize>),
}

#[derive(Default)]
pub struct Events {
    pub operations: Vec<Operation>,
    pub calls: Vec<Call>,
    pub ranges: Vec<Range>,
    /// By position in `ranges`.
    payloads: FxHashMap<usize, Vec<PayloadField>>,
    /// The position in `calls` for each process and correlation id.
    launches: FxHashMap<(ProcessId, u32), usize>,
    pub total: Stats,
}

pub struct Timeline {
    pub profile: Profile,
    pub events: Events,
    /// By process, and within one in the order to show.
    pub tracks: Vec<Track>,
    /// A call and an operation that it launched, sorted.
    arrows: Vec<(usize, usize)>,
    operation_names: FxHashMap<ShapeId, String>,
    path_texts: FxHashMap<PathId, String>,
}

impl Timeline {
    pub fn read(source: &Source) -> Result<Self> {
        let mut events = Events::default();
        let profile = source.read(&mut events)?;
        note_remarks(source, &profile, &events.total);
        let catalog = &profile.catalog;

        let mut operation_names = FxHashMap::default();
        let mut path_texts = FxHashMap::default();
        for operation in &events.operations {
            let (shape, path) = (operation.shape, operation.context.path);
            let name = operation_names.entry(shape);
            name.or_insert_with(|| catalog.operation_name(shape));
            let text = path_texts.entry(path);
            text.or_insert_with(|| catalog.path_names(path).join("/"));
        }
        let arrows = (0..events.operations.len()).filter_map(|to| Some((events.arrow_to(to)?, to)));
        let mut arrows: Vec<_> = arrows.collect();
        arrows.sort_unstable();
        Ok(Self {
            tracks: tracks::lay_out(&events, catalog),
            arrows,
            operation_names,
            path_texts,
            events,
            profile,
        })
    }

    /// The operations that arrows lead to from a call.
    pub fn arrows_from(&self, call: usize) -> impl Iterator<Item = usize> {
        let first = self.arrows.partition_point(|&(from, _)| from < call);
        let arrows = self.arrows[first..].iter();
        arrows.map_while(move |&(from, to)| (from == call).then_some(to))
    }

    pub fn process_name(&self, id: ProcessId) -> String {
        let process = self.profile.catalog.process(id);
        let mut name = match process.rank {
            Some(rank) => format!("rank {rank}: {}", process.label()),
            None => process.label(),
        };
        if process.mode == Mode::Sample {
            name += ", sampled: most operations are absent";
        }
        name
    }
}

impl Events {
    fn launch_of(&self, operation: &Operation) -> Option<usize> {
        let key = (operation.process, operation.correlation);
        self.launches.get(&key).copied()
    }

    /// The call that an operation's arrow comes from. The host's clock and the GPU's can differ a
    /// little, and viewers refuse an arrow that points back in time.
    pub fn arrow_to(&self, operation: usize) -> Option<usize> {
        let operation = &self.operations[operation];
        let call = self.launch_of(operation)?;
        (self.calls[call].time.start_ns < operation.time?.start_ns).then_some(call)
    }
}

impl Sink for Events {
    fn wants(&self) -> Wants {
        Wants::EVERYTHING
    }

    fn operation(&mut self, _: &Catalog, operation: &Operation) -> Result<()> {
        self.total.add(operation);
        self.operations.push(*operation);
        Ok(())
    }

    fn call(&mut self, _: &Catalog, call: &Call) -> Result<()> {
        if call.correlation != 0 {
            let launch = self.launches.entry((call.process, call.correlation));
            launch.or_insert(self.calls.len());
        }
        self.calls.push(*call);
        Ok(())
    }

    fn range(&mut self, _: &Catalog, range: &Range, payload: &[PayloadField]) -> Result<()> {
        if !payload.is_empty() {
            self.payloads.insert(self.ranges.len(), payload.to_vec());
        }
        self.ranges.push(*range);
        Ok(())
    }
}
