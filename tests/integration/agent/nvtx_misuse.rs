//! Misuse of NVTX is survived, bounded and counted, and later ranges are unaffected.

use std::fs;

use crate::harness::Launch;
use crate::harness::stream::Stream;

/// No name, however long, and no nesting, however deep, makes a file larger than this.
const MOST_BYTES: u64 = 1 << 20;

#[track_caller]
fn survive(scenario: &str) -> Stream {
    let outcome = Launch::program("nvtx_misuse").arg(scenario).run_cleanly();
    let stream = outcome.stream();
    assert_eq!(stream.owner("last").path, "sound");
    let reported: u64 = outcome.counts("range").values().sum();
    assert_eq!(reported, stream.operations.len() as u64);
    let bytes = fs::metadata(&stream.file).unwrap().len();
    assert!(bytes < MOST_BYTES, "{bytes} bytes");
    stream
}

#[track_caller]
fn assert_anomalies(stream: &Stream, expected: &[(&str, u64)]) {
    let counted: Vec<_> = stream
        .anomalies
        .iter()
        .map(|(name, &count)| (&**name, count))
        .collect();
    assert_eq!(counted, expected);
}

#[test]
fn unbalanced_pops() {
    let stream = survive("unbalanced-pops");
    assert_eq!(stream.owner("inside").path, "open");
    assert_anomalies(&stream, &[("unbalanced_pops", 5)]);
}

#[test]
fn ends_of_ranges_that_are_not_open() {
    let stream = survive("bad-ends");
    assert!(!stream.range("span").unclosed);
    assert_eq!(stream.owner("last").span, "");
    assert_anomalies(&stream, &[("unmatched_range_ends", 2)]);
}

#[test]
fn ranges_never_closed_end_with_their_thread_or_process() {
    let stream = survive("never-closed");
    assert_eq!(stream.owner("on the thread").path, "left by a thread");
    assert_eq!(stream.owner("on the next thread").path, "");
    for name in ["left by a thread", "left at exit", "span left at exit"] {
        assert!(stream.range(name).unclosed, "{name}");
    }
    let left = stream.range("left by a thread");
    assert!(left.start_ns + left.duration_ns <= stream.range("sound").start_ns);
    assert_anomalies(&stream, &[("unclosed_ranges", 3)]);
}

#[test]
fn thousands_of_threads_that_exit_within_a_range() {
    let stream = survive("short-threads");
    let operations = stream.operations.iter();
    let owned = operations.filter(|operation| operation.owner.path == "left by a thread");
    assert_eq!(owned.count(), 2000);
    assert_eq!(
        stream.ranges.iter().filter(|range| range.unclosed).count(),
        2000
    );
}

#[test]
fn null_messages_still_nest() {
    let stream = survive("null-messages");
    assert_eq!(stream.owner("inside").path.matches('/').count(), 8);
    assert_eq!(stream.owner("between").path, "outer");
    assert_anomalies(
        &stream,
        &[("missing_messages", 10), ("short_attributes", 2)],
    );
}

#[test]
fn huge_messages_are_cut_short() {
    let stream = survive("huge-messages");
    assert!(stream.owner("narrow").path.starts_with(&"x".repeat(100)));
    assert!(stream.owner("wide").path.starts_with(&"層".repeat(100)));
    assert_anomalies(&stream, &[("cut_messages", 5)]);
}

#[test]
fn invalid_text_keeps_what_can_be_read() {
    let stream = survive("invalid-text");
    assert_eq!(stream.owner("narrow").path, "caf\u{FFFD} \u{FFFD}!");
    assert_eq!(stream.owner("wide").path, "a\u{FFFD}\u{FFFD}z");
    assert_eq!(stream.owner("bad \u{FFFD} kernel").path, "");
    assert_anomalies(&stream, &[("invalid_text", 3)]);
}

#[test]
fn short_attribute_structs_are_not_read_past_their_size() {
    let stream = survive("short-attributes");
    assert_eq!(stream.operations.len(), 12);
    assert!(stream.ranges.iter().all(|range| range.name != "cut short"));
    assert_anomalies(
        &stream,
        &[("missing_messages", 22), ("short_attributes", 22)],
    );
}

#[test]
fn a_million_nested_pushes() {
    let stream = survive("deep-nesting");
    assert!(
        stream
            .owner("deepest")
            .path
            .starts_with("outer/level/level/")
    );
    assert_eq!(stream.owner("between").path, "outer");
    let kept = stream
        .ranges
        .iter()
        .filter(|range| range.name == "level")
        .count() as u64;
    assert_anomalies(&stream, &[("ranges_too_deep", 1_000_000 - kept)]);
}
