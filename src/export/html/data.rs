//! What the page's scripts are given.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::Source;
use crate::idle::{self, Cause, DeviceIdle, Idle};
use crate::model::Profile;
use crate::names::shown;
use crate::pc;
use crate::report::{Row, Stats, Summary, Value, measures, remarks};
use crate::units::count;

/// Lighter rows are drawn as one frame, so that the page stays quick to open.
const MAX_FLAME_ROWS: usize = 50_000;
const MAX_PC_PLACES: usize = 10;
/// Of kernels, and of ranges.
const MAX_PC_ROWS: usize = 100;
const LIGHTER_ROWS: &str = "[lighter stacks]";

#[derive(Serialize)]
pub struct Data<'a> {
    title: String,
    version: &'static str,
    started_ms: u64,
    processes: Vec<String>,
    headline: String,
    estimated: bool,
    remarks: Vec<String>,
    total: Map<String, Json>,
    /// Frames and kernels are positions in this.
    names: Vec<&'a str>,
    flame: Vec<FlameRow>,
    kernels: Vec<Map<String, Json>>,
    pc_headline: Option<String>,
    pc: Option<pc::Outcome>,
    devices: Vec<Device<'a>>,
    idle_remarks: &'a [String],
    /// Each one's key and name.
    causes: [(Cause, &'static str); Cause::ALL.len()],
}

/// Stack, ranges, kernel, count and nanoseconds.
#[derive(Serialize)]
struct FlameRow(Vec<usize>, Vec<usize>, usize, u64, u64);

#[derive(Serialize)]
struct Device<'a> {
    label: String,
    activity: &'a idle::Activity,
    #[serde(flatten)]
    idle: &'a DeviceIdle,
}

#[derive(Default)]
struct Names<'a>(IndexSet<&'a str>);

impl<'a> Names<'a> {
    fn id(&mut self, name: &'a str) -> usize {
        self.0.insert_full(shown(name)).0
    }

    fn ids(&mut self, names: &'a [String]) -> Vec<usize> {
        names.iter().map(|name| self.id(name)).collect()
    }
}

impl<'a> Data<'a> {
    /// `summary` is by stack, range and kernel.
    pub fn new(
        source: &Source,
        profile: &Profile,
        summary: &'a Summary,
        idle: &'a Idle,
        inside: &pc::Inside,
    ) -> Self {
        let total = &summary.total;
        let estimated = remarks::estimated(profile, total);
        let numbers = |stats: &Stats| {
            let measures = measures(stats, total, estimated).into_iter();
            Map::from_iter(measures.map(|(name, number)| (name.to_owned(), number)))
        };
        let mut names = Names::default();
        let flame = flame(&summary.rows, &mut names);
        let kernels = by_kernel(&summary.rows).into_iter().map(|(name, stats)| {
            let mut kernel = numbers(&stats);
            kernel.insert("name".to_owned(), names.id(name).into());
            kernel
        });
        let kernels = kernels.collect();
        let devices = idle.devices.iter().map(|device| Device {
            label: idle::table::label(device, idle),
            activity: &device.activity,
            idle: device,
        });

        let mut remarks = remarks::remarks(profile, total);
        if !source.filter().keeps_everything() {
            let options = source.filter().options();
            remarks.push(format!("This is only part of the run: {options}"));
        }
        if summary.rows.len() > MAX_FLAME_ROWS {
            let shown = count(MAX_FLAME_ROWS as u64);
            remarks.push(format!(
                "The flame graph has the heaviest {shown} stacks, and the rest as {LIGHTER_ROWS}"
            ));
        }
        let pc = pc::Outcome::new(inside, profile, MAX_PC_PLACES).map(abridged);
        if pc.iter().flat_map(|it| &it.ranges).any(|it| it.estimated) {
            remarks.push("The split of PC samples among ranges is an estimate".to_owned());
        }
        // Only the last part: the page gets passed around.
        let input = source.path().canonicalize().unwrap_or_default();
        let title = input.file_name().unwrap_or_default().to_string_lossy();
        Self {
            title: title.into_owned(),
            version: env!("CARGO_PKG_VERSION"),
            started_ms: profile.catalog.origin_ns / 1_000_000,
            processes: (profile.catalog.processes().map(|(_, it)| it.label())).collect(),
            headline: remarks::headline(profile, total),
            estimated,
            remarks,
            total: numbers(total),
            names: names.0.into_iter().collect(),
            flame,
            kernels,
            pc_headline: pc.as_ref().map(pc::Outcome::headline),
            pc,
            devices: devices.collect(),
            idle_remarks: &idle.remarks,
            causes: Cause::ALL.map(|cause| (cause, cause.text())),
        }
    }
}

fn abridged(mut samples: pc::Outcome) -> pc::Outcome {
    if samples.kernels.len().max(samples.ranges.len()) > MAX_PC_ROWS {
        let remark =
            format!("Only the {MAX_PC_ROWS} kernels and ranges with most samples are here");
        samples.remarks.push(remark);
    }
    samples.kernels.truncate(MAX_PC_ROWS);
    samples.ranges.truncate(MAX_PC_ROWS);
    // The page shows only file names, and is passed around more freely than a recording.
    let places = samples.kernels.iter_mut().flat_map(|it| &mut it.places);
    places.for_each(|place| place.lines.clear());
    samples
}

fn frames(row: &Row) -> (&[String], &[String], &str) {
    match &row.values[..] {
        [
            Value::Names(stack),
            Value::Names(range),
            Value::Name(kernel),
        ] => (stack, range, kernel),
        _ => unreachable!("the summary is by stack, range and kernel"),
    }
}

fn flame<'a>(rows: &'a [Row], names: &mut Names<'a>) -> Vec<FlameRow> {
    let (heavy, light) = rows.split_at(rows.len().min(MAX_FLAME_ROWS));
    let heavy = heavy.iter().map(|row| {
        let (stack, range, kernel) = frames(row);
        let (stack, range, kernel) = (names.ids(stack), names.ids(range), names.id(kernel));
        FlameRow(stack, range, kernel, row.stats.count, row.stats.total_ns)
    });
    let mut flame: Vec<_> = heavy.collect();
    if !light.is_empty() {
        let mut rest = Stats::default();
        light.iter().for_each(|row| rest.merge(&row.stats));
        let name = names.id(LIGHTER_ROWS);
        flame.push(FlameRow(vec![], vec![], name, rest.count, rest.total_ns));
    }
    flame
}

fn by_kernel(rows: &[Row]) -> IndexMap<&str, Stats> {
    let mut kernels = IndexMap::<_, Stats>::new();
    for row in rows {
        kernels.entry(frames(row).2).or_default().merge(&row.stats);
    }
    kernels.sort_by_cached_key(|_, stats| Reverse(stats.total_ns));
    kernels
}
