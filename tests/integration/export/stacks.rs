//! Folded stacks, and profiles as `go tool pprof` reads them.

use std::fs;
use std::process::Command;

use super::{Exported, export, export_file, real_profile, scene, stdout_of};
use crate::harness::synthetic::{Writer, json, kernel};
use crate::tools::tool;

fn folded(writer: Writer, options: &[&str]) -> String {
    fs::read_to_string(&export([writer], "folded", options).path).unwrap()
}

/// With each run of white space as one space.
pub fn pprof(profile: &Exported, options: &[&str]) -> String {
    let mut command = Command::new(tool("go-pprof/pprof"));
    // Go's telemetry is turned off there.
    command.env("XDG_CONFIG_HOME", tool("go-pprof/config"));
    let printed = stdout_of(command.args(options).arg(&profile.path));
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_has(printed: &str, parts: &[&str]) {
    for part in parts {
        assert!(printed.contains(part), "no `{part}` in {printed}");
    }
}

#[test]
fn folded_stacks_are_frames_then_ranges_then_the_kernel() {
    assert_eq!(
        folded(scene::training(), &[]),
        "\
step #;backward;gemm() 400000
step #;forward;relu 40000
step #;load;[CUDA memcpy Host-to-Device] 40000
train (model.py:7);linear (model.py:12);step #;forward;gemm() 200000
"
    );
    assert_eq!(
        folded(scene::training(), &["--labels", "--kernel", "relu"]),
        "rank 3;device 0;stream 7;step #;forward;relu 40000\n"
    );
    assert_eq!(folded(scene::sampled(), &[]), "serve;decode 200000\n");
}

#[test]
fn a_name_stays_one_frame_of_one_folded_line() {
    let writer = Writer::with([kernel("# a;b", "c\nd 5", 7), kernel(" ", "\u{1b}[2J", 9)]);
    assert_eq!(
        folded(writer, &[]),
        "[unnamed];\\u{1b}[2J 9\n\\# a,b;c\\nd_5 7\n"
    );
}

#[test]
fn pprof_reads_frames_lines_and_labels() {
    let profile = export([scene::training()], "pprof", &[]);
    assert_has(
        &pprof(&profile, &["-traces", "-lines", "-unit=us"]),
        &[
            "Type: gpu_time",
            "Duration: 1.42ms",
            "rank: 3",
            "device: 0",
            "process: app (pid 41 on node)",
            "200us gemm() forward step # linear model.py:12 train model.py:7 -",
            "400us gemm() backward step # -",
            "40us [CUDA memcpy Host-to-Device] load step # -",
        ],
    );
    let options = [
        "-top",
        "-sample_index=gpu_operations",
        "-tagfocus=stream=^7$",
    ];
    let counts = pprof(&profile, &options);
    assert_has(&counts, &["for 6, 75.00% of 8 total", "4 50.00% gemm()"]);
}

#[test]
fn pprof_gets_weighted_sums_and_the_caveats() {
    let profile = export([scene::sampled()], "pprof", &[]);
    assert_has(&pprof(&profile, &["-top", "-unit=us"]), &["of 200us total"]);
    let comments = pprof(&profile, &["-comments"]);
    assert_has(&comments, &["An estimated 200", "in no row: 7"]);
}

#[test]
fn pprof_prints_names_as_text() {
    let printed = pprof(&export([scene::awkward()], "pprof", &[]), &["-traces"]);
    assert!(!printed.contains('\u{1b}'), "{printed}");
    assert_has(&printed, &["a;b\\n\\u{1b}[2J", scene::CLOSING]);
}

#[test]
fn pprof_agrees_with_the_report_on_a_real_profile() {
    let profile = export_file(&real_profile(), "pprof", &[]);
    let printed = pprof(&profile, &["-top", "-unit=ns", "-nodefraction=0"]);
    let report = json(&real_profile(), &[]);
    let rows = report["rows"].as_array().unwrap();
    assert!(rows.len() > 3);
    for row in rows {
        let (total_ns, name) = (&row["total_ns"], row["kernel"].as_str().unwrap());
        let (before, _) = printed.split_once(&format!("% {name}")).unwrap();
        let cumulative = before.rsplit(' ').nth(1).unwrap();
        assert_eq!(cumulative, format!("{total_ns}ns"), "{name}");
    }
}
