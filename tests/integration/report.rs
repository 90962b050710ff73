//! `warplight report` on recordings with known contents.

use std::process::Stdio;

use serde_json::json;
use tempfile::tempdir;
use warplight_proto::v1;

use crate::harness::synthetic::{Work, Writer, columns, json, kernel, report};
use crate::harness::warplight;

fn training() -> Writer {
    Writer::with([
        kernel("step/forward", "_Z4gemmv", 3000),
        kernel("step/forward", "_Z4gemmv", 1000),
        kernel("step/forward", "f", 500),
        kernel("step/nccl:reduce", "ring", 2500),
        kernel("step", "_Z4gemmv", 2000),
        kernel("", "init", 1000),
    ])
}

#[test]
fn json_has_every_row_heaviest_first() {
    let folder = tempdir().unwrap();
    let input = training().save(folder.path());
    let report = json(&input, &["--by", "range,kernel"]);
    assert_eq!(
        columns(&report, &["range", "kernel", "count", "total_ns", "share"]),
        json!([
            [["step", "forward"], "gemm()", 2, 4000, 0.4],
            [["step", "nccl:reduce"], "ring", 1, 2500, 0.25],
            [["step"], "gemm()", 1, 2000, 0.2],
            [[], "init", 1, 1000, 0.1],
            [["step", "forward"], "f", 1, 500, 0.05],
        ])
    );
    assert_eq!(report["estimated"], false);
    let lost = json!({"dropped": 0, "invalid_time": 0, "unattributed": 0});
    assert_eq!(report["lost"], lost);
}

#[test]
fn ranges_are_a_tree_with_inclusive_times() {
    let folder = tempdir().unwrap();
    let input = training().save(folder.path());
    assert_eq!(
        report(&input, &["--by", "range"]).stdout,
        "\
share    total  count     mean      p50      p99  range
90.0%  9.00 µs      5  1.80 µs  2.01 µs  2.99 µs  step
45.0%  4.50 µs      3  1.50 µs  1.00 µs  2.99 µs  ├ forward
25.0%  2.50 µs      1  2.50 µs  2.50 µs  2.50 µs  ├ nccl:reduce
20.0%  2.00 µs      1  2.00 µs  2.00 µs  2.00 µs  └ [self]
10.0%  1.00 µs      1  1.00 µs  1.00 µs  1.00 µs  [no range]

6 GPU operations took 10.0 µs

GPU 0 was busy for 100.0% of 3.00 µs
"
    );
}

#[test]
fn statistics_leave_out_operations_with_no_valid_time() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::with((1..=100).map(|ns| kernel("", "k", ns)));
    writer.add(Work {
        at_ns: None,
        ..kernel("", "k", 1 << 50)
    });
    let report = json(&writer.save(folder.path()), &[]);
    let fields = [
        "count", "total_ns", "mean_ns", "min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns",
    ];
    let expected = json!([[101, 5050, 51, 1, 50, 90, 99, 100]]);
    assert_eq!(columns(&report, &fields), expected);
    assert_eq!(report["rows"][0]["stddev_ns"], 29);
    assert_eq!(report["lost"]["invalid_time"], 1);
}

#[test]
fn copies_and_memsets_are_named_as_nsys_names_them() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::new(1);
    for (kind, copy_kind, bytes) in [(2, 1, 40), (2, 1, 30), (2, 10, 20), (3, 0, 10)] {
        let shape = v1::Shape {
            kind,
            copy_kind,
            bytes,
            ..Default::default()
        };
        writer.add_shaped(kernel("", "", bytes), shape);
    }
    assert_eq!(
        columns(
            &json(&writer.save(folder.path()), &[]),
            &["kernel", "count"]
        ),
        json!([
            ["[CUDA memcpy Host-to-Device]", 2],
            ["[CUDA memcpy Peer-to-Peer]", 1],
            ["[CUDA memset]", 1]
        ])
    );
}

#[test]
fn every_other_key_splits_rows() {
    let folder = tempdir().unwrap();
    let mut first = Writer::new(7);
    first.process.rank = Some(3);
    let mut work = kernel("step", "k", 20);
    (work.queue.device, work.queue.stream, work.queue.graph) = (1, 13, 5);
    work.context.span = first.path("request");
    first.add(work);
    first.save(folder.path());
    // The same pid in another container.
    let mut second = Writer::new(7);
    second.process.instance = 99;
    second.add(kernel("step", "k", 10));
    second.save(folder.path());

    let process = |number| format!("app (pid 7 on node, #{number})");
    for (key, expected) in [
        ("device", json!([[1], [0]])),
        ("stream", json!([[13], [0]])),
        ("graph", json!([[5], [null]])),
        ("rank", json!([[3], [null]])),
        ("span", json!([["request"], [null]])),
        ("process", json!([[process(1)], [process(2)]])),
        ("range", json!([[["step"]]])),
    ] {
        let report = json(folder.path(), &["--by", key]);
        assert_eq!(columns(&report, &[key]), expected, "{key}");
    }
}

