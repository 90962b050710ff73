//! `warplight compare`: what changed between two profiles, of any formats.
//!
//! Only kernels decide the exit status. Profilers disagree on purpose about ranges: ours reach into
//! graphs and follow `backward()` to its thread, and those of nsys do not.

mod comparison;
mod measure;
mod mix;
mod pairing;
mod side;
mod table;
mod trimmed;
mod verdict;
mod whole_graphs;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::terminal;
use comparison::{Comparison, Limits};
use side::Side;

#[derive(clap::Args)]
pub struct Args {
    /// The profile to compare against: a recording, an nsys SQLite export or a Kineto trace
    base: PathBuf,
    /// The profile to judge
    new: PathBuf,
    /// How far each kernel's count, mean and total time may move, up or down
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = parse_percent)]
    tolerance: f64,
    /// Let a kernel pass if it has less than this share of the GPU time on both sides
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = parse_percent)]
    floor: f64,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let comparison = compare(args)?;
    let printed = terminal::print(|out| match args.format {
        Format::Table => table::write(out, &comparison),
        Format::Json => {
            serde_json::to_writer_pretty(&mut *out, &comparison)?;
            writeln!(out)
        }
    });
    match printed {
        // The verdict stands even if nobody read to the end.
        Err(Error::Stdout(cause)) if cause.kind() == ErrorKind::BrokenPipe => {}
        printed => printed?,
    }
    Ok(ExitCode::from(u8::from(!comparison.within_tolerance)))
}

fn compare(args: &Args) -> Result<Comparison> {
    let filter = &args.filter;
    let mut base = Side::read(&args.base, filter)?;
    let mut new = Side::read(&args.new, filter)?;
    let folded = base.profile.whole_graphs != new.profile.whole_graphs;
    if folded && base.profile.whole_graphs {
        new = new.with_whole_graphs(&args.new, filter)?;
    } else if folded {
        base = base.with_whole_graphs(&args.base, filter)?;
    }
    if base.everything.stats.seen == 0 && new.everything.stats.seen == 0 {
        let cause = match filter.keeps_everything() {
            true => "neither profile has any GPU operations to compare",
            false if folded => {
                "no GPU operation of either profile passes the filters; one traced graphs whole, \
                 so kernels and ranges inside graphs cannot be compared"
            }
            false => "no GPU operation of either profile passes the filters",
        };
        return Err(Error::Refused(cause.into()));
    }
    let limits = Limits {
        tolerance_percent: args.tolerance,
        floor_percent: args.floor,
    };
    Ok(Comparison::new([&base, &new], limits, folded))
}

fn parse_percent(text: &str) -> std::result::Result<f64, String> {
    match text.trim_end_matches('%').trim().parse::<f64>() {
        Ok(percent @ 0.0..) if percent.is_finite() => Ok(percent),
        _ => Err("give a percentage of 0 or more, such as 2 or 0.5".into()),
    }
}
