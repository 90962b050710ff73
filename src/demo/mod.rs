//! `warplight demo`: a profile to look at, with or without a GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::error::{Error, Result};
use crate::record::Directory;
use crate::report::{self, Key};
use crate::trial::{self, probe};
use crate::{embedded_agent, terminal};

const STEPS: u32 = 50;
/// Made on a GPU by `warplight demo --output DIR`.
static SAMPLE: &[u8] = include_bytes!("sample.warplight");

#[derive(clap::Args)]
pub struct Args {
    /// Keep the recording in this directory
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let scratch = trial::scratch_directory()?;
    let directory = Directory::claim(Some(args.output.as_deref().unwrap_or(scratch.path())))?;
    let input = match record_workload(directory.path()) {
        Ok(()) => directory.path().to_owned(),
        Err(cause) => {
            terminal::note(format_args!("no GPU can be profiled here: {cause}"));
            terminal::note("showing a recording of the same workload that ships with Warplight");
            // What a failed attempt left is kept apart from it.
            let place = match directory.holds_recording() {
                true => scratch.path(),
                false => directory.path(),
            };
            let path = place.join("sample.warplight");
            fs::write(&path, SAMPLE).map_err(|cause| Error::output(&path, cause))?;
            path
        }
    };
    report::print_table(&input, &[Key::Range, Key::Kernel])?;
    terminal::note("to profile your own program: warplight record -- COMMAND...");
    Ok(ExitCode::SUCCESS)
}

fn record_workload(directory: &Path) -> Result<()> {
    let agent = embedded_agent::extract()?;
    let machine = probe::examine(&agent)?;
    let gpus = machine.gpus.as_ref();
    let gpus = gpus.map_err(|cause| Error::Refused(cause.clone()))?;
    terminal::note(format_args!("profiling a built-in workload on {}", gpus[0]));
    trial::record(&agent, &machine, directory, STEPS).map(drop)
}
