//! The probes of PC sampling, in the library as it is released.

use std::collections::BTreeSet;
use std::fs;

use warplight_proto::cubin::crc_of;

use super::tracer::PrivateAgent;
use crate::harness::Arch;
use crate::pc::{CUBIN, sampled};

/// Reads the ends of what the consumer reads: 4,096 bytes of names, 16 pointers, and 64 stalls.
const CONSUMER: &str = r#"
usdt:$1:parcagpu:kernel_executed { printf("kernel %lu\n", arg1 - arg0); }
usdt:$1:parcagpu:gpu_config { printf("gpu %u %u %u %u\n", arg0, arg1, arg2, arg3); }
usdt:$1:parcagpu:stall_reason_map {
  printf("reasons %u %s %u\n", arg1, str(arg0 + 4 * 64), *(uint8 *)(arg0 + 4095));
}
usdt:$1:parcagpu:cubin_loaded { printf("cubin %lu %lu %x\n", arg0, arg2, *(uint32 *)arg1); }
usdt:$1:parcagpu:cubin_unloaded { printf("unloaded %lu\n", arg0); }
usdt:$1:parcagpu:pc_sample_batch {
  $i = (uint64)0;
  while ($i < 16) {
    $r = *(uint64 *)(arg0 + 8 * $i);
    if ($i < arg1) {
      $stalls = *(uint64 *)($r + 48);
      printf("sample %lu %lx %s ", *(uint64 *)($r + 8), *(uint64 *)($r + 16), str(*(uint64 *)($r + 32)));
      printf("%lu %u %u %u\n", *(uint64 *)($r + 40), *(uint32 *)$stalls, *(uint32 *)($r + 56), *(uint32 *)($stalls + 508));
    }
    $i++;
  }
}"#;

const TOTALS: &str = r#"
usdt:$1:parcagpu:cuda_correlation { printf("launch %u\n", arg0); }
usdt:$1:parcagpu:pc_sample_batch {
  $i = (uint64)0;
  while ($i < 128 && $i < arg1) {
    $r = *(uint64 *)(arg0 + 8 * $i);
    printf("row %u %u\n", *(uint32 *)($r + 56), *(uint32 *)(*(uint64 *)($r + 48) + 4));
    $i++;
  }
}"#;

#[test]
fn a_late_tracer_gets_the_configuration_the_reasons_the_cubin_and_the_samples() {
    let agent = PrivateAgent::copy_of(Arch::X86_64.released_agent());
    let launch = agent
        .load_into(sampled("serves"))
        .without("WARPLIGHT_OUTPUT");
    let mut running = launch.env("SIM_PC_PERIOD", "14").start();
    running.wait_for_line("ready");
    running.answer();
    let mut tracer = agent.trace(CONSUMER);
    ["gpu ", "reasons ", "cubin ", "sample ", "kernel "]
        .iter()
        .for_each(|it| tracer.wait_for(it));
    let outcome = running.finish();
    assert!(
        outcome.status.success() && outcome.stderr.is_empty(),
        "{outcome:?}"
    );
    tracer.wait_for("unloaded ");
    let printed = tracer.detach();

    let image = fs::read(&*CUBIN).unwrap();
    let crc = crc_of(&image).unwrap();
    let expected = [
        "kernel 8192000".to_owned(),
        "gpu 0 14 1000000 128".to_owned(),
        "reasons 9 smsp__pcsamp_warps_issue_stalled_long_scoreboard 0".to_owned(),
        format!("cubin {crc} {} 464c457f", image.len()),
        format!("sample {crc} 50 _Z6gatherPj 1 4 0 0"),
        format!("sample {crc} 80 _Z6gatherPj 1 8 0 0"),
        format!("unloaded {crc}"),
    ];
    let ours = |line: &&str| line.starts_with(char::is_lowercase);
    let lines = printed.0.lines().filter(ours).map(String::from);
    assert_eq!(BTreeSet::from_iter(lines), expected.into());
}

/// Each row's id and samples, and the ids of the launches that were shown.
fn rows_shown(mode: &str, rate: &str) -> (Vec<[u64; 2]>, Vec<String>) {
    let agent = PrivateAgent::new();
    let tracer = agent.trace(TOTALS);
    let launch = agent
        .load_into(sampled("steps"))
        .env("WARPLIGHT_PC_SAMPLING", mode);
    let launch = launch
        .env("PARCAGPU_SAMPLING_FACTOR", "16")
        .env("PARCAGPU_RATE_LIMIT", "20");
    launch.env("PARCAGPU_PC_SAMPLING_RATE", rate).run_cleanly();
    let printed = tracer.detach();
    let numbers =
        |row: String| <[_; 2]>::from(row.split_once(' ').unwrap()).map(|it| it.parse().unwrap());
    let rows = printed.lines("row ").into_iter().map(numbers);
    (rows.collect(), printed.lines("launch "))
}

#[test]
fn a_low_rate_shows_fewer_rows_with_the_same_total() {
    let [(all, _), (few, _)] = ["1e6", "0.001"].map(|rate| rows_shown("continuous", rate));
    assert!(few.len() * 2 <= all.len(), "{few:?} of {all:?}");
    let total = |rows: &[[u64; 2]]| rows.iter().map(|[_, samples]| samples).sum::<u64>();
    assert_eq!([total(&all), total(&few)], [120_000; 2]);
}

#[test]
fn a_serial_sample_has_an_id_only_if_its_launch_was_shown() {
    let (rows, launches) = rows_shown("serial", "1e6");
    let ids: BTreeSet<_> = rows.iter().map(|[id, _]| id.to_string()).collect();
    // The rate limit lets two launches through at first, of which one is only captured.
    assert!((1..30).contains(&launches.len()), "{launches:?}");
    assert_eq!(ids, launches.into_iter().chain(["0".into()]).collect());
}
