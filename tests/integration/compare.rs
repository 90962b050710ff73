//! `compare`, on real nsys exports and on recordings with chosen differences.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::tempdir;
use warplight_proto::v1;

use crate::harness::nsys::{edited, reference, whole_graphs};
use crate::harness::synthetic::{Work, Writer, kernel};
use crate::harness::{Launch, warplight};
use crate::tools::in_repository;

/// The exit status, standard output and standard error.
fn run(base: &Path, new: &Path, options: &[&str]) -> (i32, String, String) {
    let mut command = warplight();
    let output = command
        .arg("compare")
        .args([base, new])
        .args(options)
        .output();
    let output = output.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn compare(base: &Path, new: &Path, options: &[&str]) -> (i32, Value) {
    let (status, stdout, stderr) = run(base, new, &[options, &["--format", "json"]].concat());
    let document: Value = serde_json::from_str(&stdout).expect(&stderr);
    assert_eq!(document["within_tolerance"], status == 0);
    (status, document)
}

fn compare_work(base: Vec<Work>, new: Vec<Work>, options: &[&str]) -> (i32, Value) {
    let folders = [tempdir().unwrap(), tempdir().unwrap()];
    let base = Writer::with(base).save(folders[0].path());
    compare(&base, &Writer::with(new).save(folders[1].path()), options)
}

fn calls(name: &str, count: usize, duration_ns: u64) -> Vec<Work<'_>> {
    vec![kernel("", name, duration_ns); count]
}

/// The name, verdict and changes of each row that is not plainly within tolerance.
fn findings(rows: &Value) -> Value {
    let rows = rows.as_array().unwrap().iter();
    rows.filter(|row| row["verdict"] != "within_tolerance")
        .map(|row| {
            json!([
                row.get("kernel").unwrap_or(&row["range"]),
                row["verdict"],
                row["changes"]
            ])
        })
        .collect()
}

#[test]
fn one_slower_kernel_fails_though_the_total_is_within_tolerance() {
    let folder = tempdir().unwrap();
    let slower = "UPDATE $KERNEL SET end = end + 4000
        WHERE demangledName = (SELECT id FROM StringIds WHERE value = 'spin_attention()')";
    let new = edited(&reference(), folder.path(), slower);

    let (status, document) = compare(&reference(), &new, &[]);
    assert_eq!((status, &document["counts_equal"]), (1, &json!(true)));
    assert_eq!(
        findings(&document["kernels"]),
        json!([["spin_attention()", "changed", ["slower"]]])
    );
    assert_eq!(document["kernels"][0]["mangled"], "_Z14spin_attentionv");
    assert_eq!(document["total"]["verdict"], "within_tolerance");
    assert_eq!(compare(&reference(), &new, &["--tolerance", "8"]).0, 0);
    assert_eq!(compare(&reference(), &new, &["--range", "forward"]).0, 0);
    assert_eq!(compare(&new, &reference(), &[]).0, 1);
    assert_eq!(compare(&new, &new, &["--tolerance", "0"]).0, 0);

    let (_, document) = compare(&reference(), &new, &["--tolerance", "2"]);
    assert_eq!(
        findings(&document["ranges"]),
        json!([[["step", "replay"], "changed", ["slower"]]])
    );
    let (status, table, _) = run(&reference(), &new, &[]);
    let words: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        words.join(" "),
        "5.08 ms 5.48 ms +7.9% 0 +400 µs 100 +7.9% SLOWER spin_attention()"
    );
    assert!(
        status == 1 && table.contains("Outside tolerance: 1 kernel changed"),
        "{table}"
    );
}

#[test]
fn the_agent_on_the_simulator_agrees_with_nsys_on_a_gpu() {
    let run = Launch::program("reference").run_cleanly();
    let (status, document) = compare(&whole_graphs(), &run.recording(), &[]);
    assert_eq!((status, &document["counts_equal"]), (0, &json!(true)));
    let (status, document) = compare(&reference(), &run.recording(), &[]);
    assert_eq!((status, &document["counts_equal"]), (0, &json!(true)));
    assert_eq!(
        findings(&document["ranges"]),
        json!([
            [["step", "replay", "mlp"], "changed", ["new"]],
            [["step", "replay", "attention"], "changed", ["new"]]
        ])
    );
}

