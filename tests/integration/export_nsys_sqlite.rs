//! `export --format nsys-sqlite`, judged by the real `nsys stats`.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tempfile::tempdir;
use warplight_proto::v1;

use crate::harness::nsys::{reference, stats, whole_graphs};
use crate::harness::synthetic::{START_NS, Work, Writer, json, kernel};
use crate::harness::{Launch, warplight};
use crate::tools::in_repository;

const REPORTS: [(&str, usize); 7] = [
    ("cuda_gpu_kern_sum", 4),
    ("cuda_gpu_mem_time_sum", 2),
    ("cuda_gpu_trace", 951),
    ("cuda_api_sum", 16),
    ("nvtx_sum", 9),
    ("nvtx_kern_sum", 10),
    ("nvtx_gpu_proj_sum", 6),
];

/// The file, and what was said on standard error.
fn export(input: &Path, folder: &Path) -> (PathBuf, String) {
    let file = folder.join("ours.sqlite");
    let mut command = warplight();
    command.arg("export").arg(input);
    command.args(["--format", "nsys-sqlite", "-o"]).arg(&file);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (file, String::from_utf8(output.stderr).unwrap())
}

/// Some columns of each row of a report, with `|` between.
fn cells(export: &Path, report: &str, names: &[&str]) -> Vec<String> {
    let rows = stats(export, report).into_iter();
    let pick = rows.map(|row| names.iter().map(|&name| row[name].clone()).collect());
    pick.map(|cells: Vec<_>| cells.join("|")).collect()
}

#[test]
fn nsys_reports_the_same_for_its_own_export_and_for_ours_of_it() {
    let folder = tempdir().unwrap();
    let theirs = folder.path().join("theirs.sqlite");
    fs::copy(reference(), &theirs).unwrap();
    let (ours, _) = export(&theirs, folder.path());
    let variants = [
        ("cuda_gpu_kern_sum:base", 4),
        ("cuda_gpu_kern_sum:mangled", 4),
    ];
    for (report, rows) in REPORTS.into_iter().chain(variants) {
        let expected = stats(&theirs, report);
        assert_eq!(expected.len(), rows, "{report}");
        assert_eq!(stats(&ours, report), expected, "{report}");
    }

    let payloads = "SELECT sum(uint64Value) FROM NVTX_EVENTS WHERE text = 'upload'";
    let database = Connection::open(&ours).unwrap();
    assert_eq!(database.query_row(payloads, [], |row| row.get(0)), Ok(4950));
}

#[test]
fn a_recording_of_the_reference_workload_has_the_counts_that_nsys_saw() {
    let folder = tempdir().unwrap();
    let theirs = folder.path().join("theirs.sqlite");
    fs::copy(reference(), &theirs).unwrap();
    let run = Launch::program("reference").run_cleanly();
    let (ours, _) = export(&run.recording(), folder.path());
    for (report, names) in [
        ("cuda_gpu_kern_sum", &["Name", "Instances"][..]),
        ("cuda_gpu_mem_time_sum", &["Operation", "Count"]),
        ("nvtx_sum", &["Range", "Style", "Instances"]),
        (
            "nvtx_kern_sum",
            &["NVTX Range", "Kernel Name", "NVTX Inst", "Kern Inst"],
        ),
        (
            "nvtx_gpu_proj_sum",
            &["Range", "Total GPU Ops", "Avg Range Lvl"],
        ),
    ] {
        let [mut ours, mut theirs] = [&ours, &theirs].map(|file| cells(file, report, names));
        ours.sort();
        theirs.sort();
        assert!(!theirs.is_empty());
        assert_eq!(ours, theirs, "{report}");
    }
    let calls = cells(&ours, "cuda_api_sum", &["Name", "Num Calls"]);
    assert!(
        calls.contains(&"cuLaunchKernel|454".to_owned()),
        "{calls:?}"
    );
}

#[test]
fn an_export_reads_back_as_its_input_did() {
    let folder = tempdir().unwrap();
    let kineto = in_repository("tests/fixtures/kineto.json");
    let keys = ["--by", "process,rank,device,stream,graph,span,range,kernel"];
    for input in [reference(), whole_graphs(), kineto] {
        let (ours, _) = export(&input, folder.path());
        assert_eq!(json(&ours, &keys)["rows"], json(&input, &keys)["rows"]);
    }
}

