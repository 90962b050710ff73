//! Checks the `WARPLIGHT_*` variables that scripts rely on. The agent judges the rest in the trial.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::Finding;
use super::Verdict::{Note, Problem};
use crate::record::mode::{self, Inherited};

pub fn check() -> Vec<Finding> {
    let mut settings: Vec<_> = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, value)| name.starts_with("WARPLIGHT_") && !value.is_empty())
        .collect();
    settings.sort();
    let findings = settings.iter().map(|(name, value)| {
        let setting = format!("{name}={}", value.display());
        match fault(name, value) {
            None => Note.on("setting", setting),
            Some(fault) => Problem.on("setting", format!("{setting}: {fault}")),
        }
    });
    findings.collect()
}

/// Only a preloaded agent can stand between CUPTI and another profiler.
pub fn check_loading() -> Option<Finding> {
    let names_us = |name| env::var(name).is_ok_and(|value| value.contains("libwarplight"));
    (names_us("CUDA_INJECTION64_PATH") && !names_us("LD_PRELOAD")).then(|| {
        Note.on(
            "loading",
            "the agent is injected but not preloaded, so torch.profiler, jax.profiler and Proton \
             would see no GPU work; add it to LD_PRELOAD",
        )
    })
}

fn fault(name: &str, value: &OsStr) -> Option<&'static str> {
    let path = Path::new(value);
    match name {
        mode::VARIABLE => match Inherited::read() {
            Inherited::Unset | Inherited::On(_) => None,
            Inherited::Off => Some("the agent is turned off; unset it to record"),
            Inherited::Invalid => Some("it must be sample, trace or off; the agent is turned off"),
        },
        "WARPLIGHT_OUTPUT" => {
            (!can_write_in(path)).then_some("no recording can be written in this directory")
        }
        "WARPLIGHT_COLLECTOR" => {
            let is_socket = path.metadata().is_ok_and(|it| it.file_type().is_socket());
            (!is_socket).then_some("there is no socket at this path")
        }
        // A bare name is left to the loader's search.
        "WARPLIGHT_CUPTI" => (path.components().count() > 1 && !path.is_file())
            .then_some("there is no such file; it must name the CUPTI library itself"),
        _ => None,
    }
}

/// The agent creates what is missing of the path.
fn can_write_in(directory: &Path) -> bool {
    let directory = std::path::absolute(directory).unwrap_or_default();
    let nearest = directory.ancestors().find(|path| path.exists());
    nearest.is_some_and(|path| tempfile::tempfile_in(path).is_ok())
}
