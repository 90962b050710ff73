//! Decodes a recording from the schema alone, for what reports do not show.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use warplight_proto::v1::{self, payload_field::Value};
use warplight_proto::{Damage, FrameReader};

/// One process's file, with every table reference resolved.
#[derive(Debug, Default)]
pub struct Stream {
    pub file: PathBuf,
    pub process: v1::Process,
    pub operations: Vec<Operation>,
    pub calls: Vec<Call>,
    /// By start time.
    pub ranges: Vec<Range>,
    pub names: Vec<v1::ObjectName>,
    pub notices: Vec<String>,
    pub cubins: Vec<v1::CubinPiece>,
    pub dropped: u64,
    pub dropped_events: u64,
    pub anomalies: BTreeMap<String, u64>,
    pub ending: v1::Ending,
    pub damage: Damage,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Owner {
    /// Such as `step/io:upload`.
    pub path: String,
    pub span: String,
    pub inherited: bool,
    pub unattributed: bool,
}

#[derive(Debug)]
pub struct Operation {
    /// Empty for copies and memsets.
    pub name: String,
    pub shape: v1::Shape,
    pub queue: v1::Queue,
    pub owner: Owner,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub correlation: u32,
    pub graph_node: u32,
}

#[derive(Debug)]
pub struct Call {
    pub name: String,
    pub api: v1::Api,
    pub owner: Owner,
    pub thread: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub correlation: u32,
}

#[derive(Debug)]
pub struct Range {
    pub name: String,
    pub domain: String,
    pub label: v1::RangeLabel,
    pub thread: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub end_thread: u32,
    pub unclosed: bool,
    /// By field name, which is empty for a plain payload.
    pub payload: Vec<(String, Value)>,
}

pub fn read_all(recording: &Path) -> Vec<Stream> {
    let entries = fs::read_dir(recording).into_iter().flatten();
    entries
        .map(|entry| Stream::read(entry.unwrap().path()))
        .collect()
}

impl Stream {
    fn read(file: PathBuf) -> Self {
        let mut stream = Self::default();
        let Ok(mut reader) = FrameReader::new(File::open(&file).unwrap()) else {
            stream.damage.cut_off = true;
            return stream;
        };
        let (mut segment, mut tables) = (0, Tables::default());
        while let Some(mut frame) = reader.next_frame().unwrap() {
            if frame.segment != segment {
                (segment, tables) = (frame.segment, Tables::default());
            }
            tables.extend(frame.tables.take().unwrap_or_default());
            stream.add(frame, &tables);
        }
        stream.ranges.sort_by_key(|range| range.start_ns);
        stream.damage = reader.damage();
        stream.file = file;
        stream
    }

    fn add(&mut self, frame: v1::Frame, tables: &Tables) {
        if frame.ending() != v1::Ending::None {
            self.ending = frame.ending();
        }
        if let Some(process) = frame.process {
            self.process = process;
        }
        let operations = tables.operations(&frame.operations.unwrap_or_default());
        self.operations.extend(operations);
        let calls = tables.calls(&frame.calls.unwrap_or_default());
        self.calls.extend(calls);
        let ranges = tables.ranges(&frame.ranges.unwrap_or_default());
        self.ranges.extend(ranges);
        self.names.extend(frame.names);
        self.cubins.extend(frame.cubins);
        let notices = frame.notices.into_iter().map(|notice| notice.text);
        self.notices.extend(notices);
        let losses = frame.losses.unwrap_or_default();
        self.dropped += losses.dropped;
        self.dropped_events += losses.dropped_events;
        for (name, count) in losses.anomalies {
            *self.anomalies.entry(name).or_default() += count;
        }
    }

    /// The only range or mark with this name.
    #[track_caller]
    pub fn range(&self, name: &str) -> &Range {
        let found: Vec<_> = self.ranges.iter().filter(|r| r.name == name).collect();
        assert_eq!(found.len(), 1, "{name} among {:?}", self.ranges);
        found[0]
    }

