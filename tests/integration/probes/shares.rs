//! A consumer that knows no weights still sees true shares, within its rate limits.

use std::time::Instant;

use super::tracer::PrivateAgent;
use crate::harness::Launch;
use crate::sampling::{Gap, PEER_FAULTS, paced};

/// The two probes that parca-agent attaches to.
pub const CONSUMER: &str = r#"
usdt:$1:parcagpu:cuda_correlation { @launches[(int32)arg1] = count(); }
usdt:$1:parcagpu:activity_batch {
  $i = (uint64)0;
  while ($i < 128) {
    if ($i >= arg1) { break; }
    $r = *(uint64 *)(arg0 + 8 * $i);
    @ns[str(*(uint64 *)($r + 104))] = sum(*(uint64 *)($r + 24) - *(uint64 *)($r + 16));
    $i++;
  }
}"#;
const EAGER_LIMIT: u32 = 100;
const GRAPH_LIMIT: u32 = 20;

/// The default limits, for a workload that runs `speedup` times faster.
pub fn with_limits(launch: Launch, speedup: u32) -> Launch {
    let launch = launch.env("PARCAGPU_RATE_LIMIT", (EAGER_LIMIT * speedup).to_string());
    launch.env(
        "PARCAGPU_GRAPH_RATE_LIMIT",
        (GRAPH_LIMIT * speedup).to_string(),
    )
}

fn check(workload: &str, seconds: u32, speedup: u32, attaches_first: bool) {
    let agent = PrivateAgent::new();
    let launch = with_limits(agent.load_into(paced(workload, seconds, speedup)), speedup);
    let launch = launch.without("WARPLIGHT_OUTPUT").env("PACED_WAITS", "1");
    let early = attaches_first.then(|| agent.trace(CONSUMER));
    let mut running = launch.start();
    running.wait_until(|it| it.printed("stdout").contains("waiting"));
    let tracer = early.unwrap_or_else(|| agent.trace(CONSUMER));
    let began = Instant::now();
    let outcome = running.finish();
    let elapsed = began.elapsed().as_secs_f64();
    let printed = tracer.detach();

    let (gap, launches) = (
        Gap::of(&printed.map("ns"), &outcome),
        printed.map("launches"),
    );
    println!(
        "{workload}, tracer first {attaches_first}: {:.2} points, {launches:?}",
        gap.share_points
    );
    // Sped up, it shows more launches, and a flaw at start-up weighs more.
    let allowed_points = if speedup > 1 { 3.0 } else { 5.0 };
    assert!(gap.share_points < allowed_points, "{printed:?}");
    let shown = |api| *launches.get(api).unwrap_or(&0) as f64;
    let allowed = |limit: u32| f64::from(limit * speedup) * (elapsed + 1.5);
    let threads = if workload == "two_threads" { 1.1 } else { 1.0 };
    assert!(
        shown("-307") <= threads * allowed(EAGER_LIMIT),
        "{printed:?}"
    );
    assert!(shown("-514") <= allowed(GRAPH_LIMIT), "{printed:?}");
}

fn check_all(seconds: u32, speedup: u32, attaches_first: bool) {
    std::thread::scope(|scope| {
        for workload in PEER_FAULTS {
            scope.spawn(move || check(workload, seconds, speedup, attaches_first));
        }
    });
}

#[test]
fn when_the_tracer_comes_first() {
    check_all(5, 20, true);
}

#[test]
fn when_the_tracer_comes_later() {
    check_all(5, 20, false);
}

#[test]
#[ignore = "takes a minute"]
fn at_the_defaults() {
    check_all(30, 1, true);
    check_all(30, 1, false);
}
