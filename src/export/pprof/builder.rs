//! Turns sums into a pprof profile. It knows nothing of files, so it serves a push as well.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::wire::{self, Label, Line};
use crate::model::{Catalog, Interval, Location, LocationId, PathId, ShapeId};
use crate::names::shown;
use crate::pc::Inside;
use crate::pc::leaves::Leaf;
use crate::report::{Aggregator, Group, Key};
use crate::terminal;

/// What an [`Aggregator`] must group by for [`Builder::add`].
pub const KEYS: [Key; 7] = [
    Key::Stack,
    Key::Range,
    Key::Kernel,
    Key::Span,
    Key::Device,
    Key::Stream,
    Key::Process,
];
const LABELS: [Key; 5] = [Key::Device, Key::Stream, Key::Rank, Key::Process, Key::Span];
const MAPPING_ID: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Frame {
    Code(LocationId),
    Range(PathId),
    Operation(ShapeId),
}

/// Functions and locations have their position plus one as their id, which Parca insists on.
pub struct Builder {
    texts: IndexSet<String, FxBuildHasher>,
    /// A name and a file.
    functions: IndexSet<(i64, i64), FxBuildHasher>,
    locations: IndexSet<Line, FxBuildHasher>,
    /// The count and the nanoseconds for each stack and labels.
    samples: IndexMap<(Vec<u64>, Vec<Label>), [u64; 2], FxBuildHasher>,
    comments: Vec<i64>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            texts: IndexSet::from_iter([String::new()]),
            functions: IndexSet::default(),
            locations: IndexSet::default(),
            samples: IndexMap::default(),
            comments: Vec::new(),
        }
    }
}

impl Builder {
    /// Each call may bring a catalog of its own.
    pub fn add(&mut self, sums: &Aggregator, inside: &Inside, catalog: &Catalog) {
        let sums = sums.groups();
        let sums = sums.map(|(group, stats)| (*group, [stats.count, stats.total_ns]));
        self.add_divided(sums, &LABELS, inside, catalog);
    }

    /// Takes each group's count and nanoseconds. Samples get a label for each of `labels`.
    pub fn add_sums(
        &mut self,
        sums: impl Iterator<Item = (Group, [u64; 2])>,
        labels: &[Key],
        catalog: &Catalog,
    ) {
        self.add_divided(sums, labels, &Inside::default(), catalog);
    }

    /// The time of a kernel with PC samples goes to leaves below it, and its count stays with it.
    fn add_divided(
        &mut self,
        sums: impl Iterator<Item = (Group, [u64; 2])>,
        labels: &[Key],
        inside: &Inside,
        catalog: &Catalog,
    ) {
        let (mut known, mut known_leaves) = (FxHashMap::default(), FxHashMap::default());
        for (group, [count, total_ns]) in sums {
            let code = catalog.stack(group.stack).iter().copied().map(Frame::Code);
            let ranges = catalog.path_prefixes(group.path).into_iter();
            let frames = code
                .chain(ranges.map(Frame::Range))
                .chain([Frame::Operation(group.shape)]);
            let locations = frames.rev().map(|frame| {
                let location = known.entry(frame);
                *location.or_insert_with(|| self.location(frame, catalog))
            });
            let locations: Vec<_> = locations.collect();
            let labels = self.labels(&group, labels, catalog);
            let leaves = inside
                .leaves_for(group.shape, group.path, catalog)
                .map(|id| {
                    let place = || self.leaves(inside.leaves(id, catalog));
                    &*known_leaves.entry(id).or_insert_with(place)
                });
            let mut given_ns = 0;
            for (leaf, share_so_far) in leaves.into_iter().flatten() {
                let so_far_ns = ((total_ns as f64 * share_so_far).round() as u64).min(total_ns);
                let leaf_ns = so_far_ns - std::mem::replace(&mut given_ns, so_far_ns);
                if leaf_ns > 0 {
                    self.count(
                        [leaf, &locations[..]].concat(),
                        labels.clone(),
                        [0, leaf_ns],
                    );
                }
            }
            self.count(locations, labels, [count, total_ns - given_ns]);
        }
    }

