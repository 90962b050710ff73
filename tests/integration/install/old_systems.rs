//! The simulated tests again, with the released agent on glibc 2.17.

use std::env;
use std::process::Command;

use crate::harness::{Arch, Launch};
use crate::tools::output_of;

/// Those whose programs are all built here and start no others, which qemu-user cannot follow.
const SUBJECTS: [&str; 9] = [
    "agent::autograd::",
    "agent::graphs::",
    "agent::guests::",
    "agent::loading::every_way_of_loading",
    "agent::nvtx::",
    "agent::nvtx_payloads::",
    "agent::operations::",
    "install::old_systems::programs_run_on",
    "stacks::the_agent_alone",
];

fn run_subjects_on(arch: Arch) {
    // Built first, so that the other run finds it done.
    arch.released_agent();
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.env("TEST_ARCH", arch.name());
    let printed = output_of(tests.args(SUBJECTS));
    for subject in SUBJECTS {
        let passed = |line: &str| line.contains(subject) && line.ends_with("ok");
        assert!(printed.lines().any(passed), "{subject} in {printed}");
    }
}

#[test]
fn the_simulated_tests_pass_on_x86_64() {
    run_subjects_on(Arch::X86_64);
}

#[test]
fn the_simulated_tests_pass_on_aarch64() {
    run_subjects_on(Arch::Aarch64);
}

#[test]
fn programs_run_on_the_system_that_was_chosen() {
    let printed = Launch::program("system").run_cleanly().stdout;
    match Arch::chosen() {
        Some(arch) => assert_eq!(printed, format!("{} 2.17\n", arch.name())),
        None => assert!(printed.starts_with(env::consts::ARCH), "{printed}"),
    }
}