#[test]
fn native_frames_get_their_names_from_the_end_of_the_file() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::new(1);
    let (module, function, file) = (
        writer.text("/lib/libnet.so"),
        writer.text("train"),
        writer.text("train.py"),
    );
    // Two call sites in one function, and one that stays nameless.
    for address in [0x10, 0x18, 0x99] {
        let (id, tables) = writer.entry();
        let python = v1::Location {
            id: 1000,
            function,
            file,
            line: 12,
            ..Default::default()
        };
        let native = v1::Location {
            id,
            module,
            address,
            ..Default::default()
        };
        tables.locations.extend([python, native]);
        let locations = vec![python.id, id];
        tables.stacks.push(v1::Stack { id, locations });
        let mut work = kernel("", "k", 10);
        work.context.stack = id;
        writer.add(work);
    }
    writer.flush();
    writer.frame.symbols = Vec::from([0x10, 0x18].map(|address| v1::Symbol {
        module: "/lib/libnet.so".into(),
        build_id: String::new(),
        address,
        function: "_ZN3net7forwardEv".into(),
    }));
    let input = writer.save(folder.path());
    assert_eq!(
        columns(&json(&input, &["--by", "stack"]), &["stack", "count"]),
        json!([
            [["train (train.py:12)", "net::forward()"], 2],
            [["train (train.py:12)", "libnet.so+0x99"], 1]
        ])
    );
    let table = report(&input, &["--by", "stack"]).stdout;
    assert!(table.contains("from train (train.py:12)"), "{table}");
}

#[test]
fn all_names_of_an_ever_changing_pattern_are_grouped() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::new(1);
    for step in 0..257 {
        let range = format!("step {step}/layer {}", step % 96);
        writer.add(kernel(&range, "k", 10));
    }
    for kept in 0..256 {
        writer.add(kernel(&format!("shard {kept}"), "k", 1));
    }
    // The agent grouped this pattern after its first name.
    writer.add(kernel("request 1", "k", 1000));
    writer.add(kernel("request #", "k", 1000));

    let report = json(&writer.save(folder.path()), &["--by", "range"]);
    let rows = columns(&report, &["range", "count"]);
    assert_eq!(rows.as_array().unwrap().len(), 1 + 96 + 256);
    assert_eq!(rows[0], json!([["request #"], 2]));
    assert_eq!(rows[1], json!([["step #", "layer 0"], 3]));
    assert_eq!(rows[96], json!([["step #", "layer 95"], 2]));
}

#[test]
fn inherited_unattributed_and_lost_work_is_shown() {
    let folder = tempdir().unwrap();
    let (mut backward, mut orphan) = (kernel("step", "k", 60), kernel("", "k", 10));
    backward.context.inherited = true;
    orphan.context.unattributed = true;
    let mut writer = Writer::with([kernel("step", "k", 30), backward, orphan]);
    for _ in 0..2 {
        writer.flush();
        writer.frame.losses = Some(v1::Losses {
            dropped: 2,
            dropped_events: 3,
            anomalies: [("unbalanced_pops".into(), 4)].into(),
        });
    }
    let text = "CUPTI was busy".into();
    writer.frame.notices.push(v1::Notice { time_ns: 0, text });
    let input = writer.save(folder.path());

    let document = json(&input, &["--by", "range"]);
    assert_eq!(
        columns(&document, &["range", "inherited_ns", "unattributed_ns"]),
        json!([[["step"], 60, 0], [[], 0, 10]])
    );
    let lost = json!({"dropped": 4, "invalid_time": 0, "unattributed": 1});
    assert_eq!(document["lost"], lost);
    assert_eq!(document["processes"][0]["notices"][0], "CUPTI was busy");
    let table = report(&input, &[]).stdout;
    let beside_csv = report(&input, &["--format", "csv"]).stderr;
    for remark in [
        "dropped, and in no row: 4",
        "not known: 1",
        "timeline: 6",
        "unbalanced_pops 8",
        "60.0% of the time inherited",
        "app (pid 1 on node): CUPTI was busy",
    ] {
        assert!(table.contains(remark), "{remark} in {table}");
        assert!(beside_csv.contains(remark), "{remark} in {beside_csv}");
    }
}

