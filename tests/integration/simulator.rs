//! The simulated CUPTI shows the behaviour that the agent's tests rely on it to show.

use std::os::unix::process::ExitStatusExt;

use crate::harness::{Cuda, Launch, Loading, compile};

fn client(scenario: &str, cuda: Cuda) -> Launch {
    Launch::executable(compile::cupti_program("cupti_client", cuda))
        .arg(scenario)
        .cuda(cuda)
        .loading(Loading::Bare)
}

/// Checks what the scenario prints on 11.8, 12.9 and 13.0.
#[track_caller]
fn assert_prints(scenario: &str, expected: [&str; 3]) {
    let printed = Cuda::ALL.map(|cuda| client(scenario, cuda).run_cleanly().stdout);
    assert_eq!(printed.each_ref().map(|text| text.trim_end()), expected);
}

#[test]
fn only_what_is_enabled_is_reported() {
    let expected = "second subscriber 39, callbacks 2, records 3";
    assert_prints("subscriptions", [expected; 3]);
}

#[test]
fn an_unfinished_record_holds_its_buffer_until_a_forced_flush() {
    assert_prints("flushes", ["plain 0, forced 2, without times 1"; 3]);
}

#[test]
fn records_arrive_out_of_order() {
    assert_prints("order", ["records 5000, shuffled 1"; 3]);
}

#[test]
fn threads_have_their_own_buffers_from_13() {
    assert_prints("threads", ["buffers 1", "buffers 1", "buffers 2"]);
}

#[test]
fn tracing_kernels_alone_goes_silent_on_graphs_with_copies() {
    assert_prints("silence", ["records 1000 of 3000"; 3]);
}

#[test]
fn a_replay_while_paused_overwrites_held_times_on_13() {
    let sound = "overwritten 0, next id 4";
    assert_prints("pause", [sound, sound, "overwritten 1, next id 4"]);
}

#[test]
fn a_second_client_takes_the_buffers_over() {
    assert_prints("takeover", ["first client 0, second client 1"; 3]);
}

#[test]
fn a_null_buffer_crashes_before_12_9() {
    let old = client("null-buffer", Cuda::V11_8).run();
    assert_eq!(old.status.signal(), Some(libc::SIGSEGV));
    let new = client("null-buffer", Cuda::V12_9).run_cleanly();
    assert_eq!(new.stdout, "dropped 1\n");
}

#[test]
fn disabling_from_a_background_thread_hangs_before_13() {
    let mut old = client("background-disable", Cuda::V12_9).start();
    old.wait_until(|running| running.printed("stderr").contains("deadlock"));
    old.signal(libc::SIGKILL);
    assert_eq!(old.finish().stdout, "");
    let new = client("background-disable", Cuda::V13_0).run_cleanly();
    assert_eq!(new.stdout, "disabled\n");
}
