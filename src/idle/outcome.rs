//! The result of the analysis, with names in place of ids. It is the `idle` field of a JSON report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::activity::Activity;
use super::cause::{Blame, Cause};
use super::sweep::{MAX_LISTED, Sweep};
use super::{Analysis, WINDOW};
use crate::model::{Catalog, ProcessId, Profile};
use crate::units::{count, counted, duration};

#[derive(Default, Serialize)]
pub struct Idle {
    pub devices: Vec<DeviceIdle>,
    /// Why a device is missing, or how far its numbers can be trusted.
    pub remarks: Vec<String>,
}

/// Times count from the start of the run.
#[derive(Serialize)]
pub struct DeviceIdle {
    pub process: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub device: u32,
    pub name: String,
    pub start_ns: u64,
    pub span_ns: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
    pub causes_ns: Blame,
    pub gap_count: u64,
    /// The longest, longest first.
    pub gaps: Vec<NamedGap>,
    /// Those that the most idle time came before.
    pub ranges: Vec<RangeIdle>,
    pub out_of_order: u64,
    #[serde(skip)]
    pub activity: Activity,
}

#[derive(Serialize)]
pub struct NamedGap {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub cause: Cause,
    pub causes_ns: Blame,
    /// The operation that ended the gap, and its ranges.
    pub kernel: String,
    pub range: Vec<String>,
    /// What the launching thread had open for most of the gap.
    pub host_range: Vec<String>,
}

#[derive(Serialize)]
pub struct RangeIdle {
    pub range: Vec<String>,
    pub idle_ns: u64,
    pub causes_ns: Blame,
}

impl Idle {
    pub(super) fn new(analysis: &Analysis, profile: &Profile) -> Self {
        let traced = analysis.devices.iter().filter(|(_, it)| !it.sampled);
        let devices = traced.filter_map(|(&(process, number), device)| {
            describe(process, number, &device.sweep, analysis, &profile.catalog)
        });
        let devices: Vec<_> = devices.collect();
        Self {
            remarks: remarks(analysis, &devices, profile),
            devices,
        }
    }
}

fn describe(
    id: ProcessId,
    device: u32,
    sweep: &Sweep,
    analysis: &Analysis,
    catalog: &Catalog,
) -> Option<DeviceIdle> {
    let span_ns = sweep.span_ns()?;
    let process = catalog.process(id);
    let into_run = |time_ns: u64| time_ns.saturating_sub(catalog.origin_ns);
    let gaps = sweep.gaps.iter().map(|gap| NamedGap {
        start_ns: into_run(gap.time.start_ns),
        duration_ns: gap.time.duration_ns,
        cause: gap.blame.main_cause(),
        causes_ns: gap.blame,
        kernel: catalog.operation_name(gap.next.shape),
        range: catalog.path_names(gap.next.path),
        host_range: gap.thread.map_or_else(Vec::new, |thread| {
            analysis.host_ranges.during(gap.time, id, thread, catalog)
        }),
    });

    let mut causes_ns = Blame::default();
    let mut by_range = BTreeMap::<_, Blame>::new();
    for (&path, &blame) in &sweep.blame {
        causes_ns += blame;
        *by_range.entry(catalog.path_names(path)).or_default() += blame;
    }
    let ranges = by_range.into_iter().map(|(range, causes_ns)| RangeIdle {
        range,
        idle_ns: causes_ns.total_ns(),
        causes_ns,
    });
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|range| Reverse(range.idle_ns));
    ranges.truncate(MAX_LISTED);

    let hardware = process.devices.iter().find(|it| it.id == device);
    Some(DeviceIdle {
        process: process.label(),
        pid: process.pid,
        rank: process.rank,
        device,
        name: hardware.map(|it| it.name.clone()).unwrap_or_default(),
        start_ns: into_run(sweep.start_ns),
        span_ns,
        busy_ns: sweep.busy_ns,
        idle_ns: span_ns - sweep.busy_ns,
        causes_ns,
        gap_count: sweep.gap_count,
        gaps: gaps.collect(),
        ranges,
        out_of_order: sweep.out_of_order,
        activity: sweep.activity.clone(),
    })
}

fn remarks(analysis: &Analysis, shown: &[DeviceIdle], profile: &Profile) -> Vec<String> {
    let devices = || analysis.devices.values();
    let mut remarks = Vec::new();
    if analysis.partial {
        remarks.push(
            "Idle time is not shown: what --kernel or --range leaves out would look like gaps"
                .to_owned(),
        );
    }
    if devices().any(|device| device.sampled) {
        remarks.push(
            "Idle time is not shown for a sampled process: it looks idle whenever it was not \
             traced. Record with --mode trace"
                .to_owned(),
        );
    }
    if shown.is_empty() {
        return remarks;
    }
    let out_of_order: u64 = shown.iter().map(|device| device.out_of_order).sum();
    if out_of_order > 0 {
        let unplaced = devices().map(|it| it.sweep.out_of_order_ns as f64);
        remarks.push(format!(
            "{} came more than {} places out of order: busy time may be up to {} too low, and a \
             gap may not be one. Look at a shorter stretch, with --from and --to",
            counted(out_of_order, "operation", "operations"),
            count(WINDOW as u64),
            duration(unplaced.sum()),
        ));
    }
    let unexplained = |device: &DeviceIdle| device.causes_ns.on(Cause::Unknown) > 0;
    if analysis.launches.forgot_some() && shown.iter().any(unexplained) {
        remarks.push(
            "Some launches came too long before their operations to be remembered, so the cause \
             of some gaps is unknown. Look at a shorter stretch, with --from and --to"
                .to_owned(),
        );
    }
    let untimed: u64 = devices().map(|device| device.untimed).sum();
    let missing = profile.losses.dropped.saturating_add(untimed);
    if missing > 0 {
        let missing = counted(missing, "operation", "operations");
        remarks.push(format!(
            "Gaps may hold {missing} that the profile lacks or has no time for"
        ));
    }
    if profile.damaged() {
        remarks.push("Gaps may hold operations from the damaged part of the recording".to_owned());
    }
    if shares_a_gpu(analysis, &profile.catalog) {
        remarks.push(
            "Processes shared a GPU: in the gaps of one, it may have been busy for another"
                .to_owned(),
        );
    }
    remarks
}

/// Whether the spans of two processes on one GPU overlap.
fn shares_a_gpu(analysis: &Analysis, catalog: &Catalog) -> bool {
    let spans = analysis
        .devices
        .iter()
        .filter_map(|(&(process, number), device)| {
            let mut known = catalog.process(process).devices.iter();
            let gpu = known.find(|it| it.id == number && !it.uuid.is_empty())?;
            let (start_ns, end_ns) = device.extent?;
            Some((&gpu.uuid, start_ns, end_ns))
        });
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable();
    let mut neighbours = spans.iter().zip(spans.iter().skip(1));
    neighbours
        .any(|((gpu, _, end_ns), (next_gpu, start_ns, _))| gpu == next_gpu && start_ns < end_ns)
}
