//! What one collector on one core can take: `cargo bench --bench collector`.
//!
//! It records and pushes throughout. The run fails if either total differs from what was sent.

mod agent;
mod back_end;
#[path = "../report/cost.rs"]
#[expect(dead_code, reason = "each load runs once")]
mod cost;
#[path = "../report/tables.rs"]
mod tables;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use cost::Cost;

const WARPLIGHT: &str = env!("CARGO_BIN_EXE_warplight");
const FRAMES_PER_SEGMENT: u32 = 50;

struct Load {
    name: &'static str,
    agents: u32,
    frames: u32,
    operations_per_frame: u32,
    weight: u32,
    frame_period: Duration,
    outage: Duration,
}

const LOADS: [Load; 2] = [
    Load {
        name: "256 sampling agents, back end down for 60 s",
        agents: 256,
        frames: 200,
        operations_per_frame: 1200,
        weight: 50,
        frame_period: Duration::from_millis(400),
        outage: Duration::from_secs(60),
    },
    Load {
        name: "8 tracing agents, unpaced",
        agents: 8,
        frames: 250,
        operations_per_frame: 20_000,
        weight: 1,
        frame_period: Duration::ZERO,
        outage: Duration::ZERO,
    },
];

fn main() {
    println!("| Load | Operations | Wall | CPU | Peak memory | Operations per CPU second |");
    println!("|---|---|---|---|---|---|");
    for load in &LOADS {
        let operations =
            u64::from(load.agents * load.frames) * u64::from(load.operations_per_frame);
        let cost = measure(
            load,
            operations * u64::from(load.weight) * agent::DURATION_NS,
        );
        let rate = operations as f64 / cost.cpu_seconds / 1e6;
        println!(
            "| {} | {operations} | {cost} | {rate:.1} million |",
            load.name
        );
    }
}

fn measure(load: &Load, sent_ns: u64) -> Cost {
    let folder = tempfile::tempdir().unwrap();
    let (socket, recording) = (
        folder.path().join("socket"),
        folder.path().join("recording"),
    );
    let (url, pushed_ns) = back_end::start(load.outage);
    // SAFETY: it has no preconditions.
    let core = unsafe { libc::sched_getcpu() }.to_string();
    let mut collector = Command::new("sh");
    collector
        .current_dir(&folder)
        .args(["-c", r#"echo $$ >pid && exec taskset "$@""#, "sh"]);
    collector.args([
        "--cpu-list",
        &core,
        WARPLIGHT,
        "collect",
        "--listen",
        "0",
        "--pyroscope",
        &url,
    ]);
    collector
        .arg("--socket")
        .arg(&socket)
        .arg("--output")
        .arg(&recording);
    let cost = thread::scope(|scope| {
        scope.spawn(|| send_and_stop(load, &socket));
        Cost::of(&mut collector)
    });
    let report = Cost::of(
        Command::new(WARPLIGHT)
            .args(["report", "--format", "json"])
            .arg(recording),
    );
    let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
    assert_eq!(report["total"]["total_ns"], sent_ns, "recorded");
    assert_eq!(pushed_ns.load(SeqCst), sent_ns, "pushed");
    cost
}

fn send_and_stop(load: &Load, socket: &Path) {
    let connect = || loop {
        match UnixStream::connect(socket) {
            Ok(stream) => return stream,
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    };
    let mut streams: Vec<_> = (0..load.agents).map(|_| connect()).collect();
    for stream in &mut streams {
        stream.write_all(&warplight_proto::stream_header()).unwrap();
    }
    let (started, mut operations) = (Instant::now(), Vec::new());
    for frame in 0..load.frames {
        thread::sleep((load.frame_period * frame).saturating_sub(started.elapsed()));
        let segment = u64::from(frame / FRAMES_PER_SEGMENT);
        let starts_segment = frame % FRAMES_PER_SEGMENT == 0;
        if starts_segment {
            operations = agent::operations(segment, load.operations_per_frame, load.weight);
        }
        for (rank, stream) in (0..).zip(&mut streams) {
            if starts_segment {
                stream.write_all(&agent::tables(rank, segment)).unwrap();
            }
            stream.write_all(&operations).unwrap();
        }
    }
    let pid = std::fs::read_to_string(socket.with_file_name("pid")).unwrap();
    let pid = pid.trim().parse().unwrap();
    // SAFETY: the process is our own child, which has not been reaped.
    unsafe { libc::kill(pid, libc::SIGTERM) };
}
