//! Builds the library that stands in for the agent.

use std::env;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use crate::toolchain::output_of;

/// Cargo builds examples for some test commands and not for others.
pub static PROBE: LazyLock<String> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("..");
    output_of(
        Command::new(env!("CARGO"))
            .args(["build", "--package", "warplight-stacks"])
            .args(["--example", "probe", "--target-dir"])
            .arg(&target),
    );
    let library = target.join("debug/examples/libprobe.so");
    library.canonicalize().unwrap().display().to_string()
});
