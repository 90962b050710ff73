//! `warplight doctor`: whether this machine can be profiled, and if not, why.

mod settings;

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use cupti_sys::Version;

use crate::error::Result;
use crate::record::environment;
use crate::trial::probe::{self, Machine};
use crate::{embedded_agent, terminal, trial};
use Verdict::{Fine, Note, Problem};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Fine,
    /// Worth knowing, but not judged.
    Note,
    Problem,
}

struct Finding {
    verdict: Verdict,
    subject: &'static str,
    text: String,
}

impl Verdict {
    fn on(self, subject: &'static str, text: impl Display) -> Finding {
        Finding {
            verdict: self,
            subject,
            text: text.to_string(),
        }
    }

    fn word(self) -> &'static str {
        match self {
            Fine => "ok",
            Note => "note",
            Problem => "PROBLEM",
        }
    }
}

pub fn run() -> Result<ExitCode> {
    let mut findings = match embedded_agent::extract() {
        Ok(agent) => check_machine(&agent),
        Err(cause) => vec![Problem.on("agent", cause)],
    };
    let other_tools = environment::other_tools().into_iter();
    findings.extend(other_tools.map(|text| Problem.on("profiler", text)));
    findings.extend(settings::check_loading());
    findings.extend(settings::check());

    let healthy = findings.iter().all(|it| it.verdict != Problem);
    terminal::print(|out| {
        for finding in &findings {
            let verdict = finding.verdict.word();
            let text = terminal::safe(&finding.text);
            writeln!(out, "{verdict:<8} {:<9} {text}", finding.subject)?;
        }
        match healthy {
            true => writeln!(out, "\nThis machine is ready to profile."),
            false => writeln!(
                out,
                "\nA profile made here may be empty, for the reasons above."
            ),
        }
    })?;
    Ok(ExitCode::from(u8::from(!healthy)))
}

fn check_machine(agent: &Path) -> Vec<Finding> {
    let version = env!("CARGO_PKG_VERSION");
    let text = format!("{} (version {version})", agent.display());
    let mut findings = vec![Fine.on("agent", text)];
    let machine = match probe::examine(agent) {
        Ok(machine) => machine,
        Err(cause) => {
            findings.push(Problem.on("driver", cause));
            return findings;
        }
    };
    findings.extend(machine.cuda_version.map(describe_driver));
    match &machine.gpus {
        Ok(gpus) => findings.extend(
            (gpus.iter().enumerate()).map(|(id, gpu)| Fine.on("GPU", format!("{id}: {gpu}"))),
        ),
        Err(cause) => findings.push(Problem.on("GPU", cause)),
    }
    let cupti = describe_cupti(&machine);
    let can_try = machine.gpus.is_ok() && cupti.verdict != Problem;
    findings.push(cupti);
    if can_try {
        let outcome = try_recording(agent, &machine);
        findings.extend(outcome.unwrap_or_else(|cause| vec![Problem.on("trial", cause)]));
    }
    findings
}

fn describe_driver(cuda_version: i32) -> Finding {
    let (major, minor) = (cuda_version / 1000, cuda_version % 1000 / 10);
    let release = fs::read_to_string("/sys/module/nvidia/version");
    let release = release.map_or(String::new(), |it| format!("{}, ", it.trim()));
    Fine.on("driver", format!("{release}for CUDA up to {major}.{minor}"))
}

fn describe_cupti(machine: &Machine) -> Finding {
    if let Some(path) = &machine.cupti {
        return Fine.on("CUPTI", path.display());
    }
    match trial::wheel_cupti(machine) {
        Some(path) => Fine.on(
            "CUPTI",
            format!(
                "{}, found by Python programs only; for others set WARPLIGHT_CUPTI",
                path.display()
            ),
        ),
        None => Problem.on("CUPTI", trial::no_cupti(machine)),
    }
}

fn describe_timing(cupti_version: u32) -> Option<Finding> {
    Version(cupti_version)
        .needs_times_in_host_memory()
        .then(|| {
            Note.on(
                "times",
                "this CUPTI is safe only with its times in host memory, which makes each kernel \
             up to 0.7 µs longer",
            )
        })
}

fn describe_sampling(cupti_version: u32) -> Finding {
    match Version(cupti_version).can_pause() {
        true => Fine.on("sampling", "CUPTI is paused between windows"),
        false => Note.on(
            "sampling",
            "this CUPTI can hang if paused, so sample mode traces throughout and thins its \
             output; CUDA 13.0 Update 1 and later cost less",
        ),
    }
}

fn try_recording(agent: &Path, machine: &Machine) -> Result<Vec<Finding>> {
    let scratch = trial::scratch_directory()?;
    let profile = trial::record(agent, machine, scratch.path(), 1)?;
    let successes = profile.catalog.processes().flat_map(|(_, process)| {
        let text = format!(
            "recorded a few launches and read them back, with CUPTI API version {} ({})",
            process.cupti_version, process.cupti_path
        );
        [
            Fine.on("trial", text),
            describe_sampling(process.cupti_version),
        ]
        .into_iter()
        .chain(describe_timing(process.cupti_version))
    });
    let notices = profile.notices.iter().map(|it| Note.on("agent", &it.text));
    let findings = successes.chain([try_pc_sampling(agent, machine)]);
    Ok(findings.chain(notices).collect())
}

/// Never a problem, since profiles do not depend on it.
fn try_pc_sampling(agent: &Path, machine: &Machine) -> Finding {
    match trial::sample_pcs(agent, machine) {
        Ok((_, Some(refusal))) => Note.on("counters", refusal),
        Ok((0, None)) => Note.on("counters", "PC sampling began, but gave no samples"),
        Ok((samples, None)) => Fine.on("counters", format!("PC sampling took {samples} samples")),
        Err(cause) => Note.on("counters", format!("with PC sampling, {cause}")),
    }
}
