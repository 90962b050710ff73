//! nsys's SQLite exports as input. The expected numbers are those of `nsys stats`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::harness::nsys::{edited, reference, stats, whole_graphs};
use crate::harness::synthetic::{columns, json, report};
use crate::harness::warplight;
use crate::tools;

const COPY: &str = "[CUDA memcpy Host-to-Device]";

fn by_range(input: &Path) -> Value {
    let document = json(input, &["--by", "range,kernel"]);
    columns(&document, &["range", "kernel", "count", "total_ns"])
}

fn counts(input: &Path, key: &str) -> Value {
    columns(&json(input, &["--by", key]), &[key, "count"])
}

#[test]
fn ranges_are_rebuilt_from_nvtx_and_api_rows() {
    assert_eq!(
        by_range(&reference()),
        json!([
            [["step", "backward"], "spin_long()", 100, 20_085_075],
            [["step", "forward"], "spin_short()", 300, 6_252_658],
            [["step", "replay"], "spin_mlp()", 200, 6_180_206],
            [["step", "replay"], "spin_attention()", 100, 5_078_098],
            [["step", "forward", "io:upload"], COPY, 100, 2_592_579],
            [["worker"], "spin_short()", 50, 1_041_912],
            [[], "spin_long()", 1, 200_868],
            [["step"], "[CUDA memset]", 100, 140_997],
        ])
    );
    assert_eq!(
        counts(&reference(), "span"),
        json!([["epoch", 950], [null, 1]])
    );
    assert_eq!(
        counts(&reference(), "graph"),
        json!([[null, 651], [2, 300]])
    );
}

#[test]
fn a_whole_graph_is_one_operation() {
    let document = json(
        &whole_graphs(),
        &["--by", "range,kernel", "--kernel", "graph"],
    );
    assert_eq!(
        columns(&document, &["range", "kernel", "count"]),
        json!([[["step", "replay"], "[CUDA graph]", 100]])
    );
    assert_eq!(document["whole_graphs"], true);
}

#[test]
fn the_schemas_of_2022_and_2026_read_alike() {
    let folder = tempdir().unwrap();
    // A backtrace row, were it taken for a call, would move its launch out of all ranges.
    let old = "ALTER TABLE META_DATA_EXPORT RENAME TO EXPORT_META_DATA;
        DROP TABLE ENUM_CUDA_MEMCPY_OPER; DROP TABLE ENUM_CUDA_MEM_KIND;
        DROP TABLE TARGET_INFO_CUDA_DEVICE; ALTER TABLE NVTX_EVENTS DROP COLUMN binaryData;
        ALTER TABLE $KERNEL DROP COLUMN greenContextId; ALTER TABLE $MEMCPY DROP COLUMN copyCount;
        CREATE TABLE $GRAPH_TRACE (start, end);
        INSERT INTO $RUNTIME SELECT 1, 2, 67, globalTid, correlationId, nameId, 0, 0 FROM $RUNTIME";
    let new = "ALTER TABLE $KERNEL ADD COLUMN graphId; ALTER TABLE $KERNEL ADD COLUMN clusterX;
        CREATE TABLE $OVERHEAD AS SELECT 1 AS start, 2 AS end";
    for schema in [old, new] {
        let input = edited(&reference(), folder.path(), schema);
        assert_eq!(by_range(&input), by_range(&reference()));
        assert_eq!(json(&input, &[])["whole_graphs"], false);
    }
}

