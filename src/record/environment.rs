//! The variables that load the agent into a program, and so into all its children.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use clap::ValueEnum;

use super::mode::{self, Mode};
use crate::embedded_agent;

/// Each with what is missed while another tool holds it.
const INJECTION_VARIABLES: [(&str, &str); 2] = [
    ("CUDA_INJECTION64_PATH", "GPU work"),
    ("NVTX_INJECTION64_PATH", "NVTX ranges"),
];

#[derive(Default, clap::Args)]
pub struct Settings {
    /// How much to record [default: trace]
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Record the CPU stack of each launch, with Python and native frames
    #[arg(long)]
    pub stacks: bool,
    /// Sample the instructions inside kernels, with what they wait for
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "continuous")]
    pub pc_sampling: Option<PcSampling>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PcSampling {
    /// Cheap; a kernel's samples are divided among its ranges by GPU time
    Continuous,
    /// Kernels run one at a time, and each sample knows its launch's ranges
    Serial,
}

/// Sets the variables. Returns a sentence for each reason why the recording will lack something.
pub fn apply(command: &mut Command, agent: &Path, output: &Path, with: &Settings) -> Vec<String> {
    let mut obstacles = other_tools();
    command.env("WARPLIGHT_OUTPUT", output);
    match mode::choose(with.mode) {
        Ok(mode) => _ = command.env(mode::VARIABLE, mode.name()),
        Err(why_off) => obstacles.push(why_off),
    }
    if with.stacks {
        command.env("WARPLIGHT_STACKS", "1");
    }
    if let Some(how) = with.pc_sampling.and_then(|it| it.to_possible_value()) {
        command.env("WARPLIGHT_PC_SAMPLING", how.get_name());
    }
    for (variable, _) in INJECTION_VARIABLES {
        if other_tool(variable).is_none() {
            command.env(variable, agent);
        }
    }
    command.env("LD_PRELOAD", preload(agent));
    name_own_prefix(command);
    // Otherwise a program built with AddressSanitizer refuses to start after any preloaded library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0");
    if let Some(options) = env::var_os("ASAN_OPTIONS") {
        sanitizer.extend([OsStr::new(":"), &options]);
    }
    command.env("ASAN_OPTIONS", sanitizer);
    obstacles
}

/// Lets the agent find a CUPTI that was installed with our wheel, whose environment may not be active.
pub fn name_own_prefix(command: &mut Command) {
    let program = env::current_exe().unwrap_or_default();
    let prefix = program.parent().filter(|it| it.ends_with("bin"));
    // Code is loaded from there, so it must not be a place such as /tmp.
    let is_closed = |it: &&Path| it.metadata().is_ok_and(|it| it.mode() & 0o002 == 0);
    if let Some(prefix) = prefix.and_then(Path::parent).filter(is_closed) {
        command.env("WARPLIGHT_PREFIX", prefix);
    }
}

/// A sentence for each injection variable that another profiler holds.
pub fn other_tools() -> Vec<String> {
    let held = INJECTION_VARIABLES.iter().filter_map(|(variable, missed)| {
        Some(format!(
            "{variable} belongs to another tool ({}) and is left alone, so {missed} will not be \
             recorded; unset it, or run outside that tool",
            other_tool(variable)?.display()
        ))
    });
    held.collect()
}

fn other_tool(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|library| !library.is_empty() && !is_agent(library))
}

fn is_agent(library: &OsStr) -> bool {
    Path::new(library).file_name() == Some(embedded_agent::FILE_NAME.as_ref())
}

/// The agent, then whatever was preloaded before, except another copy of the agent.
fn preload(agent: &Path) -> OsString {
    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    let libraries = inherited.as_bytes().split(|byte| b" :".contains(byte));
    let mut list = agent.as_os_str().to_owned();
    for library in libraries.map(OsStr::from_bytes) {
        if !library.is_empty() && !is_agent(library) {
            list.extend([OsStr::new(":"), library]);
        }
    }
    list
}
