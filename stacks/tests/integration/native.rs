//! Native stacks of a C program, checked against libgcc's unwinder and binutils.

use std::path::{Path, PathBuf};
use std::process::Command;

use warplight_stacks::MAX_DEPTH;

use crate::probe::PROBE;
use crate::toolchain::{Scratch, output_of};

/// The four fields that the probe prints for each frame, outermost first.
type Stack = Vec<Vec<String>>;

struct Run {
    stacks: Vec<Stack>,
    remarks: String,
    errors: String,
}

fn run_with(scratch: &Scratch, flags: &[&str], situation: &str, libraries: &[PathBuf]) -> Run {
    let flags = [&[PROBE.as_str(), "-rdynamic", "-pthread", "-ldl"], flags].concat();
    let program = scratch.compile("native.c", "native", &flags);
    let output = Command::new(program)
        .arg(situation)
        .args(libraries)
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let (stacks, remarks) = printed.rsplit_once("\n\n").unwrap();
    let fields = |line: &str| line.split('\t').map(String::from).collect();
    let stacks = stacks.split("\n\n");
    Run {
        stacks: stacks.map(|it| it.lines().map(fields).collect()).collect(),
        remarks: remarks.to_owned(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

fn run(scratch: &Scratch, situation: &str) -> Run {
    run_with(scratch, &[], situation, &[])
}

/// Markers, and functions as addr2line names them. The C library's frames are left out.
fn names(stack: &[Vec<String>]) -> Vec<String> {
    let name = |frame: &Vec<String>| {
        if frame[0] != "native" {
            return frame[1].clone();
        }
        let found = output_of(Command::new("addr2line").args(["-fe", &frame[1], &frame[3]]));
        found.lines().next().unwrap().to_owned()
    };
    let frames = stack.iter().filter(|frame| !frame[1].contains("/libc.so"));
    frames.map(name).collect()
}

fn library(scratch: &Scratch, file: &str, function: &str, padding: u32) -> PathBuf {
    let (name, padding) = (format!("-DNAME={function}"), format!("-DPADDING={padding}"));
    scratch.compile("relay.c", file, &["-shared", "-fPIC", &name, &padding])
}

#[test]
fn frames_are_those_that_libgcc_finds() {
    let scratch = Scratch::new();
    let cases = [
        ("awkward", "-pie", "_start"),
        ("awkward", "-no-pie", "_start"),
        ("on_thread", "-Wl,--build-id=none", "thread_main"),
    ];
    for (situation, flag, outermost) in cases {
        let run = run_with(&scratch, &[flag], situation, &[]);
        // The two calls in the innermost function differ.
        let callers = |stack: &Stack| -> Vec<_> {
            let frames = stack[..stack.len() - 1].iter();
            frames
                .map(|frame| {
                    (
                        Path::new(&frame[1]).canonicalize().unwrap(),
                        frame[3].clone(),
                    )
                })
                .collect()
        };
        assert_eq!(callers(&run.stacks[0]), callers(&run.stacks[1]));
        let names = names(&run.stacks[0]);
        assert_eq!(names[0], outermost);
        let innermost = ["compare", "realigned_frame", "huge_frame", "both_ways"];
        assert_eq!(names[names.len() - 4..], innermost);
        assert_eq!(run.remarks, "");
    }
}

#[test]
fn build_ids_are_those_that_readelf_shows() {
    let scratch = Scratch::new();
    for frame in &run(&scratch, "leaf").stacks[0] {
        let notes = output_of(Command::new("readelf").args(["-n", &frame[1]]));
        assert!(notes.contains(&format!("Build ID: {}\n", frame[2])));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_walk_passes_through_signal_handlers_and_generated_code() {
    let scratch = Scratch::new();
    assert_eq!(
        names(&run(&scratch, "in_handler").stacks[0]),
        ["_start", "main", "in_handler", "handler", "leaf"]
    );
    assert_eq!(
        names(&run(&scratch, "generated").stacks[0]),
        ["_start", "main", "generated", "[generated code]", "leaf"]
    );
}

#[test]
fn fibres_and_alternate_stacks_give_a_marker() {
    let scratch = Scratch::new();
    let run = run(&scratch, "on_other_stacks");
    assert_eq!(names(&run.stacks[0]), ["[native frames missing]"]);
    assert_eq!(names(&run.stacks[1]), ["[native frames missing]"]);
    let whole = ["_start", "main", "on_other_stacks", "leaf"];
    assert_eq!(names(&run.stacks[2]), whole);
    assert_eq!(run.remarks, "stacks_incomplete 2\n");
}

#[test]
fn deep_stacks_keep_their_innermost_frames() {
    let scratch = Scratch::new();
    let run = run(&scratch, "deep");
    for stack in &run.stacks {
        assert_eq!(stack.len(), MAX_DEPTH + 1);
        assert_eq!(names(&stack[..2]), ["[stack cut]", "recurse"]);
        assert_eq!(names(&stack[MAX_DEPTH..]), ["leaf"]);
    }
    assert_eq!(run.remarks, "stacks_cut 2\n");
}

#[test]
fn a_scrambled_stack_does_no_harm() {
    let scratch = Scratch::new();
    let run = run(&scratch, "scrambled");
    let whole = ["_start", "main", "scrambled", "leaf"];
    assert_eq!(names(&run.stacks[0]), whole);
    assert!(run.remarks.contains("stacks_incomplete"));
}

#[test]
fn a_library_loaded_in_the_place_of_another_is_told_from_it() {
    let scratch = Scratch::new();
    let libraries = [
        library(&scratch, "libone.so", "one", 24),
        library(&scratch, "libtwo.so", "two", 88),
    ];
    let run = run_with(&scratch, &[], "through_libraries", &libraries);
    let places: Vec<_> = run.errors.lines().collect();
    assert_eq!(places[0], places[1], "the loader chose another address");
    for (stack, inner) in run.stacks[1..].iter().zip(["one", "two"]) {
        let expected = ["main", "through_libraries", "relay", inner, "leaf"];
        assert_eq!(names(stack)[1..], expected);
    }
}

#[test]
fn cupti_and_the_driver_are_hidden_and_the_runtime_is_not() {
    let scratch = Scratch::new();
    let libraries = ["libcuda.so.580.1", "libcupti.so.13", "libcudart.so.13"]
        .map(|file| library(&scratch, file, &file.replace('.', "_"), 8));
    let run = run_with(&scratch, &[], "through_libraries", &libraries);
    let added = |index: usize| run.stacks[index].len() - run.stacks[0].len();
    assert_eq!([added(1), added(2), added(3)], [0, 0, 2]);
}

#[test]
fn a_full_table_gives_one_counted_id_and_keeps_what_it_has() {
    let scratch = Scratch::new();
    let run = run(&scratch, "overflow");
    assert_eq!(names(&run.stacks[0]), ["[too many stacks]"]);
    assert_eq!(
        run.remarks,
        format!("stacks_overflowed {}\n", 70_000 - 65_536)
    );
}

#[test]
fn a_child_captures_though_the_lock_was_held_at_the_fork() {
    let scratch = Scratch::new();
    let run = run(&scratch, "forks");
    assert_eq!(names(&run.stacks[0]), ["_start", "main", "forks", "leaf"]);
    assert_eq!(run.stacks, vec![run.stacks[0].clone(); 100]);
}

#[test]
fn a_sandbox_that_refuses_checked_reads_gets_a_note() {
    let scratch = Scratch::new();
    let run = run(&scratch, "sandboxed");
    assert_eq!(names(&run.stacks[0]), ["[native frames missing]"]);
    assert!(run.remarks.contains("process_vm_readv"), "{}", run.remarks);
}