#[test]
fn any_table_may_be_missing() {
    let folder = tempdir().unwrap();
    for (table, operations, unattributed) in [
        ("$KERNEL", 200, 0),
        ("$MEMCPY", 851, 0),
        ("$MEMSET", 851, 0),
        ("$RUNTIME", 951, 951),
        ("NVTX_EVENTS", 951, 0),
        ("StringIds", 951, 0),
        ("PROCESSES", 951, 0),
        ("ThreadNames", 951, 0),
        ("META_DATA_EXPORT", 951, 0),
        ("TARGET_INFO_GPU", 951, 0),
        ("TARGET_INFO_SESSION_START_TIME", 951, 0),
    ] {
        let input = edited(&reference(), folder.path(), &format!("DROP TABLE {table}"));
        let document = json(&input, &[]);
        assert_eq!(document["total"]["count"], operations, "{table}");
        assert_eq!(document["lost"]["unattributed"], unattributed, "{table}");
        let warned = report(&input, &[]).stderr.contains("lacks some names");
        assert_eq!(warned, table == "StringIds");
    }
}

#[test]
fn processes_do_not_share_correlation_ids_or_domains() {
    let folder = tempdir().unwrap();
    let second_process = "
        CREATE TEMP TABLE k AS SELECT * FROM $KERNEL; UPDATE k SET globalPid = globalPid + (1 << 24);
        CREATE TEMP TABLE r AS SELECT * FROM $RUNTIME; UPDATE r SET globalTid = globalTid + (1 << 24);
        INSERT INTO $KERNEL SELECT * FROM k; INSERT INTO $RUNTIME SELECT * FROM r;
        INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid, domainId) VALUES
            (1, NULL, 75, 'net', (SELECT min(globalTid) FROM r), 1),
            (2, NULL, 59, 'never closed', (SELECT min(globalTid) FROM r), 1),
            (9e9, NULL, 34, 'last mark', (SELECT min(globalTid) FROM r), 0)";
    let input = edited(&reference(), folder.path(), second_process);

    let rows = |pid| {
        let document = json(&input, &["--by", "range", "--process", pid]);
        columns(&document, &["range", "count"])
    };
    assert_eq!(rows("1060"), counts(&reference(), "range"));
    assert_eq!(rows("1061"), json!([[["net:never closed"], 701], [[], 50]]));
}

#[test]
fn ranges_of_two_domains_may_cross() {
    let folder = tempdir().unwrap();
    // It opens inside the first `forward` and closes inside the first `backward`.
    let crossing = "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid, domainId)
        VALUES (537665000, 537695400, 59, 'across', 281492760560676, 1)";
    let input = edited(&reference(), folder.path(), crossing);
    let document = json(&input, &["--by", "range", "--range", "io:across"]);
    assert_eq!(
        columns(&document, &["range", "count"]),
        json!([
            [["step", "io:across", "backward"], 1],
            [["step", "forward", "io:across"], 2]
        ])
    );
}

#[test]
fn normalised_times_give_the_same_window() {
    let folder = tempdir().unwrap();
    let epoch = "(SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME)";
    let shift = format!(
        "UPDATE $MEMSET SET start = start + {epoch}, end = end + {epoch};
         UPDATE META_DATA_EXPORT SET value = 'true' WHERE name = 'EXPORT_PARAM_TIME_NORMALIZE'"
    );
    for input in [reference(), edited(&reference(), folder.path(), &shift)] {
        let window = ["--kernel", "memset", "--from", "538.4ms", "--to", "539.4ms"];
        assert_eq!(json(&input, &window)["total"]["count"], 3);
    }
}

#[test]
fn invalid_times_are_counted() {
    let folder = tempdir().unwrap();
    let sql = "UPDATE $KERNEL SET end = start - 1 WHERE rowid = 1;
        UPDATE $KERNEL SET start = 0, end = 0 WHERE rowid = 2;
        UPDATE $KERNEL SET start = -9, end = -5 WHERE rowid = 3;
        DROP TABLE TARGET_INFO_SESSION_START_TIME";
    let document = json(&edited(&reference(), folder.path(), sql), &[]);
    assert_eq!(document["total"]["count"], 951);
    assert_eq!(document["lost"]["invalid_time"], 2);
}

