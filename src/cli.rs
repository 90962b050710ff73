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
    /// Show where the GPU's time went
    Report(crate::report::Args),
    /// Write a profile for another tool, or as a page to look at
    Export(crate::export::Args),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Report(args) => crate::report::run(&args),
            Command::Export(args) => crate::export::run(&args),
        }
    }
}
