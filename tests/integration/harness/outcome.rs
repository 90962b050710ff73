//! What a finished program left: its output, its recording and the simulator's truth.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::ExitStatus;

use serde::Deserialize;
use tempfile::TempDir;

use super::launch::warplight;
use super::stream::{self, Stream};

pub(super) const RECORDING: &str = "recording";
pub(super) const TRUTH: &str = "truth";

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The program's working folder.
    pub folder: TempDir,
}

/// The output of `warplight report --format json`.
#[derive(Debug, Deserialize)]
pub struct Report {
    pub rows: Vec<Row>,
    pub estimated: bool,
    pub lost: Lost,
    pub unfinished: Unfinished,
}

#[derive(Debug, Deserialize)]
pub struct Unfinished {
    pub launches: Vec<UnfinishedLaunches>,
}

#[derive(Debug, Deserialize)]
pub struct UnfinishedLaunches {
    pub range: Vec<String>,
    pub count: u64,
}

#[derive(Debug, Deserialize)]
pub struct Row {
    pub count: u64,
    pub total_ns: u64,
    #[serde(flatten)]
    pub columns: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Lost {
    pub dropped: u64,
    pub invalid_time: u64,
    pub unattributed: u64,
}

impl Row {
    /// The row's keys joined by " | ", with lists as paths: `step/forward | gemm`.
    pub fn label(&self, by: &str) -> String {
        fn text(value: &serde_json::Value) -> String {
            match value {
                serde_json::Value::String(string) => string.clone(),
                serde_json::Value::Array(items) => {
                    items.iter().map(text).collect::<Vec<_>>().join("/")
                }
                other => other.to_string(),
            }
        }
        let keys: Vec<_> = by.split(',').map(|key| text(&self.columns[key])).collect();
        keys.join(" | ")
    }
}

/// What [`Outcome::counts`] is compared with.
pub fn counts<const N: usize>(rows: [(&str, u64); N]) -> BTreeMap<String, u64> {
    rows.map(|(label, count)| (label.into(), count)).into()
}

impl Outcome {
    pub fn recording(&self) -> PathBuf {
        self.folder.path().join(RECORDING)
    }

    pub fn streams(&self) -> Vec<Stream> {
        stream::read_all(&self.recording())
    }

    /// The stream of the only process that was recorded.
    #[track_caller]
    pub fn stream(&self) -> Stream {
        let mut streams = self.streams();
        assert_eq!(streams.len(), 1, "{self:?}");
        streams.remove(0)
    }

    #[track_caller]
    pub fn report(&self, by: &str) -> Report {
        let mut command = warplight();
        command.arg("report").arg(self.recording());
        command.args(["--by", by, "--format", "json"]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?} after {self:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The report's counts by [`Row::label`].
    #[track_caller]
    pub fn counts(&self, by: &str) -> BTreeMap<String, u64> {
        let rows = self.report(by).rows;
        let counts: BTreeMap<_, _> = rows.iter().map(|row| (row.label(by), row.count)).collect();
        assert_eq!(counts.len(), rows.len(), "rows repeat: {rows:?}");
        counts
    }

    /// The count and total time of what really ran, by name, over all processes.
    pub fn truth(&self) -> BTreeMap<String, (u64, u64)> {
        let mut truth = BTreeMap::<_, (u64, u64)>::new();
        let text = fs::read_to_string(self.folder.path().join(TRUTH)).unwrap();
        for line in text.lines() {
            let fields: Vec<_> = line.splitn(3, '\t').collect();
            let (count, total_ns) = truth.entry(fields[2].into()).or_default();
            *count += fields[0].parse::<u64>().unwrap();
            *total_ns += fields[1].parse::<u64>().unwrap();
        }
        truth
    }

    /// Every operation that ran is in the report or counted as dropped. Returns how many are dropped.
    #[track_caller]
    pub fn assert_accounted_for(&self) -> u64 {
        let report = self.report("kernel");
        let recorded: u64 = report.rows.iter().map(|row| row.count).sum();
        let ran: u64 = self.truth().values().map(|(count, _)| count).sum();
        assert_eq!(recorded + report.lost.dropped, ran, "{report:?}");
        report.lost.dropped
    }

    /// The report has every operation that ran, to the nanosecond, and nothing is lost.
    #[track_caller]
    pub fn assert_exact(&self) {
        let report = self.report("kernel");
        let rows = report.rows.iter();
        let reported: BTreeMap<_, _> = rows
            .map(|row| (row.label("kernel"), (row.count, row.total_ns)))
            .collect();
        assert!(!reported.is_empty(), "{self:?}");
        assert_eq!(reported, self.truth());
        assert_eq!(report.lost, Lost::default());
        assert!(!report.estimated);
    }
}