#[test]
fn the_input_is_left_as_it_was_under_any_name() {
    let folder = tempdir().unwrap();
    let (name, bytes) = ("file:run?mode=memory#1", fs::read(reference()).unwrap());
    fs::write(folder.path().join(name), &bytes).unwrap();
    let mut command = warplight();
    let output = command.current_dir(&folder).args(["report", name]).output();
    let table = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(table.contains("951 GPU operations"), "{table}");
    assert!(fs::read(folder.path().join(name)).unwrap() == bytes);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn bad_exports_are_refused_with_their_cause() {
    let folder = tempdir().unwrap();
    let refused = |input: &Path, cause: &str| {
        let printed = report(input, &[]);
        assert_eq!(
            (printed.code, &*printed.stdout),
            (Some(2), ""),
            "{printed:?}"
        );
        assert!(printed.stderr.contains("edited.sqlite: "), "{printed:?}");
        assert!(printed.stderr.contains(cause), "{printed:?}");
    };
    let edit = |sql| edited(&reference(), folder.path(), sql);
    refused(
        &edit("ALTER TABLE $KERNEL RENAME end TO stop"),
        "no column `end`",
    );
    refused(
        &edit("UPDATE $MEMSET SET start = 'soon'"),
        "MEMSET.start is not an integer",
    );

    let input = folder.path().join("edited.sqlite");
    let mut bytes = fs::read(reference()).unwrap();
    for length in [50, bytes.len() / 2, bytes.len() - 1] {
        fs::write(&input, &bytes[..length]).unwrap();
        refused(&input, "cut off");
    }
    let middle = bytes.len() / 2;
    bytes[middle..].fill(0xff);
    fs::write(&input, &bytes).unwrap();
    refused(&input, "damaged");

    fs::write(&input, "").unwrap();
    refused(
        &edited(&input, folder.path(), "CREATE TABLE pets (name)"),
        "not an export of nsys",
    );
}

#[test]
fn a_report_is_converted_by_the_users_nsys() {
    let folder = tempdir().unwrap();
    let mut profile = Command::new(tools::nsys());
    profile.args([
        "profile",
        "-t",
        "nvtx",
        "-s",
        "none",
        "--cpuctxsw=none",
        "-o",
        "run",
    ]);
    profile.arg(tools::python()).current_dir(&folder);
    profile.args([
        "-c",
        "import nvtx; nvtx.push_range('load'); nvtx.pop_range()",
    ]);
    let output = profile.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let input = folder.path().join("it's.nsys-rep");
    fs::rename(folder.path().join("run.nsys-rep"), &input).unwrap();

    let scratch = tempdir().unwrap();
    let export = |search_path: &Path| {
        let mut command = warplight();
        command.args([
            "export",
            "it's.nsys-rep",
            "--format",
            "nsys-sqlite",
            "-o",
            "out.sqlite",
        ]);
        command
            .env("PATH", search_path)
            .env("TMPDIR", scratch.path());
        let output = command.current_dir(&folder).output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (code, message) = export(folder.path());
    let advice = r"nsys export --type=sqlite --output 'it'\''s.sqlite' 'it'\''s.nsys-rep'";
    assert!(code == Some(2) && message.contains(advice), "{message}");

    let nsys = tools::nsys();
    let (code, message) = export(nsys.parent().unwrap());
    assert_eq!(code, Some(0), "{message}");
    assert_eq!(
        stats(&folder.path().join("out.sqlite"), "nvtx_sum")[0]["Range"],
        ":load"
    );
    let left = fs::read_dir(&scratch).unwrap().map(|it| it.unwrap().path());
    assert_eq!(
        left.filter(|it| it.join("export.sqlite").exists()).count(),
        0
    );

    fs::write(&input, &fs::read(&input).unwrap()[..100]).unwrap();
    let (code, message) = export(nsys.parent().unwrap());
    assert!(
        code == Some(2) && message.contains("nsys could not convert it"),
        "{message}"
    );
}
