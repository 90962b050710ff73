//! Runs `python_frames.py` under each real interpreter.

use std::process::Command;

use crate::probe::PROBE;
use crate::toolchain::{Scratch, output_of, program, python_home};

fn check(mut python: Command, suite: &str) {
    let scratch = Scratch::new();
    let relay = scratch.compile("relay.c", "librelay.so", &["-shared", "-fPIC"]);
    python.arg("-B").arg(program("python_frames.py")).arg(suite);
    output_of(python.env("PROBE", &*PROBE).env("RELAY", relay));
}

/// The program has the interpreter linked in; the same package has it as a library too.
fn check_static_and_shared(series: &str) {
    let home = python_home(series);
    let python = home.join("bin/python");
    check(Command::new(&python), "Supported");
    check(Command::new(&python), "Ending");

    let scratch = Scratch::new();
    let mut host = Command::new(scratch.compile("late_python.c", "host", &[&PROBE, "-ldl"]));
    host.arg(home.join(format!("lib/libpython{series}.so")))
        .arg(python);
    check(host, "Supported");
}

#[test]
fn python_3_10() {
    check_static_and_shared("3.10");
}

#[test]
fn python_3_11() {
    check_static_and_shared("3.11");
}

#[test]
fn python_3_12() {
    check_static_and_shared("3.12");
}

#[test]
fn python_3_13() {
    check_static_and_shared("3.13");
}

#[test]
fn python_3_14() {
    check_static_and_shared("3.14");
}

#[test]
fn a_free_threaded_python_gets_native_frames_and_a_note() {
    let python = python_home("3.14t").join("bin/python");
    check(Command::new(python), "Unsupported");
}
