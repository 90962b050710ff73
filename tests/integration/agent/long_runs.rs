//! Weeks of running, and being killed at any moment. docs/testing.md has the commands for the full sizes.

use std::fs;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use warplight_proto::Damage;
use warplight_proto::v1::Ending;

use crate::harness::{Launch, Outcome, warplight};

const MIB: u64 = 1 << 20;
/// `long_run.c` takes 11 or 12 ids for every 100 operations.
const OPERATIONS_PER_ID: u64 = 10;

/// Correlation ids wrap halfway, or a little sooner.
fn long_run(mode: &str, cap_mib: u64, early: u64, total: u64) -> Outcome {
    let first_id = (1 << 32) - total / 2 / OPERATIONS_PER_ID;
    let outcome = Launch::program("long_run")
        .arg(early.to_string())
        .arg(total.to_string())
        .env("WARPLIGHT_MODE", mode)
        .env("WARPLIGHT_MAX_MIB", cap_mib.to_string())
        .env("SIM_VIRTUAL_TIME", "1")
        .env("SIM_LATE_NS", "0")
        .env("SIM_FIRST_CORRELATION_ID", first_id.to_string())
        .patience(Duration::from_secs(120 + total / 100_000))
        .run_cleanly();
    let files = fs::read_dir(outcome.recording()).unwrap();
    let bytes: u64 = files.map(|it| it.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes <= cap_mib * MIB, "{bytes} bytes");
    outcome
}

fn check_flat_memory(mode: &str, early: u64, total: u64) {
    let outcome = long_run(mode, 16, early, total);
    let words = outcome.stdout.split_whitespace();
    let figures: Vec<u64> = words.map(|word| word.parse().unwrap()).collect();
    let [early_kib, early_descriptors, last_kib, last_descriptors] = figures[..] else {
        panic!("{outcome:?}");
    };
    println!("{mode} mode: {early_kib} KiB after {early} operations, {last_kib} KiB after {total}");
    assert!(last_kib <= early_kib + early_kib / 10);
    assert_eq!(last_descriptors, early_descriptors);

    let counts = outcome.counts("range,kernel");
    assert!(counts.len() > 5 && counts.len() < 10_000);
    // A starved worker can find that the ring has moved on, and must then say so.
    let ownerless = counts.iter().filter(|it| !it.0.starts_with("step "));
    let unattributed = outcome.report("kernel").lost.unattributed;
    assert_eq!(ownerless.map(|it| it.1).sum::<u64>(), unattributed);
}

#[test]
fn memory_stays_flat_through_an_id_wrap_and_changing_names() {
    check_flat_memory("sample", 10_000_000, 30_000_000);
}

#[test]
#[ignore = "takes minutes"]
fn a_billion_operations_sampled() {
    check_flat_memory("sample", 10_000_000, 1_000_000_000);
}

#[test]
#[ignore = "takes minutes"]
fn a_billion_operations_traced() {
    check_flat_memory("trace", 10_000_000, 1_000_000_000);
}

#[test]
fn under_a_size_cap_the_newest_files_are_kept_and_each_reads_alone() {
    let outcome = long_run("trace", 2, 0, 400_000);
    let mut streams = outcome.streams();
    streams.sort_by(|a, b| a.file.cmp(&b.file));
    let (last, earlier) = streams.split_last().unwrap();
    assert!(earlier.len() >= 2 && earlier.iter().all(|it| it.ending == Ending::Rotated));
    assert_eq!(last.ending, Ending::Exit);
    let table = crate::harness::synthetic::report(&outcome.recording(), &[]).stdout;
    assert!(table.contains("Rotation has deleted older"), "{table}");
    for stream in &streams {
        assert!(stream.file.to_str().unwrap().contains("_0000"));
        assert_eq!(
            (&*stream.process.name, stream.damage),
            ("long_run", Damage::default())
        );
        let report = warplight()
            .arg("report")
            .arg(&stream.file)
            .output()
            .unwrap();
        assert!(report.status.success(), "{report:?}");
    }
}

/// Returns how much of the run's end is missing from the recording.
fn kill_after(delay: Duration, rotating: bool) -> Duration {
    let launch = Launch::program("endings").arg("steadily");
    let cap_mib = if rotating { "0.5" } else { "1000" };
    let mut running = launch.env("WARPLIGHT_MAX_MIB", cap_mib).start();
    running.wait_for_line("ready");
    thread::sleep(delay);
    running.signal(libc::SIGKILL);
    let killed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let outcome = running.finish();

    let reported: u64 = outcome
        .counts("range")
        .get("step")
        .map_or(0, |&count| count);
    let streams = outcome.streams();
    let operations: Vec<_> = streams.iter().flat_map(|it| &it.operations).collect();
    assert_eq!(reported, operations.len() as u64, "after {delay:?}");
    let last_ns = operations.iter().map(|it| it.start_ns).max();
    last_ns.map_or(delay, |ns| killed - Duration::from_nanos(ns))
}

fn check_kills(kills: u64) {
    const AT_ONCE: u64 = 8;
    let kill_in_turn = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let kill = |_| {
            kill_after(
                Duration::from_micros(random.u64(..1_500_000)),
                random.bool(),
            )
        };
        (0..kills / AT_ONCE).map(kill).collect::<Vec<_>>()
    };
    let mut missing: Vec<_> = thread::scope(|scope| {
        let start = |seed| scope.spawn(move || kill_in_turn(seed));
        let killers: Vec<_> = (0..AT_ONCE).map(start).collect();
        killers
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    missing.sort();
    let (median, most) = (missing[missing.len() / 2], missing[missing.len() - 1]);
    println!(
        "{} kills lost the last {median:?}, or at most {most:?}",
        missing.len()
    );
}

#[test]
fn randomly_timed_kills_leave_readable_recordings() {
    check_kills(16);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_kills() {
    check_kills(1000);
}
