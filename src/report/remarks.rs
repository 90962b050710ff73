//! What a reader must know to trust the numbers, in sentences. Pass them through `terminal::safe`.

use super::stats::Stats;
use crate::filter::Filter;
use crate::model::Profile;
use crate::units::{count, counted, duration, fraction, percent};

/// Whether counts and times are estimates.
pub fn estimated(profile: &Profile, total: &Stats) -> bool {
    profile.sampled() || total.seen != total.count
}

/// Such as `951 GPU operations took 41.6 ms`.
pub fn headline(profile: &Profile, total: &Stats) -> String {
    let operations = counted(total.count, "GPU operation", "GPU operations");
    let time = duration(total.total_ns as f64);
    if !estimated(profile, total) {
        return format!("{operations} took {time}");
    }
    format!(
        "An estimated {operations} took {time} ± {} (95% bound); sampling saw {} of them ({})",
        duration(total.total_error.half_width() as f64),
        count(total.seen),
        percent(total.coverage()),
    )
}

/// Why a profile yields no operation, if the filters or an incomplete file can explain it.
pub fn why_empty(profile: &Profile, filter: &Filter) -> Option<&'static str> {
    let mut processes = profile.catalog.processes();
    if !filter.keeps_everything() {
        Some("No GPU operation passes the filters")
    } else if profile.damaged() {
        Some(
            "No GPU operation is in the sound part of the recording; the rest is cut off or damaged",
        )
    } else if processes.any(|(_, process)| process.unfinished) {
        Some("No GPU operation had been written where the recording stops")
    } else {
        None
    }
}

/// Everything that was lost, left out or noticed. Empty for a clean profile.
pub fn remarks(profile: &Profile, total: &Stats) -> Vec<String> {
    let losses = &profile.losses;
    let counts = [
        ("Operations dropped, and in no row", losses.dropped),
        (
            "Operations with no valid time, counted without one",
            total.invalid_time,
        ),
        (
            "Operations unattributed, whose ranges are not known",
            total.unattributed,
        ),
        (
            "Calls and ranges missing from the timeline",
            losses.dropped_events,
        ),
    ];
    let counts = counts.into_iter().filter(|&(_, number)| number > 0);
    let mut remarks: Vec<_> = counts
        .map(|(what, number)| format!("{what}: {}", count(number)))
        .collect();
    if !losses.anomalies.is_empty() {
        let anomalies = losses.anomalies.iter();
        let anomalies: Vec<_> = anomalies
            .map(|(name, &number)| format!("{name} {}", count(number)))
            .collect();
        remarks.push(format!("Irregularities: {}", anomalies.join(", ")));
    }
    remarks.extend(profile.whole_from_ns.map(|from_ns| {
        let deleted = "Rotation has deleted older files of this recording";
        match from_ns.div_ceil(1_000_000) {
            0 => format!("{deleted}, which held earlier processes"),
            from_ms => format!(
                "{deleted}; it is whole only with --from {}s",
                from_ms as f64 / 1e3
            ),
        }
    }));
    if total.inherited_ns > 0 {
        remarks.push(format!(
            "{} of the time inherited its ranges from a thread that was waiting in backward()",
            percent(fraction(total.inherited_ns, total.total_ns))
        ));
    }
    if profile.whole_graphs {
        remarks.push(
            "Graphs were traced whole: each launch is one operation, and its kernels are absent. \
             nsys shows them with --cuda-graph-trace=node"
                .to_owned(),
        );
    }
    remarks.extend(super::versions::differences(&profile.catalog));
    let processes = profile.catalog.processes().map(|(_, process)| process);
    remarks.extend(processes.filter(|it| it.unfinished).map(|process| {
        let label = process.label();
        format!(
            "{label} was killed, left by _exit or exec, or still runs, so its last operations may \
             be missing"
        )
    }));
    remarks.extend(profile.notices.iter().map(|notice| {
        let label = profile.catalog.process(notice.process).label();
        format!("{label}: {}", notice.text)
    }));
    remarks
}
