//! The `export` command. A format is a variant of [`Format`] and a function that reads a
//! [`Source`] and fills an [`Output`].

mod chrome;
mod extent;
mod folded;
mod html;
mod nsys_sqlite;
mod output;
mod perfetto;
pub mod pprof;
mod source;
mod timeline;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::{Error, Result};
use crate::model::Profile;
use crate::report::{Stats, remarks};
use crate::terminal;
use output::Output;
use source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Begin each folded stack with its rank, device and stream
    #[arg(long)]
    labels: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One stack a line, for flame graph tools
    Folded,
    /// For `go tool pprof`, Parca and Pyroscope
    Pprof,
    /// A timeline for Perfetto
    Perfetto,
    /// A timeline in JSON, as torch.profiler writes it
    Chrome,
    /// A report in one page, which needs no network
    Html,
    /// SQLite as Nsight Systems exports it, for `nsys stats`
    NsysSqlite,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.labels && args.format != Format::Folded {
        let cause = "--labels goes only with --format folded";
        return Err(Error::Refused(cause.into()));
    }
    let source = &args.source;
    let output = Output::create(&args.output, source.path())?;
    match args.format {
        Format::Folded => folded::export(source, &output, args.labels)?,
        Format::Pprof => pprof::export(source, &output)?,
        Format::Perfetto => perfetto::export(source, &output)?,
        Format::Chrome => chrome::export(source, &output)?,
        Format::Html => html::export(source, &output)?,
        Format::NsysSqlite => nsys_sqlite::export(source, &output)?,
    }
    output.commit()?;
    Ok(ExitCode::SUCCESS)
}

/// Says on standard error what was lost or estimated, since few viewers would show it.
fn note_remarks(source: &Source, profile: &Profile, total: &Stats) {
    if remarks::estimated(profile, total) || total.count == 0 {
        terminal::note(remarks::headline(profile, total));
    }
    if let Some(cause) = remarks::why_empty(profile, source.filter()).filter(|_| total.count == 0) {
        terminal::note(cause);
    }
    remarks::remarks(profile, total)
        .iter()
        .for_each(terminal::note);
}
