//! Other profilers and other preloaded libraries work as they would without us.

use crate::harness::{Cuda, Launch, Loading, agent_path, compile, counts};

const HABITS: [&str; 4] = ["silent", "subscribing", "own-clock", "finalizing"];

/// What the guest prints. Each of its 400 launches has two callbacks.
fn seen(habit: &str) -> String {
    let callbacks = if habit == "silent" { 0 } else { 800 };
    format!(
        "200 kernels, 200 copies, {callbacks} callbacks; others 0 0 0; mistimed 0; buffers out 0\n"
    )
}

fn check_sharing(guest: impl Fn() -> Launch, cuda: Cuda) {
    for habit in HABITS {
        let run = |loading, mode| {
            let launch = guest().arg(habit).cuda(cuda).loading(loading);
            let outcome = launch.env("WARPLIGHT_MODE", mode).run_cleanly();
            assert_eq!(
                outcome.stdout,
                seen(habit),
                "{habit} {cuda:?} {loading:?} {mode}"
            );
            outcome
        };
        run(Loading::Bare, "off");
        run(Loading::Preload, "off");
        run(Loading::Preload, "sample");
        let outcome = run(Loading::Preload, "trace");
        let ours = counts([("before", 10), ("between", 20), ("after", 30)]);
        assert_eq!(outcome.counts("range"), ours, "{habit} {cuda:?}");
        assert_eq!(outcome.assert_accounted_for(), 400);

        let stream = outcome.stream();
        assert_eq!(stream.anomalies["gaps_for_other_profilers"], 2);
        let notices = stream.notices.iter();
        assert_eq!(notices.filter(|it| it.contains("profiler")).count(), 4);
        // The guest's clock is days behind.
        let is_by_our_clock = |it: &_| *it >= stream.process.start_ns;
        assert!(
            stream
                .operations
                .iter()
                .all(|it| is_by_our_clock(&it.start_ns))
        );
    }
}

#[test]
fn a_guest_that_is_linked_to_cupti() {
    for cuda in Cuda::ALL {
        let program = compile::cupti_program("guest_linked", cuda);
        check_sharing(|| Launch::executable(&program), cuda);
    }
}

#[test]
fn a_guest_that_finds_cupti_by_dlsym() {
    check_sharing(|| Launch::program("guest_by_dlsym"), Cuda::V13_0);
}

/// One thread launches all through a guest's visit. What it launches afterwards must be recorded.
fn check_visit_beside_launches(guest: Launch) {
    // Slow launches keep the thread inside one, and keep the backlog from filling.
    let launch = guest.arg("beside").env("SIM_TRACED_LAUNCH_NS", "500000");
    let mut running = launch.loading(Loading::Preload).start();
    running.wait_for_line("stopped");
    running.wait_for_notice("recording goes on");
    let outcome = running.finish();
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.counts("range").get("afterwards"), Some(&5));
}

#[test]
fn a_guests_arrival_silences_no_thread_that_is_launching() {
    check_visit_beside_launches(Launch::program("guest_by_dlsym"));
}

#[test]
fn a_guest_gives_tracing_back_though_pc_sampling_keeps_records_coming() {
    let guest = Launch::executable(compile::cupti_program("guest_linked", Cuda::V13_0));
    check_visit_beside_launches(guest.cuda(Cuda::V13_0).env("WARPLIGHT_PC_SAMPLING", "1"));
}

#[test]
fn a_guest_under_record() {
    let launch = Launch::program("guest_by_dlsym").arg("finalizing");
    let outcome = launch.loading(Loading::Record).run_cleanly();
    assert_eq!(outcome.stdout, seen("finalizing"));
    assert_eq!(outcome.assert_accounted_for(), 400);
}

#[test]
fn a_guest_while_nobody_listens_to_us() {
    for cuda in Cuda::ALL {
        let launch = Launch::executable(compile::cupti_program("guest_linked", cuda));
        let launch = launch.arg("own-clock").cuda(cuda).loading(Loading::Preload);
        let outcome = launch.without("WARPLIGHT_OUTPUT").run_cleanly();
        assert_eq!(outcome.stdout, seen("own-clock"), "{cuda:?}");
    }
}

#[test]
fn rtld_next_works_for_libraries_preloaded_before_and_after_us() {
    let libraries = ["first", "second"].map(|name| {
        let path = compile::library("tests/programs/next_in_line.c", name);
        path.to_str().unwrap().to_owned()
    });
    for position in 0..=libraries.len() {
        let mut order = libraries.to_vec();
        order.insert(position, agent_path().to_str().unwrap().into());
        let launch = Launch::program("launch_loop").arg("10");
        let launch = launch.loading(Loading::Preload);
        let outcome = launch.env("LD_PRELOAD", order.join(":")).run_cleanly();
        assert_eq!(outcome.stdout, "first second done\n", "{order:?}");
        outcome.assert_exact();
    }
}

#[test]
fn under_another_tools_injection_we_stand_down() {
    let launch = Launch::program("launch_loop").arg("1000");
    let outcome = launch.loading(Loading::Preload).inject_empty_client().run();
    assert!(outcome.status.success(), "{outcome:?}");
    // It ends the program if CUPTI refuses it anything.
    assert!(outcome.stderr.starts_with("empty client: received"));
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    assert!(!outcome.recording().exists());
}
