//! Every kernel, copy and memset is recorded once, with its time and its owner, or counted as lost.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use warplight_proto::v1::{ApiKind, OperationKind, Shape, payload_field::Value};

use crate::harness::{Cuda, Launch, Loading, Lost, Outcome, counts};

fn reference_profile() -> BTreeMap<String, u64> {
    counts([
        ("step/forward | spin_short()", 300),
        ("step/forward/io:upload | [CUDA memcpy Host-to-Device]", 100),
        ("step/backward | spin_long()", 100),
        ("step/replay/attention | spin_attention()", 100),
        ("step/replay/mlp | spin_mlp()", 200),
        ("step | [CUDA memset]", 100),
        ("worker | spin_short()", 50),
        (" | spin_long()", 1),
    ])
}

fn launch_loop(launches: u32, threads: u32) -> Launch {
    Launch::program("launch_loop")
        .arg(launches.to_string())
        .arg(threads.to_string())
}

fn total_count(outcome: &Outcome) -> u64 {
    outcome.counts("kernel").values().sum()
}

#[test]
fn the_reference_workload_on_every_version_and_way_of_loading() {
    for cuda in Cuda::ALL {
        for loading in Loading::ALL {
            let launch = Launch::program("reference").cuda(cuda).loading(loading);
            let outcome = launch.run_cleanly();
            assert_eq!(outcome.stdout, "done\n");
            assert_eq!(
                outcome.counts("range,kernel"),
                reference_profile(),
                "{cuda:?} {loading:?}"
            );
            let report = outcome.report("kernel");
            assert_eq!(report.lost, Lost::default());
            assert_eq!(report.rows[0].label("kernel"), "spin_long()");
            assert_eq!(report.rows[0].total_ns, 101 * 200_000);
        }
    }
}

#[test]
fn the_timeline_of_the_reference_workload() {
    let stream = Launch::program("reference").run_cleanly().stream();
    assert_eq!(
        (stream.dropped_events, stream.anomalies.len()),
        (0, 0),
        "{:?}",
        stream.anomalies
    );

    let uploads = stream.ranges.iter().filter(|range| range.name == "upload");
    let steps: Vec<_> = uploads.map(|range| range.payload[0].1.clone()).collect();
    assert_eq!(steps, (0..100).map(Value::Unsigned).collect::<Vec<_>>());

    let mut calls = BTreeMap::new();
    for call in &stream.calls {
        *calls
            .entry((call.name.as_str(), call.api.kind(), call.api.captured))
            .or_default() += 1;
    }
    let expected = BTreeMap::from([
        (("cuLaunchKernel", ApiKind::KernelLaunch, false), 451),
        (("cuLaunchKernel", ApiKind::KernelLaunch, true), 3),
        (("cuGraphLaunch", ApiKind::GraphLaunch, false), 100),
        (("cuMemcpyHtoDAsync_v2", ApiKind::Copy, false), 100),
        (("cuMemsetD8Async", ApiKind::Memset, false), 100),
        (("cuStreamSynchronize", ApiKind::Synchronize, false), 101),
        (("cuCtxSynchronize", ApiKind::Synchronize, false), 1),
    ]);
    assert_eq!(calls, expected);

    // Calls, ranges and operations are on one clock. A millisecond allows for converting to it.
    const SLACK_NS: u64 = 1_000_000;
    let worker = stream.range("worker");
    let by_id: BTreeMap<_, _> = stream
        .calls
        .iter()
        .map(|call| (call.correlation, call))
        .collect();
    for operation in &stream.operations {
        let call = by_id[&operation.correlation];
        assert!(operation.owner.path.starts_with(&call.owner.path));
        assert!(call.start_ns <= operation.start_ns + SLACK_NS);
        if call.owner.path == "worker" {
            assert_eq!(call.thread, worker.thread);
            assert!(
                (worker.start_ns..=worker.start_ns + worker.duration_ns).contains(&call.start_ns)
            );
        }
    }
    let last_wait = stream
        .calls
        .iter()
        .find(|call| call.name == "cuCtxSynchronize")
        .unwrap();
    let ends = stream
        .operations
        .iter()
        .map(|operation| operation.start_ns + operation.duration_ns);
    assert!(ends.max().unwrap() <= last_wait.start_ns + last_wait.duration_ns + SLACK_NS);
}

