//! When samples cannot be had, tracing goes on, and one line gives the cause and the remedy.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::Command;

use tempfile::tempdir;

use super::{places, sampled, samples};
use crate::harness::{Cuda, Launch, Outcome};

#[track_caller]
fn assert_says(outcome: &Outcome, parts: [&str; 2]) {
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    assert!(
        parts.iter().all(|it| outcome.stderr.contains(it)),
        "{outcome:?}"
    );
    assert!(outcome.stderr.contains(&outcome.stream().notices[0]));
}

#[track_caller]
fn assert_only_traces(launch: Launch, parts: [&str; 2]) {
    let outcome = launch.run();
    assert_says(&outcome, parts);
    assert_eq!(outcome.assert_accounted_for(), 0);
    assert_eq!(samples(&outcome, &[])["samples"], 0);
}

#[test]
fn without_permission() {
    for scenario in ["resets", "devices"] {
        let launch = sampled(scenario).env("SIM_COUNTERS_ERROR", "35");
        assert_only_traces(launch, ["may not read", "CAP_SYS_ADMIN"]);
    }
}

#[test]
fn with_an_old_cupti_or_one_that_has_only_the_core() {
    let core = sampled("steps").env("WARPLIGHT_CUPTI", Cuda::V13_0.core_cupti());
    for launch in [sampled("steps").cuda(Cuda::V11_8), core] {
        assert_only_traces(launch, ["too old", "CUDA 12.4"]);
    }
}

#[test]
fn with_the_counters_held_by_another_tool() {
    let launch = sampled("resets").env("SIM_COUNTERS_ERROR", "26");
    assert_only_traces(launch, ["GPU 0: another tool", "dcgmi profile --pause"]);
}

#[test]
fn on_a_gpu_that_cupti_cannot_sample() {
    let launch = sampled("steps").env("SIM_COUNTERS_ERROR", "27");
    assert_only_traces(launch, ["CUPTI_ERROR_NOT_SUPPORTED", "supports this GPU"]);
}

#[test]
fn with_a_full_hardware_buffer() {
    let launch = sampled("steps").env("SIM_PC_FULL_AFTER", "0");
    assert_only_traces(launch, ["buffer has filled", "PARCAGPU_PC_HW_BUFFER_MB"]);
}

#[test]
fn the_first_process_on_a_gpu_samples_it_until_it_ends() {
    let locks = tempdir().unwrap();
    let sharing = |scenario| sampled(scenario).env("TMPDIR", locks.path());
    let mut first = sharing("serves").start();
    first.wait_for_line("ready");
    let second = sharing("devices").run();
    assert_says(&second, ["GPU 0: another process", "only one on each GPU"]);
    assert_eq!(second.assert_accounted_for(), 0);
    assert_eq!(samples(&second, &[])["samples"], 4000);
    first.signal(libc::SIGKILL);
    first.finish();
    assert_eq!(
        samples(&sharing("devices").run_cleanly(), &[])["samples"],
        6000
    );
}

#[test]
fn without_a_place_for_the_lock_sampling_goes_ahead() {
    let outcome = sampled("devices").env("TMPDIR", "absent").run_cleanly();
    assert_eq!(samples(&outcome, &[])["samples"], 6000);
}

#[test]
fn any_user_may_lock_the_file_and_a_link_or_a_pipe_in_its_place_does_no_harm() {
    let locks = tempdir().unwrap();
    let run = || {
        let launch = sampled("secretive").env("TMPDIR", locks.path());
        assert_eq!(samples(&launch.run_cleanly(), &[])["samples"], 2000);
    };
    run();
    let lock = fs::read_dir(&locks).unwrap().next().unwrap().unwrap();
    assert_eq!(lock.metadata().unwrap().permissions().mode() & 0o777, 0o444);

    let (lock, target) = (lock.path(), locks.path().join("target"));
    fs::remove_file(&lock).unwrap();
    symlink(&target, &lock).unwrap();
    run();
    assert!(!target.exists());

    fs::remove_file(&lock).unwrap();
    assert!(Command::new("mkfifo").arg(lock).status().unwrap().success());
    run();
}

#[test]
fn contexts_leave_no_buffer_behind_even_if_cupti_refuses_their_configuration() {
    sampled("churns").run_cleanly();
    let outcome = sampled("churns").env("SIM_PC_PERIOD", "40").run();
    assert_says(&outcome, ["GPU 0", "SetConfigurationAttribute"]);
}

#[test]
fn a_collector_that_reads_nothing_does_not_keep_a_cubin_from_the_file() {
    let folder = tempdir().unwrap();
    let socket = folder.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let outcome = sampled("large").env("WARPLIGHT_COLLECTOR", socket).run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(places(&samples(&outcome, &[]))[0].starts_with("kernels.cu:12"));
    assert_eq!(outcome.assert_accounted_for(), 0);
}

#[test]
fn counters_taken_just_before_the_first_launch_end_cupti_and_the_program_goes_on() {
    let outcome = sampled("steps").env("SIM_COUNTERS_TAKEN_LATE", "1").run();
    assert_says(&outcome, ["tracing may have ended too", "DCGM"]);
}

#[test]
fn samples_that_the_hardware_drops_are_counted() {
    let outcome = sampled("resets").env("SIM_PC_DROPS", "7").run_cleanly();
    assert_eq!(outcome.stream().anomalies["pc_samples_dropped"], 35);
}

#[test]
fn a_wrong_setting_is_named_and_ignored() {
    for (name, value, remedy, expected) in [
        ("PARCAGPU_SAMPLING_FACTOR", "4", "from 5 to 31", Some(6000)),
        ("PARCAGPU_PC_SAMPLING_RATE", "often", "a number", Some(6000)),
        ("WARPLIGHT_PC_SAMPLING", "yes", "continuous, serial", None),
    ] {
        let outcome = sampled("devices").env(name, value).run();
        assert_says(&outcome, [name, remedy]);
        assert_eq!(samples(&outcome, &[])["samples"].as_u64(), expected);
    }
}

#[test]
fn callbacks_without_pointers_do_no_harm() {
    let outcome = sampled("resets")
        .env("SIM_NULL_POINTERS", "1")
        .run_cleanly();
    assert_eq!(outcome.assert_accounted_for(), 0);
}
