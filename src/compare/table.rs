//! The comparison for people.

use std::io::{self, Write};

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};

use super::comparison::{Comparison, Row, Subject};
use super::verdict::{Change, Verdict};
use crate::names::{shown, shown_path};
use crate::terminal::safe;
use crate::units::{count, counted, duration};

const HEADINGS: [&str; 8] = [
    "base",
    "new",
    "change",
    "by calls",
    "by duration",
    "calls",
    "per call",
    "verdict",
];
/// Names keep this much room even in a terminal that is too narrow for it.
const MIN_NAME_WIDTH: usize = 40;

type Cells = [String; HEADINGS.len()];

pub fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let kernels = comparison.kernels.iter().chain([&comparison.total]);
    let named_ranges = comparison.ranges.iter().any(|row| match &row.subject {
        Subject::Range { range } => !range.is_empty(),
        _ => false,
    });
    let ranges = comparison.ranges.iter().filter(|_| named_ranges);
    let sections: [(_, Vec<_>); 3] = [
        ("kernel", kernels.map(line).collect()),
        (
            "copy or memset",
            comparison.transfers.iter().map(line).collect(),
        ),
        ("range", ranges.map(line).collect()),
    ];

    let mut widths = HEADINGS.map(measure_text_width);
    for (cells, _) in sections.iter().flat_map(|(_, lines)| lines) {
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    for (subject, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        write_line(out, &HEADINGS.map(str::to_owned), subject, &widths)?;
        for (cells, name) in lines {
            write_line(out, cells, name, &widths)?;
        }
        writeln!(out)?;
    }
    for remark in &comparison.remarks {
        writeln!(out, "{}", safe(remark))?;
    }
    writeln!(out, "{}", conclusion(comparison))
}

fn write_line(out: &mut dyn Write, cells: &Cells, name: &str, widths: &[usize]) -> io::Result<()> {
    let mut text = String::new();
    for (column, cell) in cells.iter().enumerate() {
        let side = match column + 1 == cells.len() {
            true => Alignment::Left,
            false => Alignment::Right,
        };
        text += &pad_str(cell, widths[column], side, None);
        text += "  ";
    }
    let name = safe(name);
    let room = Term::stdout().size_checked().map(|(_, columns)| {
        let left = usize::from(columns).saturating_sub(measure_text_width(&text));
        left.max(MIN_NAME_WIDTH)
    });
    match room {
        Some(room) => writeln!(out, "{text}{}", truncate_str(&name, room, "…")),
        None => writeln!(out, "{text}{name}"),
    }
}

fn line(row: &Row) -> (Cells, String) {
    let Row { base, new, .. } = row;
    let time = |nanoseconds: u64| duration(nanoseconds as f64);
    let cells = [
        time(base.total_ns),
        time(new.total_ns),
        relative(base.total_ns as f64, new.total_ns as f64),
        signed(row.from_calls_ns),
        signed(row.from_duration_ns),
        match base.count == new.count {
            true => count(base.count),
            false => format!("{} → {}", count(base.count), count(new.count)),
        },
        match base.mean_ns.and(new.mean_ns) {
            Some(_) => relative(
                new.total_ns as f64 - row.from_duration_ns as f64,
                new.total_ns as f64,
            ),
            None => "-".to_owned(),
        },
        verdict(row),
    ];
    let name = match &row.subject {
        Subject::Total {} => "(all kernels)".to_owned(),
        Subject::Kernel { kernel, .. } | Subject::Transfer { kernel } => shown(kernel).to_owned(),
        Subject::Range { range } if range.is_empty() => "(no range)".to_owned(),
        Subject::Range { range } => shown_path(range),
    };
    (cells, name)
}

fn relative(before: f64, after: f64) -> String {
    match before > 0.0 {
        true => format!("{:+.1}%", (after / before - 1.0) * 100.0),
        false => "-".to_owned(),
    }
}

fn signed(nanoseconds: i64) -> String {
    let size = duration(nanoseconds.unsigned_abs() as f64);
    match nanoseconds {
        0 => "0".to_owned(),
        1.. => format!("+{size}"),
        _ => format!("-{size}"),
    }
}

fn verdict(row: &Row) -> String {
    let changes = row.changes.iter().map(|change| match change {
        Change::New => "new",
        Change::Vanished => "vanished",
        Change::MoreCalls => "more calls",
        Change::FewerCalls => "fewer calls",
        Change::Slower => "slower",
        Change::Faster => "faster",
        Change::MoreTime => "more time",
        Change::LessTime => "less time",
    });
    let changes = changes.collect::<Vec<_>>().join(", ");
    match row.verdict {
        Verdict::WithinTolerance => "ok".to_owned(),
        Verdict::Noise => "noise".to_owned(),
        Verdict::BelowFloor => format!("{changes} (below floor)"),
        Verdict::Changed => changes.to_uppercase(),
    }
}

fn conclusion(comparison: &Comparison) -> String {
    let changed = |row: &&Row| row.verdict == Verdict::Changed;
    let outcome = match comparison.kernels.iter().filter(changed).count() as u64 {
        0 if comparison.within_tolerance => "Within tolerance: no kernel changed".to_owned(),
        0 => "Outside tolerance: the sum of all kernels changed".to_owned(),
        kernels => format!(
            "Outside tolerance: {} changed",
            counted(kernels, "kernel", "kernels")
        ),
    };
    let counts = match (comparison.estimated, comparison.counts_equal) {
        (true, _) => "are estimates",
        (false, true) => "are equal",
        (false, false) => "differ",
    };
    format!(
        "{outcome} by over {}% (floor: {}% of GPU time). Kernel counts {counts}.",
        comparison.limits.tolerance_percent, comparison.limits.floor_percent
    )
}