#[test]
fn every_entry_point_is_attributed() {
    for cuda in Cuda::ALL {
        let outcome = Launch::program("entry_points").cuda(cuda).run_cleanly();
        let used: BTreeMap<_, _> = outcome
            .stdout
            .lines()
            .map(|name| (name.into(), 1))
            .collect();
        assert!(used.len() > 90);
        assert_eq!(outcome.counts("range"), used, "{cuda:?}");
        outcome.assert_exact();
    }
}

#[test]
fn every_field_of_every_kind_of_record() {
    for cuda in Cuda::ALL {
        let outcome = Launch::program("operations")
            .arg("one-of-each")
            .cuda(cuda)
            .run_cleanly();
        outcome.assert_exact();
        let mut operations = outcome.stream().operations;
        operations.sort_by_key(|operation| operation.duration_ns);

        let copy = |bytes, copy_kind, source_memory, destination_memory| Shape {
            kind: OperationKind::Copy.into(),
            bytes,
            copy_kind,
            source_memory,
            destination_memory,
            ..Shape::default()
        };
        let expected = [
            Shape {
                kind: OperationKind::Kernel.into(),
                grid: vec![640, 1, 1],
                block: vec![256, 1, 1],
                registers_per_thread: 24,
                static_shared_bytes: 512,
                dynamic_shared_bytes: 1024,
                ..Shape::default()
            },
            copy(5 << 30, 1, 2, 3),
            copy(30, 2, 3, 2),
            copy(40, 8, 3, 3),
            Shape {
                source_device: 2,
                destination_device: 3,
                ..copy(50, 10, 3, 3)
            },
            Shape {
                kind: OperationKind::Memset.into(),
                memset_value: 0xAB,
                ..copy(60, 0, 0, 3)
            },
        ];
        let shapes = operations.iter().map(|o| Shape {
            id: 0,
            name: 0,
            ..o.shape.clone()
        });
        assert_eq!(shapes.collect::<Vec<_>>(), expected);
        let queue = operations[0].queue;
        assert_eq!(
            (queue.device, queue.cuda_context, queue.stream, queue.graph),
            (1, 1, 21, 0)
        );
    }
}

#[test]
fn threads_devices_and_streams_stay_apart() {
    let expected: BTreeMap<_, _> = (0..8)
        .map(|thread| {
            (
                format!("thread {thread}/batch | {} | {thread}", thread % 4),
                3000,
            )
        })
        .collect();
    for cuda in Cuda::ALL {
        let outcome = launch_loop(3000, 8).cuda(cuda).run_cleanly();
        assert_eq!(outcome.counts("range,device,stream"), expected, "{cuda:?}");
        outcome.assert_exact();
    }
}

#[test]
fn buffers_that_come_back_unasked_and_out_of_order() {
    for seed in ["1", "2", "3"] {
        let launch = launch_loop(10_000, 3).env("SIM_LATE_NS", "1000000");
        launch.env("SIM_SEED", seed).run_cleanly().assert_exact();
    }
}

#[test]
fn correlation_ids_wrap() {
    let launch = Launch::program("reference").env("SIM_FIRST_CORRELATION_ID", "0xFFFFFF00");
    let outcome = launch.run_cleanly();
    assert_eq!(outcome.counts("range,kernel"), reference_profile());
    let operations = outcome.stream().operations;
    let ids: BTreeSet<_> = operations
        .iter()
        .map(|operation| operation.correlation)
        .collect();
    assert!(*ids.first().unwrap() < 10 && *ids.last().unwrap() > u32::MAX - 10);
}

#[test]
fn an_operation_takes_under_48_bytes() {
    let outcome = launch_loop(50_000, 1).run_cleanly();
    let stream = outcome.stream();
    assert_eq!(
        (stream.operations.len(), stream.calls.len()),
        (50_000, 50_250)
    );
    let bytes = fs::metadata(stream.file).unwrap().len();
    assert!(bytes < 48 * 50_000, "{bytes} bytes");
}

/// How much is dropped depends on the machine. That all of it is counted does not.
#[test]
fn a_flood_is_recorded_or_counted_and_never_misattributed() {
    // One crashes if it is refused a buffer, and the other does not.
    for cuda in [Cuda::V11_8, Cuda::V13_0] {
        let outcome = launch_loop(200_000, 4)
            .cuda(cuda)
            .env("SIM_VIRTUAL_TIME", "1")
            .run();
        assert!(outcome.status.success(), "{outcome:?}");
        let report = outcome.report("range,stream");
        let recorded: u64 = report.rows.iter().map(|row| row.count).sum();
        assert_eq!(recorded + report.lost.dropped, 800_000, "{cuda:?}");
        let mut attributed = 0;
        for row in &report.rows {
            if row.label("range") == format!("thread {}/batch", row.label("stream")) {
                attributed += row.count;
            }
        }
        assert_eq!(attributed + report.lost.unattributed, recorded, "{cuda:?}");
    }
}