#[test]
fn more_calls_are_told_from_slower_calls() {
    let base = [
        calls("both", 10, 1000),
        calls("split", 10, 800),
        calls("gone", 1, 900),
    ];
    let new = [
        calls("both", 15, 1200),
        calls("split", 20, 400),
        calls("fresh", 2, 700),
    ];
    let (status, document) = compare_work(base.concat(), new.concat(), &[]);
    assert_eq!((status, &document["counts_equal"]), (1, &json!(false)));
    assert_eq!(
        findings(&document["kernels"]),
        json!([
            ["both", "changed", ["more_calls", "slower"]],
            ["fresh", "changed", ["new"]],
            ["gone", "changed", ["vanished"]],
            ["split", "changed", ["more_calls", "faster"]],
        ])
    );
    let parts = ["change_ns", "from_calls_ns", "from_duration_ns"];
    assert_eq!(
        parts.map(|part| &document["kernels"][0][part]),
        [8000, 5000, 3000]
    );
}

#[test]
fn a_range_that_gains_short_kernels_did_not_get_faster() {
    let base = || vec![kernel("step", "gemm", 1000); 10];
    let new = [base(), vec![kernel("step", "cast", 100); 10]].concat();
    let (_, document) = compare_work(base(), new, &[]);
    assert_eq!(document["ranges"][0]["changes"], json!(["more_calls"]));
    for row in [&document["ranges"][0], &document["total"]] {
        assert_eq!([&row["from_calls_ns"], &row["from_duration_ns"]], [1000, 0]);
    }
}

#[test]
fn small_kernels_count_only_together() {
    let base = || [calls("large", 10, 10_000), calls("small", 1, 100)].concat();
    let new = || [calls("large", 10, 10_000), calls("small", 1, 200)].concat();
    let (status, document) = compare_work(base(), new(), &[]);
    assert_eq!(status, 0);
    assert_eq!(
        findings(&document["kernels"]),
        json!([["small", "below_floor", ["slower"]]])
    );
    assert_eq!(compare_work(base(), new(), &["--floor", "0.1"]).0, 1);

    let names: Vec<_> = (0..200).map(|number| format!("k{number}")).collect();
    let all = |duration_ns| {
        names
            .iter()
            .map(|name| kernel("", name, duration_ns))
            .collect()
    };
    let (status, document) = compare_work(all(100), all(120), &[]);
    assert_eq!(
        (status, &document["total"]["changes"]),
        (1, &json!(["more_time"]))
    );
}

#[test]
fn one_stalled_call_is_noise() {
    let stalled = [calls("gemm", 49, 1000), calls("gemm", 1, 20_000)].concat();
    let (status, document) = compare_work(calls("gemm", 50, 1000), stalled, &[]);
    assert_eq!(status, 0);
    assert_eq!(
        findings(&document["kernels"]),
        json!([["gemm", "noise", []]])
    );
}

#[test]
fn stalled_calls_do_not_hide_a_change() {
    let work = |count, duration_ns, stalls| {
        [
            calls("gemm", count - stalls, duration_ns),
            calls("gemm", stalls, 90_000),
        ]
        .concat()
    };
    for (base, new, change) in [
        (work(100, 1000, 0), work(100, 2000, 1), "slower"),
        (work(100, 1000, 0), work(100, 1200, 5), "slower"),
        (work(5, 1000, 0), work(5, 2000, 1), "slower"),
        // The means are equal.
        (work(89, 1000, 1), work(89, 2000, 0), "slower"),
        (work(100, 2000, 1), work(100, 1000, 1), "faster"),
    ] {
        let (status, document) = compare_work(base, new, &[]);
        assert_eq!(
            (status, findings(&document["kernels"])),
            (1, json!([["gemm", "changed", [change]]]))
        );
    }
    assert_eq!(
        compare_work(work(100, 1000, 0), work(100, 1000, 5), &[]).0,
        0
    );

    for (duration_ns, status) in [(1000, 0), (2000, 1)] {
        let mut sampled = work(100, duration_ns, 1);
        for (work, window) in sampled.iter_mut().zip(0..) {
            work.sampled = Some((10, window));
        }
        assert_eq!(compare_work(work(1000, 1000, 0), sampled, &[]).0, status);
    }
}

