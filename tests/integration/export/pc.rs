//! PC samples in pprof and on the page.

use std::fs;

use serde_json::json;

use super::export_file;
use super::page::browse_export;
use super::stacks::{assert_has, pprof};
use crate::pc::{CUBIN, sampled};

#[test]
fn a_kernels_time_goes_to_its_lines_and_reasons_and_every_total_stays() {
    let outcome = sampled("steps").run_cleanly();
    let profile = export_file(&outcome.recording(), "pprof", &[]);
    let traces = pprof(&profile, &["-traces", "-unit=ns"]);
    assert_has(
        &traces,
        &[
            "23040000ns [waiting at a barrier for other warps] kernels.cu:12 gather(unsigned int*) backward",
            "7680000ns [waiting at a barrier for other warps] kernels.cu:12 gather(unsigned int*) forward",
            "15360000ns [waiting for a busy arithmetic unit] poly.cuh:3 poly.cuh:8 kernels.cu:21 \
             evaluate(double*) captured loss",
        ],
    );
    assert_has(
        &pprof(&profile, &["-top", "-unit=ns"]),
        &["of 71680000ns total"],
    );
    let counts = pprof(&profile, &["-top", "-sample_index=gpu_operations"]);
    assert_has(&counts, &["of 40 total", "20 50.00% gather"]);
    assert_has(&pprof(&profile, &["-comments"]), &["is an estimate"]);
}

#[test]
fn serial_leaves_are_those_of_the_range() {
    let outcome = sampled("steps")
        .env("WARPLIGHT_PC_SAMPLING", "serial")
        .run_cleanly();
    let profile = export_file(&outcome.recording(), "pprof", &[]);
    assert_has(
        &pprof(&profile, &["-traces", "-unit=ns"]),
        &[
            "30720000ns [waiting at a barrier for other warps] kernels.cu:12 gather(unsigned int*) backward",
            "5120000ns [issuing an instruction] kernels.cu:22 evaluate(double*) captured loss",
        ],
    );
}

#[test]
fn the_page_shows_reasons_lines_and_ranges_as_text() {
    let mut image = fs::read(&*CUBIN).unwrap();
    let name = image
        .windows(10)
        .position(|it| it == b"kernels.cu")
        .unwrap();
    image[name..][..10].copy_from_slice(b"<b>&amp;.c");
    let cubin = tempfile::NamedTempFile::new().unwrap();
    fs::write(&cubin, image).unwrap();
    let outcome = sampled("steps").env("CUBIN", cubin.path()).run_cleanly();
    let [kernels, gather, ranges, trust] = browse_export(
        &export_file(&outcome.recording(), "html", &[]),
        &[
            "read:#pc-kernels summary",
            "read:#pc-kernels details:first-child tbody tr:first-child td",
            "read:#pc-ranges td:nth-child(-n+2)",
            "read:#trust li",
        ],
    );
    assert_eq!(kernels, json!(["66.7% · gather", "33.3% · evaluate"]));
    let expected = json!([
        "waiting at a barrier for other warps (barrier)",
        "75.0%",
        "<b>&amp;.c:12",
        "76.9% waiting at a barrier for other warps",
        "97.5%"
    ]);
    assert_eq!(gather, expected);
    let estimated = "estimated from GPU time";
    let expected = [
        "backward",
        estimated,
        "loss › captured",
        "exact",
        "forward",
        estimated,
    ];
    assert_eq!(ranges, json!(expected));
    assert!(trust.to_string().contains("is an estimate"), "{trust}");
}

#[test]
fn the_page_holds_no_paths_of_sources() {
    let outcome = sampled("steps").run_cleanly();
    let page = fs::read_to_string(&export_file(&outcome.recording(), "html", &[]).path).unwrap();
    assert!(page.contains(r#""place":"kernels.cu:12""#));
    assert!(!page.contains(r#""file":"#));
}
