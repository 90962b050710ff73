//! What a report says of samples.

use serde_json::{Value, json};
use tempfile::tempdir;
use warplight_proto::v1::PcSampling;

use super::lines::add_samples;
use super::{items, places, sampled, samples, stalls};
use crate::harness::Cuda;
use crate::harness::synthetic::{Writer, json, kernel, report};

const PLACES: [&str; 4] = [
    "kernels.cu:12: barrier 60000, long_scoreboard 18000",
    "kernels.cu:13: selected 2000",
    "poly.cuh:3 in poly.cuh:8 in kernels.cu:21: math_pipe_throttle 30000",
    "kernels.cu:22: selected 10000",
];

fn ranges(samples: &Value) -> Vec<String> {
    let text = |it: &Value| {
        let mark = if it["estimated"] == true { "≈" } else { "=" };
        let names: Vec<_> = items(&it["range"]).filter_map(Value::as_str).collect();
        format!("{} {mark} {}", names.join("/"), stalls(it))
    };
    items(&samples["ranges"]).map(text).collect()
}

#[test]
fn every_sample_is_on_its_line_and_tracing_is_exact_beside_it() {
    for cuda in [Cuda::V12_9, Cuda::V13_0] {
        let launch = sampled("steps").cuda(cuda).without("WARPLIGHT_PC_SAMPLING");
        let outcome = launch.record_option("--pc-sampling").run_cleanly();
        assert_eq!(outcome.assert_accounted_for(), 0);
        let samples = samples(&outcome, &[]);
        assert_eq!(places(&samples), PLACES);
        let summary = ["mode", "period_cycles", "samples", "undescribed_samples"];
        let summary = summary.map(|field| &samples[field]);
        assert_eq!(
            json!(summary),
            json!(["continuous", [65536], 120000, 20000])
        );
        let gather = &samples["kernels"][0];
        assert_eq!(gather["kernel"], "gather(unsigned int*)");
        assert_eq!(
            stalls(gather),
            "barrier 60000, long_scoreboard 18000, selected 2000"
        );
        let lines = json!([{"file": "/src/kernels.cu", "line": 12}]);
        assert_eq!(gather["places"][0]["lines"], lines);
    }
}

#[test]
fn a_kernel_in_two_ranges_is_split_by_time_and_marked_as_an_estimate() {
    let outcome = sampled("steps").run_cleanly();
    let expected = [
        "backward ≈ barrier 45000, long_scoreboard 13500, selected 1500",
        "loss/captured = math_pipe_throttle 30000, selected 10000",
        "forward ≈ barrier 15000, long_scoreboard 4500, selected 500",
    ];
    assert_eq!(ranges(&samples(&outcome, &[])), expected);

    let table = report(&outcome.recording(), &["--by", "range"]).stdout;
    let expected = "
Inside the kernels: 120,000 PC samples, one from each busy SM every 65,536 cycles

gather(unsigned int*): 80,000 samples
   75.0%  waiting at a barrier for other warps (barrier)
   22.5%  waiting for global, local or texture memory (long_scoreboard)
    2.5%  issuing an instruction (selected)
   97.5%  at kernels.cu:12: 76.9% waiting at a barrier for other warps
    2.5%  at kernels.cu:13: 100.0% issuing an instruction
";
    assert!(table.contains(expected), "{table}");
    for part in [
        "≈ 60,000  backward: 75.0%",
        "  40,000  loss/captured",
        "≈ is an estimate",
    ] {
        assert!(table.contains(part), "{table}");
    }
}

#[test]
fn ranges_of_a_process_or_a_gpu_that_was_not_sampled_get_no_samples() {
    let folder = tempdir().unwrap();
    let mut elsewhere = kernel("elsewhere", "shared", 100);
    elsewhere.queue.device = 1;
    let mut first = Writer::with([kernel("sampled", "shared", 100), elsewhere]);
    add_samples(&mut first, "shared", b"absent");
    first.save(folder.path());
    let mut second = Writer::new(2);
    second.process.set_pc_sampling(PcSampling::Continuous);
    second.add(kernel("refused", "shared", 100));
    second.save(folder.path());
    let with = |options| json(folder.path(), options)["pc_sampling"].take();
    assert_eq!(ranges(&with(&[])), ["sampled = wait 65535"]);
    assert_eq!(with(&["--range", "refused"])["samples"], 0);
}

#[test]
fn serial_samples_have_the_ranges_of_their_own_launches() {
    let launch = sampled("steps").env("PARCAGPU_SAMPLING_FACTOR", "16");
    let outcome = launch.record_option("--pc-sampling=serial").run_cleanly();
    let all = samples(&outcome, &[]);
    let expected = [
        "backward = barrier 60000",
        "loss = math_pipe_throttle 30000, selected 10000",
        "forward = long_scoreboard 18000, selected 2000",
    ];
    assert_eq!(ranges(&all), expected);
    assert_eq!(all["mode"], "serial");
    assert_eq!(places(&all), PLACES);
    let backward = samples(&outcome, &["--range", "backward"]);
    assert_eq!(places(&backward), ["kernels.cu:12: barrier 60000"]);
}

#[test]
fn filters_select_samples_and_say_when_they_cannot() {
    let outcome = sampled("steps").run_cleanly();
    assert_eq!(
        places(&samples(&outcome, &["--kernel", "evaluate"])),
        PLACES[2..]
    );
    assert_eq!(samples(&outcome, &["--from", "1h"])["samples"], 0);
    assert_eq!(samples(&outcome, &["--process", "other"])["samples"], 0);
    let forward = samples(&outcome, &["--range", "forward"]);
    assert_eq!(places(&forward), PLACES[..2]);
    assert_eq!(forward["ranges"], json!([]));
    assert!(forward["remarks"].to_string().contains("in any range"));

    let outcome = sampled("devices").run_cleanly();
    let on = |device| samples(&outcome, &["--device", device])["samples"].take();
    assert_eq!(["0", "1", "2"].map(on), [2000, 0, 4000]);
}

#[test]
fn it_is_off_unless_asked_for_and_parcagpus_variables_ask() {
    let plain = || sampled("steps").without("WARPLIGHT_PC_SAMPLING");
    let asking = || plain().env("PARCAGPU_PC_SAMPLING_RATE", "0");
    for off in [plain(), asking().env("WARPLIGHT_PC_SAMPLING", "0")] {
        let outcome = off.run_cleanly();
        assert_eq!(samples(&outcome, &[]), Value::Null);
        assert!(outcome.stream().cubins.is_empty());
    }
    let outcome = asking().env("PARCAGPU_SAMPLING_FACTOR", "15").run_cleanly();
    let samples = samples(&outcome, &[]);
    assert_eq!(samples["period_cycles"], json!([32768]));
    assert_eq!(samples["samples"], 240000);
}

#[test]
fn the_period_is_longer_in_sample_mode_and_is_the_one_that_cupti_has_in_force() {
    let launch = || sampled("steps").env("WARPLIGHT_MODE", "sample");
    let usual = samples(&launch().run_cleanly(), &[]);
    assert_eq!(usual["period_cycles"], json!([1 << 20]));
    assert!(items(&usual["ranges"]).all(|range| range["estimated"] == true));
    assert_eq!(
        usual["kernels"][1]["places"][0]["samples"],
        10 * (250 * 75 / 100)
    );
    let imposed = samples(&launch().env("SIM_PC_PERIOD", "11").run_cleanly(), &[]);
    assert_eq!(imposed["period_cycles"], json!([2048]));
}
