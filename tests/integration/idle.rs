//! The idle analysis in `warplight report`.

use serde_json::{Value, json};
use tempfile::tempdir;
use warplight_proto::v1::{self, ApiKind, RangeKind};

use crate::export::scene::{self, api};
use crate::harness::synthetic::{self, Work, Writer, kernel, report};

fn at(start_ns: u64, end_ns: u64, correlation: u32) -> Work<'static> {
    Work {
        at_ns: Some(start_ns),
        correlation,
        ..kernel("", "k", end_ns - start_ns)
    }
}

fn idle(mut writer: Writer, options: &[&str]) -> Value {
    let folder = tempdir().unwrap();
    synthetic::json(&writer.save(folder.path()), options)["idle"].take()
}

fn pick(list: &Value, fields: &[&str]) -> Value {
    synthetic::columns(&json!({ "rows": list }), fields)
}

#[track_caller]
fn assert_remark(idle: &Value, part: &str) {
    assert!(idle["remarks"].to_string().contains(part), "{idle}");
}

#[test]
fn busy_time_is_the_union_over_streams_for_each_device_in_any_order() {
    let work = [
        (900, 1000, 0, 7),
        (150, 300, 0, 8),
        (0, 5000, 1, 9),
        (100, 200, 0, 7),
        (160, 170, 0, 6),
        (300, 400, 0, 7),
    ];
    let work = work.map(|(start_ns, end_ns, device, stream)| {
        let mut work = at(start_ns, end_ns, 0);
        (work.queue.device, work.queue.stream) = (device, stream);
        work
    });
    let idle = idle(Writer::with(work), &[]);
    let fields = [
        "device",
        "start_ns",
        "span_ns",
        "busy_ns",
        "idle_ns",
        "gap_count",
    ];
    assert_eq!(
        pick(&idle["devices"], &fields),
        json!([[0, 100, 900, 400, 500, 1], [1, 0, 5000, 5000, 0, 0]])
    );
    assert_eq!(
        pick(
            &idle["devices"][0]["gaps"],
            &["start_ns", "duration_ns", "cause"]
        ),
        json!([[400, 500, "unknown"]])
    );
    assert_eq!(idle["remarks"], json!([]));
}

/// The one gap, from 1000 to 2000, when these calls lead up to the operation that ends it.
#[track_caller]
fn assert_blame(calls: &[(ApiKind, Work)], cause: &str, [late, sync, copy, queued]: [u64; 4]) {
    let mut writer = Writer::with([at(100, 1000, 1), at(2000, 2100, 2)]);
    // Calls may come after their operations.
    writer.flush();
    writer.add_call(at(0, 10, 1), api(ApiKind::KernelLaunch));
    for &(kind, call) in calls {
        writer.add_call(call, api(kind));
    }
    let gaps = &idle(writer, &[])["devices"][0]["gaps"];
    let times = json!({
        "launched_late": late, "synchronization": sync, "copy": copy, "queued": queued, "unknown": 0,
    });
    assert_eq!(pick(gaps, &["cause", "causes_ns"]), json!([[cause, times]]));
}

#[test]
fn each_gap_is_put_down_to_its_cause() {
    use ApiKind::{Copy, KernelLaunch, Synchronize};
    let late = (KernelLaunch, at(1850, 1900, 2));
    assert_blame(&[late], "launched_late", [900, 0, 0, 100]);
    assert_blame(&[(KernelLaunch, at(20, 30, 2))], "queued", [0, 0, 0, 1000]);
    let wait = at(20, 1010, 9);
    assert_blame(
        &[(Synchronize, wait), late],
        "synchronization",
        [0, 900, 0, 100],
    );
    assert_blame(&[(Copy, wait), late], "copy", [0, 0, 900, 100]);
    assert_blame(&[(Copy, at(1200, 2100, 2))], "copy", [100, 0, 900, 0]);
    // A short wait does not excuse a long delay.
    let short = (Synchronize, at(900, 1010, 9));
    assert_blame(&[short, late], "launched_late", [790, 110, 0, 100]);
    // Nor does it count twice as a runtime call and a driver call.
    let within = (Synchronize, at(905, 1005, 9));
    assert_blame(&[short, within, late], "launched_late", [790, 110, 0, 100]);
    let elsewhere = (Synchronize, Work { thread: 5, ..wait });
    assert_blame(&[elsewhere, late], "launched_late", [900, 0, 0, 100]);
}

