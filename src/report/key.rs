//! What rows can be grouped by.

use clap::ValueEnum;
use serde::Serialize;

use crate::model::{Catalog, Operation, PathId, ProcessId, ShapeId, StackId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub enum Key {
    /// The kernel, or the kind of copy or memset
    Kernel,
    /// The nested push/pop ranges at launch
    Range,
    /// The CPU stack at launch, if recorded with --stacks
    Stack,
    Device,
    Stream,
    Process,
    /// The rank in a distributed job
    Rank,
    /// The executable CUDA graph
    Graph,
    /// The start/end range that began last among those open at launch
    Span,
}

/// A row's value for one key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Value {
    /// No rank, no span, or eager work.
    None,
    Number(u32),
    Name(String),
    /// Ranges or frames, outermost first.
    Names(Vec<String>),
    /// With its label. Two processes can have the same one.
    #[serde(serialize_with = "label_only")]
    Process(String, ProcessId),
}

fn label_only<S: serde::Serializer>(label: &str, _: &ProcessId, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(label)
}

/// The ids that stand for a row until names are final. Those not grouped by stay at the default.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Group {
    pub shape: ShapeId,
    pub path: PathId,
    pub stack: StackId,
    span: PathId,
    process: ProcessId,
    device: u32,
    stream: u32,
    graph: u32,
}

impl Group {
    pub fn of(operation: &Operation, keys: &[Key]) -> Self {
        let mut group = Self::default();
        for key in keys {
            match key {
                Key::Kernel => group.shape = operation.shape,
                Key::Range => group.path = operation.context.path,
                Key::Stack => group.stack = operation.context.stack,
                Key::Device => group.device = operation.queue.device,
                Key::Stream => group.stream = operation.queue.stream,
                Key::Process | Key::Rank => group.process = operation.process,
                Key::Graph => group.graph = operation.queue.graph,
                Key::Span => group.span = operation.context.span,
            }
        }
        group
    }

    /// The one id on which the value for `key` depends.
    pub fn id(&self, key: Key) -> usize {
        match key {
            Key::Kernel => self.shape.index(),
            Key::Range => self.path.index(),
            Key::Stack => self.stack.index(),
            Key::Device => self.device as usize,
            Key::Stream => self.stream as usize,
            Key::Process | Key::Rank => self.process.index(),
            Key::Graph => self.graph as usize,
            Key::Span => self.span.index(),
        }
    }

    pub fn value(&self, key: Key, catalog: &Catalog) -> Value {
        match key {
            Key::Kernel => Value::Name(catalog.operation_name(self.shape)),
            Key::Range => Value::Names(catalog.path_names(self.path)),
            Key::Stack => {
                let frames = catalog.stack(self.stack).iter();
                Value::Names(frames.map(|&frame| catalog.frame_name(frame)).collect())
            }
            Key::Device => Value::Number(self.device),
            Key::Stream => Value::Number(self.stream),
            Key::Process => Value::Process(catalog.process(self.process).label(), self.process),
            Key::Rank => {
                let rank = catalog.process(self.process).rank;
                rank.map_or(Value::None, Value::Number)
            }
            Key::Graph if self.graph == 0 => Value::None,
            Key::Graph => Value::Number(self.graph),
            Key::Span if self.span == PathId::ROOT => Value::None,
            Key::Span => Value::Name(catalog.range_name(self.span)),
        }
    }
}

impl Key {
    /// As `--by`, JSON and CSV spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Range => "range",
            Self::Stack => "stack",
            Self::Device => "device",
            Self::Stream => "stream",
            Self::Process => "process",
            Self::Rank => "rank",
            Self::Graph => "graph",
            Self::Span => "span",
        }
    }

    /// `value` on one line; empty if there is none.
    pub fn text(self, value: &Value) -> String {
        match value {
            Value::None => String::new(),
            Value::Number(number) => number.to_string(),
            Value::Name(name) | Value::Process(name, _) => name.clone(),
            Value::Names(names) if self == Self::Stack => names.join(";"),
            Value::Names(names) => names.join("/"),
        }
    }
}
