//! The recordings that a collector keeps.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::collector::{Collector, bytes, command, eventually, training};
use super::containers::unshared;
use crate::harness::synthetic::{Writer, json, kernel, report};

const ROTATED: &str = "Rotation has deleted older files";

/// 6 MB in 60 segments, each with one kernel whose name begins with `run` and its number.
fn long_stream(run: &str) -> Vec<u8> {
    let mut writer = Writer::new(1);
    for segment in 0..60 {
        let name = format!("{run} {segment:02} {}", "x".repeat(100_000));
        writer.add(kernel("step", &name, 1));
        writer.next_segment();
    }
    writer.bytes
}

#[test]
fn the_oldest_recordings_go_and_the_rest_still_read() {
    let folder = Arc::new(TempDir::new().unwrap());
    let foreign = folder.path().join("recording/collected-notes.txt");
    for run in ["first", "second"] {
        let mut collector = Collector::start_in(Arc::clone(&folder), &["--max-mib", "1"]);
        fs::write(&foreign, run).unwrap();
        collector.send(&long_stream(run));
        assert_eq!(collector.metric("warplight_seen_operations_total"), 60.0);
        collector.stop();

        let files = collector.recording().read_dir().unwrap().flatten();
        let size: u64 = files.map(|it| it.metadata().unwrap().len()).sum();
        assert!((600_000..=1 << 20).contains(&size), "{size}");
        let report = json(&collector.recording(), &[]);
        let rows = report["rows"].as_array().unwrap();
        let last = rows.last().unwrap()["kernel"].as_str().unwrap();
        assert!(last.starts_with(&format!("{run} 59")));
        assert_eq!(report["lost"]["unattributed"], 0);
        assert!(foreign.exists());
    }
}

#[test]
fn a_failure_to_record_is_counted_and_shows_in_health() {
    let collector = Collector::start(&[]);
    fs::remove_dir(collector.recording()).unwrap();
    collector.send(&bytes(training(1)));
    assert!(collector.log().contains("cannot write recording"));
    assert_eq!(collector.get("/healthz").0, 503);
    assert_eq!(collector.metric("warplight_unwritten_frames_total"), 1.0);
    fs::create_dir(collector.recording()).unwrap();
    collector.send(&bytes(training(1)));
    assert_eq!(collector.get("/healthz").0, 200);
}

#[test]
fn a_report_says_that_rotation_has_deleted_files() {
    let collector = Collector::start(&["--max-mib", "1"]);
    let recording = collector.recording();
    let page = || String::from_utf8(collector.get("/").1).unwrap();
    // A collector that started after its agent lacks the first segments, and has deleted nothing.
    let mut late = training(2);
    late.frame.segment = 9;
    collector.send(&bytes(late));
    assert!(!report(&recording, &[]).stdout.contains(ROTATED));
    assert!(!page().contains(ROTATED));

    collector.send(&long_stream("run"));
    collector.send(&bytes(training(3)));
    assert!(page().contains(ROTATED));
    let table = report(&recording, &["--by", "range"]).stdout;
    let (_, advice) = table.split_once(ROTATED).expect(&table);
    let from = advice.lines().next().unwrap().rsplit(' ').next().unwrap();
    assert!(json(&recording, &[])["whole_from_ns"].is_u64());
    assert!(json(&recording, &["--from", from])["whole_from_ns"].is_null());
}

#[test]
fn a_file_that_another_collector_is_writing_is_not_deleted() {
    let first = Collector::start(&[]);
    let _client = first.connect(&bytes(training(2)));
    eventually(|| (first.metric("warplight_agents") == 1.0).then_some(()));
    let recording = first.recording();
    let options = ["--max-mib", "1", "--output", recording.to_str().unwrap()];
    let second = Collector::start_with_only(Arc::new(TempDir::new().unwrap()), &options);
    second.send(&long_stream("second"));
    assert_eq!(
        json(&recording, &["--kernel", "gemm"])["total"]["count"],
        20
    );
}

#[test]
fn a_full_disk_gains_no_empty_files() {
    let folder = Arc::new(TempDir::new().unwrap());
    let small_disk = "mkdir recording && mount -t tmpfs -o size=256k none recording";
    let plain = command(&folder, &["--output", "recording", "--listen", "0"]);
    let mut confined = std::process::Command::new("unshare");
    confined
        .args(unshared(&[], small_disk))
        .current_dir(&*folder);
    confined.arg(plain.get_program()).args(plain.get_args());
    let collector = Collector::run(folder, confined);
    collector.send(&long_stream("run"));
    assert_eq!(collector.metric("warplight_unwritten_frames_total"), 58.0);
    assert!(collector.log().contains("No space left"));

    let inside = format!("/proc/{}/cwd/recording", collector.pid());
    let document = json(Path::new(&inside), &[]);
    assert_eq!(document["total"]["count"], 2);
    assert_eq!(fs::read_dir(inside).unwrap().count(), 1);
}

#[test]
fn a_failed_start_leaves_nothing_behind() {
    let (holder, folder) = (Collector::start(&[]), TempDir::new().unwrap());
    let refused = command(&folder, &["--listen", &holder.address()]).output();
    assert_eq!(refused.unwrap().status.code(), Some(2));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
