//! PC samples for people.

use std::io::{self, Write};

use console::truncate_str;

use super::Outcome;
use super::outcome::{KernelSamples, Stall};
use crate::names::{shown, shown_path};
use crate::terminal::safe;
use crate::units::fraction;
use crate::units::{count, counted, percent};

const KERNELS: usize = 10;
const RANGES: usize = 20;
const STALLS: usize = 3;
const PLACES: usize = 5;
const NAME_WIDTH: usize = 100;
/// Lesser stalls and places are left out, unless they come first.
const LEAST_SHARE: f64 = 0.01;

pub fn write(out: &mut dyn Write, outcome: &Outcome, with_ranges: bool) -> io::Result<()> {
    writeln!(out, "\nInside the kernels: {}", outcome.headline())?;
    for kernel in outcome.kernels.iter().take(KERNELS) {
        write_kernel(out, kernel)?;
    }
    write_rest(out, outcome.kernels.len(), KERNELS)?;
    if with_ranges && !outcome.ranges.is_empty() {
        write_ranges(out, outcome)?;
    }
    if !outcome.kernels.is_empty() && !outcome.remarks.is_empty() {
        writeln!(out)?;
    }
    outcome
        .remarks
        .iter()
        .try_for_each(|it| writeln!(out, "{it}"))
}

fn write_kernel(out: &mut dyn Write, kernel: &KernelSamples) -> io::Result<()> {
    let name = safe(shown(&kernel.kernel));
    let samples = counted(kernel.samples, "sample", "samples");
    writeln!(out, "\n{}: {samples}", truncate_str(&name, NAME_WIDTH, "…"))?;
    let stalls = kernel.stalls.iter().take(STALLS);
    let stalls = stalls.map(|it| (it.samples, format!("{} ({})", it.meaning, it.reason)));
    let places = kernel.places.iter().take(PLACES);
    let places = places.map(|it| (it.samples, format!("at {}{}", it.place, top(&it.stalls))));
    for (rank, (samples, text)) in stalls.enumerate().chain(places.enumerate()) {
        let share = fraction(samples, kernel.samples);
        if rank == 0 || share >= LEAST_SHARE {
            writeln!(out, "  {:>6}  {}", percent(share), safe(&text))?;
        }
    }
    Ok(())
}

fn write_ranges(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    let ranges = &outcome.ranges[..outcome.ranges.len().min(RANGES)];
    writeln!(out, "\nSamples by range")?;
    for range in ranges {
        let name = match range.range.as_deref() {
            None => "no recorded launch".to_owned(),
            Some([]) => "no range".to_owned(),
            Some(names) => shown_path(names),
        };
        let mark = if range.estimated { "≈ " } else { "" };
        let samples = format!("{mark}{}", count(range.samples));
        let text = name + &top(&range.stalls);
        writeln!(out, "  {samples:>15}  {}", safe(&text))?;
    }
    write_rest(out, outcome.ranges.len(), RANGES)?;
    if ranges.iter().any(|range| range.estimated) {
        writeln!(
            out,
            "  ≈ is an estimate: a kernel's samples are divided as its GPU time is"
        )?;
    }
    Ok(())
}

/// Such as `: 91.0% waiting for constant memory`.
fn top(stalls: &[Stall]) -> String {
    let all = super::total(stalls.iter().map(|stall| stall.samples));
    let text = |it: &Stall| format!(": {} {}", percent(fraction(it.samples, all)), it.meaning);
    stalls.first().map(text).unwrap_or_default()
}

fn write_rest(out: &mut dyn Write, all: usize, most: usize) -> io::Result<()> {
    match all.saturating_sub(most) as u64 {
        0 => Ok(()),
        rest => writeln!(
            out,
            "\nand {} more; --format json lists them all",
            count(rest)
        ),
    }
}
