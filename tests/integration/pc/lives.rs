//! Modules, contexts, processes and files come and go while samples are on their way.

use std::fs;

use super::{CUBIN, places, sampled, samples};
use crate::harness::{Cuda, Launch, Loading, compile, counts};

#[test]
fn each_cubin_with_samples_is_kept_once_though_it_is_unloaded() {
    let outcome = sampled("unloads").run_cleanly();
    let expected = [
        "kernels.cu:12: long_scoreboard 5400",
        "lernels.cu:12: long_scoreboard 5400",
        "kernels.cu:13: selected 600",
        "lernels.cu:13: selected 600",
    ];
    assert_eq!(places(&samples(&outcome, &[])), expected);
    let cubins = outcome.stream().cubins;
    assert_eq!(cubins.len(), 2);
    assert!(
        cubins
            .iter()
            .any(|it| it.data == fs::read(&*CUBIN).unwrap())
    );
}

#[test]
fn a_destroyed_context_gives_its_last_samples_and_the_next_is_sampled() {
    let outcome = sampled("resets").run_cleanly();
    let expected = [
        "kernels.cu:12: long_scoreboard 9000",
        "kernels.cu:13: selected 1000",
    ];
    assert_eq!(places(&samples(&outcome, &[])), expected);
    assert_eq!(outcome.assert_accounted_for(), 0);
}

#[test]
fn a_forked_child_takes_no_samples_and_does_not_hold_the_gpu() {
    assert_eq!(
        samples(&sampled("forks").run_cleanly(), &[])["samples"],
        4000
    );
}

#[test]
fn a_program_exits_while_its_threads_launch() {
    let outcome = sampled("exits").run_cleanly();
    assert!(places(&samples(&outcome, &[]))[0].starts_with("kernels.cu:12"));
}

#[test]
fn a_cubin_larger_than_a_frame_arrives_and_costs_no_operation() {
    let outcome = sampled("large").run_cleanly();
    assert!(places(&samples(&outcome, &[]))[0].starts_with("kernels.cu:12"));
    assert_eq!(outcome.assert_accounted_for(), 0);
}

#[test]
fn past_either_cap_samples_show_offsets_and_a_notice_says_why() {
    for (mib, cause) in [("10", "fits in memory"), ("40", "fits in the recording")] {
        let outcome = sampled("large")
            .env("WARPLIGHT_PC_CUBIN_MIB", mib)
            .run_cleanly();
        let samples = samples(&outcome, &[]);
        assert_eq!(
            places(&samples),
            ["+0x50: long_scoreboard 1800", "+0x80: selected 200"]
        );
        assert_eq!(samples["kernels"][0]["places"][0]["offset"], 0x50);
        let stream = outcome.stream();
        assert!(stream.cubins.is_empty());
        assert!(
            matches!(&stream.notices[..], [it] if it.contains(cause)),
            "{stream:?}"
        );
    }
}

#[test]
fn a_cubin_comes_again_when_the_file_that_held_it_may_be_deleted() {
    // Room for several full frames: one that passes the cap would delete every file before it.
    let outcome = sampled("rotates")
        .env("WARPLIGHT_MAX_MIB", "2")
        .run_cleanly();
    let streams = outcome.streams();
    let is_rotated = |name: &str| name.rsplit('-').next().unwrap().contains('_');
    assert!(
        streams
            .iter()
            .all(|it| is_rotated(it.file.to_str().unwrap()))
    );
    assert!(places(&samples(&outcome, &[]))[0].starts_with("kernels.cu:12"));
}

/// CUPTI would refuse to trace kernels again, for us and for the other profiler alike.
#[test]
fn another_profiler_sees_what_it_would_see_alone_and_tracing_resumes() {
    let program = compile::cupti_program("guest_linked", Cuda::V13_0);
    let guest = |habit, loading| Launch::executable(&program).arg(habit).loading(loading);
    for habit in ["subscribing", "finalizing"] {
        let alone = guest(habit, Loading::Bare).run_cleanly();
        let shared = || {
            let launch = guest(habit, Loading::Preload).env("WARPLIGHT_PC_SAMPLING", "1");
            launch.env("PARCAGPU_SAMPLING_FACTOR", "5")
        };
        let in_standby = shared().without("WARPLIGHT_OUTPUT").run_cleanly();
        assert_eq!(in_standby.stdout, alone.stdout);
        let outcome = shared().run_cleanly();
        assert_eq!(outcome.stdout, alone.stdout);
        let ours = counts([("before", 10), ("between", 20), ("after", 30)]);
        assert_eq!(outcome.counts("range"), ours);
        // Its 200 kernels are missing from our operations, and not from our samples.
        assert_eq!(samples(&outcome, &[])["samples"], 260 * 1000 * 128 / 32);
    }
}
