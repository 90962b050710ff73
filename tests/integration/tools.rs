//! Finds the outside programs that `scripts/install-tools` installs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in this repository.
pub fn in_repository(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A file or folder under the tools folder. A test whose tool is missing fails; it never skips.
pub fn tool(relative: &str) -> PathBuf {
    let folder = env::var("WARPLIGHT_TOOLS").unwrap_or_else(|_| ".tools".into());
    let path = in_repository(&folder).join(relative);
    assert!(
        path.exists(),
        "{} is missing: run scripts/install-tools",
        path.display()
    );
    path
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output();
    let output =
        output.unwrap_or_else(|cause| panic!("{command:?}: {cause}: run scripts/install-tools"));
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}:\n{printed}{errors}");
    printed.into()
}

pub fn nsys() -> PathBuf {
    tool("nsight/nsight-compute-2025.3.1/host/target-linux-x64/nsys")
}

/// A Python interpreter that can import `nvtx`.
pub fn python() -> PathBuf {
    tool("python/bin/python")
}

/// The folder that holds `nvtx3/`.
pub fn nvtx_headers() -> PathBuf {
    tool("nvidia/nvtx-x86_64/nvidia/cu13/include")
}
