//! In sample mode, windows open and close. The simulated CUPTI aborts at a switch that is not safe.

use super::{items, places, samples, with_pc_sampling};
use crate::harness::{Cuda, Launch, Loading, Outcome, Running, compile};
use crate::sampling::pauses;

const OPENED: &str = "a window of PC sampling opened";
const CLOSED: &str = "a window of PC sampling closed";

/// A scenario of `tests/programs/pc_windows.c`, with a window about each second.
fn windowed(scenario: &str) -> Launch {
    with_pc_sampling("pc_windows", scenario)
        .cuda(Cuda::V13_0)
        .env("WARPLIGHT_MODE", "sample")
        .env("WARPLIGHT_LOG", "info")
        .env("WARPLIGHT_BUDGET", "10")
        .env("WARPLIGHT_PC_WINDOW_SECONDS", "0.2")
        .env("PARCAGPU_SAMPLING_FACTOR", "16")
}

/// Waits until it has been said `more` times from now.
fn wait_for(running: &mut Running, words: &str, more: usize) {
    let said = |it: &Running| it.printed("stderr").matches(words).count();
    let before = said(running);
    running.wait_until(|it| said(it) >= before + more);
}

fn finish(running: Running) -> Outcome {
    let outcome = running.finish();
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(outcome.report("kernel").lost.dropped, 0);
    outcome
}

fn samples_of(outcome: &Outcome, kernel: &str) -> u64 {
    let all = samples(outcome, &[]);
    let found = items(&all["kernels"]).find(|it| it["kernel"] == kernel);
    found.map_or(0, |it| it["samples"].as_u64().unwrap())
}

fn assert_estimates(outcome: &Outcome, kernel: &str) {
    let (estimate, (truth, _)) = (outcome.counts("kernel")[kernel], outcome.truth()[kernel]);
    assert!(
        estimate.abs_diff(truth) < truth / 5,
        "{estimate} for {truth}"
    );
}

#[test]
fn tracing_pauses_between_windows_and_estimates_stay_true() {
    let mut running = windowed("steady").start();
    wait_for(&mut running, CLOSED, 4);
    let outcome = finish(running);
    assert!(pauses(&outcome).0 > 10, "{outcome:?}");
    assert_estimates(&outcome, "filler");
    let everything = 2000 * outcome.truth()["_Z6gatherPj"].0;
    let taken = samples_of(&outcome, "gather(unsigned int*)");
    assert!(taken < everything * 9 / 10, "{taken} of {everything}");
    let all = samples(&outcome, &[]);
    assert!(places(&all)[0].starts_with("kernels.cu:12"));
    assert_eq!(all["undescribed_samples"], 0);
    assert!(outcome.stream().notices[0].contains("taken in windows"));
}

#[test]
fn sampling_never_stops_if_so_asked_or_where_tracing_cannot_pause() {
    let launch = || windowed("long_capture");
    let asked = launch().env("WARPLIGHT_PC_WINDOW_SECONDS", "0");
    for launch in [asked, launch().cuda(Cuda::V12_9)] {
        let outcome = finish(launch.start());
        let everything = 2000 * outcome.truth()["_Z6gatherPj"].0;
        assert_eq!(samples_of(&outcome, "gather(unsigned int*)"), everything);
        assert!(!outcome.stderr.contains("tracing paused"), "{outcome:?}");
    }
}

#[test]
fn a_kernel_that_first_runs_between_windows_is_named_in_the_next() {
    let launch = windowed("late_kernel").env("WARPLIGHT_BUDGET", "0.01");
    let mut running = launch.start();
    wait_for(&mut running, CLOSED, 1);
    running.answer();
    wait_for(&mut running, CLOSED, 1);
    let outcome = finish(running);
    assert!(samples_of(&outcome, "late") > 0);
    assert_eq!(samples(&outcome, &[])["undescribed_samples"], 0);
}

#[test]
fn each_graph_of_new_kernels_gets_a_window_at_once() {
    // The next window on the schedule is minutes away.
    let launch = windowed("late_graph").env("WARPLIGHT_BUDGET", "0.01");
    let mut running = launch.start();
    wait_for(&mut running, CLOSED, 1);
    for _ in 0..2 {
        running.answer();
        wait_for(&mut running, CLOSED, 1);
    }
    let outcome = finish(running);
    assert!(samples_of(&outcome, "late") > 0 && samples_of(&outcome, "later") > 0);
    assert_eq!(samples(&outcome, &[])["undescribed_samples"], 0);
}