#[test]
fn gaps_within_a_graph_are_not_the_hosts_doing() {
    let mut writer = Writer::with([at(100, 200, 1), at(250, 300, 1)]);
    writer.add_call(at(0, 400, 1), api(ApiKind::GraphLaunch));
    let causes = &idle(writer, &[])["devices"][0]["causes_ns"];
    assert_eq!(
        (&causes["queued"], &causes["launched_late"]),
        (&json!(50), &json!(0))
    );
}

#[test]
fn the_table_names_the_longest_gaps_and_their_ranges() {
    let folder = tempdir().unwrap();
    let table = report(&scene::training().save(folder.path()), &[]).stdout;
    let expected = "
GPU 0 was busy for 47.9% of 1.42 ms. Idle: launched late 650 µs, queued 75.0 µs, copy 15.0 µs
Longest gaps:
    580 µs at 720 µs   launched late    before work in step #/load; the host was in step 1/load
   40.0 µs at 320 µs   launched late    before work in step #/forward; the host was in step 0/forward
";
    assert!(table.contains(expected), "{table}");
    let ranges = &idle(scene::training(), &[])["devices"][0]["ranges"];
    assert_eq!(
        pick(ranges, &["range", "idle_ns"]),
        json!([
            [["step #", "load"], 580_000],
            [["step #", "forward"], 100_000],
            [["step #", "backward"], 60_000],
        ])
    );
}

#[test]
fn names_in_the_table_stay_text() {
    let mut writer = scene::awkward();
    let mut launch = at(30_000, 90_000, 1);
    writer.add_range(
        Work {
            name: "\u{1b}[1m",
            ..launch
        },
        RangeKind::PushPop,
        &[],
    );
    writer.add_call(launch, api(ApiKind::KernelLaunch));
    launch.at_ns = Some(100_000);
    writer.add(launch);
    let folder = tempdir().unwrap();
    let table = report(&writer.save(folder.path()), &[]).stdout;
    assert!(table.contains("the host was in \\u{1b}[1m"), "{table}");
    assert!(!table.contains('\u{1b}'), "{table}");
}

#[test]
fn no_gaps_are_invented_by_sampling_or_by_a_filter() {
    let sampled = idle(scene::sampled(), &[]);
    assert_eq!(sampled["devices"], json!([]));
    assert_remark(&sampled, "not shown for a sampled process");
    for filter in [["--kernel", "gemm"], ["--range", "forward"]] {
        let filtered = idle(scene::training(), &filter);
        assert_eq!(filtered["devices"], json!([]));
        assert_remark(&filtered, "would look like gaps");
    }
    let second_step = idle(scene::training(), &["--from", "1ms"]);
    let times = pick(&second_step["devices"], &["busy_ns", "idle_ns"]);
    assert_eq!(times, json!([[340_000, 80_000]]));
}

#[test]
fn lost_operations_and_a_shared_gpu_are_owned_up_to() {
    let folder = tempdir().unwrap();
    for pid in [1, 2] {
        let mut writer = Writer::new(pid);
        writer.process.devices.push(v1::Device {
            uuid: vec![7; 16],
            ..Default::default()
        });
        writer.add(at(0, 10, 1));
        writer.add(Work {
            at_ns: None,
            ..at(0, 0, 2)
        });
        writer.frame.losses.get_or_insert_default().dropped = 3;
        writer.save(folder.path());
    }
    let idle = &synthetic::json(folder.path(), &[])["idle"];
    assert_eq!(
        pick(&idle["devices"], &["pid", "busy_ns"]),
        json!([[1, 10], [2, 10]])
    );
    assert_remark(idle, "Gaps may hold 8 operations");
    assert_remark(idle, "shared a GPU");
}

#[test]
fn processes_that_took_turns_did_not_share_a_gpu() {
    let folder = tempdir().unwrap();
    for (pid, work) in [(1, at(0, 10, 1)), (2, at(10, 20, 1))] {
        let mut writer = Writer::new(pid);
        writer.process.devices.push(v1::Device {
            uuid: vec![7; 16],
            ..Default::default()
        });
        writer.add(work);
        writer.save(folder.path());
    }
    assert_eq!(
        synthetic::json(folder.path(), &[])["idle"]["remarks"],
        json!([])
    );
}

