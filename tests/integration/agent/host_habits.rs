//! Unusual and legitimate things that a host does.

use std::fs;

use crate::harness::{Launch, Loading};

fn habit(name: &str) -> Launch {
    Launch::program("host_habits")
        .arg(name)
        .loading(Loading::Preload)
}

#[test]
fn the_process_ends_after_main_leaves_by_pthread_exit() {
    let stream = habit("pthread-exit").run_cleanly().stream();
    assert!(!stream.range("worker").unclosed);
}

#[test]
fn no_message_goes_into_a_file_that_has_taken_the_place_of_standard_error() {
    let outcome = habit("descriptor-2")
        .env("WARPLIGHT_BUDGET", "lots")
        .run_cleanly();
    assert_eq!(fs::read(outcome.folder.path().join("data")).unwrap(), b"");
    assert!(outcome.stream().notices[0].contains("WARPLIGHT_BUDGET"));
}

#[test]
fn a_guest_that_looked_cupti_up_before_cuda_started_can_subscribe() {
    assert_eq!(habit("early-lookup").run_cleanly().stdout, "0\n");
}

#[test]
fn spans_cannot_crowd_out_ranges() {
    let report = habit("many-spans").run_cleanly().report("range");
    assert_eq!(report.rows.len(), 96 * 12);
    assert_eq!(report.lost.unattributed, 0);
}
