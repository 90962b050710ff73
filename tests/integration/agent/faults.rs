//! A failing disk, a starved worker, a failing CUPTI and a fault of our own.

use std::fs;

use crate::harness::{Cuda, Launch, Loading, Outcome, Running};

/// Less than a leak of one record for each kernel in the second half of a flood.
const MAX_GROWTH_KIB: i64 = 40_000;

fn fault(name: &str) -> Launch {
    let launch = Launch::program("faults").arg(name);
    launch.env("SIM_VIRTUAL_TIME", "1").env("SIM_LATE_NS", "0")
}

/// Ends the program once the work after the fault is being recorded.
#[track_caller]
fn recover(launch: Launch) -> Outcome {
    let mut running = launch.start();
    running.wait_until(|running| is_in_recording(running, b"tick"));
    let outcome = running.finish();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(outcome.assert_accounted_for() > 0);
    outcome
}

/// Much quicker than decoding a large recording.
fn is_in_recording(running: &Running, name: &[u8]) -> bool {
    std::thread::sleep(std::time::Duration::from_millis(300));
    let files = fs::read_dir(running.recording()).into_iter().flatten();
    files
        .filter_map(|file| fs::read(file.unwrap().path()).ok())
        .any(|bytes| bytes.windows(name.len()).rev().any(|it| it == name))
}

#[track_caller]
fn assert_flat_memory(outcome: &Outcome) {
    let growth: i64 = outcome.stdout.lines().last().unwrap().parse().unwrap();
    assert!(growth < MAX_GROWTH_KIB, "{growth} KiB");
}

#[test]
fn a_full_disk_costs_counted_drops_until_there_is_room() {
    let outcome = recover(fault("disk-fills"));
    assert_eq!(outcome.stderr.matches("cannot write").count(), 1);
    assert!(outcome.stream().damage.skipped_bytes > 0);
}

/// Standard error is on that disk too, and our message must not raise SIGXFSZ.
#[test]
fn a_disk_that_starts_full_is_used_once_there_is_room() {
    let outcome = recover(fault("disk-starts-full"));
    assert_eq!(outcome.stream().process.name, "faults");
}

#[test]
fn a_stalled_disk_costs_counted_drops() {
    assert_flat_memory(&recover(fault("disk-stalls")));
}

#[test]
fn a_stalled_disk_does_not_hang_the_exit() {
    let outcome = fault("disk-stalls-for-good").run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(outcome.stderr.contains("within 2s"), "{outcome:?}");
}

#[test]
fn an_exhausted_buffer_pool_costs_counted_drops_on_old_and_new_cupti() {
    for cuda in [Cuda::V11_8, Cuda::V13_0] {
        let outcome = recover(fault("worker-stalls").cuda(cuda));
        assert_flat_memory(&outcome);
        assert_eq!(outcome.report("range").lost.unattributed, 0);
    }
}

#[test]
fn the_memory_that_a_burst_took_is_given_back() {
    assert!(fault("burst").run_cleanly().assert_accounted_for() > 0);
}

#[test]
fn a_panic_turns_off_the_agent_and_nothing_else() {
    for (name, cuda) in [("worker-panics", Cuda::V11_8), ("hook-panics", Cuda::V13_0)] {
        let mut running = fault(name).cuda(cuda).start();
        running.wait_for_operations("early", 10);
        let outcome = running.finish();
        assert!(outcome.status.success(), "{outcome:?}");
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
        assert!(outcome.stderr.contains("internal fault"), "{outcome:?}");
        assert_flat_memory(&outcome);
        let counts = outcome.counts("range");
        assert_eq!(counts["early"], 10);
        assert!(counts.get("flood").is_none_or(|&count| count < 500_000));
    }
}

#[test]
fn silence_and_invalid_times_are_reported_once() {
    let faults = [
        (
            "SIM_SILENT_AFTER",
            "50",
            Loading::Injection,
            "no records",
            "LD_PRELOAD",
        ),
        (
            "SIM_ZERO_TIME_EVERY",
            "1",
            Loading::Preload,
            "no valid times",
            "afresh",
        ),
    ];
    let started = faults.map(|(variable, value, loading, fault, remedy)| {
        let launch = Launch::program("silenced").arg("launch").loading(loading);
        (launch.env(variable, value).start(), fault, remedy)
    });
    for (mut running, fault, remedy) in started {
        running.wait_until(|running| running.printed("stderr").contains(fault));
        let outcome = running.finish();
        assert!(outcome.status.success() && outcome.stderr.contains(remedy));
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
        assert!(outcome.stream().anomalies["periods_without_records"] >= 1);
    }
}

#[test]
fn tracing_that_was_turned_off_behind_our_back_is_turned_on_again() {
    let launch = Launch::program("silenced").arg("behind-our-back");
    let mut running = launch.loading(Loading::Preload).start();
    running.wait_for_operations("step", 100);
    let outcome = running.finish();
    assert!(outcome.stderr.contains("no records"), "{outcome:?}");
    assert_eq!(outcome.counts("range")["early"], 10);
}
