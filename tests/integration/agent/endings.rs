//! However the program ends, it ends as it would without us, and what it had finished is kept.

use std::os::unix::process::ExitStatusExt;

use warplight_proto::Damage;
use warplight_proto::v1::Ending;

use crate::harness::{Cuda, Launch, Loading, Outcome, counts};

fn ending(name: &str) -> Launch {
    Launch::program("endings").arg(name)
}

/// Lets the program end once its early work is in the recording.
fn end(launch: Launch) -> Outcome {
    let mut running = launch.start();
    running.wait_for_operations("early", 10);
    running.finish()
}

#[track_caller]
fn end_as_without_us(name: &str, loading: Loading) -> Outcome {
    let bare = ending(name).loading(Loading::Bare).run();
    assert!(bare.status.code() == Some(7) || bare.status.signal().is_some());
    let outcome = end(ending(name).loading(loading));
    assert_eq!(outcome.status, bare.status, "{name}: {outcome:?}");
    assert_eq!(outcome.stderr, "", "{name}");
    outcome
}

#[test]
fn an_orderly_exit_loses_nothing() {
    for name in ["exit", "reset", "other-thread"] {
        let outcome = end_as_without_us(name, Loading::Injection);
        assert_eq!(
            outcome.counts("range"),
            counts([("early", 10), ("late", 5)])
        );
        assert_eq!(outcome.stream().ending, Ending::Exit);
        outcome.assert_exact();
    }
}

#[test]
fn an_abrupt_end_keeps_the_earlier_work() {
    for name in ["_exit", "exec", "sigterm", "sigkill", "abort", "segfault"] {
        let outcome = end_as_without_us(name, Loading::Preload);
        assert_eq!(outcome.counts("range")["early"], 10, "{name}");
        assert_eq!(outcome.stream().ending, Ending::None, "{name}");
    }
}

#[test]
fn an_end_straight_after_the_first_launch_leaves_a_readable_recording() {
    let outcome = ending("at-once").run();
    assert_eq!(outcome.status.code(), Some(7));
    assert!(outcome.report("kernel").rows.len() <= 1);
    assert_eq!(outcome.stream().process.name, "endings");
}

#[test]
fn a_kernel_that_faults_is_counted_without_a_time() {
    let outcome = end_as_without_us("sticky-error", Loading::Injection);
    let expected = counts([("early", 10), ("late", 5), ("faulting", 1)]);
    assert_eq!(outcome.counts("range"), expected);
    assert_eq!(outcome.report("range").lost.invalid_time, 1);
}

#[test]
fn exit_while_other_threads_launch() {
    for cuda in Cuda::ALL {
        let outcome = end(ending("threads-launch").cuda(cuda));
        assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(7), ""));
        assert_eq!(outcome.counts("range")["late"], 5);
        let stream = outcome.stream();
        assert_eq!(stream.ending, Ending::Exit);
        assert_eq!(stream.damage, Damage::default());
    }
}

#[test]
fn a_flush_that_hangs_does_not_hang_the_exit() {
    let outcome = end(ending("exit").env("SIM_FORCED_FLUSH_HANGS", "1"));
    assert_eq!(outcome.status.code(), Some(7));
    assert!(outcome.stderr.contains("within 5s"), "{outcome:?}");
    assert_eq!(outcome.counts("range")["early"], 10);
    let calls = outcome.stream().calls;
    assert_eq!(calls.iter().filter(|it| it.owner.path == "late").count(), 5);
}

#[test]
fn after_a_hang_the_report_names_the_launches_that_never_finished() {
    // With the short limit the work has come back without times, and with the long one not at all.
    for (stall_seconds, operations) in [("1000", 10), ("0.1", 14)] {
        let launch = ending("hang").env("WARPLIGHT_STALL_SECONDS", stall_seconds);
        let mut running = launch.start();
        running.wait_for_operations("early", 10);
        running.answer();
        running.wait_for_streams(|streams| {
            let stream = &streams[0];
            stream.calls.len() == 15 && stream.operations.len() == operations
        });
        running.signal(libc::SIGKILL);
        let launches = running.finish().report("range").unfinished.launches;
        let launches = launches.iter().map(|it| (it.range.join("/"), it.count));
        let expected = [("step/stuck".into(), 1), ("step/queued".into(), 3)];
        assert_eq!(launches.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn an_endless_kernel_does_not_hold_back_the_records_around_it() {
    for cuda in Cuda::ALL {
        let launch = ending("endless-kernel").cuda(cuda);
        let mut running = launch.env("WARPLIGHT_STALL_SECONDS", "0.3").start();
        running.wait_for_operations("beside", 10);
        running.signal(libc::SIGKILL);
        let outcome = running.finish();
        assert_eq!(outcome.report("range").lost.invalid_time, 1);
        assert!(outcome.stream().anomalies["forced_flushes"] >= 1);
    }
}