    /// The owner of the only kernel with this name.
    #[track_caller]
    pub fn owner(&self, kernel: &str) -> &Owner {
        let operations = self.operations.iter();
        let found: Vec<_> = operations.filter(|o| o.name == kernel).collect();
        assert_eq!(found.len(), 1, "{kernel}: {found:?}");
        &found[0].owner
    }
}

/// A reference to an entry that is missing fails the test.
#[derive(Default)]
struct Tables {
    texts: HashMap<u32, String>,
    paths: HashMap<u32, v1::Path>,
    contexts: HashMap<u32, v1::Context>,
    shapes: HashMap<u32, v1::Shape>,
    queues: HashMap<u32, v1::Queue>,
    apis: HashMap<u32, v1::Api>,
    labels: HashMap<u32, v1::RangeLabel>,
}

/// Undoes a delta column. Narrower values are the low bits of the result.
fn running_sums(deltas: &[impl Into<i64> + Copy]) -> Vec<u64> {
    let sums = deltas.iter().scan(0u64, |sum, &delta| {
        *sum = sum.wrapping_add_signed(delta.into());
        Some(*sum)
    });
    sums.collect()
}

impl Tables {
    fn extend(&mut self, new: v1::Tables) {
        macro_rules! by_id {
            ($entries:expr) => {
                $entries.into_iter().map(|entry| (entry.id, entry))
            };
        }
        let texts = new.texts.into_iter().map(|text| (text.id, text.text));
        self.texts.extend(texts);
        self.paths.extend(by_id!(new.paths));
        self.contexts.extend(by_id!(new.contexts));
        self.shapes.extend(by_id!(new.shapes));
        self.queues.extend(by_id!(new.queues));
        self.apis.extend(by_id!(new.apis));
        self.labels.extend(by_id!(new.range_labels));
    }

    fn text(&self, id: u32) -> String {
        match id {
            0 => String::new(),
            _ => self.texts[&id].clone(),
        }
    }

    fn path(&self, mut id: u32) -> String {
        let mut names = Vec::new();
        while id != 0 {
            let path = &self.paths[&id];
            names.push(match path.domain {
                0 => self.text(path.name),
                domain => format!("{}:{}", self.text(domain), self.text(path.name)),
            });
            id = path.parent;
        }
        names.reverse();
        names.join("/")
    }

    fn owner(&self, id: u32) -> Owner {
        if id == 0 {
            return Owner::default();
        }
        let context = &self.contexts[&id];
        Owner {
            path: self.path(context.path),
            span: self.path(context.span),
            inherited: context.inherited,
            unattributed: context.unattributed,
        }
    }

    fn operations(&self, columns: &v1::Operations) -> Vec<Operation> {
        let starts = running_sums(&columns.start_ns_delta);
        let correlations = running_sums(&columns.correlation_delta);
        let row = |index: usize| {
            let shape = self.shapes[&columns.shape[index]].clone();
            Operation {
                name: self.text(shape.name),
                shape,
                queue: self.queues[&columns.queue[index]],
                owner: self.owner(columns.context[index]),
                start_ns: starts[index],
                duration_ns: columns.duration_ns[index],
                correlation: correlations[index] as u32,
                graph_node: columns.graph_node[index],
            }
        };
        (0..columns.shape.len()).map(row).collect()
    }

    fn calls(&self, columns: &v1::Calls) -> Vec<Call> {
        let threads = running_sums(&columns.thread_delta);
        let starts = running_sums(&columns.start_ns_delta);
        let correlations = running_sums(&columns.correlation_delta);
        let row = |index: usize| {
            let api = self.apis[&columns.api[index]];
            Call {
                name: self.text(api.name),
                api,
                owner: self.owner(columns.context[index]),
                thread: threads[index] as u32,
                start_ns: starts[index],
                duration_ns: columns.duration_ns[index],
                correlation: correlations[index] as u32,
            }
        };
        (0..columns.api.len()).map(row).collect()
    }

    fn ranges(&self, columns: &v1::Ranges) -> Vec<Range> {
        let threads = running_sums(&columns.thread_delta);
        let starts = running_sums(&columns.start_ns_delta);
        let row = |index: usize| {
            let label = self.labels[&columns.label[index]];
            Range {
                name: self.text(label.name),
                domain: self.text(label.domain),
                label,
                thread: threads[index] as u32,
                start_ns: starts[index],
                duration_ns: columns.duration_ns[index],
                end_thread: 0,
                unclosed: false,
                payload: Vec::new(),
            }
        };
        let mut ranges: Vec<_> = (0..columns.label.len()).map(row).collect();
        for detail in &columns.details {
            let range = &mut ranges[detail.index as usize];
            range.end_thread = detail.end_thread;
            range.unclosed = detail.unclosed;
            let fields = detail.payload.iter();
            range.payload = fields
                .map(|field| (self.text(field.name), field.value.clone().unwrap()))
                .collect();
        }
        ranges
    }
}
