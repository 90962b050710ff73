//! The table of subcommands. Each one keeps its arguments beside its code.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::Result;

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a built-in workload, or with no GPU show a recording of it
    Demo(crate::demo::Args),
    /// Run a program and record what it does on the GPU
    Record(crate::record::Args),
    /// Show where the GPU's time went
    Report(crate::report::Args),
    /// Write a profile for another tool, or as a page to look at
    Export(crate::export::Args),
    /// Show what changed between two profiles; exit 1 if a kernel did
    Compare(crate::compare::Args),
    /// Take this machine's agents' streams, keep them, and feed Pyroscope, Parca or OTLP
    Collect(Box<crate::collect::Args>),
    /// Watch a collector's processes, ranges and kernels
    Top(crate::top::Args),
    /// Check that this machine can be profiled, and explain an empty profile
    Doctor,
    /// Print the path of the agent library, for LD_PRELOAD
    AgentPath,
    /// Print a completion script for a shell
    Completions(crate::completions::Args),
    #[command(hide = true)]
    DemoWorkload(crate::trial::workload::Args),
    #[command(hide = true)]
    DoctorProbe(crate::trial::probe::Args),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Demo(args) => crate::demo::run(&args),
            Command::Record(args) => crate::record::run(&args),
            Command::Report(args) => crate::report::run(&args),
            Command::Export(args) => crate::export::run(&args),
            Command::Compare(args) => crate::compare::run(&args),
            Command::Collect(args) => crate::collect::run(&args),
            Command::Top(args) => crate::top::run(&args),
            Command::Doctor => crate::doctor::run(),
            Command::AgentPath => crate::embedded_agent::print_path(),
            Command::Completions(args) => crate::completions::run(&args),
            Command::DemoWorkload(args) => crate::trial::workload::run(&args),
            Command::DoctorProbe(args) => crate::trial::probe::run(&args),
        }
    }
}
