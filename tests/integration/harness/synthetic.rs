//! Writes recordings whose every field a test chooses.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use warplight_proto::v1::{self, Frame, payload_field::Value as Payload};
use warplight_proto::{encode_frame, stream_header};

use super::warplight;

/// When every synthetic process starts.
pub const START_NS: u64 = 1_700_000_000_000_000_000;

/// One operation. `kernel` gives the usual one.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub name: &'a str,
    /// Range names with `/` between.
    pub range: &'a str,
    /// From the start of the process; `None` for an invalid time.
    pub at_ns: Option<u64>,
    pub duration_ns: u64,
    pub correlation: u32,
    /// For a call or a range.
    pub thread: u32,
    pub queue: v1::Queue,
    /// Its id and path are filled in.
    pub context: v1::Context,
    /// Weight and window.
    pub sampled: Option<(u32, u32)>,
}

pub fn kernel<'a>(range: &'a str, name: &'a str, duration_ns: u64) -> Work<'a> {
    Work {
        name,
        range,
        at_ns: Some(0),
        duration_ns,
        correlation: 0,
        thread: 0,
        queue: v1::Queue::default(),
        context: v1::Context::default(),
        sampled: None,
    }
}

/// One process's file.
pub struct Writer {
    pub process: v1::Process,
    /// What the next `flush` writes.
    pub frame: Frame,
    pub bytes: Vec<u8>,
    texts: HashMap<String, u32>,
    last_id: u32,
    /// The last value of each delta column.
    previous: HashMap<&'static str, i64>,
}

impl Writer {
    pub fn new(pid: u32) -> Self {
        Self {
            process: v1::Process {
                pid,
                host: "node".into(),
                name: "app".into(),
                instance: pid.into(),
                start_ns: START_NS,
                mode: v1::Mode::Trace.into(),
                ..Default::default()
            },
            frame: Frame::default(),
            bytes: stream_header().into(),
            texts: HashMap::new(),
            last_id: 0,
            previous: HashMap::new(),
        }
    }