#[test]
fn records_that_cupti_drops_are_counted() {
    let outcome = launch_loop(1000, 1).env("SIM_DROP_EVERY", "10").run();
    assert_eq!(total_count(&outcome), 900);
    assert_eq!(
        outcome.report("kernel").lost,
        Lost {
            dropped: 100,
            ..Lost::default()
        }
    );
}

#[test]
fn records_without_times_count_and_add_no_time() {
    let outcome = launch_loop(800, 1).env("SIM_ZERO_TIME_EVERY", "8").run();
    let report = outcome.report("kernel");
    assert_eq!(
        report.lost,
        Lost {
            invalid_time: 100,
            ..Lost::default()
        }
    );
    for row in report.rows {
        let name = row.label("kernel");
        let true_ns = outcome.truth()[&name].1;
        assert_eq!(
            (row.count, row.total_ns),
            (100, if name == "kernel_h" { 0 } else { true_ns })
        );
    }
}

#[test]
fn times_stay_true_on_several_streams_when_cupti_12_reuses_its_memory() {
    let has_true_times = |outcome: &Outcome| {
        let rows = outcome.report("kernel").rows;
        let truth = outcome.truth();
        rows.len() == 8
            && rows
                .iter()
                .all(|row| row.total_ns == truth[&row.label("kernel")].1)
    };
    for cuda in [Cuda::V12_4, Cuda::V12_9] {
        let launch = || launch_loop(800, 4).cuda(cuda).env("SIM_REUSE_EVERY", "100");
        assert!(has_true_times(&launch().run_cleanly()), "{cuda:?}");
        let refused = launch().env("SIM_REFUSES_PINNING", "1").run();
        assert!(!has_true_times(&refused), "{cuda:?}");
        assert!(refused.stderr.contains("can then give false times"));
    }
}

#[test]
fn a_kernel_still_running_at_exit_does_not_take_its_buffer_with_it() {
    for cuda in Cuda::ALL {
        let outcome = Launch::program("operations")
            .arg("endless-kernel")
            .cuda(cuda)
            .run_cleanly();
        assert_eq!(
            outcome.counts("range"),
            counts([("finishes", 10), ("hangs", 1)])
        );
        assert_eq!(
            outcome.report("kernel").lost,
            Lost {
                invalid_time: 1,
                ..Lost::default()
            }
        );
    }
}

#[test]
fn a_failed_launch_is_a_call_and_no_operation() {
    let outcome = Launch::program("operations")
        .arg("failed-launch")
        .run_cleanly();
    outcome.assert_exact();
    let calls = outcome.stream().calls;
    let launches = calls
        .iter()
        .filter(|call| call.api.kind() == ApiKind::KernelLaunch);
    let results: Vec<_> = launches
        .map(|call| (call.owner.path.as_str(), call.api.result))
        .collect();
    assert_eq!(results, [("refused", 701), ("accepted", 0)]);
}

#[test]
fn work_on_both_sides_of_a_device_reset() {
    let outcome = Launch::program("operations")
        .arg("device-reset")
        .run_cleanly();
    assert_eq!(
        outcome.counts("range"),
        counts([("before", 1), ("after", 1)])
    );
    outcome.assert_exact();
}

#[test]
fn null_pointers_in_callback_data_lose_no_operation() {
    let outcome = Launch::program("reference")
        .env("SIM_NULL_POINTERS", "1")
        .run_cleanly();
    assert_eager_work_is_attributed(&outcome);
}

#[test]
fn the_core_functions_of_cupti_are_enough() {
    for cuda in Cuda::ALL {
        let launch = Launch::program("reference").cuda(cuda);
        let outcome = launch
            .env("WARPLIGHT_CUPTI", cuda.core_cupti())
            .run_cleanly();
        assert_eager_work_is_attributed(&outcome);
        assert_eq!(outcome.stream().process.cupti_version, 0);
    }
}

/// Without the ids of nodes, a graph's kernels get the ranges of its launch alone.
#[track_caller]
fn assert_eager_work_is_attributed(outcome: &Outcome) {
    let expected: BTreeMap<_, _> = reference_profile()
        .into_iter()
        .map(|(label, count)| (label.replace("/attention", "").replace("/mlp", ""), count))
        .collect();
    assert_eq!(outcome.counts("range,kernel"), expected);
}
