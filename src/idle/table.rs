//! Idle time for people.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::cause::Cause;
use super::outcome::{DeviceIdle, Idle, NamedGap};
use crate::names::shown_path;
use crate::terminal::safe;
use crate::units::{duration, fraction, percent};

const MAX_DEVICES: usize = 16;
const MAX_GAPS: usize = 5;

pub fn write(out: &mut dyn Write, idle: &Idle) -> io::Result<()> {
    if idle.devices.is_empty() && idle.remarks.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    for device in idle.devices.iter().take(MAX_DEVICES) {
        writeln!(out, "{}", safe(&summary(device, idle)))?;
    }
    if idle.devices.len() > MAX_DEVICES {
        writeln!(out, "and more; --format json lists them all")?;
    }
    let mut gaps: Vec<_> = idle
        .devices
        .iter()
        .flat_map(|device| device.gaps.iter().map(move |gap| (device, gap)))
        .collect();
    gaps.sort_by_key(|(_, gap)| Reverse(gap.duration_ns));
    if !gaps.is_empty() {
        writeln!(out, "Longest gaps:")?;
    }
    for (device, gap) in gaps.into_iter().take(MAX_GAPS) {
        let mut line = gap_line(gap);
        if idle.devices.len() > 1 {
            line += &format!(" ({})", label(device, idle));
        }
        writeln!(out, "{}", safe(&line))?;
    }
    idle.remarks.iter().try_for_each(|it| writeln!(out, "{it}"))
}

/// With as much of its process as tells it from the others.
pub fn label(device: &DeviceIdle, idle: &Idle) -> String {
    let number = device.device;
    match device.rank {
        _ if idle.devices.iter().all(|it| it.process == device.process) => format!("GPU {number}"),
        Some(rank) => format!("GPU {number} of rank {rank}"),
        None => format!("GPU {number} of {}", device.process),
    }
}

fn summary(device: &DeviceIdle, idle: &Idle) -> String {
    let busy = format!(
        "{} was busy for {} of {}",
        label(device, idle),
        percent(fraction(device.busy_ns, device.span_ns)),
        duration(device.span_ns as f64),
    );
    let mut causes = Cause::ALL.map(|cause| (cause, device.causes_ns.on(cause)));
    causes.sort_by_key(|&(_, idle_ns)| Reverse(idle_ns));
    let causes = causes.into_iter().filter(|&(_, idle_ns)| idle_ns > 0);
    let causes: Vec<_> = causes
        .map(|(cause, idle_ns)| format!("{} {}", cause.text(), duration(idle_ns as f64)))
        .collect();
    match causes.is_empty() {
        true => busy,
        false => format!("{busy}. Idle: {}", causes.join(", ")),
    }
}

fn gap_line(gap: &NamedGap) -> String {
    let mut line = format!(
        "  {:>8} at {:<8} {:<16} before work in {}",
        duration(gap.duration_ns as f64),
        duration(gap.start_ns as f64),
        gap.cause.text(),
        match gap.range.is_empty() {
            true => "no range".to_owned(),
            false => shown_path(&gap.range),
        },
    );
    if !gap.host_range.is_empty() && gap.host_range != gap.range {
        line += &format!("; the host was in {}", shown_path(&gap.host_range));
    }
    line
}
