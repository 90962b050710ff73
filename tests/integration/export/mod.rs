//! `warplight export`. Each format is opened in the program that it is meant for.

mod file;
mod page;
mod pc;
mod read_back;
pub mod scene;
mod stacks;
mod timeline;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::harness::synthetic::Writer;
use crate::harness::warplight;
use crate::tools::{in_repository, tool};

const FORMATS: [&str; 5] = ["folded", "pprof", "perfetto", "chrome", "html"];

/// An export, alone in a folder.
struct Exported {
    folder: TempDir,
    path: PathBuf,
    stderr: String,
}

fn export_command(input: &Path, format: &str, output: &Path) -> Command {
    let mut command = warplight();
    command.arg("export").arg(input);
    command.args(["--format", format, "-o"]).arg(output);
    command
}

#[track_caller]
fn export_file(input: &Path, format: &str, options: &[&str]) -> Exported {
    let folder = tempdir().unwrap();
    let extension = if format == "chrome" { "json" } else { format };
    let path = folder.path().join("out").with_extension(extension);
    let output = export_command(input, format, &path).args(options).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    Exported {
        folder,
        path,
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
fn export(processes: impl IntoIterator<Item = Writer>, format: &str, options: &[&str]) -> Exported {
    let recording = tempdir().unwrap();
    for mut process in processes {
        process.save(recording.path());
    }
    export_file(recording.path(), format, options)
}

/// What nsys recorded of `tests/gpu/reference.cu` on a real GPU.
fn real_profile() -> PathBuf {
    in_repository("tests/fixtures/nsys/reference.sqlite")
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|cause| panic!("{cause}: run scripts/install-tools"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {stderr}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&stdout_of(command)).unwrap()
}

/// One of the scripts in `tests/viewers/`.
fn node(script: &str) -> Command {
    // The same recipe installs node and Chromium.
    tool(".installed/viewers");
    let mut command = Command::new("node");
    command.arg(in_repository("tests/viewers").join(script));
    command
}
