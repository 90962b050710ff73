//! A recording of each released format version opens, whole. Never remake these fixtures.

use serde_json::json;
use warplight_proto::{Damage, FORMAT_VERSION};

use crate::harness::stream;
use crate::harness::synthetic::{columns, json};
use crate::tools::in_repository;

#[test]
fn the_current_version_has_a_fixture() {
    assert!(in_repository(&format!("tests/fixtures/format-{FORMAT_VERSION}")).is_dir());
}

#[test]
fn version_1_opens_whole() {
    let recording = in_repository("tests/fixtures/format-1");
    let report = json(&recording, &[]);
    assert_eq!(report["warnings"], json!([]));
    assert_eq!(
        columns(&report, &["kernel", "count", "total_ns"]),
        json!([
            ["spin_long()", 101, 20_256_871],
            ["spin_short()", 350, 7_195_920],
            ["spin_mlp()", 200, 6_151_123],
            ["spin_attention()", 100, 5_072_530],
            ["[CUDA memcpy Host-to-Device]", 100, 2_284_977],
            ["[CUDA memset]", 100, 142_618],
        ])
    );
    assert_eq!(
        columns(&json(&recording, &["--by", "range"]), &["range", "count"]),
        json!([
            [["step", "backward"], 100],
            [["step", "forward"], 300],
            [["step", "replay", "mlp"], 200],
            [["step", "replay", "attention"], 100],
            [["step", "forward", "io:upload"], 100],
            [["worker"], 50],
            [[], 1],
            [["step"], 100],
        ])
    );
    let stream = &stream::read_all(&recording)[0];
    assert_eq!((stream.ranges.len(), stream.calls.len()), (505, 856));
    assert_eq!(stream.damage, Damage::default());
}