#[test]
fn windows_come_and_go_among_threads_that_capture_and_launch() {
    let launch = windowed("threads").env("WARPLIGHT_BUDGET", "100");
    let mut running = launch.env("WARPLIGHT_PC_WINDOW_SECONDS", "0.01").start();
    wait_for(&mut running, CLOSED, 15);
    let outcome = finish(running);
    for kernel in ["eager", "in_graph"] {
        assert_estimates(&outcome, kernel);
        assert!(samples_of(&outcome, kernel) > 0);
    }
}

#[test]
fn a_window_stays_open_behind_a_kernel_that_never_ends() {
    let outcome = windowed("persistent_kernel").run();
    assert!(
        outcome.status.success() && !outcome.stderr.contains(CLOSED),
        "{outcome:?}"
    );
    assert!(!outcome.stderr.contains("in vain"), "{outcome:?}");
    assert_eq!(samples_of(&outcome, "gather(unsigned int*)"), 3000 * 2000);
}

#[test]
fn a_window_closes_only_after_a_capture_has_ended() {
    let mut running = windowed("long_capture").start();
    running.wait_until(|it| it.printed("stderr").contains(CLOSED));
    assert_eq!(running.printed("stdout"), "captured\n");
    finish(running);
}

#[test]
fn counters_that_are_taken_between_windows_cost_only_windows() {
    let launch = windowed("counters_come_and_go").env("WARPLIGHT_BUDGET", "1");
    let mut running = launch.env("SIM_COUNTERS_ERROR", "00").start();
    wait_for(&mut running, CLOSED, 1);
    running.answer();
    wait_for(&mut running, "another tool holds", 1);
    running.answer();
    wait_for(&mut running, OPENED, 1);
    let outcome = finish(running);
    assert_eq!(outcome.stderr.matches("dcgmi profile").count(), 1);
    assert_estimates(&outcome, "filler");
}

#[test]
fn without_a_listener_there_is_only_the_first_window() {
    let launch = windowed("steady").without("WARPLIGHT_OUTPUT");
    let mut running = launch.env("WARPLIGHT_BUDGET", "100").start();
    wait_for(&mut running, CLOSED, 1);
    std::thread::sleep(std::time::Duration::from_millis(1500));
    let outcome = running.finish();
    assert!(
        outcome.status.success() && !outcome.stderr.contains(OPENED),
        "{outcome:?}"
    );
    assert_eq!(pauses(&outcome).0, 1);
}

#[test]
fn a_context_that_replaces_one_between_windows_gets_its_own() {
    let mut running = windowed("resets").env("WARPLIGHT_BUDGET", "0.01").start();
    wait_for(&mut running, CLOSED, 1);
    running.answer();
    wait_for(&mut running, CLOSED, 1);
    assert_eq!(finish(running).stderr.matches("is on for GPU 0").count(), 2);
}

/// No callback tells of the capture then, so a fence would invalidate it.
#[test]
fn no_switch_is_tried_after_cupti_has_shut_down() {
    let outcome = windowed("long_capture")
        .env("SIM_COUNTERS_TAKEN_LATE", "1")
        .run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(outcome.stderr.contains("tracing may have ended too"));
}

#[test]
fn another_profiler_sees_all_and_windows_go_on_unless_it_unsubscribes() {
    let program = compile::cupti_program("guest_linked", Cuda::V13_0);
    for (habit, goes_on) in [("staying", true), ("finalizing", false)] {
        let mut running = Launch::executable(&program)
            .arg(format!("{habit}-among-windows"))
            .cuda(Cuda::V13_0)
            .loading(Loading::Preload)
            .env("WARPLIGHT_PC_SAMPLING", "1")
            .env("WARPLIGHT_MODE", "sample")
            .env("WARPLIGHT_LOG", "info")
            .env("WARPLIGHT_BUDGET", "100")
            .env("WARPLIGHT_PC_WINDOW_SECONDS", "0.01")
            .env("SIM_PC_SWITCH_NS", "20000000")
            .start();
        wait_for(&mut running, CLOSED, 2);
        running.answer();
        running.wait_for_line("2100 kernels");
        let switches = |it: &Running| it.printed("stderr").matches("a window of").count();
        if goes_on {
            wait_for(&mut running, OPENED, 2);
        } else {
            // A switch from before may yet be reported, and none follows a guest within 2 s.
            std::thread::sleep(std::time::Duration::from_secs(1));
            let before = switches(&running);
            std::thread::sleep(std::time::Duration::from_secs(2));
            assert_eq!(switches(&running), before);
        }
        assert!(running.finish().status.success());
    }
}

#[test]
fn steps_that_are_longer_than_a_hold_get_windows() {
    let mut running = windowed("long_steps")
        .env("WARPLIGHT_BUDGET", "100")
        .start();
    wait_for(&mut running, OPENED, 1);
    finish(running);
}
