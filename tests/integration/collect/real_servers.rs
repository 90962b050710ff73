//! Real servers take what the collector gives, and their totals equal ours.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::back_end::BackEnd;
use super::collector::{Collector, Server, bytes, eventually, get, training};
use crate::tools::tool;

/// Runs `program` with `ADDRESS` in its options and configuration as a free address of loopback.
fn serve(program: PathBuf, options: &str, config: &Value) -> (Server, String, TempDir) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let folder = TempDir::new().unwrap();
    fs::write(
        folder.path().join("config.yaml"),
        config.to_string().replace("ADDRESS", &address),
    )
    .unwrap();
    let log = folder.path().join("log");
    let mut command = Command::new(program);
    command
        .env_clear()
        .current_dir(&folder)
        .args(options.replace("ADDRESS", &address).split(' '));
    let mut server = Server(
        command
            .stdout(Stdio::null())
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap(),
    );
    eventually(|| {
        assert_eq!(
            server.0.try_wait().unwrap(),
            None,
            "{:?}",
            fs::read_to_string(&log)
        );
        TcpStream::connect(&address).ok()
    });
    (server, address, folder)
}

fn named_by(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}"))
        .into()
}

fn query(address: &str, path: &str, parameters: &[(&str, &str)]) -> Option<Value> {
    let escape = |text: &str| {
        text.bytes()
            .map(|it| format!("%{it:02x}"))
            .collect::<String>()
    };
    let parameters: Vec<_> = parameters
        .iter()
        .map(|(name, it)| format!("{name}={}", escape(it)))
        .collect();
    serde_json::from_slice(&get(address, &format!("{path}?{}", parameters.join("&")))?.1).ok()
}

/// Protobuf's JSON has large integers as text, and leaves zero out.
fn number(value: &Value) -> usize {
    let text = value.as_str().map(|it| it.parse().unwrap());
    text.or(value.as_u64()).unwrap_or(0) as usize
}

fn push_two_processes(option: &str, address: &str) {
    let mut collector = Collector::start(&[option, &format!("http://{address}")]);
    (1..=2).for_each(|instance| collector.send(&bytes(training(instance))));
    assert_eq!(collector.stop(), Some(0), "{}", collector.log());
}

#[test]
fn prometheus_scrapes_the_totals_and_awkward_names() {
    let collector = Collector::start(&[]);
    let mut writer = training(1);
    writer
        .process
        .labels
        .insert("service".into(), "a\"} 1\nb\\".into());
    collector.send(&bytes(writer));

    let targets = json!([{"targets": [collector.address()]}]);
    let config = json!({"scrape_configs": [{"job_name": "w", "scrape_interval": "1s", "static_configs": targets}]});
    let options = "--config.file=config.yaml --web.listen-address=ADDRESS";
    let (_server, address, _folder) = serve(tool("prometheus/bin/prometheus"), options, &config);
    let sum = [(
        "query",
        "sum by (service) (warplight_kernel_operations_total > 0)",
    )];
    let result = eventually(|| {
        query(&address, "/api/v1/query", &sum)?["data"]["result"]
            .get(0)
            .cloned()
    });
    assert_eq!(result["metric"]["service"], r#"a"} 1\nb\"#);
    assert_eq!(result["value"][1], "30");
}

#[test]
#[ignore = "needs the server's path in WARPLIGHT_PARCA"]
fn parca_gives_the_totals_back() {
    let config = json!({"object_storage": {"bucket": {"type": "FILESYSTEM", "config": {"directory": "data"}}}});
    // Parca would otherwise ask a public server for symbols.
    let options = "--config-path=config.yaml --http-address=ADDRESS --debuginfod-upstream-servers= \
        --profile-share-server=ADDRESS --debuginfo-cache-dir=.";
    let (_server, address, _folder) = serve(named_by("WARPLIGHT_PARCA"), options, &config);
    push_two_processes("--parca", &address);
    for (sample_type, total, gemm) in [
        ("gpu_time:nanoseconds", 140_000_000, 120_000_000),
        ("gpu_operations:count", 60, 40),
    ] {
        let selector = format!(
            r#"warplight:{sample_type}:gpu_time:nanoseconds:delta{{service_name="trainer",rank="3"}}"#
        );
        let parameters = [
            ("mode", "MODE_MERGE"),
            ("report_type", "REPORT_TYPE_TOP"),
            ("merge.query", &selector),
            ("merge.start", "2001-01-01T00:00:00Z"),
            ("merge.end", "2201-01-01T00:00:00Z"),
        ];
        let reply = query(&address, "/api/profiles/query", &parameters).unwrap();
        assert_eq!(number(&reply["total"]), total, "{reply}");
        let heaviest = &reply["top"]["list"][0];
        assert_eq!(heaviest["meta"]["function"]["name"], "gemm", "{reply}");
        assert_eq!(number(&heaviest["flat"]), gemm);
    }
}

#[test]
#[ignore = "needs the server's path in WARPLIGHT_OTELCOL"]
fn an_opentelemetry_collector_passes_the_totals_on() {
    let sink = BackEnd::start(200, None);
    let config = json!({
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "ADDRESS"}}}},
        "exporters": {"otlp_http": {"endpoint": sink.url, "encoding": "json", "compression": "none"}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["otlp_http"]}},
        },
    });
    let options = "--config=file:config.yaml --feature-gates=service.profilesSupport";
    let (_server, address, _folder) = serve(named_by("WARPLIGHT_OTELCOL"), options, &config);
    push_two_processes("--otlp", &address);

    let mut totals = BTreeMap::<String, usize>::new();
    for request in eventually(|| Some(sink.answered(200)).filter(|it| it.len() == 2)) {
        let request: Value = serde_json::from_slice(&request.body).unwrap();
        let entry = |table: &str, index: &Value| &request["dictionary"][table][number(index)];
        let text = |index: &Value| entry("stringTable", index).as_str().unwrap();
        let frame = |location: &Value| {
            let line = &entry("locationTable", location)["lines"][0];
            text(&entry("functionTable", &line["functionIndex"])["nameStrindex"])
        };
        for profile in request["resourceProfiles"][0]["scopeProfiles"][0]["profiles"]
            .as_array()
            .unwrap()
        {
            for sample in profile["samples"].as_array().unwrap() {
                let stack = &entry("stackTable", &sample["stackIndex"])["locationIndices"];
                let frames: Vec<_> = stack.as_array().unwrap().iter().map(frame).collect();
                let key = format!(
                    "{} {}",
                    text(&profile["sampleType"]["typeStrindex"]),
                    frames.join("<")
                );
                *totals.entry(key).or_default() += number(&sample["values"][0]);
            }
        }
    }
    let expected = json!({
        "gpu_operations gemm<forward<step 1": 20,
        "gpu_operations gemm<forward<step 2": 20,
        "gpu_operations norm": 20,
        "gpu_time gemm<forward<step 1": 40_000_000,
        "gpu_time gemm<forward<step 2": 80_000_000,
        "gpu_time norm": 20_000_000,
    });
    assert_eq!(json!(totals), expected);
}
