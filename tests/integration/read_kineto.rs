//! Kineto traces as input.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::harness::synthetic::{columns, json, report};
use crate::tools::in_repository;

fn fixture() -> PathBuf {
    in_repository("tests/fixtures/kineto.json")
}

fn text() -> String {
    fs::read_to_string(fixture()).unwrap()
}

fn save(folder: &Path, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join("trace");
    fs::write(&path, bytes).unwrap();
    path
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn rows(input: &Path) -> Value {
    let document = json(input, &["--by", "range,kernel,stream,graph"]);
    columns(
        &document,
        &["range", "kernel", "stream", "graph", "total_ns"],
    )
}

#[test]
fn annotations_on_the_launching_thread_are_the_path() {
    let fill = "void at::fill<4, std::array<char*, 1ul> >(int)";
    assert_eq!(
        rows(&fixture()),
        json!([
            [["step", "naïve [{"], fill, 7, null, 30_125],
            [["step"], "[CUDA memcpy Host-to-Device]", 7, null, 20_000],
            [[], "triton_add", 9, null, 10_000],
            [["step"], "[CUDA memset]", 7, 1, 2_500],
            [[], "launched_before_the_trace()", 7, null, 1_000],
        ])
    );
    let document = json(&fixture(), &["--by", "process,rank,device"]);
    assert_eq!(
        columns(&document, &["process", "rank", "device", "count"]),
        json!([["python3 (pid 40)", 3, 1, 5]])
    );
    assert_eq!(document["lost"]["unattributed"], 1);
    let to_the_nanosecond = json(&fixture(), &["--from", "40001ns", "--to", "40002ns"]);
    assert_eq!(to_the_nanosecond["total"]["total_ns"], 30_125);
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let folder = tempdir().unwrap();
    let (text, expected) = (text(), rows(&fixture()));
    let marked = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"));
    let (first, second) = text.as_bytes().split_at(500);
    let bare_list = serde_json::from_str::<Value>(&text).unwrap()["traceEvents"].to_string();
    let pytorch_1 = (text.replace("\"kernel\"", "\"Kernel\""))
        .replace("gpu_mem", "Mem")
        .replace("cuda_runtime", "Runtime")
        .replace("\"tid\": 40", "\"tid\": \"40\"");
    for bytes in [
        gzip(marked.as_bytes()),
        [gzip(first), gzip(second)].concat(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.into_bytes(),
        bare_list.into_bytes(),
        pytorch_1.into_bytes(),
    ] {
        assert_eq!(rows(&save(folder.path(), bytes)), expected);
    }
}

#[test]
fn processes_that_share_correlation_ids_are_not_guessed_at() {
    let folder = tempdir().unwrap();
    let other = r#""traceEvents": [{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel",
        "pid": 50, "tid": 50, "ts": 4203669603121, "dur": 1, "args": {"correlation": 11}},"#;
    let input = save(folder.path(), text().replace("\"traceEvents\": [", other));
    assert_eq!(json(&input, &[])["lost"]["unattributed"], 2);
    assert!(report(&input, &[]).stderr.contains("same correlation ids"));
}

#[test]
fn bad_traces_are_refused_with_their_cause() {
    let folder = tempdir().unwrap();
    let text = text();
    let zipped = gzip(text.as_bytes());
    let mut wrong_checksum = zipped.clone();
    wrong_checksum[zipped.len() - 6] ^= 1;
    let nested = |depth| format!("{{\"x\": {}", "[".repeat(depth)).into_bytes();
    let long_string = format!("{{\"x\": \"{}\"}}", "a".repeat(17 << 20));
    let cases: [(&[u8], &str); 12] = [
        (&text.as_bytes()[..900], "cut off at line"),
        (&zipped[..zipped.len() / 2], "cut off"),
        (&wrong_checksum, "checksum"),
        (&gzip(b"plain words"), "not a Warplight recording"),
        (br#"{"name": "package"}"#, "no `traceEvents`"),
        (
            br#"[{"ph": "X", "cat": "v8"}]"#,
            "no event has one of Kineto's",
        ),
        (br#"{"traceEvents": [7]}"#, "expected a trace event"),
        (
            br#"[{"ph": "X", "cat": "kernel", "ts": 1}]"#,
            "no number in `dur`",
        ),
        (&text.repeat(2).into_bytes(), "trailing characters"),
        (&nested(63), "cut off"),
        (&nested(64), "limit of 64 levels"),
        (long_string.as_bytes(), "limit of 16 MiB"),
    ];
    for (bytes, cause) in cases {
        let printed = report(&save(folder.path(), bytes), &[]);
        assert_eq!((printed.code, &*printed.stdout), (Some(2), ""), "{cause}");
        assert!(printed.stderr.contains("/trace: "), "{printed:?}");
        assert!(printed.stderr.contains(cause), "{cause}: {printed:?}");
    }
}
