//! The `warplight` command. Every reader yields the one [`model`], and every report and exporter
//! consumes only that.

mod cli;
mod collect;
mod compare;
mod completions;
mod demo;
mod doctor;
mod embedded_agent;
mod error;
mod export;
mod filter;
mod idle;
mod model;
mod names;
mod nsys_schema;
mod pc;
mod read;
mod record;
mod report;
mod symbols;
mod terminal;
mod top;
mod trial;
mod units;

use std::process::ExitCode;

use clap::Parser;

use crate::error::Error;

/// Misuse, or input that cannot be read.
const EXIT_ERROR: u8 = 2;

fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(status) => status,
        Err(Error::Stdout(cause)) if cause.kind() == std::io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::note(error);
            ExitCode::from(EXIT_ERROR)
        }
    }
}
