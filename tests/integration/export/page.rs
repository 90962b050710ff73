//! The HTML report, in headless Chromium.

use serde_json::{Value, json};

use super::scene::{self, AWKWARD, CLOSING};
use super::{Exported, export, json_of, node};
use crate::harness::synthetic::Writer;

/// What the `read` and `eval` steps gave. The page must ask for nothing, and have no error.
#[track_caller]
fn browse<const N: usize>(writer: Writer, steps: &[&str]) -> [Value; N] {
    browse_export(&export([writer], "html", &[]), steps)
}

#[track_caller]
pub fn browse_export<const N: usize>(page: &Exported, steps: &[&str]) -> [Value; N] {
    let outcome = json_of(node("browser.mjs").arg(&page.path).args(steps));
    assert_eq!(outcome["errors"], json!([]));
    let itself = format!("file://{}", page.path.display());
    assert_eq!(outcome["requests"], json!([itself]));
    let values = outcome["values"].as_array().unwrap().clone();
    values.try_into().unwrap()
}

const FRAME_WIDTHS: &str = "eval:[...document.querySelectorAll('.frame')].map((frame) =>
    [frame.ariaLabel, Math.round(100 * frame.offsetWidth / frame.parentNode.offsetWidth)])";

#[test]
fn the_page_has_the_figures_the_busy_time_and_the_gaps() {
    let [figures, trust, busy_percent, causes, gap] = browse(
        scene::training(),
        &[
            "read:.figure strong",
            "read:#trust li",
            "eval:const path = document.querySelector('#busy path');
                  Math.round(Array.from({ length: 10000 }, (_, at) =>
                      path.isPointInFill(new DOMPoint(at / 10, 50))).filter(Boolean).length / 100)",
            "read:#causes td:not(.prose)",
            "read:#gaps tbody tr:first-child td",
        ],
    );
    assert_eq!(figures, json!(["680 µs", "8", "47.9%", "740 µs"]));
    assert!(
        trust[0]
            .as_str()
            .unwrap()
            .starts_with("58.8% of the time inherited")
    );
    assert_eq!(busy_percent, 48);
    let expected = json!([
        "launched late",
        "650 µs",
        "87.8%",
        "queued",
        "75.0 µs",
        "10.1%",
        "copy",
        "15.0 µs",
        "2.0%",
    ]);
    assert_eq!(causes, expected);
    let next = "step # › load › [CUDA memcpy Host-to-Device]";
    let expected = json!(["580 µs", "720.0 µs", "launched late", "step 1 › load", next]);
    assert_eq!(gap, expected);
}

#[test]
fn the_flame_graph_zooms_highlights_and_shows_stacks() {
    let [whole, zoomed, status, frames] = browse(
        scene::training(),
        &[
            FRAME_WIDTHS,
            "click:.frame[aria-label^=forward]",
            FRAME_WIDTHS,
            "click:.frame.root",
            "click:#flame-search",
            "type:GEMM",
            "read:#flame-status",
            "click:#show-stacks",
            "read:.frame.code",
        ],
    );
    let expected = json!([
        ["all · 680 µs", 100],
        ["step # · 680 µs", 100],
        ["backward · 400 µs", 59],
        ["forward · 240 µs", 35],
        ["load · 40.0 µs", 6],
        ["gemm · 400 µs", 59],
        ["gemm · 200 µs", 29],
        ["relu · 40.0 µs", 6],
        ["[CUDA memcpy Host-to-Device] · 40.0 µs", 6],
    ]);
    assert_eq!(whole, expected);
    let expected = json!([
        ["all · 680 µs", 100],
        ["step # · 680 µs", 100],
        ["forward · 240 µs", 100],
        ["gemm · 200 µs", 83],
        ["relu · 40.0 µs", 17],
    ]);
    assert_eq!(zoomed, expected);
    assert_eq!(status, json!(["88.2% of GPU time matches"]));
    let expected = [
        "train (model.py:7) · 200 µs",
        "linear (model.py:12) · 200 µs",
    ];
    assert_eq!(frames, json!(expected));
}

#[test]
fn the_kernel_table_sorts_and_filters_and_the_page_follows_the_colour_scheme() {
    let names = "read:#kernels summary";
    let lightness = "eval:[...['backgroundColor', 'color'].map((it) =>
        getComputedStyle(document.body)[it].match(/\\d+/)[0] > 128)]";
    let [first_row, by_name, reversed, filtered, light, dark] = browse(
        scene::training(),
        &[
            "read:#kernels tbody tr:first-child td:not(.wide)",
            "click:#kernels th:first-child button",
            names,
            "click:#kernels th:first-child button",
            names,
            "click:#kernel-search",
            "type:elu",
            names,
            lightness,
            "scheme:dark",
            lightness,
        ],
    );
    let numbers = &first_row.as_array().unwrap()[..4];
    assert_eq!(numbers, ["88.2%", "600 µs", "4", "150 µs"]);
    let copy = "[CUDA memcpy Host-to-Device]";
    assert_eq!(by_name, json!([copy, "gemm", "relu"]));
    assert_eq!(reversed, json!(["relu", "gemm", copy]));
    assert_eq!(filtered, json!(["relu"]));
    assert_eq!((light, dark), (json!([true, false]), json!([false, true])));
}

#[test]
fn names_stay_text() {
    let [names, elements] = browse(
        scene::awkward(),
        &[
            "click:.frame.kernel",
            "eval:[...document.querySelectorAll('details p')].map((it) => it.textContent).sort()",
            "eval:document.querySelectorAll('b, img, script').length",
        ],
    );
    assert_eq!(names, json!([CLOSING, AWKWARD]));
    // The data, and the page's own code.
    assert_eq!(elements, 2);
}

#[test]
fn a_sampled_page_shows_estimates_and_losses_and_no_gaps() {
    let [figures, trust, headings, busy] = browse(
        scene::sampled(),
        &[
            "read:.figure strong",
            "read:#trust",
            "read:h2",
            "read:#busy-section p",
        ],
    );
    assert_eq!(figures, json!(["≈ 200 µs", "≈ 200", "5.0%"]));
    let trust = trust.to_string();
    assert!(
        trust.contains("95% bound") && trust.contains("in no row: 7"),
        "{trust}"
    );
    assert!(!headings.to_string().contains("idle"), "{headings}");
    assert!(
        busy.to_string().contains("not shown for a sampled process"),
        "{busy}"
    );
}

#[test]
fn a_filtered_page_names_its_filters() {
    let page = export(
        [scene::training()],
        "html",
        &["--from", "1ms", "--kernel", "relu"],
    );
    let outcome = json_of(node("browser.mjs").arg(&page.path).arg("read:#trust li"));
    let expected = "This is only part of the run: --from 0.001s --kernel relu";
    assert_eq!(outcome["values"], json!([[expected]]));
}

#[test]
fn an_empty_profile_gives_a_page_that_says_so() {
    let [trust, headings] = browse(Writer::new(1), &["read:#trust li", "read:h2"]);
    assert_eq!(trust, json!(["0 GPU operations took 0 ns"]));
    assert_eq!(headings, json!([]));
}
