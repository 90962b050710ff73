//! `warplight report`, and the sums that other commands build on: see [`Aggregator`].

mod csv;
mod error_bound;
mod histogram;
mod json;
mod key;
mod lines;
mod measures;
mod ranks;
pub mod remarks;
mod stats;
mod summary;
mod table;
mod unfinished;
mod versions;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::error::Result;
use crate::filter::Filter;
use crate::idle::{self, Idle};
use crate::model::Profile;
use crate::{pc, terminal};
pub use histogram::Histogram;
pub use key::{Group, Key, Value};
pub use measures::measures;
pub use stats::Stats;
pub use summary::{Aggregator, Row, Summary};
use unfinished::Unfinished;

/// For each kernel with PC samples.
const MAX_PLACES: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// A recording or one file of it, an nsys SQLite export, or a Kineto trace
    input: PathBuf,
    /// What to group by; give several with commas between
    #[arg(
        long,
        value_name = "KEY",
        value_delimiter = ',',
        default_value = "kernel"
    )]
    by: Vec<Key>,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

/// All that a format prints.
struct Report {
    profile: Profile,
    summary: Summary,
    unfinished: Unfinished,
    idle: Idle,
    pc: Option<pc::Outcome>,
    /// Empty unless the report is by rank.
    jobs: Vec<ranks::Job>,
    estimated: bool,
    /// Sentences about what was lost or noticed.
    remarks: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = Report::read(&args.input, &args.by, &args.filter)?;
    match args.format {
        Format::Table => terminal::print(|out| table::write(out, &report))?,
        Format::Json => terminal::print(|out| json::write(out, &report))?,
        Format::Csv => {
            terminal::print(|out| csv::write(out, &report))?;
            if report.estimated {
                terminal::note(remarks::headline(&report.profile, &report.summary.total));
            }
            report.remarks.iter().for_each(terminal::note);
            let verdicts = report.jobs.iter().flat_map(ranks::verdicts);
            verdicts.for_each(terminal::note);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints what `warplight report INPUT --by KEYS` would.
pub fn print_table(input: &Path, keys: &[Key]) -> Result<()> {
    let report = Report::read(input, keys, &Filter::default())?;
    terminal::print(|out| table::write(out, &report))
}

impl Report {
    fn read(input: &Path, keys: &[Key], filter: &Filter) -> Result<Self> {
        let mut aggregator = Aggregator::new(keys);
        let mut analysis = idle::Analysis::new(filter);
        let mut ranks = ranks::Comparison::new(keys);
        let mut sums = (&mut aggregator, &mut ranks);
        let mut samples = pc::Analysis::new(filter);
        let mut analyses = (&mut analysis, &mut samples);
        let mut profile = filter.read(input, &mut (&mut sums, &mut analyses))?;
        let pc = pc::Outcome::new(&samples.finish(&profile), &profile, MAX_PLACES);
        let jobs = ranks.finish(&profile.catalog);
        let idle = analysis.finish(&profile);
        let summary = aggregator.finish(&profile.catalog);
        let unfinished = unfinished::find(input, &mut profile, filter)?;
        let mut remarks = remarks::remarks(&profile, &summary.total);
        remarks.extend(hint(&profile, &summary, filter).map(str::to_owned));
        Ok(Self {
            estimated: remarks::estimated(&profile, &summary.total),
            profile,
            summary,
            unfinished,
            idle,
            pc,
            jobs,
            remarks,
        })
    }
}

/// Why a report shows less than was asked for.
fn hint(profile: &Profile, summary: &Summary, filter: &Filter) -> Option<&'static str> {
    if summary.rows.is_empty() {
        let unknown = "The profile has no GPU operations; `warplight doctor` may say why";
        return Some(remarks::why_empty(profile, filter).unwrap_or(unknown));
    }
    let column = summary.keys.iter().position(|&key| key == Key::Stack)?;
    let lacks_stack = |row: &Row| row.values[column] == Value::Names(Vec::new());
    let hint = "The profile has no stacks; record with --stacks";
    summary.rows.iter().all(lacks_stack).then_some(hint)
}
