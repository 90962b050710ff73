//! Standby, several listeners at once, and the scripts that we ship.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Instant;

use tempfile::TempDir;

use super::shares::{CONSUMER, with_limits};
use super::tracer::PrivateAgent;
use crate::harness::{Cuda, Launch, Report, Running, counts, warplight};
use crate::sampling::{Gap, assert_close_for_a_short_run, paced};

/// Waits until `standby.c` prints this anew.
fn await_state(running: &mut Running, state: &str) {
    let before = running.printed("stdout").lines().count();
    running.wait_until(|it| {
        it.printed("stdout")
            .lines()
            .skip(before)
            .any(|line| line == state)
    });
}

#[test]
fn standby_ends_when_a_tracer_comes_and_returns_when_it_leaves() {
    for cuda in [Cuda::V13_0, Cuda::V12_9] {
        let agent = PrivateAgent::new();
        let launch = agent.load_into(Launch::program("standby")).cuda(cuda);
        let launch = launch.without("WARPLIGHT_OUTPUT").without("WARPLIGHT_MODE");
        let mut running = launch.env("SIM_TRACED_LAUNCH_NS", "10000000").start();
        (0..30).for_each(|_| await_state(&mut running, "untraced"));
        for _ in 0..2 {
            let mut tracer =
                agent.trace(r#"usdt:$1:warplight:operation { printf("<%s>\n", str(arg1)); }"#);
            let attached = Instant::now();
            // The inner range was open only while the graph was built, in standby.
            tracer.wait_for("<replay/captured>");
            println!("served on {cuda:?} after {:?}", attached.elapsed());
            await_state(&mut running, "traced");
            tracer.detach();
            // 12.9 cannot stop tracing, and would hang if we tried.
            let resting = if cuda == Cuda::V13_0 {
                "untraced"
            } else {
                "traced"
            };
            (0..15).for_each(|_| await_state(&mut running, resting));
        }
        let outcome = running.finish();
        assert!(
            outcome.status.success() && outcome.stderr.is_empty(),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_recording_a_collector_and_two_tracers_all_get_true_numbers() {
    let folder = TempDir::new().unwrap();
    let (socket, collected) = (
        folder.path().join("socket"),
        folder.path().join("collected"),
    );
    let listener = UnixListener::bind(&socket).unwrap();
    let mut file = File::create(&collected).unwrap();
    let collector = thread::spawn(move || io::copy(&mut listener.accept()?.0, &mut file));
    let agent = PrivateAgent::new();
    let (weighted, scaled) = (agent.trace_with("kernels.bt", &[]), agent.trace(CONSUMER));

    // Slow enough for a tracer of every operation to keep up on a busy machine.
    let launch = with_limits(agent.load_into(paced("bursts", 6, 2)), 2);
    let launch = launch
        .env("WARPLIGHT_COLLECTOR", &socket)
        .env("WARPLIGHT_BUDGET", "0.2");
    let outcome = launch.env("WARPLIGHT_SCALE_PROBES", "1").run_cleanly();
    let (weighted, scaled) = (weighted.detach(), scaled.detach());

    let report = outcome.report("kernel");
    assert_close_for_a_short_run(&report, &outcome);
    assert!(
        report.rows[0].columns["coverage"].as_f64() < Some(1.0),
        "{report:?}"
    );
    let times = |report: &Report| {
        let rows = report.rows.iter();
        rows.map(|row| (row.label("kernel"), row.total_ns))
            .collect()
    };
    assert_eq!(weighted.map("ns"), times(&report));
    assert_eq!(weighted.map("count"), outcome.counts("kernel"));

    collector.join().unwrap().unwrap();
    let output = warplight()
        .arg("report")
        .arg(&collected)
        .args(["--format", "json"])
        .output();
    let collected = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(times(&collected), times(&report));

    let gap = Gap::of(&scaled.map("ns"), &outcome);
    assert!(gap.share_points < 5.0, "{gap:?}");
}

#[test]
fn scaled_durations_give_the_true_total() {
    let agent = PrivateAgent::new();
    let tracer = agent.trace(CONSUMER);
    let launch = with_limits(agent.load_into(paced("bursts", 6, 5)), 5);
    let launch = launch.without("WARPLIGHT_OUTPUT");
    let outcome = launch.env("WARPLIGHT_SCALE_PROBES", "1").run_cleanly();
    let gap = Gap::of(&tracer.detach().map("ns"), &outcome);
    println!("scaled: {gap:.2?}");
    // Unscaled it would be 98% short. What is launched before the pace is known is still missed.
    assert!(gap.total_percent.abs() < 20.0, "{gap:?}");
}

#[test]
fn the_scripts_show_ranges_and_slow_operations() {
    let agent = PrivateAgent::new();
    let (ranges, slow) = (
        agent.trace_with("ranges.bt", &[]),
        agent.trace_with("slow.bt", &["2"]),
    );
    let running = agent
        .load_into(Launch::program("probed"))
        .without("WARPLIGHT_OUTPUT")
        .start();
    let line = format!("{}, GPU 2, 2 us: node in step/layer", running.child.id());
    assert!(running.finish().status.success());
    let expected = counts([
        ("step", 1634),
        ("step/io:upload", 300),
        ("step/layer", 4000),
    ]);
    assert_eq!(ranges.detach().map("ns"), expected);
    assert_eq!(slow.detach().lines("pid "), [line.clone(), line]);
}
