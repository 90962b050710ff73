//! Whatever is wrong, the agent says one line about it and the program runs on.

use std::fs;

use crate::harness::{Arch, Cuda, Launch, Loading, Outcome, compile};

/// The program finished, and the agent's only line holds each of `words`.
#[track_caller]
fn assert_one_line(launch: Launch, words: &[&str]) -> Outcome {
    let outcome = launch.run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(outcome.stdout, "done\n");
    let line = &outcome.stderr;
    assert!(
        line.starts_with("warplight: ") && line.ends_with('\n'),
        "{line:?}"
    );
    assert_eq!(line.lines().count(), 1, "{line}");
    for word in words {
        assert!(line.contains(word), "{word:?} is not in {line:?}");
    }
    outcome
}

/// Whoever gets only the recording learns why it is empty.
#[track_caller]
fn assert_recording_explains(outcome: &Outcome) {
    let stream = outcome.stream();
    assert!(stream.operations.is_empty());
    assert_eq!(stream.notices.len(), 1, "{:?}", stream.notices);
    assert!(
        outcome.stderr.contains(&stream.notices[0]),
        "{:?}",
        stream.notices
    );
}

fn workload() -> Launch {
    Launch::program("reference")
}

#[test]
fn no_cupti() {
    for loading in [Loading::Injection, Loading::Preload] {
        let launch = workload().loading(loading).without("WARPLIGHT_CUPTI");
        assert_recording_explains(&assert_one_line(launch, &["CUPTI", "WARPLIGHT_CUPTI"]));
    }
}

#[test]
fn a_cupti_setting_that_names_no_cupti() {
    let folder = tempfile::tempdir().unwrap();
    let text = folder.path().join("notes.txt");
    fs::write(&text, "not a library").unwrap();
    for path in [folder.path().join("absent.so"), text, compile::driver()] {
        let launch = workload().env("WARPLIGHT_CUPTI", &path);
        let outcome = assert_one_line(launch, &[path.to_str().unwrap(), "WARPLIGHT_CUPTI"]);
        assert_recording_explains(&outcome);
    }
}

#[test]
fn no_driver() {
    let launch = Launch::program("driverless").without("WARPLIGHT_CUPTI");
    assert_one_line(launch, &["driver"]);
}

#[test]
fn each_real_cupti_without_a_driver() {
    for cuda in Cuda::MATRIX {
        let cupti = cuda.real_cupti(Arch::X86_64);
        let launch = Launch::program("driverless").env("WARPLIGHT_CUPTI", cupti);
        assert_recording_explains(&assert_one_line(launch, &["cuptiSubscribe"]));
    }
}

#[test]
fn another_subscriber_keeps_its_callbacks() {
    for cuda in Cuda::ALL {
        let program = compile::cupti_program("other_subscriber", cuda);
        let launch = Launch::executable(program).cuda(cuda);
        assert_recording_explains(&assert_one_line(launch, &["another", "39"]));
    }
}

#[test]
fn cupti_refuses_for_lack_of_privileges() {
    let launch = workload().env("SIM_SUBSCRIBE_ERROR", "35");
    assert_recording_explains(&assert_one_line(launch, &["INSUFFICIENT_PRIVILEGES"]));
}

#[test]
fn a_bad_mode() {
    let launch = workload().env("WARPLIGHT_MODE", "tarce");
    assert_one_line(
        launch,
        &["WARPLIGHT_MODE", "tarce", "trace", "sample", "off"],
    );
}

#[test]
fn a_bad_setting_with_line_breaks_and_escapes() {
    let launch = workload().env("WARPLIGHT_MODE", "one\ntwo\x1b[2J");
    let outcome = assert_one_line(launch, &["WARPLIGHT_MODE"]);
    assert!(!outcome.stderr.contains('\x1b'));
}

#[test]
fn a_bad_setting_is_not_reported_by_a_process_without_cuda() {
    let launch = Launch::program("no_cuda").loading(Loading::Preload);
    launch.env("WARPLIGHT_MODE", "tarce").run_cleanly();
}

#[test]
fn an_unwritable_output() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // Permissions do not stop root, so these are places where nobody can make a folder.
    for output in [file.path().into(), file.path().join("below")] {
        let launch = workload().env("WARPLIGHT_OUTPUT", &output);
        assert_one_line(launch, &[output.to_str().unwrap(), "WARPLIGHT_OUTPUT"]);
    }
}