#[test]
fn a_stall_does_not_hide_a_change_in_the_sum() {
    let names: Vec<_> = (0..200).map(|number| format!("k{number}")).collect();
    let all = |duration_ns| {
        names
            .iter()
            .flat_map(|name| calls(name, 10, duration_ns))
            .collect::<Vec<_>>()
    };
    let mut new = all(120);
    new[0].duration_ns = 100_000;
    let (_, document) = compare_work(all(100), new, &[]);
    assert_eq!(document["total"]["changes"], json!(["more_time"]));
}

#[test]
fn a_filter_that_matches_only_inside_folded_graphs_exits_2() {
    let (status, stdout, stderr) = run(&whole_graphs(), &reference(), &["--kernel", "spin_mlp"]);
    assert_eq!((status, &*stdout), (2, ""));
    assert!(
        stderr.contains("inside graphs cannot be compared"),
        "{stderr}"
    );
}

#[test]
fn the_spread_between_launch_sizes_is_not_noise() {
    let folders = [tempdir().unwrap(), tempdir().unwrap()];
    let [base, new] = [(&folders[0], 100), (&folders[1], 110)].map(|(folder, ns_per_block)| {
        let mut writer = Writer::new(1);
        for blocks in [1, 1000].repeat(10) {
            let shape = v1::Shape {
                kind: v1::OperationKind::Kernel.into(),
                name: writer.text("gemm"),
                grid: vec![blocks, 1, 1],
                ..Default::default()
            };
            writer.add_shaped(kernel("", "", ns_per_block * u64::from(blocks)), shape);
        }
        writer.save(folder.path())
    });
    assert_eq!(compare(&base, &new, &[]).0, 1);
}

#[test]
fn sampling_error_is_not_a_change() {
    // 40 windows each stand for 10, and hold 4.5 calls on average where the truth is 5.
    let sampled = |duration_ns| {
        let sizes = (0..40).zip([2, 7, 6, 3].into_iter().cycle());
        let windows = sizes.flat_map(|(window, size)| {
            let mut work = kernel("", "gemm", duration_ns);
            work.sampled = Some((10, window));
            vec![work; size]
        });
        windows.collect()
    };
    let traced = || [calls("gemm", 2000, 1000), calls("setup", 1, 900_000)].concat();
    let (status, document) = compare_work(traced(), sampled(1000), &[]);
    assert_eq!((status, &document["estimated"]), (0, &json!(true)));
    assert_eq!(
        findings(&document["kernels"]),
        json!([["setup", "noise", []], ["gemm", "noise", []]])
    );

    let (status, document) = compare_work(traced(), sampled(1080), &[]);
    assert_eq!(status, 1);
    assert_eq!(
        findings(&document["kernels"])[1],
        json!(["gemm", "changed", ["slower"]])
    );

    let mut steady = traced();
    steady.extend((0..500).map(|at| Work {
        at_ns: Some(at),
        ..kernel("", "norm", 4000)
    }));
    let (_, document) = compare_work(steady, sampled(1000), &[]);
    assert_eq!(
        findings(&document["kernels"])[0],
        json!(["norm", "changed", ["vanished"]])
    );
}

#[test]
fn ranges_and_copies_do_not_decide() {
    let deeper = vec![kernel("step/replay/mlp", "gemm", 100)];
    let (status, document) = compare_work(vec![kernel("step/replay", "gemm", 100)], deeper, &[]);
    assert_eq!(status, 0);
    assert_eq!(
        findings(&document["ranges"]),
        json!([[["step", "replay", "mlp"], "changed", ["new"]]])
    );

    let folder = tempdir().unwrap();
    let new = edited(
        &reference(),
        folder.path(),
        "UPDATE $MEMCPY SET end = end + 9000",
    );
    let (status, document) = compare(&reference(), &new, &[]);
    assert_eq!(
        (status, &document["transfers"][0]["changes"]),
        (0, &json!(["slower"]))
    );
}

