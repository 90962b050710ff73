//! The payload extension.

use warplight_proto::v1::RangeKind;
use warplight_proto::v1::payload_field::Value;

use crate::harness::{Launch, Outcome, counts};

fn run(scenario: &str) -> Outcome {
    Launch::program("nvtx_payloads").arg(scenario).run_cleanly()
}

fn collective(communicator: u64, bytes: u64, reduction: &str) -> Vec<(String, Value)> {
    vec![
        ("NCCL communicator ID".into(), Value::Unsigned(communicator)),
        ("Message size [bytes]".into(), Value::Unsigned(bytes)),
        ("Reduction operation".into(), Value::Text(reduction.into())),
    ]
}

#[test]
fn nccl_ranges_close_and_show_their_message_sizes() {
    let outcome = run("nccl");
    let expected = counts([
        ("step/NCCL:ncclAllReduce | collective", 1),
        ("step/NCCL:ncclCommInitRank | setup", 1),
        ("step | afterwards", 1),
    ]);
    assert_eq!(outcome.counts("range,kernel"), expected);
    let stream = outcome.stream();
    assert_eq!(
        stream.range("ncclAllReduce").payload,
        collective(0xC0FFEE, 4096, "Max")
    );
    assert_eq!(
        stream.range("ncclCommInitRank").payload,
        collective(1, 8192, "Sum")
    );
    assert!(stream.anomalies.is_empty(), "{:?}", stream.anomalies);
}

#[test]
fn payload_events_take_their_names_from_their_payloads() {
    let outcome = run("events");
    let expected = counts([
        ("app:started | app:pushed | inside", 1),
        ("null |  | outside", 1),
    ]);
    assert_eq!(outcome.counts("span,range,kernel"), expected);

    let stream = outcome.stream();
    let fields = [
        ("small".into(), Value::Signed(-3)),
        ("real".into(), Value::Real(2.5)),
        ("text".into(), Value::Text("hello".into())),
    ];
    for (name, kind) in [
        ("marked", RangeKind::Mark),
        ("pushed", RangeKind::PushPop),
        ("started", RangeKind::StartEnd),
    ] {
        let range = stream.range(name);
        assert_eq!(range.label.kind(), kind);
        assert_eq!(range.payload, fields);
    }
}

#[test]
fn malformed_schemas_and_payloads_leave_the_ranges_sound() {
    let outcome = run("malformed");
    let expected = counts([("app:range | inside", 4), (" | outside", 1)]);
    assert_eq!(outcome.counts("range,kernel"), expected);
    let ranges = outcome.stream().ranges;
    let mut fields = ranges.iter().flat_map(|range| &range.payload);
    assert!(fields.all(|field| *field == ("fits".into(), Value::Unsigned(5))));
}
