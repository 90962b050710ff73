//! `cargo bench --bench report`: the time and memory of `report` on 10 million operations, beside
//! those of `nsys stats` on the same work. It needs 2 GB of disk, and fails if a target is missed.

mod cost;
mod recording;
mod tables;
#[expect(dead_code, reason = "only nsys is needed here")]
#[path = "../../integration/tools.rs"]
mod tools;

use std::path::Path;
use std::process::{Command, ExitCode};

use cost::Cost;
use serde_json::Value;

const SIZES: [u64; 3] = [1_000_000, 3_000_000, 10_000_000];
const RUNS: usize = 3;

/// A recording, and the number and total duration of its operations.
struct Work<'a> {
    path: &'a Path,
    truth: (u64, u64),
}

fn main() -> ExitCode {
    Cost::of(Command::new(tools::in_repository("scripts/install-tools")).arg("nsys"));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = &folder.path().join("run.warplight");
    println!("| Command | Operations | Wall | CPU | Peak memory |\n|---|---|---|---|---|");
    let [(_, small), _, (work, large)] = SIZES.map(|operations| {
        let truth = (operations, recording::write(path, operations).unwrap());
        let work = Work { path, truth };
        let cost = work.report("kernel");
        (work, cost)
    });
    work.report("range,kernel");
    let nsys = work.nsys_stats();

    // `report` has one thread, so its CPU time is its wall time on a machine with nothing else to do.
    let growth = (SIZES[2] / SIZES[0]) as f64;
    let slowdown = large.cpu_seconds / small.cpu_seconds / growth;
    let speedup = nsys.cpu_seconds / large.cpu_seconds;
    let extra_mib = large.peak_mib - small.peak_mib;
    let targets = [
        ("Seconds of CPU", large.cpu_seconds, 0.0..=5.0),
        ("MiB", large.peak_mib, 0.0..=256.0),
        ("Times as fast as nsys stats", speedup, 10.0..=f64::INFINITY),
        (
            "CPU time per operation, largest over smallest",
            slowdown,
            0.0..=1.5,
        ),
        (
            "MiB, largest less smallest",
            extra_mib,
            f64::NEG_INFINITY..=4.0,
        ),
    ];
    println!();
    let mut missed = false;
    for (name, value, target) in targets {
        let met = target.contains(&value);
        let outcome = if met { "met" } else { "MISSED" };
        println!("{name}: {value:.2} (target {target:?}, {outcome})");
        missed |= !met;
    }
    ExitCode::from(u8::from(missed))
}

fn warplight(subcommand: &str, input: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warplight"));
    command.arg(subcommand).arg(input);
    command
}

impl Work<'_> {
    fn report(&self, keys: &str) -> Cost {
        let mut command = warplight("report", self.path);
        let cost = Cost::median_of(RUNS, command.args(["--by", keys, "--format", "json"]));
        let report: Value = serde_json::from_str(&cost.stdout).unwrap();
        let rows = report["rows"].as_array().unwrap();
        let sum = |field| rows.iter().map(|row| row[field].as_u64().unwrap()).sum();
        assert_eq!((sum("count"), sum("total_ns")), self.truth);
        println!("| `report --by {keys}` | {} | {cost} |", self.truth.0);
        cost
    }

    /// nsys is given a finished export, so the time to make one is not counted against it.
    fn nsys_stats(&self) -> Cost {
        let export = self.path.with_extension("sqlite");
        let options = ["--format", "nsys-sqlite", "-o"];
        let cost = Cost::of(warplight("export", self.path).args(options).arg(&export));
        println!(
            "| `export --format nsys-sqlite` | {} | {cost} |",
            self.truth.0
        );

        let options = ["stats", "-q", "-f", "csv", "-r", "cuda_gpu_kern_sum"];
        let cost = Cost::of(Command::new(tools::nsys()).args(options).arg(&export));
        let mut table = csv::Reader::from_reader(cost.stdout.as_bytes());
        let rows: Vec<_> = table.records().map(Result::unwrap).collect();
        let sum = |at: usize| rows.iter().map(|row| row[at].parse::<u64>().unwrap()).sum();
        assert_eq!((sum(2), sum(1)), self.truth);
        println!(
            "| `nsys stats -r cuda_gpu_kern_sum` | {} | {cost} |",
            self.truth.0
        );
        cost
    }
}
