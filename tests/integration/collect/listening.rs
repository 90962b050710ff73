//! What `--listen` serves, and `warplight top`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::FromRawFd;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use tempfile::TempDir;

use super::collector::{
    Collector, GPU, Server, bytes, eventually, exchange, many_kernels, training,
};
use crate::harness::synthetic::kernel;
use crate::harness::warplight;
use crate::tools::tool;

/// The sum of these profiles as `go tool pprof -top` prints it, with single spaces.
pub fn pprof_top(profiles: impl IntoIterator<Item = Vec<u8>>) -> String {
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(tool("go-pprof/pprof"));
    command.env("XDG_CONFIG_HOME", tool("go-pprof/config"));
    command.args(["-top", "-unit=us", "-nodecount=9"]);
    for (number, profile) in profiles.into_iter().enumerate() {
        let path = folder.path().join(number.to_string());
        fs::write(&path, profile).unwrap();
        command.arg(path);
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn metrics_give_time_by_gpu_range_and_kernel() {
    let collector = Collector::start(&[]);
    assert!(collector.address().starts_with("127.0.0.1:"));
    let mut writer = training(1);
    writer.frame.losses.get_or_insert_default().dropped = 4;
    let _client = collector.connect(&bytes(writer));
    eventually(|| (collector.metric("warplight_gpu_busy_ratio") > 0.0).then_some(()));
    let metrics = collector.metrics();
    for line in [
        &format!(r#"warplight_gpu_seconds_total{{service="trainer",gpu="{GPU}"}} 0.07"#),
        r#"warplight_range_seconds_total{service="trainer",range="step #/forward"} 0.06"#,
        r#"warplight_kernel_seconds_total{service="trainer",kernel="norm"} 0.01"#,
        r#"warplight_kernel_operations_total{service="trainer",kernel="gemm"} 20"#,
        r#"warplight_lost_operations_total{reason="dropped"} 4"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} in {metrics}");
    }
    assert!((collector.metric("warplight_coverage_ratio") - 0.1).abs() < 1e-9);
    assert!(collector.metric("warplight_gpu_busy_ratio") <= 0.07);
}

#[test]
fn series_are_bounded_and_still_add_up() {
    let collector = Collector::start(&[]);
    collector.send(&bytes(many_kernels(2000, 400)));
    let name = "warplight_kernel_operations_total{";
    let metrics = collector.metrics();
    assert_eq!(metrics.matches(name).count(), 501);
    assert!(metrics.lines().all(|line| line.len() < 400));
    assert_eq!(collector.metric(name), 2000.0);
}

#[test]
fn the_last_minutes_come_as_pprof_and_as_a_page() {
    let folder = Arc::new(TempDir::new().unwrap());
    let mut collector = Collector::start_with_only(folder, &["--listen", "0"]);
    assert_eq!(collector.get("/").0, 404);
    let mut writer = training(1);
    writer.add(crate::harness::synthetic::Work {
        sampled: Some((10, 0)),
        ..kernel("", "years_ago", 5)
    });
    collector.send(&bytes(writer));
    let top = pprof_top([collector.get("/pprof?seconds=600").1]);
    assert!(
        top.contains("of 70000us total") && !top.contains("years_ago"),
        "{top}"
    );
    let (status, page) = collector.get("/");
    let page = String::from_utf8(page).unwrap();
    assert_eq!(status, 200, "{page}");
    assert!(page.contains("An estimated 30 GPU operations took 70.0 ms"));
    collector.stop();
    let left = collector.folder.path().read_dir().unwrap().flatten();
    assert_eq!(left.map(|it| it.file_name()).collect::<Vec<_>>(), ["log"]);
}

#[test]
fn a_crowd_of_page_requests_leaves_room_for_the_health_check() {
    let collector = Collector::start(&[]);
    collector.send(&bytes(training(1)));
    // So that all arrive at once.
    collector.signal(libc::SIGSTOP);
    let crowd = [(); 24].map(|()| {
        let mut stream = TcpStream::connect(collector.address()).unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        stream
    });
    collector.signal(libc::SIGCONT);
    assert_eq!(collector.get("/healthz").0, 200);
    let statuses = crowd.map(|it| std::io::read_to_string(it).unwrap()[9..12].to_owned());
    assert_eq!(
        BTreeSet::from(statuses),
        ["200", "503"].map(String::from).into()
    );
}

#[test]
fn bad_requests_are_refused() {
    let collector = Collector::start(&[]);
    let status = |request: &str| exchange(&collector.address(), request).unwrap().0;
    assert_eq!(
        status("GET /healthz HTTP/1.1\r\nHost: localhost:1\r\n\r\n"),
        200
    );
    assert_eq!(
        status("GET /metrics HTTP/1.1\r\nHost: rebound.example\r\n\r\n"),
        403
    );
    assert_eq!(status("POST /metrics HTTP/1.1\r\n\r\n"), 501);
    assert_eq!(status("\x01\x02\r\n\r\n"), 400);
    assert_eq!(status(&format!("GET /{}", "a".repeat((16 << 10) - 5))), 431);
    assert_eq!(collector.get("/../log").0, 404);
    assert_eq!(collector.get("/pprof?seconds=99999").0, 400);
}

#[test]
fn top_shows_processes_ranges_and_kernels_as_text() {
    let collector = Collector::start(&[]);
    let mut writer = training(1);
    writer
        .process
        .labels
        .insert("service".into(), "a\x1b[2Jb".into());
    let _client = collector.connect(&bytes(writer));
    eventually(|| (collector.metric("warplight_agents") == 1.0).then_some(()));
    let mut top = warplight();
    top.arg("top")
        .env("WARPLIGHT_COLLECTOR", collector.socket());
    let printed = String::from_utf8(top.output().unwrap().stdout).unwrap();
    for part in [
        "1 process;",
        "10.0%",
        "3  a\\u{1b}[2Jb",
        "3.00 ms  step #/forward",
        "1.00 ms  norm",
    ] {
        assert!(printed.contains(part), "{part} in {printed}");
    }

    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the optional arguments are null, and on success both descriptors are ours alone.
    let (mut screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()),
            0
        );
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let _live = Server(top.stdout(terminal).spawn().unwrap());
    drop(top);
    let mut await_text = |text: &str| {
        let mut shown = String::new();
        eventually(|| {
            let mut buffer = [0; 4096];
            let length = screen.read(&mut buffer).unwrap();
            shown += &String::from_utf8_lossy(&buffer[..length]);
            shown.contains(text).then_some(())
        });
    };
    await_text("gemm");
    drop(collector);
    await_text("cannot watch the collector");
}
