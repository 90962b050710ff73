//! The real agent in namespaces that the test makes, with the mounts that runtimes make.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::back_end::{BackEnd, gunzip};
use super::collector::{Collector, eventually};
use crate::harness::synthetic::{columns, json};
use crate::harness::{Launch, Running, compile, warplight};

/// Arguments with which `unshare` runs `setup` in a mount namespace of its own, and then the rest.
pub fn unshared(more_namespaces: &[&str], setup: &str) -> Vec<String> {
    let script = format!(r#"{setup} && exec "$@""#);
    let shell = ["sh", "-c", &script, "sh"];
    let arguments = [&["--map-root-user", "--mount"], more_namespaces, &shell].concat();
    arguments.into_iter().map(str::to_owned).collect()
}

/// `on_request` as pid 1, with its cgroup hidden and each of these new files mounted at its point.
fn contained(collector: &Collector, mounts: &[(&str, &str)]) -> Launch {
    let mounts = mounts.iter().map(|(source, point)| {
        format!("install -D /dev/null {source} && mount --bind {source} {point}")
    });
    let setup = mounts.collect::<Vec<_>>().join(" && ");
    let namespaces = ["--cgroup", "--pid", "--kill-child", "--mount-proc"];
    let arguments = unshared(&namespaces, &setup).into_iter();
    let launch = arguments.fold(Launch::executable("unshare"), Launch::arg);
    launch
        .arg(compile::program("on_request"))
        .env("WARPLIGHT_COLLECTOR", collector.socket())
}

/// Each request is 100 kernels.
fn serve(launch: Launch, requests: usize) -> Running {
    let mut program = launch.start();
    (0..requests).for_each(|_| program.answer());
    program.wait_for_operations("request", 100 * requests);
    program
}

#[test]
fn two_processes_with_one_pid_and_host_stay_apart_everywhere() {
    let back_end = BackEnd::start(200, None);
    let mut collector = Collector::start(&["--pyroscope", &back_end.url]);
    let ids = ["a1", "b2"].map(|digits| digits.repeat(32));
    let programs = [0, 1].map(|index| {
        let source = format!("docker/containers/{}/hostname", ids[index]);
        serve(
            contained(&collector, &[(&source, "/etc/hostname")]),
            index + 1,
        )
    });
    eventually(|| (collector.metric("warplight_seen_operations_total") == 300.0).then_some(()));

    let top = warplight()
        .args(["top", "--socket"])
        .arg(collector.socket())
        .output();
    let top = String::from_utf8(top.unwrap().stdout).unwrap();
    for (program, id) in programs.iter().zip(&ids) {
        let place = format!("on_request in {}", &id[..12]);
        let line = top.lines().find(|it| it.ends_with(&place)).expect(&top);
        let pid = line.split_whitespace().nth(4).unwrap();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let parent = format!("PPid:\t{}\n", program.child.id());
        assert!(status.contains(&parent), "{line}");
    }
    assert!(programs.map(|it| it.finish().status.success()) == [true; 2]);
    assert_eq!(collector.stop(), Some(0));

    let report = json(&collector.recording(), &["--by", "process"]);
    assert_eq!(
        columns(&report, &["pid", "count"]),
        serde_json::json!([[1, 200], [1, 100]])
    );
    let [second, first] = [0, 1].map(|row| report["rows"][row]["process"].as_str().unwrap());
    assert_eq!(first.replace(", #1)", ", #2)"), second);
    assert_ne!(first, second);
    let exported = String::from_utf8_lossy(&gunzip(&export_pprof(&collector))).into_owned();
    assert!(exported.contains(first) && exported.contains(second));

    let pushes = back_end.answered(200);
    let pushed =
        |name: &str| BTreeSet::from_iter(pushes.iter().map(|it| it.labels()[name].clone()));
    assert_eq!(pushed("pid"), ["1".to_owned()].into());
    assert_eq!(pushed("container"), ids.into());
    assert_eq!(pushed("process_instance").len(), 2);
}

fn export_pprof(collector: &Collector) -> Vec<u8> {
    let path = collector.folder.path().join("pprof");
    let mut export = warplight();
    export.arg("export").arg(collector.recording());
    let output = export.args(["--format", "pprof", "-o"]).arg(&path).output();
    assert!(output.unwrap().status.success());
    fs::read(path).unwrap()
}

#[test]
fn a_pod_is_labelled_without_configuration() {
    const UID: &str = "6d1f2c3a-8b4e-4f5a-9c7d-0e1f2a3b4c5d";
    let back_end = BackEnd::start(200, None);
    let mut collector = Collector::start(&["--otlp", &back_end.url]);
    let pod = format!("kubelet/pods/{UID}");
    let pause = format!("docker/containers/{}/hostname", "c3".repeat(32));
    let mounts = [
        (&*format!("{pod}/etc-hosts"), "/etc/hosts"),
        (
            &format!("{pod}/containers/trainer/5be3c1a7"),
            "$(mktemp -p .)",
        ),
        (&pause, "/etc/hostname"),
    ];
    let launch = contained(&collector, &mounts).env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    assert!(serve(launch, 1).finish().status.success());
    assert_eq!(collector.stop(), Some(0));

    let process: Value = json(&collector.recording(), &[])["processes"][0].take();
    let expected =
        serde_json::json!({"pod": process["host"], "pod_uid": UID, "container": "trainer"});
    assert_eq!(process["labels"], expected);
    let pushed = gunzip(&back_end.answered(200)[0].body);
    let pushed = String::from_utf8_lossy(&pushed);
    assert!(pushed.contains("k8s.pod.uid") && pushed.contains("k8s.container.name"));
}
