//! The report for people.

use std::io::{self, Write};

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};

use super::lines::{Line, arrange};
use super::remarks::headline;
use super::unfinished::Unfinished;
use super::{Key, Report, Stats};
use crate::names::shown_path;
use crate::terminal::safe;
use crate::units::{count, counted, duration, fraction, percent};

const GAP: &str = "  ";
/// Names keep this much room even in a terminal that is too narrow for it.
const MIN_NAME_WIDTH: usize = 40;
const MAX_UNFINISHED_LINES: usize = 20;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    if !report.summary.rows.is_empty() {
        write_rows(out, report)?;
        writeln!(out)?;
    }
    writeln!(out, "{}", headline(&report.profile, &report.summary.total))?;
    for remark in &report.remarks {
        writeln!(out, "{}", safe(remark))?;
    }
    super::ranks::write(out, &report.jobs)?;
    write_unfinished(out, &report.unfinished)?;
    if let Some(samples) = &report.pc {
        crate::pc::table::write(out, samples, report.summary.keys.contains(&Key::Range))?;
    }
    crate::idle::table::write(out, &report.idle)
}

/// Each column's heading and text.
fn numbers(stats: &Stats, report: &Report) -> Vec<(&'static str, String)> {
    let total = &report.summary.total;
    let time = |nanoseconds: Option<f64>| nanoseconds.map_or("-".to_owned(), duration);
    let percentile = |rank| time(stats.percentile_ns(rank).map(|it| it as f64));
    let part = |nanoseconds| percent(fraction(nanoseconds, stats.total_ns));

    let mut numbers = vec![
        ("share", percent(stats.share_of(total))),
        ("total", duration(stats.total_ns as f64)),
    ];
    if report.estimated {
        numbers.push(("±95%", duration(stats.total_error.half_width() as f64)));
        numbers.push(("seen", count(stats.seen)));
    }
    numbers.extend([
        ("count", count(stats.count)),
        ("mean", time(stats.mean_ns())),
        ("p50", percentile(50)),
        ("p99", percentile(99)),
    ]);
    if report.summary.keys.contains(&Key::Range) {
        if total.inherited_ns > 0 {
            numbers.push(("inherited", part(stats.inherited_ns)));
        }
        if total.unattributed_ns > 0 {
            numbers.push(("unattributed", part(stats.unattributed_ns)));
        }
    }
    numbers
}

fn write_rows(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (name_headings, lines) = arrange(&report.summary);
    let number_headings = numbers(&report.summary.total, report);
    let number_columns = number_headings.len();
    let headings = number_headings.into_iter().map(|it| it.0.to_owned());
    let headings: Vec<_> = headings.chain(name_headings).collect();
    let cells = |line: &Line| -> Vec<String> {
        let numbers = numbers(&line.stats, report).into_iter().map(|it| it.1);
        let names = line.names.iter().map(|name| safe(name).into_owned());
        numbers.chain(names).collect()
    };

    let mut widths: Vec<_> = headings.iter().map(|it| measure_text_width(it)).collect();
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(cells(line)) {
            *width = measure_text_width(&cell).max(*width);
        }
    }
    // Nothing follows the last column, so it needs no padding.
    widths.pop();
    let width_of = |columns: &[usize]| columns.iter().map(|it| it + GAP.len()).sum::<usize>();
    let limit = Term::stdout()
        .size_checked()
        .map(|(_, columns)| usize::from(columns).max(width_of(&widths) + MIN_NAME_WIDTH));
    let mut write_text = |text: String| match limit {
        Some(limit) => writeln!(out, "{}", truncate_str(&text, limit, "…")),
        None => writeln!(out, "{text}"),
    };
    let align = |cells: Vec<String>| {
        let padded = cells.iter().enumerate().map(|(column, cell)| {
            let side = match column < number_columns {
                true => Alignment::Right,
                false => Alignment::Left,
            };
            pad_str(cell, widths.get(column).copied().unwrap_or(0), side, None)
        });
        padded.collect::<Vec<_>>().join(GAP)
    };

    write_text(align(headings))?;
    let margin = width_of(&widths[..number_columns]);
    for line in &lines {
        write_text(align(cells(line)))?;
        for frame in line.frames.iter().rev() {
            write_text(format!("{:margin$}  from {}", "", safe(frame)))?;
        }
    }
    Ok(())
}

fn write_unfinished(out: &mut dyn Write, unfinished: &Unfinished) -> io::Result<()> {
    if unfinished.launches.is_empty() {
        return Ok(());
    }
    let total = unfinished.launches.iter().map(|it| it.count).sum();
    writeln!(
        out,
        "\n{}{} never finished, as far as the recording shows. Oldest first:",
        if unfinished.incomplete { "Over " } else { "" },
        counted(total, "launch", "launches")
    )?;
    for launches in unfinished.launches.iter().take(MAX_UNFINISHED_LINES) {
        let line = format!(
            "  {} × {} in {}, first at {}, by {}",
            count(launches.count),
            launches.call,
            match launches.range.is_empty() {
                true => "no range".to_owned(),
                false => shown_path(&launches.range),
            },
            duration(launches.first_ns as f64),
            launches.process,
        );
        writeln!(out, "{}", safe(&line))?;
    }
    if unfinished.launches.len() > MAX_UNFINISHED_LINES {
        writeln!(out, "  and more; --format json lists them all")?;
    }
    Ok(())
}
