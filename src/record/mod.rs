//! `warplight record`: runs a program with the agent loaded.

mod child;
mod directory;
pub mod environment;
pub mod mode;
mod summary;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::error::Result;
use crate::{embedded_agent, symbols, terminal};
pub use directory::Directory;
use environment::Settings;

/// As in a shell.
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// The directory to record into [default: warplight-1, warplight-2, ...]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let agent = embedded_agent::extract()?;
    let directory = Directory::claim(args.output.as_deref())?;
    let program = &args.command[0];
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    let obstacles = environment::apply(&mut command, &agent, directory.path(), &args.settings);
    let overridden = mode::overridden(args.settings.mode);
    obstacles.iter().chain(&overridden).for_each(terminal::note);

    let status = match child::run(&mut command) {
        Ok(status) => status,
        Err(cause) => {
            terminal::note(format_args!("cannot run {}: {cause}", program.display()));
            directory.remove_if_unused();
            return Ok(ExitCode::from(match cause.kind() {
                ErrorKind::NotFound => EXIT_NOT_FOUND,
                _ => EXIT_CANNOT_RUN,
            }));
        }
    };
    if directory.holds_recording() {
        if args.settings.stacks || std::env::var_os("WARPLIGHT_STACKS").is_some() {
            symbols::append_to_recording(directory.path()).unwrap_or_else(terminal::note);
        }
        // The program's status matters more than our summary of it.
        summary::print(directory.path()).unwrap_or_else(terminal::note);
    } else {
        terminal::note(summary::NOTHING_RECORDED);
        if args.output.is_none() {
            directory.remove_if_unused();
        }
    }
    Ok(child::pass_on(status))
}