    pub fn with<'a>(work: impl IntoIterator<Item = Work<'a>>) -> Self {
        let mut writer = Self::new(1);
        work.into_iter().for_each(|work| writer.add(work));
        writer
    }

    /// A fresh id, and the tables to put its entry in.
    pub fn entry(&mut self) -> (u32, &mut v1::Tables) {
        self.last_id += 1;
        (self.last_id, self.frame.tables.get_or_insert_default())
    }

    pub fn text(&mut self, text: &str) -> u32 {
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let (id, tables) = self.entry();
        let text = text.to_owned();
        tables.texts.push(v1::Text {
            id,
            text: text.clone(),
        });
        self.texts.insert(text, id);
        id
    }

    /// A name with `#` in it is marked as grouped, and one that begins `nccl:` is in that domain.
    pub fn path(&mut self, names: &str) -> u32 {
        let names = names.split('/').filter(|name| !name.is_empty());
        names.fold(0, |parent, name| {
            let grouped = name.contains('#');
            let (domain, name) = match name.strip_prefix("nccl:") {
                Some(name) => (self.text("nccl"), self.text(name)),
                None => (0, self.text(name)),
            };
            let (id, tables) = self.entry();
            tables.paths.push(v1::Path {
                id,
                parent,
                name,
                domain,
                grouped,
            });
            id
        })
    }

    fn context(&mut self, work: &Work) -> u32 {
        let path = self.path(work.range);
        let (id, tables) = self.entry();
        tables.contexts.push(v1::Context {
            id,
            path,
            ..work.context
        });
        id
    }

    fn delta(&mut self, column: &'static str, value: u64) -> i64 {
        value as i64 - self.previous.insert(column, value as i64).unwrap_or(0)
    }

    pub fn add(&mut self, work: Work) {
        let shape = v1::Shape {
            kind: v1::OperationKind::Kernel.into(),
            name: self.text(work.name),
            ..Default::default()
        };
        self.add_shaped(work, shape);
    }

    pub fn add_shaped(&mut self, work: Work, shape: v1::Shape) {
        let context = self.context(&work);
        let (id, tables) = self.entry();
        tables.shapes.push(v1::Shape { id, ..shape });
        tables.queues.push(v1::Queue { id, ..work.queue });
        let start = self.delta("start", work.at_ns.map_or(0, |at| START_NS + at));
        let correlation = self.delta("correlation", work.correlation.into());
        let window = self.delta("window", work.sampled.unwrap_or_default().1.into());

        let columns = self.frame.operations.get_or_insert_default();
        columns.shape.push(id);
        columns.queue.push(id);
        columns.context.push(context);
        columns.start_ns_delta.push(start);
        columns.duration_ns.push(work.duration_ns);
        columns.correlation_delta.push(correlation as i32);
        columns.graph_node.push(0);
        if let Some((weight, _)) = work.sampled {
            self.process.mode = v1::Mode::Sample.into();
            columns.weight.push(weight);
            columns.window_delta.push(window as i32);
        }
    }

    /// A call of the function `work.name`.
    pub fn add_call(&mut self, work: Work, api: v1::Api) {
        let (context, name) = (self.context(&work), self.text(work.name));
        let (id, tables) = self.entry();
        tables.apis.push(v1::Api { id, name, ..api });
        let start = self.delta("call start", START_NS + work.at_ns.unwrap());
        let correlation = self.delta("call correlation", work.correlation.into());
        let thread = self.delta("call thread", work.thread.into());

        let columns = self.frame.calls.get_or_insert_default();
        columns.api.push(id);
        columns.context.push(context);
        columns.thread_delta.push(thread as i32);
        columns.start_ns_delta.push(start);
        columns.duration_ns.push(work.duration_ns);
        columns.correlation_delta.push(correlation as i32);
    }

    /// A range called `work.name`. A payload field with an empty name is the plain one.
    pub fn add_range(&mut self, work: Work, kind: v1::RangeKind, payload: &[(&str, Payload)]) {
        let name = self.text(work.name);
        let (id, tables) = self.entry();
        tables.range_labels.push(v1::RangeLabel {
            id,
            name,
            kind: kind.into(),
            ..Default::default()
        });
        let payload = payload.iter().map(|(name, value)| v1::PayloadField {
            name: self.text(name),
            value: Some(value.clone()),
        });
        let payload = payload.collect();
        let start = self.delta("range start", START_NS + work.at_ns.unwrap());
        let thread = self.delta("range thread", work.thread.into());

        let columns = self.frame.ranges.get_or_insert_default();
        columns.details.push(v1::RangeDetail {
            index: columns.label.len() as u32,
            payload,
            ..Default::default()
        });
        columns.label.push(id);
        columns.thread_delta.push(thread as i32);
        columns.start_ns_delta.push(start);
        columns.duration_ns.push(work.duration_ns);
    }

    pub fn flush(&mut self) {
        let mut frame = std::mem::take(&mut self.frame);
        self.frame.segment = frame.segment;
        frame.process = Some(self.process.clone());
        self.bytes.extend(encode_frame(&frame));
        self.previous.clear();
    }

    /// Flushes, and starts the ids again.
    pub fn next_segment(&mut self) {
        self.flush();
        self.frame.segment += 1;
        self.texts.clear();
        self.last_id = 0;
    }

    pub fn save_as(&mut self, path: &Path, ending: v1::Ending) {
        self.frame.set_ending(ending);
        self.flush();
        fs::write(path, &self.bytes).unwrap();
    }

    /// As the file of a process that exited.
    pub fn save(&mut self, directory: &Path) -> PathBuf {
        let path = directory.join(format!("{}.warplight", self.process.instance));
        self.save_as(&path, v1::Ending::Exit);
        path
    }
}

/// What `warplight report` printed.
#[derive(Debug)]
pub struct Printed {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn report(input: &Path, options: &[&str]) -> Printed {
    let output = warplight().arg("report").arg(input).args(options).output();
    let output = output.unwrap();
    Printed {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
pub fn json(input: &Path, options: &[&str]) -> Value {
    let printed = report(input, &[options, &["--format", "json"]].concat());
    assert_eq!(printed.code, Some(0), "{printed:?}");
    serde_json::from_str(&printed.stdout).unwrap()
}

/// These fields of each row of a JSON report.
pub fn columns(report: &Value, fields: &[&str]) -> Value {
    let pick = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone()));
    report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(pick)
        .collect()
}
