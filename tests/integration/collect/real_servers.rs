//! Real servers take what the collector gives, and their totals equal ours.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::back_end::BackEnd;
use super::collector::{
    Collector, Server, bytes, eventually, exchange, get, many_kernels, training,
};
use crate::tools::tool;

/// Runs `program`. In its options and configuration, `PORT0` to `PORT3` become free ports, and
/// `ADDRESS` the first of them on loopback.
fn serve(program: PathBuf, options: &str, config: &Value) -> (Server, String, TempDir) {
    let listeners = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = listeners.map(|it| it.local_addr().unwrap().port().to_string());
    let fill = |text: &str| {
        let text = text.replace("ADDRESS", "127.0.0.1:PORT0");
        let numbered = ports.iter().enumerate();
        numbered.fold(text, |text, (number, port)| {
            text.replace(&format!("PORT{number}"), port)
        })
    };
    let (address, folder) = (fill("ADDRESS"), TempDir::new().unwrap());
    fs::write(folder.path().join("config.yaml"), fill(&config.to_string())).unwrap();
    let log = folder.path().join("log");
    let mut command = Command::new(program);
    command
        .env_clear()
        .current_dir(&folder)
        .args(fill(options).split(' '));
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

/// All in one process and on loopback, reporting to nobody, with the default limits.
fn pyroscope(storage: &str) -> (Server, String, TempDir) {
    let advertised = [
        "compactor.ring.instance-addr",
        "distributor.ring.instance-addr",
        "ingester.lifecycler.addr",
        "memberlist.advertise-addr",
        "memberlist.bind-addr",
        "overrides-exporter.ring.instance-addr",
        "query-frontend.instance-addr",
        "query-scheduler.ring.instance-addr",
        "segment-writer.lifecycler.addr",
        "server.grpc-listen-address",
        "server.http-listen-address",
        "store-gateway.sharding-ring.instance-addr",
    ];
    let options = advertised.map(|it| format!("-{it}=127.0.0.1 ")).concat()
        + &format!("-architecture.storage={storage} ")
        + "-usage-stats.enabled=false -self-profiling.disable-push -tracing.enabled=false \
        -symbolizer.debuginfod-url=http://ADDRESS -auth.multitenancy-enabled \
        -server.http-listen-port=PORT0 -server.grpc-listen-port=PORT1 \
        -metastore.address=127.0.0.1:PORT1 -query-backend.address=127.0.0.1:PORT1 \
        -memberlist.bind-port=PORT2 -memberlist.advertise-port=PORT2 \
        -metastore.raft.bind-address=127.0.0.1:PORT3 -metastore.raft.server-id=127.0.0.1:PORT3 \
        -metastore.raft.advertise-address=127.0.0.1:PORT3 -metastore.min-ready-duration=0 \
        -ingester.min-ready-duration=0 -segment-writer.min-ready-duration=0";
    let served = serve(named_by("WARPLIGHT_PYROSCOPE"), &options, &json!({}));
    eventually(|| get(&served.1, "/ready").filter(|it| it.0 == 200));
    served
}

/// The total of the last half hour, and each frame's own part of it.
fn flame_graph(address: &str, tenant: &str, profile_type: &str, selector: &str) -> Value {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let body = json!({
        "profileTypeID": profile_type,
        "labelSelector": selector,
        "start": now_ms - 1_800_000,
        "end": now_ms + 60_000,
    });
    let body = body.to_string();
    let request = format!(
        "POST /querier.v1.QuerierService/SelectMergeStacktraces HTTP/1.0\r\nX-Scope-OrgID: {tenant}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let (status, reply) = exchange(address, &request).unwrap();
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(&reply));
    let graph = serde_json::from_slice::<Value>(&reply).unwrap()["flamegraph"].take();
    let mut own = BTreeMap::<&str, usize>::new();
    for level in graph["levels"].as_array().into_iter().flatten() {
        // An offset, a total, its own part and a name.
        for node in level["values"].as_array().unwrap().chunks(4) {
            let name = graph["names"][number(&node[3])].as_str().unwrap();
            *own.entry(name).or_default() += number(&node[2]);
        }
    }
    own.insert("total", number(&graph["total"]));
    json!(own)
}

#[test]
#[ignore = "needs the server's path in WARPLIGHT_PYROSCOPE"]
fn pyroscope_gives_the_totals_back() {
    // Its default mixes the two, and then shows nothing of a new tenant until a compaction.
    check_pyroscope("v1 -write-path=ingester -enable-query-backend=false");
    check_pyroscope("v2");
}

fn check_pyroscope(storage: &str) {
    let (_server, address, _folder) = pyroscope(storage);
    let url = format!("http://{address}");
    let options = [
        "--pyroscope",
        &url,
        "--tenant",
        "ours",
        "--push-timeout",
        "60s",
    ];
    let mut collector = Collector::start(&options);
    for instance in 1..=2 {
        let mut writer = training(instance);
        let own =
            (0..40).map(|number| (format!("own.{number}"), "x".repeat(1 + 2500 * (number % 2))));
        writer.process.labels.extend(own);
        collector.send(&bytes(writer));
    }
    // Past its limit on samples, and past the 2 MiB that its rate limiter passes at once.
    collector.send(&bytes(many_kernels(17_000, 0)));
    collector.send(&bytes(many_kernels(1200, 2200)));
    assert_eq!(collector.stop(), Some(0), "{}", collector.log());

    let [time, count] = ["gpu_time:nanoseconds", "gpu_operations:count"]
        .map(|it| format!("warplight:{it}:gpu_time:nanoseconds"));
    let trainer = r#"{service_name="trainer",rank="3"}"#;
    let expected = |gemm: u64, norm: u64| json!({"total": gemm + norm, "step 1": 0, "step 2": 0, "forward": 0, "gemm": gemm, "norm": norm});
    let ours = |profile_type, selector| flame_graph(&address, "ours", profile_type, selector);
    assert_eq!(ours(&time, trainer), expected(120_000_000, 20_000_000));
    assert_eq!(ours(&count, trainer), expected(40, 20));
    assert_eq!(ours(&count, r#"{service_name="app"}"#)["total"], 18_200);
    assert_eq!(flame_graph(&address, "theirs", &time, trainer)["total"], 0);
}