#[test]
fn whole_graphs_are_compared_by_their_launches() {
    for (base, new) in [(whole_graphs(), reference()), (reference(), whole_graphs())] {
        let (status, document) = compare(&base, &new, &["--tolerance", "0.1"]);
        assert_eq!((status, &document["counts_equal"]), (0, &json!(true)));
        assert_eq!(document["kernels"][2]["kernel"], "[CUDA graph]");
        assert_eq!(document["kernels"][2]["new"]["count"], 100);
        assert!(
            document["remarks"]
                .to_string()
                .contains("One side traced graphs whole")
        );
    }
    let folder = tempdir().unwrap();
    let fewer = edited(
        &whole_graphs(),
        folder.path(),
        "DELETE FROM $GRAPH_TRACE WHERE rowid > 80",
    );
    assert_eq!(compare(&reference(), &fewer, &[]).0, 1);
    let slower = edited(
        &whole_graphs(),
        folder.path(),
        "UPDATE $GRAPH_TRACE SET end = end + 20000",
    );
    assert_eq!(compare(&whole_graphs(), &slower, &[]).0, 1);
}

#[test]
fn names_match_across_demanglers_and_builds() {
    // Each beside its name from GNU's demangler, or in another build.
    let pairs = [
        (
            "_Z4fillILi4ESt5arrayIPcLm1EEEvi",
            "void fill<4, std::array<char*, 1ul> >(int)",
        ),
        (
            "_Z4fillILi8ESt5arrayIPcLm1EEEvi",
            "void fill<8, std::array<char*, 1ul> >(int)",
        ),
        (
            "_Z3mapIZ3runIfEbvEUlfE_EvT_",
            "void map<run<float>()::{lambda(float)#1}>(run<float>()::{lambda(float)#1})",
        ),
        ("_Z4sortILb1ELin1ELj2EEvv", "void sort<true, -1, 2u>()"),
        (
            "_ZN17_GLOBAL__N__a1_cu4normEv",
            "_ZN17_GLOBAL__N__b2_cu4normEv",
        ),
    ];
    let numbered = || pairs.iter().zip(1..);
    let base = numbered().map(|(names, size)| kernel("", names.0, size * 100));
    let new = numbered().map(|(names, size)| kernel("", names.1, size * 100));
    let (status, document) = compare_work(base.collect(), new.collect(), &[]);
    assert_eq!((status, findings(&document["kernels"])), (0, json!([])));
    assert_eq!(document["kernels"].as_array().unwrap().len(), pairs.len());

    let overloads = compare_work(calls("_Z1fi", 1, 9), calls("_Z1ff", 1, 9), &[]);
    assert_eq!(overloads.0, 1);
}

#[test]
fn misuse_and_bad_input_exit_2() {
    let folder = tempdir().unwrap();
    let empty = folder.path().join("empty");
    fs::write(&empty, "").unwrap();
    let kineto = in_repository("tests/fixtures/kineto.json");
    for (new, options, cause) in [
        (&empty, &[][..], "empty: the file is empty"),
        (&kineto, &["--tolerance=-1"], "0 or more"),
        (&kineto, &["--tolerance", "NaN"], "0 or more"),
        (&kineto, &["--kernel", "typo"], "passes the filters"),
    ] {
        let (status, stdout, stderr) = run(&reference(), new, options);
        assert!(
            status == 2 && stdout.is_empty() && stderr.contains(cause),
            "{stderr}"
        );
    }
}

#[test]
fn names_stay_text_in_the_table() {
    let folder = tempdir().unwrap();
    let input = Writer::with([kernel("a\nb", "\x1b[2J", 1)]).save(folder.path());
    let (_, table, _) = run(&input, &input, &[]);
    assert!(
        table.contains(r"\u{1b}[2J") && table.contains(r"a\nb"),
        "{table}"
    );
}
