//! `warplight doctor`: whether this machine can be profiled, and if not, why.

pub mod probe;
mod settings;
pub mod trial;

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use crate::error::Result;
use crate::record::environment;
use crate::{embedded_agent, terminal};
use probe::Machine;

struct Finding {
    subject: &'static str,
    text: String,
    is_problem: bool,
}

impl Finding {
    fn fine(subject: &'static str, text: impl Display) -> Self {
        Self {
            subject,
            text: text.to_string(),
            is_problem: false,
        }
    }

    fn problem(subject: &'static str, text: impl Display) -> Self {
        Self {
            is_problem: true,
            ..Self::fine(subject, text)
        }
    }
}

pub fn run() -> Result<ExitCode> {
    let mut findings = match embedded_agent::extract() {
        Ok(agent) => check_machine(&agent),
        Err(cause) => vec![Finding::problem("agent", cause)],
    };
    let other_tools = environment::other_tools().into_iter();
    findings.extend(other_tools.map(|text| Finding::problem("profiler", text)));
    findings.extend(settings::check());

    let healthy = !findings.iter().any(|finding| finding.is_problem);
    terminal::print(|out| {
        for finding in &findings {
            let verdict = if finding.is_problem { "PROBLEM" } else { "ok" };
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
    let mut findings = vec![Finding::fine("agent", text)];
    let machine = match probe::examine(agent) {
        Ok(machine) => machine,
        Err(cause) => {
            findings.push(Finding::problem("driver", cause));
            return findings;
        }
    };
    findings.extend(machine.cuda_version.map(describe_driver));
    match &machine.gpus {
        Ok(gpus) => findings.extend(
            (gpus.iter().enumerate()).map(|(id, gpu)| Finding::fine("GPU", format!("{id}: {gpu}"))),
        ),
        Err(cause) => findings.push(Finding::problem("GPU", cause)),
    }
    let cupti = describe_cupti(&machine);
    let can_try = machine.gpus.is_ok() && !cupti.is_problem;
    findings.push(cupti);
    if can_try {
        let outcome = try_recording(agent, &machine);
        findings.push(outcome.unwrap_or_else(|cause| Finding::problem("trial", cause)));
    }
    findings
}

fn describe_driver(cuda_version: i32) -> Finding {
    let (major, minor) = (cuda_version / 1000, cuda_version % 1000 / 10);
    let release = fs::read_to_string("/sys/module/nvidia/version");
    let release = release.map_or(String::new(), |it| format!("{}, ", it.trim()));
    Finding::fine("driver", format!("{release}for CUDA up to {major}.{minor}"))
}

fn describe_cupti(machine: &Machine) -> Finding {
    if let Some(path) = &machine.cupti {
        return Finding::fine("CUPTI", path.display());
    }
    match trial::wheel_cupti(machine) {
        Some(path) => Finding::fine(
            "CUPTI",
            format!(
                "{}, found by Python programs only; for others set WARPLIGHT_CUPTI",
                path.display()
            ),
        ),
        None => Finding::problem("CUPTI", trial::NO_CUPTI),
    }
}

fn try_recording(agent: &Path, machine: &Machine) -> Result<Finding> {
    let scratch = trial::scratch_directory()?;
    let process = trial::record(agent, machine, scratch.path(), 1)?;
    let text = format!(
        "recorded a few launches and read them back, with CUPTI API version {} ({})",
        process.cupti_version, process.cupti_path
    );
    Ok(Finding::fine("trial", text))
}
