//! `report --by rank` on simulated jobs, in which every rank waits for the slowest.

use serde_json::json as value;
use tempfile::TempDir;

use crate::harness::synthetic::{Work, Writer, json, kernel, report};

const STEPS: u64 = 40;
const STEP_NS: u64 = 2_000_000;

/// Durations vary by `noise` either way. A rank's collective takes up the rest of each step.
fn add_job(folder: &TempDir, job: &str, speeds: &[f64], noise: f64, weight: Option<u32>) {
    let mut random = 0x2545_f491_4f6c_dd1d_u64;
    let first_pid = folder.path().read_dir().unwrap().count() as u32 + 1;
    for (rank, speed) in (0..).zip(speeds) {
        let mut writer = Writer::new(first_pid + rank);
        writer.process.rank = Some(rank);
        writer.process.labels.insert("job".into(), job.into());
        for step in 0..STEPS {
            let mut add = |name, duration_ns| {
                writer.add(Work {
                    sampled: weight.map(|weight| (weight, step as u32)),
                    ..kernel("step", name, duration_ns)
                });
                duration_ns
            };
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            let factor = speed * (1.0 + noise * ((random >> 40) as f64 / f64::from(1 << 23) - 1.0));
            let compute =
                add("gemm", (700e3 * factor) as u64) + add("norm", (200e3 * factor) as u64);
            add("ncclDevKernel_AllReduce_Sum_f32", STEP_NS - compute);
        }
        if rank == 0 {
            writer.add(kernel("checkpoint", "only_on_rank_0", 9_000_000));
        }
        writer.save(folder.path());
    }
}

fn job(speeds: &[f64], noise: f64, weight: Option<u32>) -> TempDir {
    let folder = TempDir::new().unwrap();
    add_job(&folder, "a", speeds, noise, weight);
    folder
}

fn slow_ranks(folder: &TempDir) -> serde_json::Value {
    json(folder.path(), &["--by", "rank"])["jobs"][0]["slow_ranks"].clone()
}

#[test]
fn one_of_64_ranks_that_is_a_tenth_slower_is_named() {
    let mut speeds = [1.0; 64];
    speeds[37] = 1.1;
    for weight in [None, Some(50)] {
        let folder = job(&speeds, 0.05, weight);
        assert_eq!(slow_ranks(&folder), value!([37]));
        let table = report(folder.path(), &["--by", "rank"]).stdout;
        assert!(table.contains("Rank 37 of job a is slow"), "{table}");
        assert!(table.contains("most of all gemm"), "{table}");
    }
}

#[test]
fn equal_ranks_name_none() {
    for (noise, weight) in [(0.0, None), (0.05, None), (0.9, Some(50))] {
        let folder = job(&[1.0; 64], noise, weight);
        assert_eq!(slow_ranks(&folder), value!([]));
        let table = report(folder.path(), &["--by", "rank"]).stdout;
        assert!(table.contains("None of the 64 ranks"), "{table}");
    }
}

#[test]
fn a_difference_within_the_sampling_error_names_none() {
    assert_eq!(slow_ranks(&job(&[1.0, 1.1], 0.9, Some(50))), value!([]));
}

#[test]
fn waiting_is_kept_apart_from_compute() {
    let report = json(job(&[1.0, 1.0, 1.5], 0.0, None).path(), &["--by", "rank"]);
    let of = |rank: usize| {
        let fields = ["compute_ns", "collective_ns", "waiting_ns"];
        fields.map(|it| report["jobs"][0]["ranks"][rank][it].as_u64().unwrap() / STEPS)
    };
    assert_eq!(of(1), [900_000, 1_100_000, 450_000]);
    assert_eq!(of(2), [1_350_000, 650_000, 0]);
    assert_eq!(report["jobs"][0]["ranks"][2]["slowdown"], 0.5);
}

#[test]
fn jobs_are_compared_each_within_itself() {
    let folder = job(&[1.0, 1.2], 0.0, None);
    add_job(&folder, "b", &[2.0, 2.0], 0.0, None);
    let jobs = &json(folder.path(), &["--by", "rank"])["jobs"];
    assert_eq!(jobs[0]["slow_ranks"], value!([1]));
    assert_eq!(jobs[1]["slow_ranks"], value!([]));
}