#[test]
fn the_details_of_a_kineto_trace_reach_nsys() {
    let folder = tempdir().unwrap();
    let (ours, _) = export(&in_repository("tests/fixtures/kineto.json"), folder.path());
    let names = [
        "Start (ns)",
        "GrdY",
        "Reg/Trd",
        "Bytes (MB)",
        "SrcMemKd",
        "Device",
    ];
    assert_eq!(
        cells(&ours, "cuda_gpu_trace", &names)[1..3],
        [
            "40001|2|16|||NVIDIA H100 (1)",
            "100000|||3.000|Pinned|NVIDIA H100 (1)"
        ]
    );
}

const AWKWARD: &str = "x'); DROP TABLE StringIds; --\"";

/// A process with pid 1: within one range, a launch, a wait that shares its id, and a launch whose
/// kernel has no valid time.
fn rank(instance: u64, range: &str) -> Writer {
    let mut writer = Writer::new(1);
    writer.process.instance = instance;
    let at = |name, at_ns, correlation| Work {
        at_ns,
        correlation,
        ..kernel("", name, 100)
    };
    for (name, kind, at_ns, correlation) in [
        ("cuLaunchKernel", v1::ApiKind::KernelLaunch, 2000, 5),
        ("cuCtxSynchronize", v1::ApiKind::Synchronize, 2200, 5),
        ("cuLaunchKernel", v1::ApiKind::KernelLaunch, 2400, 6),
    ] {
        let mut api = v1::Api::default();
        api.set_kind(kind);
        writer.add_call(at(name, Some(at_ns), correlation), api);
    }
    writer.add(at("_Z4gemmv", Some(5000), 5));
    writer.add(at(AWKWARD, None, 6));

    let (name, domain) = (writer.text(range), writer.text("nccl"));
    let (id, tables) = writer.entry();
    tables.range_labels.push(v1::RangeLabel {
        id,
        kind: v1::RangeKind::PushPop.into(),
        name,
        domain,
        ..Default::default()
    });
    writer.frame.ranges = Some(v1::Ranges {
        label: vec![id],
        thread_delta: vec![0],
        start_ns_delta: vec![START_NS as i64 + 1000],
        duration_ns: vec![2000],
        details: Vec::new(),
    });
    writer
}

#[test]
fn processes_with_one_pid_stay_apart_and_names_stay_text() {
    let (recording, folder) = (tempdir().unwrap(), tempdir().unwrap());
    rank(1, "reduce").save(recording.path());
    rank(2, AWKWARD).save(recording.path());
    let (ours, said) = export(recording.path(), folder.path());
    assert!(said.contains("shares its pid"), "{said}");

    let kernels = cells(
        &ours,
        "cuda_gpu_kern_sum",
        &["Name", "Instances", "Total Time (ns)"],
    );
    assert_eq!(
        kernels,
        ["gemm()|2|200".to_owned(), format!("{AWKWARD}|2|0")]
    );
    let both = |rest| {
        [
            format!("nccl:reduce|{rest}"),
            format!("nccl:{AWKWARD}|{rest}"),
        ]
    };
    let by_range = cells(&ours, "nvtx_kern_sum", &["NVTX Range", "Total Time (ns)"]);
    assert_eq!(by_range[by_range.len() - 2..], both("100"));
    let names = ["Range", "Total Proj Time (ns)", "Range Instances"];
    let mut projected = cells(&ours, "nvtx_gpu_proj_sum", &names);
    projected.sort();
    assert_eq!(projected, both("100|1"));
}

#[test]
fn sampling_is_warned_of() {
    let folder = tempdir().unwrap();
    let mut work = kernel("", "gemm", 100);
    work.sampled = Some((20, 0));
    let (ours, said) = export(&Writer::with([work]).save(folder.path()), folder.path());
    assert!(said.contains("nsys has no weights"), "{said}");
    assert_eq!(cells(&ours, "cuda_gpu_kern_sum", &["Instances"]), ["1"]);
}
