//! What an export still says when it is read as an input.

use serde_json::json;

use super::{export_file, real_profile};
use crate::harness::nsys::whole_graphs;
use crate::harness::synthetic::{columns, json};

#[test]
fn graphs_stay_whole_in_a_chrome_trace() {
    for (input, whole) in [(whole_graphs(), true), (real_profile(), false)] {
        let exported = export_file(&input, "chrome", &[]);
        assert_eq!(json(&exported.path, &[])["whole_graphs"], whole);
    }
}

#[test]
fn a_window_keeps_the_launches_and_ranges_of_its_operations() {
    let whole = json(&real_profile(), &[]);
    let start_ns = whole["idle"]["devices"][0]["start_ns"].as_u64().unwrap();
    let span_ns = whole["idle"]["devices"][0]["span_ns"].as_u64().unwrap();
    let [from, to] = [2, 3].map(|quarter| format!("{}ns", start_ns + quarter * span_ns / 4));
    let window = ["--from", &from, "--to", &to];
    let by_range = ["--by", "range"];
    let expected = json(&real_profile(), &[&window[..], &by_range].concat());
    let device = &expected["idle"]["devices"][0];
    assert_ne!(device["idle_ns"], 0);
    assert_eq!(device["causes_ns"]["unknown"], 0);
    for format in ["chrome", "nsys-sqlite"] {
        let exported = export_file(&real_profile(), format, &window);
        let read = json(&exported.path, &by_range);
        assert_eq!(read["lost"]["unattributed"], json!(0), "{format}");
        let fields = ["range", "count", "total_ns"];
        assert_eq!(columns(&read, &fields), columns(&expected, &fields));
    }
}
