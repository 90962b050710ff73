//! The socket, and bad clients.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;
use warplight_proto::v1::{Device, Frame, Queue};
use warplight_proto::{encode_frame, stream_header};

use super::collector::{Collector, bytes, command, training};
use crate::harness::synthetic::{Writer, json, kernel};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_socket_is_private_unless_opened() {
    assert_eq!(mode(&Collector::start(&[]).socket()), 0o600);
    assert_eq!(
        mode(&Collector::start(&["--socket-mode", "660"]).socket()),
        0o660
    );
}

#[test]
fn a_path_in_use_is_left_alone() {
    let refusal = |folder: &TempDir| {
        let output = command(folder, &[]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    let collector = Collector::start(&[]);
    assert!(refusal(&collector.folder).contains("another program is listening"));
    collector.send(&bytes(training(1)));

    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("socket"), "mine").unwrap();
    assert!(refusal(&folder).contains("not a socket"));
    assert_eq!(fs::read(folder.path().join("socket")).unwrap(), b"mine");
}

#[test]
fn bad_clients_are_dropped_and_the_others_unharmed() {
    let mut collector = Collector::start(&[]);
    let _good = collector.connect(&bytes(training(1)));
    let after_header = |rest: &[u8]| [&stream_header(), rest].concat();
    let mut damaged = bytes(training(2));
    *damaged.last_mut().unwrap() ^= 1;
    let mut hoarder = Writer::new(3);
    for _ in 0..3 {
        hoarder.entry().1.queues = vec![Queue::default(); 100_000];
        hoarder.flush();
    }
    let mut boaster = Writer::new(4);
    boaster.process.devices = vec![Device::default(); 40_000];
    let mut sprawler = Writer::new(5);
    let queues = (0..257).map(|device| Queue {
        device,
        ..Queue::default()
    });
    sprawler.entry().1.queues = queues.collect();
    let oversized = bytes(Writer::with([kernel("", &"x".repeat(3 << 20), 1)]));
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "does not begin like"),
        (b"WARPLGHT\x09\0\0\0".to_vec(), "format version 9"),
        (after_header(&[7; 64]), "not a frame"),
        (
            after_header(&encode_frame(&Frame::default())),
            "without describing its process",
        ),
        (damaged, "a damaged frame"),
        (oversized, "the limit is 2097152"),
        (hoarder.bytes, "tables passed"),
        (bytes(boaster), "description passed"),
        (bytes(sprawler), "more than 256 GPUs"),
        (Vec::new(), "no whole frame in 10s"),
    ];
    let _bad: Vec<_> = cases.iter().map(|it| collector.connect(&it.0)).collect();
    cases.iter().for_each(|it| collector.await_log(it.1));
    assert_eq!(collector.metric("warplight_dropped_clients_total"), 10.0);
    assert_eq!(collector.metric("warplight_agents"), 1.0);
    assert_eq!(collector.stop(), Some(0));
    assert_eq!(json(&collector.recording(), &[])["total"]["count"], 30);
}

#[test]
fn sigterm_takes_in_what_was_sent_and_equal_pids_stay_apart() {
    let mut collector = Collector::start(&[]);
    collector.signal(libc::SIGSTOP);
    let _clients = [1, 2, 3].map(|instance| {
        let mut writer = training(instance);
        writer.process.host = "../../elsewhere".into();
        collector.connect(&bytes(writer))
    });
    assert_eq!(collector.stop(), Some(0));
    let report = json(&collector.recording(), &["--by", "process"]);
    assert_eq!(report["rows"].as_array().unwrap().len(), 3);
    assert_eq!(report["total"]["count"], 90);
    for file in collector.recording().read_dir().unwrap().flatten() {
        assert!(!file.file_name().to_str().unwrap().contains("elsewhere"));
        assert_eq!(mode(&file.path()), 0o600);
    }
}
