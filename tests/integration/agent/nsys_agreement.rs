//! The agent and real Nsight Systems see the same ranges and marks in the same program.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use rusqlite::Connection;
use warplight_proto::v1::payload_field::Value;
use warplight_proto::v1::{ObjectKind, RangeKind};

use crate::harness::{Launch, Loading, compile};
use crate::tools::{in_repository, nsys, python};

/// A range or mark, without what differs between two runs.
#[derive(Debug, PartialEq)]
struct Event {
    kind: RangeKind,
    domain: String,
    name: String,
    category: u32,
    color: Option<u32>,
    payload: Option<Value>,
    /// Threads are numbered as they appear.
    threads: [usize; 2],
    /// How many events had begun by the time it ended, which fixes how they nest and overlap.
    begun_by_end: usize,
}

#[derive(Debug, Default, PartialEq)]
struct Timeline {
    events: Vec<Event>,
    /// By domain and number.
    categories: BTreeMap<(String, u64), String>,
}

#[derive(Default)]
struct ThreadNumbers(Vec<u32>);

impl ThreadNumbers {
    /// An `end` of 0 means the thread that began the range.
    fn of(&mut self, start: u32, end: u32) -> [usize; 2] {
        [start, if end == 0 { start } else { end }].map(|thread| {
            if !self.0.contains(&thread) {
                self.0.push(thread);
            }
            self.0.iter().position(|&known| known == thread).unwrap()
        })
    }
}

fn seen_by_warplight(launch: Launch) -> Timeline {
    let stream = launch.run_cleanly().stream();
    let mut threads = ThreadNumbers::default();
    let events = stream.ranges.iter().map(|range| Event {
        kind: range.label.kind(),
        domain: range.domain.clone(),
        name: range.name.clone(),
        category: range.label.category,
        color: range.label.color,
        payload: range.payload.first().map(|(_, value)| value.clone()),
        threads: threads.of(range.thread, range.end_thread),
        begun_by_end: stream
            .ranges
            .partition_point(|other| other.start_ns <= range.start_ns + range.duration_ns),
    });
    let categories = stream
        .names
        .iter()
        .filter(|name| name.kind() == ObjectKind::Category);
    Timeline {
        events: events.collect(),
        categories: categories
            .map(|name| ((name.domain.clone(), name.id), name.name.clone()))
            .collect(),
    }
}

/// nsys's event types: 33 names a category, 34 is a mark, 59 push/pop, 60 start/end, 75 a domain.
const EVENTS: &str = "
    WITH named AS (
        SELECT e.*, coalesce(e.text, s.value) AS name
        FROM NVTX_EVENTS e LEFT JOIN StringIds s ON s.id = e.textId)
    SELECT e.*,
        coalesce((SELECT name FROM named WHERE eventType = 75 AND domainId = e.domainId), '') AS domain,
        (SELECT count(*) FROM named
         WHERE eventType IN (34, 59, 60) AND start <= coalesce(e.end, e.start)) AS begunByEnd
    FROM named e WHERE eventType IN (33, 34, 59, 60) ORDER BY start";

fn seen_by_nsys(launch: Launch) -> rusqlite::Result<Timeline> {
    let outcome = launch.loading(Loading::Bare).run();
    assert!(outcome.status.success(), "{outcome:?}");
    let export = Connection::open(outcome.folder.path().join("profile.sqlite"))?;
    let mut statement = export.prepare(EVENTS)?;
    let mut rows = statement.query([])?;

    let (mut timeline, mut threads) = (Timeline::default(), ThreadNumbers::default());
    while let Some(row) = rows.next()? {
        let integer = |column| row.get::<_, Option<i64>>(column);
        let real = |column| row.get::<_, Option<f64>>(column);
        let thread = |column| integer(column).map(|id| id.unwrap_or(0) as u32 & 0xFF_FFFF);
        let (domain, name) = (row.get("domain")?, row.get("name")?);
        let category = integer("category")?.unwrap_or(0) as u32;
        let kind = match row.get("eventType")? {
            34 => RangeKind::Mark,
            59 => RangeKind::PushPop,
            60 => RangeKind::StartEnd,
            _ => {
                timeline.categories.insert((domain, category.into()), name);
                continue;
            }
        };
        let unsigned = integer("uint64Value")?.or(integer("uint32Value")?);
        let signed = integer("int64Value")?.or(integer("int32Value")?);
        let payload = (unsigned.map(|value| Value::Unsigned(value as u64)))
            .or(signed.map(Value::Signed))
            .or(real("doubleValue")?
                .or(real("floatValue")?)
                .map(Value::Real));
        timeline.events.push(Event {
            kind,
            domain,
            name,
            category,
            color: integer("color")?.map(|color| color as u32),
            payload,
            threads: threads.of(thread("globalTid")?, thread("endGlobalTid")?),
            begun_by_end: row.get("begunByEnd")?,
        });
    }
    Ok(timeline)
}

#[track_caller]
fn assert_agreement(command_line: &[OsString], event_count: usize) {
    let with = |launch: Launch, arguments: &[OsString]| {
        let launch = arguments.iter().fold(launch, Launch::arg);
        let settings = env::vars().filter(|(name, _)| name.starts_with("JULIA_"));
        settings.fold(launch, |launch, (name, value)| launch.env(&name, value))
    };
    let options =
        "profile --trace=nvtx --sample=none --cpuctxsw=none --export=sqlite --output=profile";
    let profiler = options
        .split(' ')
        .fold(Launch::executable(nsys()), Launch::arg);
    let theirs = seen_by_nsys(with(profiler, command_line)).unwrap();
    let ours = seen_by_warplight(with(
        Launch::executable(&command_line[0]),
        &command_line[1..],
    ));

    assert_eq!(theirs.events.len(), event_count);
    for (ours, theirs) in ours.events.iter().zip(&theirs.events) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(ours, theirs);
}

#[test]
fn ranges_from_c() {
    assert_agreement(&[compile::program("nvtx_all").into()], 22);
}

#[test]
fn ranges_from_python() {
    let script = in_repository("tests/programs/nvtx_client.py");
    assert_agreement(&[python().into(), script.into()], 13);
}

#[test]
#[ignore = "needs a julia on PATH with NVTX.jl installed; see docs/testing.md"]
fn ranges_from_julia() {
    let script = in_repository("tests/programs/nvtx_client.jl");
    assert_agreement(&["julia".into(), script.into()], 12);
}
