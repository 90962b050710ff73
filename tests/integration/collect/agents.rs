//! The real agent, on the simulated CUDA, streaming to a collector.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json as value};
use tempfile::TempDir;

use super::collector::{Collector, eventually};
use crate::harness::synthetic::{columns, json};
use crate::harness::{Launch, Running};
use crate::tools::{in_repository, tool};

fn streaming(program: &str, socket: &Path) -> Launch {
    Launch::program(program).env("WARPLIGHT_COLLECTOR", socket)
}

/// Returns once the program's own recording has the 100 further kernels.
fn request(program: &mut Running, total: u64) {
    program
        .child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"x")
        .unwrap();
    program.wait_until(|it| it.printed("stdout").lines().count() as u64 * 100 == total);
    program.wait_until(|it| {
        let report = crate::harness::synthetic::report(&it.recording(), &[]);
        report.stdout.contains(&format!("{total} GPU operations"))
    });
}

#[test]
fn the_collectors_recording_equals_the_agents_own() {
    let mut collector = Collector::start(&[]);
    let outcome = streaming("launch_loop", &collector.socket())
        .arg("20000")
        .arg("2")
        .run_cleanly();
    assert_eq!(collector.stop(), Some(0));
    let by = ["--by", "range,kernel,device"];
    let (ours, theirs) = (
        json(&collector.recording(), &by),
        json(&outcome.recording(), &by),
    );
    assert_eq!(ours["total"]["count"], 40000);
    assert_eq!(ours, theirs);
    assert!(!collector.socket().exists());
}

#[test]
fn a_program_outlives_its_collectors_and_the_gaps_are_counted() {
    let folder = Arc::new(TempDir::new().unwrap());
    let mut program = streaming("on_request", &folder.path().join("socket")).start();
    let await_agent = |collector: &Collector| {
        eventually(|| (collector.metric("warplight_agents") == 1.0).then_some(()));
    };
    request(&mut program, 100);

    let first = Collector::start_in(Arc::clone(&folder), &[]);
    await_agent(&first);
    request(&mut program, 200);
    eventually(|| (first.metric("warplight_seen_operations_total") >= 100.0).then_some(()));
    // Dropping it is SIGKILL, which leaves the socket's file behind.
    drop(first);
    request(&mut program, 300);

    let mut second = Collector::start_in(folder, &[]);
    await_agent(&second);
    request(&mut program, 400);
    let outcome = program.finish();
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(
        outcome.stderr.matches("cannot reach the collector").count(),
        1
    );
    second.stop();

    let report = json(&second.recording(), &["--by", "range,kernel"]);
    let rows = columns(&report, &["range", "kernel"]);
    assert_eq!(rows, value!([[["request"], "served"]]));
    let [kept, dropped] =
        [&report["total"]["count"], &report["lost"]["dropped"]].map(|it| it.as_u64().unwrap());
    assert!(kept >= 200 && dropped >= 100, "{report}");
    assert_eq!(kept + dropped, 400);
    assert_eq!(report["processes"].as_array().unwrap().len(), 1);
}

#[test]
fn an_idle_program_reconnects_before_it_has_anything_to_lose() {
    let first = Collector::start(&[]);
    let mut program = streaming("on_request", &first.socket()).start();
    request(&mut program, 100);
    eventually(|| (first.metric("warplight_seen_operations_total") == 100.0).then_some(()));
    let folder = Arc::clone(&first.folder);
    drop(first);

    let mut second = Collector::start_in(folder, &[]);
    eventually(|| (second.metric("warplight_agents") == 1.0).then_some(()));
    request(&mut program, 200);
    program.finish();
    second.stop();
    let report = json(&second.recording(), &[]);
    assert_eq!(
        [&report["total"]["count"], &report["lost"]["dropped"]],
        [200, 0]
    );
}

#[test]
fn a_frozen_collector_does_not_stall_a_program() {
    let collector = Collector::start(&[]);
    collector.signal(libc::SIGSTOP);
    let outcome = streaming("launch_loop", &collector.socket())
        .arg("100000")
        .run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(outcome.stdout, "done\n");
}

#[test]
fn labels_come_from_the_scheduler_and_the_user() {
    let launch = Launch::program("launch_loop").arg("1");
    let launch = launch
        .env("SLURM_JOB_ID", "81")
        .env("SLURM_PROCID", "5")
        .env("POD_NAME", "web-0");
    let launch = launch.env("OTEL_SERVICE_NAME", "found");
    let outcome = launch
        .env("WARPLIGHT_LABELS", "team=a=b, service=mine,oops")
        .run();
    assert!(
        outcome.stderr.contains("WARPLIGHT_LABELS has \"oops\""),
        "{outcome:?}"
    );
    let process = &json(&outcome.recording(), &[])["processes"][0];
    assert_eq!(process["rank"], 5);
    let labels = ["job", "pod", "service", "team"].map(|name| &process["labels"][name]);
    assert_eq!(labels, ["81", "web-0", "mine", "a=b"]);
}

#[test]
fn the_python_example_agrees_with_the_report() {
    let outcome = Launch::program("launch_loop").arg("30000").run_cleanly();
    let files = outcome
        .recording()
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path());
    let mut python = Command::new(tool("protobuf/bin/python"));
    let output = python
        .arg(in_repository("examples/kernel_times.py"))
        .args(files)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let rows = value!({"rows": rows.map(Result::unwrap).collect::<Vec<_>>()});
    let fields = ["kernel", "count", "total_ns"];
    assert_eq!(rows["rows"].as_array().unwrap().len(), 8);
    assert_eq!(
        columns(&rows, &fields),
        columns(&json(&outcome.recording(), &[]), &fields)
    );
}

#[test]
fn pc_samples_and_their_cubin_reach_the_collectors_recording() {
    let mut collector = Collector::start(&[]);
    let launch = crate::pc::sampled("large").without("WARPLIGHT_OUTPUT");
    let _outcome = launch
        .env("WARPLIGHT_COLLECTOR", collector.socket())
        .run_cleanly();
    assert_eq!(collector.stop(), Some(0));
    let samples = &json(&collector.recording(), &[])["pc_sampling"];
    assert_eq!(samples["samples"], 2000);
    assert_eq!(samples["kernels"][0]["places"][0]["place"], "kernels.cu:12");
}
