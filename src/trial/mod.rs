//! Records the built-in workload through the agent, and checks what comes back.
//! `demo` shows the result, and `doctor` judges it.

mod nvtx;
pub mod probe;
pub mod workload;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::model::Profile;
use crate::record::environment::{self, PcSampling, Settings};
use crate::record::mode::Mode;
use crate::report::Aggregator;
use crate::{pc, read};
use probe::Machine;

/// Enough GPU time for some samples even at a long period.
const PC_STEPS: u32 = 20;

pub fn no_cupti(machine: &Machine) -> String {
    let wheel = cupti_sys::wheel_for(machine.cuda_version.map(|it| it as u32 / 1000));
    format!("no CUPTI library was found; run `pip install {wheel}`, or set WARPLIGHT_CUPTI")
}

pub fn scratch_directory() -> Result<TempDir> {
    TempDir::with_prefix("warplight-").map_err(|cause| Error::output(&std::env::temp_dir(), cause))
}

fn run(
    agent: &Path,
    machine: &Machine,
    directory: &Path,
    steps: u32,
    pc_sampling: Option<PcSampling>,
) -> Result<()> {
    let mut command = workload::command(steps)?;
    let settings = Settings {
        mode: Some(Mode::Trace),
        pc_sampling,
        ..Settings::default()
    };
    let obstacles = environment::apply(&mut command, agent, directory, &settings);
    if let Some(obstacle) = obstacles.into_iter().next() {
        return Err(Error::Refused(obstacle));
    }
    command.env_remove("WARPLIGHT_COLLECTOR");
    if machine.cupti.is_none() {
        let wheel = wheel_cupti(machine).ok_or_else(|| Error::Refused(no_cupti(machine)))?;
        command.env("WARPLIGHT_CUPTI", wheel);
    }
    probe::output_of(&mut command, "the built-in workload").map(drop)
}

/// How many PC samples the workload gives, and the agent's reason if it gives none.
pub fn sample_pcs(agent: &Path, machine: &Machine) -> Result<(u64, Option<String>)> {
    let scratch = scratch_directory()?;
    run(
        agent,
        machine,
        scratch.path(),
        PC_STEPS,
        Some(PcSampling::Continuous),
    )?;
    let mut analysis = pc::Analysis::new(&Filter::default());
    let profile = read::read(scratch.path(), &mut analysis)?;
    let outcome = pc::Outcome::new(&analysis.finish(&profile), &profile, 0);
    let mut notices = profile.notices.into_iter().map(|it| it.text);
    let refusal = notices.find(|text| text.starts_with("PC sampling is off"));
    Ok((outcome.map_or(0, |it| it.samples), refusal))
}

/// Succeeds only if every operation of the workload is in the recording.
pub fn record(agent: &Path, machine: &Machine, directory: &Path, steps: u32) -> Result<Profile> {
    run(agent, machine, directory, steps, None)?;
    let mut aggregator = Aggregator::new(&[]);
    let profile = read::read(directory, &mut aggregator)?;
    let total = aggregator.finish(&profile.catalog).total;
    let timed = total.seen - total.invalid_time;
    let expected = workload::OPERATIONS_PER_STEP * u64::from(steps);
    if timed == expected {
        return Ok(profile);
    }
    let notices = profile.notices.iter().map(|it| format!("; {}", it.text));
    Err(Error::Refused(format!(
        "{timed} operations were recorded where the built-in workload ran {expected}{}",
        notices.collect::<String>()
    )))
}

/// The CUPTI that came with the `python3` on the path. The agent finds it in a Python program, but
/// has no reason to look there in ours, and many machines have no other.
pub fn wheel_cupti(machine: &Machine) -> Option<PathBuf> {
    // With -c, the working directory would come first on the path and could shadow a module.
    let script = "import sys; print(*sys.path[1:], sep='\\n')";
    let mut python = Command::new("python3");
    python.args(["-c", script]).stderr(Stdio::null());
    let directories = probe::output_of(&mut python, "python3").ok()?;
    let newest = machine.cuda_version.map_or(i32::MAX, |it| it / 1000);
    let layouts = [
        (13, "nvidia/cu13/lib/libcupti.so.13"),
        (12, "nvidia/cuda_cupti/lib/libcupti.so.12"),
        (11, "nvidia/cuda_cupti/lib/libcupti.so.11.8"),
    ];
    let usable = layouts.into_iter().filter(|&(major, _)| major <= newest);
    let mut candidates = usable.flat_map(|(_, library)| {
        directories
            .lines()
            .map(move |it| Path::new(it).join(library))
    });
    candidates.find(|path| path.is_file())
}
