//! The report for scripts. Fields may be added, never changed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use super::measures::measures;
use super::unfinished::Unfinished;
use super::{Report, Stats, Value};
use crate::idle::Idle;

#[derive(Serialize)]
struct Document<'a> {
    rows: Vec<Row<'a>>,
    total: Row<'a>,
    estimated: bool,
    lost: Lost,
    dropped_events: u64,
    anomalies: &'a BTreeMap<String, u64>,
    whole_graphs: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    whole_from_ns: Option<u64>,
    unfinished: &'a Unfinished,
    idle: &'a Idle,
    #[serde(skip_serializing_if = "Option::is_none")]
    pc_sampling: Option<&'a crate::pc::Outcome>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    jobs: &'a [super::ranks::Job],
    processes: Vec<Process<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Lost {
    dropped: u64,
    invalid_time: u64,
    unattributed: u64,
}

#[derive(Serialize)]
struct Process<'a> {
    process: String,
    pid: u32,
    host: &'a str,
    name: &'a str,
    rank: Option<u32>,
    labels: &'a BTreeMap<String, String>,
    devices: BTreeMap<u32, &'a str>,
    ended: bool,
    notices: Vec<&'a str>,
}

struct Row<'a> {
    report: &'a Report,
    values: &'a [Value],
    stats: &'a Stats,
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Report {
            summary, profile, ..
        } = self.report;
        let mut fields = serializer.serialize_map(None)?;
        for (key, value) in summary.keys.iter().zip(self.values) {
            fields.serialize_entry(key.name(), value)?;
            if let Value::Process(_, id) = value {
                let process = profile.catalog.process(*id);
                fields.serialize_entry("pid", &process.pid)?;
                fields.serialize_entry("host", &process.host)?;
            }
        }
        for (name, number) in measures(self.stats, &summary.total, self.report.estimated) {
            fields.serialize_entry(name, &number)?;
        }
        fields.end()
    }
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let Report {
        summary, profile, ..
    } = report;
    let row = |values, stats| Row {
        report,
        values,
        stats,
    };
    let processes = profile.catalog.processes().map(|(id, process)| {
        let notices = profile.notices.iter().filter(|it| it.process == id);
        let devices = process.devices.iter();
        Process {
            process: process.label(),
            pid: process.pid,
            host: &process.host,
            name: &process.name,
            rank: process.rank,
            labels: &process.labels,
            devices: devices.map(|it| (it.id, it.name.as_str())).collect(),
            ended: !process.unfinished,
            notices: notices.map(|notice| notice.text.as_str()).collect(),
        }
    });
    let rows = summary.rows.iter();
    let document = Document {
        rows: rows.map(|it| row(&it.values, &it.stats)).collect(),
        total: row(&[], &summary.total),
        estimated: report.estimated,
        lost: Lost {
            dropped: profile.losses.dropped,
            invalid_time: summary.total.invalid_time,
            unattributed: summary.total.unattributed,
        },
        dropped_events: profile.losses.dropped_events,
        anomalies: &profile.losses.anomalies,
        whole_graphs: profile.whole_graphs,
        whole_from_ns: profile.whole_from_ns,
        unfinished: &report.unfinished,
        idle: &report.idle,
        pc_sampling: report.pc.as_ref(),
        jobs: &report.jobs,
        processes: processes.collect(),
        warnings: &profile.warnings,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
