//! `warplight demo` and `warplight doctor`, on the simulated GPU and without one.

use std::fs;

use tempfile::tempdir;

use crate::harness::{Launch, Loading, Outcome, agent_path, compile, counts};

fn on_simulated_gpu(arguments: &[&str]) -> Launch {
    let launch = Launch::executable(env!("CARGO_BIN_EXE_warplight")).loading(Loading::Bare);
    let launch = launch.env("LD_LIBRARY_PATH", compile::driver().parent().unwrap());
    arguments.iter().fold(launch, Launch::arg)
}

#[track_caller]
fn assert_diagnoses(outcome: &Outcome, cause: &str) {
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    let mut problems = outcome
        .stdout
        .lines()
        .filter(|it| it.starts_with("PROBLEM"));
    assert!(problems.any(|line| line.contains(cause)), "{outcome:?}");
}

#[test]
fn demo_profiles_its_workload_by_range_and_kernel() {
    let outcome = on_simulated_gpu(&["demo", "-o", "recording"]).run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(outcome.stderr.contains("on Simulated GPU"), "{outcome:?}");
    assert!(outcome.stdout.contains("attention(float*, unsigned int)"));
    assert_eq!(
        outcome.counts("range"),
        counts([
            ("step/load batch", 50),
            ("step/forward/layer 0", 200),
            ("step/forward/layer 1", 200),
            ("step/optimizer", 100),
        ])
    );
}

#[test]
fn demo_without_a_gpu_says_so_and_reports_the_shipped_recording() {
    let launch = on_simulated_gpu(&["demo", "-o", "recording"]);
    let outcome = launch.env("SIM_VISIBLE_DEVICES", "0").run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(outcome.stderr.contains("no GPU can be"), "{outcome:?}");
    assert!(outcome.stdout.contains("550 GPU operations"), "{outcome:?}");
    assert_eq!(outcome.stream().process.devices[0].name, "NVIDIA H200");
}

#[test]
fn doctor_warns_that_injection_alone_blinds_other_profilers() {
    let launch = on_simulated_gpu(&["doctor"]).env("CUDA_INJECTION64_PATH", agent_path());
    assert!(launch.run().stdout.contains("torch.profiler"));
    assert!(
        !on_simulated_gpu(&["doctor"])
            .run()
            .stdout
            .contains("torch.profiler")
    );
}

#[test]
fn doctor_records_launches_on_a_healthy_machine() {
    let outcome = on_simulated_gpu(&["doctor"]).run();
    assert!(outcome.status.success(), "{outcome:?}");
    for fact in [
        "for CUDA up to 13.0",
        "3: Simulated GPU (compute capability 9.0)",
        "libcupti.so.13",
        "read them back, with CUPTI API version 130001",
        "paused between windows",
        "ok       counters  PC sampling took",
    ] {
        assert!(outcome.stdout.contains(fact), "{fact} in {outcome:?}");
    }
}

#[test]
fn doctor_notes_an_old_cupti_and_a_setting_that_the_agent_ignores() {
    let launch = on_simulated_gpu(&["doctor"]).cuda(compile::Cuda::V12_9);
    let launch = launch.env("WARPLIGHT_MODE", "Trace ");
    let outcome = launch.env("WARPLIGHT_BUDGET", "lots").run();
    assert!(outcome.status.success(), "{outcome:?}");
    for fact in ["traces throughout", "host memory", "\"lots\" is not valid"] {
        assert!(outcome.stdout.contains(fact), "{fact} in {outcome:?}");
    }
}

#[test]
fn doctor_notes_why_pc_sampling_would_be_off_and_still_finds_the_machine_ready() {
    let outcome = on_simulated_gpu(&["doctor"])
        .env("SIM_COUNTERS_ERROR", "35")
        .run();
    assert!(outcome.status.success(), "{outcome:?}");
    let note = "note     counters  PC sampling is off: this user may not";
    assert!(outcome.stdout.contains(note), "{outcome:?}");
}

#[test]
fn doctor_says_why_a_profile_would_be_empty() {
    for (variable, value, cause) in [
        ("SIM_VISIBLE_DEVICES", "0", "sees no GPU"),
        ("CUDA_INJECTION64_PATH", "/opt/other.so", "another tool"),
        ("WARPLIGHT_MODE", "OFF", "turned off; unset it"),
        ("WARPLIGHT_MODE", "fast", "must be sample, trace or off"),
        ("WARPLIGHT_OUTPUT", "/dev/null/out", "no recording can be"),
        ("WARPLIGHT_COLLECTOR", "absent.sock", "no socket"),
        ("WARPLIGHT_CUPTI", "/absent/libcupti.so", "no such file"),
        // A library, but not CUPTI: only the trial can tell.
        ("WARPLIGHT_CUPTI", "libm.so.6", "0 operations were recorded"),
    ] {
        let outcome = on_simulated_gpu(&["doctor"]).env(variable, value).run();
        assert_diagnoses(&outcome, cause);
    }
}

#[test]
fn doctor_survives_a_missing_or_crashing_driver() {
    let folder = tempdir().unwrap();
    let driver = folder.path().join("libcuda.so.1");
    let doctor = || on_simulated_gpu(&["doctor"]).env("LD_LIBRARY_PATH", folder.path());
    // The loader stops at this, so a real driver on the machine stays out of the test.
    fs::write(&driver, "").unwrap();
    assert_diagnoses(&doctor().run(), "is not installed");

    let source = folder.path().join("crash.c");
    fs::write(
        &source,
        "int cuDriverGetVersion(void) { __builtin_trap(); }",
    )
    .unwrap();
    let crashing = compile::build(compile::Cuda::V13_0, "crashing-driver.so", |compiler| {
        compiler.args(["-shared", "-fPIC"]).arg(&source);
    });
    fs::copy(crashing, &driver).unwrap();
    assert_diagnoses(&doctor().run(), "the check of the driver failed: signal");
}
