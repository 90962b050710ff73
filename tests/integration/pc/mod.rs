//! PC sampling, from the simulated CUPTI to the report. The cubins are real.

mod faults;
mod lines;
mod lives;
mod outsized;
mod reports;
mod windows;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::tempdir;

use crate::harness::synthetic::json;
use crate::harness::{Cuda, Launch, Outcome};
use crate::tools::in_repository;

/// `tests/programs/kernels.ptx`, assembled.
pub fn assemble(cuda: Cuda, options: &[&str]) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let cubin = folder.path().join("kernels.cubin");
    let mut ptxas = Command::new(cuda.ptxas());
    ptxas.arg(in_repository("tests/programs/kernels.ptx"));
    let output = ptxas.args(options).arg("-o").arg(&cubin).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::read(cubin).unwrap()
}

pub static CUBIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Another run of the tests may be reading it.
    let file = tempfile::NamedTempFile::new_in(folder).unwrap();
    fs::write(&file, assemble(Cuda::V12_9, &["-arch=sm_90", "-lineinfo"])).unwrap();
    file.persist(folder.join("kernels.cubin")).unwrap();
    folder.join("kernels.cubin")
});

/// A scenario of `tests/programs/pc.c`, with PC sampling on.
pub fn sampled(scenario: &str) -> Launch {
    with_pc_sampling("pc", scenario)
}

pub fn with_pc_sampling(program: &str, scenario: &str) -> Launch {
    let launch = Launch::program(program).arg(scenario).env("CUBIN", &*CUBIN);
    launch.env("WARPLIGHT_PC_SAMPLING", "1")
}

/// The report's `pc_sampling`.
fn samples(outcome: &Outcome, options: &[&str]) -> Value {
    json(&outcome.recording(), options)["pc_sampling"].take()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Such as `barrier 60, selected 2`.
fn stalls(owner: &Value) -> String {
    let text = |it: &Value| format!("{} {}", it["reason"].as_str().unwrap(), it["samples"]);
    let stalls: Vec<_> = items(&owner["stalls"]).map(text).collect();
    stalls.join(", ")
}

/// Of every kernel, such as `kernels.cu:12: barrier 60`.
fn places(samples: &Value) -> Vec<String> {
    let places = items(&samples["kernels"]).flat_map(|kernel| items(&kernel["places"]));
    let text = |it: &Value| format!("{}: {}", it["place"].as_str().unwrap(), stalls(it));
    places.map(text).collect()
}
