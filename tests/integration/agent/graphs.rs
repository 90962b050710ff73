//! A replayed node has the ranges of the launch, followed by those opened during its capture.

use std::collections::BTreeMap;

use crate::harness::{Cuda, Launch, counts};

#[track_caller]
fn assert_profile(scenario: &str, expected: BTreeMap<String, u64>) {
    for cuda in Cuda::ALL {
        let outcome = Launch::program("graphs")
            .arg(scenario)
            .cuda(cuda)
            .run_cleanly();
        assert_eq!(outcome.counts("range,kernel"), expected, "{cuda:?}");
        outcome.assert_exact();
    }
}

#[test]
fn kernel_copy_and_memset_nodes_keep_the_ranges_opened_since_the_capture_began() {
    let expected = counts([
        ("step/first | bare", 2),
        ("step/first/layer/attention | nested", 2),
        ("step/first/layer/upload | [CUDA memcpy Host-to-Device]", 2),
        ("step/first/layer/clear | [CUDA memset]", 2),
        ("step/first/layer/share | [CUDA memcpy Peer-to-Peer]", 2),
        (" | bare", 1),
        ("layer/attention | nested", 1),
        ("layer/upload | [CUDA memcpy Host-to-Device]", 1),
        ("layer/clear | [CUDA memset]", 1),
        ("layer/share | [CUDA memcpy Peer-to-Peer]", 1),
    ]);
    assert_profile("capture", expected);
}

#[test]
fn a_range_opened_in_place_of_one_that_began_the_capture_counts() {
    assert_profile("swapped", counts([("replay/layer | node", 1)]));
}

#[test]
fn clones_outlive_their_originals() {
    let expected = counts([
        ("copy/captured | node", 1),
        ("copy of copy/captured | node", 1),
    ]);
    assert_profile("clones", expected);
}

#[test]
fn child_graphs() {
    let expected = counts([
        ("replay/left | first child", 1),
        ("replay | own", 1),
        ("replay/innermost | grandchild", 1),
        ("replay/right | last child", 1),
    ]);
    assert_profile("children", expected);
}

#[test]
fn explicit_nodes_keep_the_ranges_opened_since_the_graph_was_created() {
    assert_profile("explicit", counts([("replay/layer | added", 1)]));
}

#[test]
fn an_update_changes_later_replays_only() {
    assert_profile(
        "update",
        counts([("before/old | node", 1), ("after/new | node", 1)]),
    );
}

#[test]
fn graphs_destroyed_before_their_records_arrive() {
    let expected = counts([("replay/even | even", 1000), ("replay/odd | odd", 1000)]);
    assert_profile("short-lives", expected);
}

#[test]
fn copy_nodes_do_not_silence_cupti() {
    let expected = counts([
        ("replay/compute | node", 5000),
        ("replay | [CUDA memcpy Host-to-Device]", 5000),
        ("replay | [CUDA memset]", 5000),
    ]);
    assert_profile("many-replays", expected);
}

#[test]
fn six_threads_capture_launch_and_destroy_at_once() {
    let rows = ('p'..='u').map(|name| (format!("replay/{name} | {name}"), 600));
    assert_profile("threads", rows.collect());
}

#[test]
fn operations_carry_their_graph_and_node() {
    let stream = Launch::program("graphs")
        .arg("capture")
        .run_cleanly()
        .stream();
    let nested = stream
        .operations
        .iter()
        .filter(|operation| operation.name == "nested");
    let ids: Vec<_> = nested
        .map(|operation| (operation.queue.graph, operation.graph_node))
        .collect();
    assert_eq!(ids, [(2, 1); 3]);
}

#[test]
fn a_destroyed_graph_is_remembered_for_as_long_as_its_replay_runs() {
    let outcome = Launch::program("graphs").arg("outlived").run_cleanly();
    assert_eq!(outcome.counts("range"), counts([("slow", 1)]));
}