#[test]
fn sampled_sums_are_weighted_and_bounded() {
    let folder = tempdir().unwrap();
    let sampled = |name, duration_ns, weight, window| Work {
        sampled: Some((weight, window)),
        ..kernel("", name, duration_ns)
    };
    let mut writer = Writer::with([
        sampled("a", 1000, 4, 0),
        sampled("a", 3000, 4, 1),
        sampled("a", 2000, 4, 2),
        sampled("b", 2000, 4, 3),
        sampled("exact", 500, 1, 2),
    ]);
    let input = writer.save(folder.path());
    let document = json(&input, &[]);
    // Each unpaired 2000 ns at weight 4 contributes this much.
    let unit = 2.12 * 4.0 * 2000.0 * 0.75_f64.sqrt();
    let bound = |pairs: f64| (unit * pairs.sqrt()).round() as u64;
    assert_eq!(
        columns(
            &document,
            &["count", "total_ns", "total_error_ns", "coverage"]
        ),
        json!([
            [12, 24000, bound(2.0), 0.25],
            [4, 8000, bound(1.0), 0.25],
            [1, 500, 0, 1.0]
        ])
    );
    // In the total, windows 2 and 3 agree.
    assert_eq!(document["total"]["total_error_ns"], bound(1.0));
    assert_eq!(document["estimated"], true);
    let table = report(&input, &[]).stdout;
    let headline = "An estimated 17 GPU operations took 32.5 µs ± 14.7 µs (95% bound); \
        sampling saw 5 of them (29.4%)";
    assert!(table.contains(headline), "{table}");
}

#[test]
fn names_stay_text() {
    let folder = tempdir().unwrap();
    let range = "\u{1b}]0;title\u{7}\nnext\u{202e}";
    let input = Writer::with([kernel(range, "=SUM(A1),\"x\";@y", 10)]).save(folder.path());

    let table = report(&input, &["--by", "range,kernel"]).stdout;
    assert!(
        table.contains(r"\u{1b}]0;title\u{7}\nnext\u{202e}"),
        "{table}"
    );
    let text = report(&input, &["--by", "kernel,range", "--format", "csv"]).stdout;
    assert!(text.starts_with("kernel,range,count,total_ns,"), "{text}");
    assert!(!text.contains('\u{1b}'));
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let row = reader.records().next().unwrap().unwrap();
    assert_eq!((&row[0], &row[3]), ("'=SUM(A1),\"x\";'@y", "10"));
    assert_eq!(
        json(&input, &["--by", "range"])["rows"][0]["range"][0],
        range
    );
}

#[test]
fn a_name_too_deep_to_demangle_stays_mangled() {
    let folder = tempdir().unwrap();
    let name = format!("_Z1f{}i", "P".repeat(100_000));
    let input = Writer::with([kernel("", &name, 10)]).save(folder.path());
    assert_eq!(json(&input, &[])["rows"][0]["kernel"], name);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = tempdir().unwrap();
    let name = "k".repeat(100_000);
    let input = Writer::with([kernel("", &name, 10)]).save(folder.path());
    for format in ["table", "json", "csv"] {
        let mut command = warplight();
        command.arg("report").arg(&input).args(["--format", format]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn launches_that_never_finished_are_listed_for_a_killed_process() {
    let folder = tempdir().unwrap();
    let api = |kind: v1::ApiKind, result, captured| v1::Api {
        kind: kind.into(),
        result,
        captured,
        ..Default::default()
    };
    let launch = api(v1::ApiKind::KernelLaunch, 0, false);
    let numbered = |correlation: u32, range| Work {
        correlation,
        at_ns: Some(correlation.into()),
        ..kernel(range, "cuLaunchKernel", 1)
    };
    let write = |ending| {
        let mut writer = Writer::with([numbered(1, "early")]);
        writer.flush();
        for (correlation, range, api) in [
            (1, "early", launch),
            (2, "late", launch),
            (3, "failed", api(v1::ApiKind::KernelLaunch, 1, false)),
            (4, "captured", api(v1::ApiKind::KernelLaunch, 0, true)),
            (5, "waiting", api(v1::ApiKind::Synchronize, 0, false)),
            (6, "step/hung", launch),
            (7, "step/queued", launch),
            (8, "step/queued", launch),
        ] {
            writer.add_call(numbered(correlation, range), api);
        }
        writer.flush();
        writer.add(numbered(2, "late"));
        writer.add(Work {
            at_ns: None,
            ..numbered(6, "step/hung")
        });
        writer.save_as(&folder.path().join("app.warplight"), ending);
    };

    write(v1::Ending::None);
    let launches = &json(folder.path(), &[])["unfinished"]["launches"];
    assert_eq!(
        columns(&json!({"rows": launches}), &["range", "count", "first_ns"]),
        json!([[["step", "hung"], 1, 6], [["step", "queued"], 2, 7]])
    );
    let table = report(folder.path(), &[]).stdout;
    assert!(
        table.contains("left by _exit or exec, or still runs"),
        "{table}"
    );
    assert!(table.contains("1 × cuLaunchKernel in step/hung"), "{table}");

    write(v1::Ending::Exit);
    assert_eq!(
        json(folder.path(), &[])["unfinished"]["launches"],
        json!([])
    );
}