    fn count(&mut self, locations: Vec<u64>, labels: Vec<Label>, more: [u64; 2]) {
        let sums = self.samples.entry((locations, labels)).or_default();
        *sums = [0, 1].map(|at| sums[at].saturating_add(more[at]));
    }

    fn leaves(&mut self, leaves: Vec<Leaf>) -> Vec<(Vec<u64>, f64)> {
        let leaves = leaves.iter().map(|leaf| {
            let frames = leaf.frames.iter();
            let locations = frames.map(|it| self.line(&it.name, &it.file, it.line));
            (locations.collect(), leaf.share_so_far)
        });
        leaves.collect()
    }

    pub fn comment(&mut self, text: &str) {
        let text = self.text(text);
        self.comments.push(text);
    }

    /// `period` is the time that the sums cover.
    pub fn finish(mut self, period: Interval) -> wire::Profile {
        let mut value_type = |name, unit| wire::ValueType {
            name: self.text(name),
            unit: self.text(unit),
        };
        let count = value_type("gpu_operations", "count");
        let time = value_type("gpu_time", "nanoseconds");
        let samples = self.samples.into_iter();
        let samples = samples.map(|((location_id, label), values)| wire::Sample {
            location_id,
            value: values.map(signed).into(),
            label,
        });
        let locations = (1..).zip(self.locations).map(|(id, line)| wire::Location {
            id,
            mapping_id: MAPPING_ID,
            line: vec![line],
        });
        let functions = (1..).zip(self.functions);
        let functions =
            functions.map(|(id, (name, filename))| wire::Function { id, name, filename });
        wire::Profile {
            sample_type: vec![count, time],
            sample: samples.collect(),
            // This tells pprof not to look for a binary to take names from.
            mapping: vec![wire::Mapping {
                id: MAPPING_ID,
                has_functions: true,
            }],
            location: locations.collect(),
            function: functions.collect(),
            string_table: self.texts.into_iter().collect(),
            time_nanos: signed(period.start_ns),
            duration_nanos: signed(period.duration_ns),
            period_type: Some(time),
            period: 1,
            comment: self.comments,
            default_sample_type: time.name,
        }
    }

    /// pprof prints texts to the terminal as they are.
    fn text(&mut self, text: &str) -> i64 {
        let text = terminal::safe(text);
        let known = self.texts.get_index_of(text.as_ref());
        known.unwrap_or_else(|| self.texts.insert_full(text.into_owned()).0) as i64
    }

    fn location(&mut self, frame: Frame, catalog: &Catalog) -> u64 {
        let (name, file, line) = match frame {
            Frame::Operation(shape) => (catalog.operation_name(shape), "", 0),
            Frame::Range(path) => (catalog.range_name(path), "", 0),
            Frame::Code(id) => match catalog.location(id) {
                Location::Native { .. } => (catalog.frame_name(id), "", 0),
                Location::Source {
                    function,
                    file,
                    line,
                } => (catalog.text(function).to_owned(), catalog.text(file), line),
            },
        };
        self.line(&name, file, line)
    }

    fn line(&mut self, name: &str, file: &str, line: u32) -> u64 {
        let function = (self.text(shown(name)), self.text(file));
        let line = Line {
            function_id: self.functions.insert_full(function).0 as u64 + 1,
            line: line.into(),
        };
        self.locations.insert_full(line).0 as u64 + 1
    }

    /// Numbers go as text, because pprof drops a numeric label of 0.
    fn labels(&mut self, group: &Group, keys: &[Key], catalog: &Catalog) -> Vec<Label> {
        let labels = keys.iter().filter_map(|&key| {
            let text = key.text(&group.value(key, catalog));
            (!text.is_empty()).then(|| Label {
                key: self.text(key.name()),
                text: self.text(&text),
            })
        });
        labels.collect()
    }
}

impl wire::Profile {
    pub fn write_gzipped(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut gzip = GzEncoder::new(out, Compression::default());
        gzip.write_all(&self.encode_to_vec())?;
        gzip.try_finish()
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