#[test]
fn a_gap_keeps_its_cause_when_its_launch_came_before_the_window() {
    let mut writer = Writer::with([at(100, 200, 1), at(1000, 1100, 2), at(1500, 1600, 3)]);
    for id in 1..=3 {
        writer.add_call(
            at(10 * id, 10 * id + 5, id as u32),
            api(ApiKind::KernelLaunch),
        );
    }
    let gaps = &idle(writer, &["--from", "900ns"])["devices"][0]["gaps"];
    assert_eq!(
        pick(gaps, &["duration_ns", "cause"]),
        json!([[400, "queued"]])
    );
}

#[test]
fn an_empty_range_name_is_shown_in_tables_and_kept_in_json() {
    let work = [at(0, 10, 1), at(50, 60, 2)].map(|work| Work { range: "x", ..work });
    let mut writer = Writer::with(work);
    let texts = writer.entry().1.texts.iter_mut();
    texts
        .filter(|it| it.text == "x")
        .for_each(|it| it.text.clear());
    let folder = tempdir().unwrap();
    let input = writer.save(folder.path());
    let table = report(&input, &["--by", "range"]).stdout;
    assert!(
        table.contains("  [unnamed]\n") && table.contains("work in [unnamed]"),
        "{table}"
    );
    assert_eq!(
        synthetic::json(&input, &["--by", "range"])["rows"][0]["range"],
        json!([""])
    );
}

#[test]
fn disorder_within_the_window_is_exact_and_beyond_it_is_reported() {
    // Slot n is busy from 100 n to 100 n + 60, and is launched 10 ns before that.
    const BLOCK: u64 = 200_000;
    let mut writer = Writer::with([at(0, 60, 0)]);
    writer.add_call(at(0, 0, 0), api(ApiKind::KernelLaunch));
    let (first, launch) = (writer.frame.operations.clone(), writer.frame.calls.clone());
    let (first, launch) = (first.unwrap(), launch.unwrap());
    for block in 0..3 {
        writer.flush();
        let last_slot = (block + 1) * BLOCK;
        let falling = |from: u64, step: i64| {
            let steps = std::iter::repeat_n(-step, BLOCK as usize - 1);
            [from as i64].into_iter().chain(steps).collect::<Vec<_>>()
        };
        let ids: Vec<_> = falling(last_slot, 1)
            .into_iter()
            .map(|it| it as i32)
            .collect();
        writer.frame.operations = Some(v1::Operations {
            shape: first.shape.repeat(BLOCK as usize),
            queue: first.queue.repeat(BLOCK as usize),
            context: first.context.repeat(BLOCK as usize),
            start_ns_delta: falling(synthetic::START_NS + 100 * last_slot, 100),
            duration_ns: vec![60; BLOCK as usize],
            correlation_delta: ids.clone(),
            ..Default::default()
        });
        writer.frame.calls = Some(v1::Calls {
            api: launch.api.repeat(BLOCK as usize),
            context: launch.context.repeat(BLOCK as usize),
            thread_delta: vec![0; BLOCK as usize],
            start_ns_delta: falling(synthetic::START_NS + 100 * last_slot - 15, 100),
            duration_ns: vec![5; BLOCK as usize],
            correlation_delta: ids,
        });
    }
    writer.flush();
    writer.add(at(170, 190, 0));

    let idle = idle(writer, &[]);
    let (device, gaps) = (&idle["devices"][0], 3 * BLOCK);
    assert_eq!(device["busy_ns"], 60 * (gaps + 1));
    assert_eq!(device["causes_ns"]["launched_late"], 30 * gaps);
    assert_eq!(device["causes_ns"]["queued"], 10 * gaps);
    assert_eq!(device["out_of_order"], 1);
    assert_remark(
        &idle,
        "1 operation came more than 262,144 places out of order",
    );
    assert_remark(&idle, "up to 20 ns too low");
}

#[test]
fn an_nsys_export_with_more_kernels_than_the_window_has_its_copies_in_place() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("long.sqlite");
    let tables = "
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS
            WITH RECURSIVE slot(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM slot LIMIT 530000)
            SELECT 100 * n AS start, 100 * n + 60 AS [end] FROM slot;
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY AS SELECT 170 AS start, 190 AS [end];";
    let database = rusqlite::Connection::open(&path).unwrap();
    database.execute_batch(tables).unwrap();
    let devices = &synthetic::json(&path, &[])["idle"]["devices"];
    let expected = json!([[530_000 * 60 + 20, 0]]);
    assert_eq!(pick(devices, &["busy_ns", "out_of_order"]), expected);
}
