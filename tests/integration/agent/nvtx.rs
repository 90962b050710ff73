//! Domains, start/end ranges, names, and the setting that chooses domains.

use std::collections::BTreeSet;

use warplight_proto::v1::ObjectKind;

use crate::harness::stream::Stream;
use crate::harness::{Launch, counts};

fn scenario(name: &str) -> Launch {
    Launch::program("nvtx_paths").arg(name)
}

fn names_of(stream: &Stream, kind: ObjectKind) -> BTreeSet<(u64, &str, &str)> {
    let names = stream.names.iter().filter(|name| name.kind() == kind);
    names
        .map(|name| (name.id, &*name.domain, &*name.name))
        .collect()
}

#[test]
fn the_setting_includes_or_excludes_domains() {
    for (setting, path, timeline) in [
        (
            "",
            "step/a:one/b:two/c:three/inner",
            "step one two three mark span inner",
        ),
        ("a,b", "a:one/b:two", "one two"),
        (
            "default,c",
            "step/c:three/inner",
            "step three mark span inner",
        ),
        ("-a,-c", "step/b:two/inner", "step two inner"),
        ("-default", "a:one/b:two/c:three", "one two three mark span"),
        ("unused", "", ""),
    ] {
        let outcome = scenario("domains")
            .env("WARPLIGHT_DOMAINS", setting)
            .run_cleanly();
        let stream = outcome.stream();
        assert_eq!(stream.owner("work").path, path, "{setting}");
        assert_eq!(stream.owner("outside").path, "", "{setting}");
        let names: BTreeSet<_> = stream.ranges.iter().map(|range| &*range.name).collect();
        assert_eq!(names, timeline.split_whitespace().collect(), "{setting}");
        assert!(
            stream.anomalies.is_empty(),
            "{setting}: {:?}",
            stream.anomalies
        );
    }
}

#[test]
fn a_pop_closes_the_innermost_range_of_its_own_domain() {
    let expected = counts([
        ("first/a:second/層 🚀 | all open", 1),
        ("first/層 🚀 | middle closed", 1),
        (" | all closed", 1),
    ]);
    assert_eq!(
        scenario("crossed-domains")
            .run_cleanly()
            .counts("range,kernel"),
        expected
    );
}

#[test]
fn the_latest_open_span_owns_work_on_every_thread_and_leaves_the_path_alone() {
    let expected = counts([
        ("null |  | before", 1),
        ("older | pushed | in one", 1),
        ("newer |  | in both", 1),
        ("newer |  | on another thread", 1),
        ("older |  | back in one", 1),
        ("null |  | after", 1),
    ]);
    assert_eq!(
        scenario("spans").run_cleanly().counts("span,range,kernel"),
        expected
    );
}

#[test]
fn threads_and_categories_are_named() {
    let stream = Launch::program("nvtx_all").run_cleanly().stream();
    let categories = [
        (1, "", "compute"),
        (2, "", "memory"),
        (1, "io", "disk"),
        (2, "io", "network"),
    ];
    assert_eq!(names_of(&stream, ObjectKind::Category), categories.into());

    let latest_name = |thread: u32| {
        let mut names = stream.names.iter().rev();
        let found =
            names.find(|name| name.kind() == ObjectKind::Thread && name.id == u64::from(thread));
        found.unwrap().name.as_str()
    };
    let handed_over = stream.range("across threads");
    assert_eq!(latest_name(handed_over.thread), "main thread");
    assert_eq!(latest_name(handed_over.end_thread), "worker thread");
}

#[test]
fn cuda_objects_are_named_by_the_ids_in_records() {
    let stream = scenario("resource-names").run_cleanly().stream();
    let queue = stream.operations[0].queue;
    let devices = [
        (queue.device.into(), "", "driver device"),
        (2, "", "runtime device"),
    ];
    assert_eq!(names_of(&stream, ObjectKind::Device), devices.into());
    let contexts = [(queue.cuda_context.into(), "", "context")];
    assert_eq!(names_of(&stream, ObjectKind::CudaContext), contexts.into());
    let streams = [
        (queue.stream.into(), "", "driver stream"),
        (10, "", "runtime stream"),
    ];
    assert_eq!(names_of(&stream, ObjectKind::Stream), streams.into());
    assert_eq!(
        names_of(&stream, ObjectKind::Resource),
        [(77, "locks", "queue lock")].into()
    );
}

#[test]
fn changing_names_are_grouped_in_reports_and_raw_in_the_timeline() {
    let outcome = scenario("changing-names").run_cleanly();
    let expected = (0..96).map(|layer| {
        let steps = (layer..20_000).step_by(96).count() as u64;
        (format!("step #/layer {layer}"), steps)
    });
    assert_eq!(outcome.counts("range"), expected.collect());
    outcome.assert_exact();

    let stream = outcome.stream();
    let names = stream.ranges.iter().map(|range| range.name.clone());
    let steps: Vec<_> = names.filter(|name| name.starts_with("step")).collect();
    assert!(
        steps
            .into_iter()
            .eq((0..20_000).map(|step| format!("step {step}")))
    );
}
