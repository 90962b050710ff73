//! Builds and runs the programs in `tests/programs`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(name)
}

/// Where a series of CPython, such as `3.12`, is installed.
pub fn python_home(series: &str) -> PathBuf {
    let tools = env::var("WARPLIGHT_TOOLS").unwrap_or_else(|_| ".tools".into());
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let home = repository.join(tools).join(format!("cpython-{series}"));
    home.canonicalize()
        .unwrap_or_else(|_| panic!("{} is missing: run scripts/install-tools", home.display()))
}

/// What a command that must succeed prints.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let errors = String::from_utf8_lossy(&output.stderr);
    let status = output.status;
    assert!(status.success(), "{command:?}: {status}\n{printed}{errors}");
    printed
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        // The kernel's list of mappings does not quote paths.
        Self(TempDir::with_prefix("stacks é ").unwrap())
    }

    /// Optimised and without frame pointers, as libraries are shipped.
    pub fn compile(&self, source: &str, output: &str, arguments: &[&str]) -> PathBuf {
        let output = self.0.path().join(output);
        output_of(
            Command::new("cc")
                .args(["-O2", "-Wall", "-Wextra", "-Werror", "-Wl,--build-id"])
                .args(["-fomit-frame-pointer", "-fno-optimize-sibling-calls"])
                .arg(program(source))
                .arg("-o")
                .arg(&output)
                .args(arguments),
        );
        output
    }
}
