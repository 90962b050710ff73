//! The ways of installing Warplight, and the files that they give.

mod agent_file;
mod completions;
mod deployment;
mod old_systems;
mod packages;

use std::env;
use std::path::Path;

/// `PATH`, as it is once the command is installed.
fn path_with_warplight() -> String {
    let folder = Path::new(env!("CARGO_BIN_EXE_warplight")).parent().unwrap();
    format!("{}:{}", folder.display(), env::var("PATH").unwrap())
}
