//! `record --stacks`, from the launch callback to the report.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::harness::{Arch, Cuda, Launch, Outcome, compile, counts};
use crate::tools::{in_repository, tool};

/// Each row's frames from the first called `outermost` inwards, with its count.
fn stacks_from(outermost: &str, outcome: &Outcome) -> Vec<(Vec<String>, u64)> {
    let rows = outcome.report("stack").rows.into_iter();
    rows.map(|row| {
        let frames: Vec<String> = serde_json::from_value(row.columns["stack"].clone()).unwrap();
        let start = frames.iter().position(|it| it.starts_with(outermost));
        let start = start.unwrap_or_else(|| panic!("no {outermost} in {frames:?}"));
        (frames[start..].to_vec(), row.count)
    })
    .collect()
}

#[track_caller]
fn assert_both_chains(outcome: &Outcome) {
    let stacks = stacks_from("main", outcome).into_iter();
    let stacks: BTreeMap<_, _> = stacks.map(|(it, count)| (it.join(";"), count)).collect();
    let expected = [("main;encoder;attention", 3), ("main;decoder;attention", 2)];
    assert_eq!(stacks, counts(expected));
}

fn build(output: &str, flags: &[&str]) -> PathBuf {
    let driver = compile::driver();
    compile::build(Cuda::V13_0, output, |compiler| {
        compiler.arg(in_repository("tests/programs/call_chain.c"));
        if Arch::chosen() == Some(Arch::Aarch64) {
            compiler.arg(in_repository("tests/programs/qemu_gaps.c"));
            compiler.arg("-rdynamic");
        }
        compiler.args(flags).arg(&driver).arg("-Wl,--build-id");
        compiler.arg(format!("-Wl,-rpath,{}", driver.parent().unwrap().display()));
    })
}

#[test]
fn a_recording_names_its_frames_after_the_program_is_gone() {
    let program = build("call_chain-removed", &[]);
    let launch = Launch::executable(&program).record_option("--stacks");
    let outcome = launch.run_cleanly();
    fs::remove_file(program).unwrap();
    assert_both_chains(&outcome);
}

#[test]
fn the_agent_alone_records_stacks_that_are_named_when_read() {
    let launch = Launch::executable(build("call_chain-kept", &[]));
    assert_both_chains(&launch.env("WARPLIGHT_STACKS", "1").run_cleanly());
}

#[test]
fn there_are_no_stacks_unless_asked_for() {
    let outcome = Launch::program("call_chain").run_cleanly();
    assert_eq!(outcome.counts("stack"), counts([("", 5)]));
}

fn record_python(series: &str) -> Outcome {
    Launch::executable(tool(&format!("cpython-{series}/bin/python")))
        .arg(in_repository("tests/programs/call_chain.py"))
        .arg(build("libcall_chain.so", &["-shared", "-fPIC"]))
        .record_option("--stacks")
        .run_cleanly()
}

#[test]
fn python_lines_and_native_functions_come_in_call_order() {
    let script = in_repository("tests/programs/call_chain.py");
    let at = |function, line| format!("{function} ({}:{line})", script.display());
    let expected = [
        at("<module>", 17),
        at("step", 14),
        "call_back".into(),
        at("forward", 10),
        "encoder".into(),
        "attention".into(),
    ];
    for series in ["3.10", "3.11", "3.12", "3.13", "3.14"] {
        let (mut frames, count) = stacks_from("<module>", &record_python(series)).remove(0);
        assert_eq!((frames.last(), count), (expected.last(), 1));
        assert!(!frames.iter().any(|frame| frame.contains("EvalFrame")));
        // The rest belong to ctypes.
        frames.retain(|frame| expected.contains(frame));
        assert_eq!(frames, expected, "Python {series}");
    }
}

#[test]
fn an_unknown_interpreter_gets_native_frames_and_a_note() {
    let outcome = record_python("3.14t");
    let (frames, _) = stacks_from("_PyEval_EvalFrame", &outcome).remove(0);
    assert_eq!(frames[frames.len() - 2..], ["encoder", "attention"]);
    assert!(outcome.stderr.contains("free-threaded"), "{outcome:?}");
}
