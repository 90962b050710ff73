//! What parca-agent relies on, in the library as it is released.
//!
//! Inlining can double a probe, and the linker's layout can hide a semaphore, in that build alone.

use std::collections::BTreeSet;
use std::process::Command;

use super::tracer::{PrivateAgent, sorted};
use crate::harness::{Arch, Launch, counts};
use crate::tools::output_of;

/// Reads as the consumer does: the pointers 16 at a time, and up to byte 160 of each record.
const EVERY_ARGUMENT: &str = r#"
usdt:$1:parcagpu:cuda_correlation {
  printf("launch %u %d %d %s\n", arg0, (int32)arg1, tid == pid, str(arg2));
}
usdt:$1:parcagpu:kernel_executed {
  printf("kernel %lu %lu %u %u ", arg0, arg1, arg2, arg3);
  printf("%u %d %u %s\n", arg4, arg5 != 0, arg6, str(arg7));
}
usdt:$1:parcagpu:activity_batch {
  $i = (uint64)0;
  while ($i < 16) {
    $r = *(uint64 *)(arg0 + 8 * $i);
    if ($i >= arg1) {
      @padding[$r] = count();
    } else {
      printf("record %u %lu %lu ", *(uint32 *)$r, *(uint64 *)($r + 16), *(uint64 *)($r + 24));
      printf("%u %u %u ", *(uint32 *)($r + 92), *(uint32 *)($r + 40), *(uint32 *)($r + 48));
      printf("%d %u ", *(uint32 *)($r + 156) != 0, *(uint64 *)($r + 144));
      printf("%s\n", str(*(uint64 *)($r + 104)));
    }
    $i++;
  }
}
usdt:$1:warplight:operation {
  printf("operation %s ", str(arg0));
  printf("in %s %lu %u %u %lu\n", str(arg1), arg2, arg3, arg4, arg5);
}"#;

/// The released library's probes, as `readelf` shows them.
fn notes(arch: Arch) -> Vec<String> {
    let text = output_of(
        Command::new("readelf")
            .arg("--notes")
            .arg(arch.released_agent()),
    );
    text.split("NT_STAPSDT").skip(1).map(String::from).collect()
}

fn field<'a>(note: &'a str, name: &str) -> &'a str {
    note.split_once(name)
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .trim()
}

/// bpftrace 0.17 knows only six arguments, so the last two are read from where the note says.
fn with_late_arguments(program: &str) -> String {
    let note = notes(Arch::X86_64)
        .into_iter()
        .find(|it| field(it, "Name:") == "kernel_executed")
        .unwrap();
    let arguments = field(&note, "Arguments:").split(' ').enumerate().skip(6);
    arguments.fold(program.into(), |program, (index, argument)| {
        let register = argument.trim_start_matches(['-', '8', '@', '%']);
        // It calls rax "ax", and r8 "r8".
        let short = register
            .strip_prefix('r')
            .filter(|it| it.starts_with(char::is_alphabetic));
        program.replace(
            &format!("arg{index}"),
            &format!("reg({:?})", short.unwrap_or(register)),
        )
    })
}

#[test]
fn each_probe_has_one_note_and_a_semaphore_of_its_own() {
    Arch::ALL.into_iter().for_each(check_notes);
}

fn check_notes(arch: Arch) {
    let (mut probes, mut semaphores) = (Vec::new(), BTreeSet::new());
    for note in notes(arch) {
        let field = |name| field(&note, name);
        let arguments: Vec<_> = field("Arguments:").split_whitespace().collect();
        // The consumer reads 0 for every argument if one has a form that it does not know.
        let is_register = |it: &&str| {
            let operand = it
                .strip_prefix("-8@")
                .unwrap_or("?")
                .trim_start_matches('%');
            operand
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        assert!(arguments.iter().all(is_register), "{note}");
        let (provider, name) = (field("Provider:"), field("Name:"));
        probes.push(format!("{provider}:{name}/{}", arguments.len()));
        let semaphore = u64::from_str_radix(&field("Semaphore:")[2..], 16).unwrap();
        assert!(semaphore != 0 && semaphores.insert(semaphore), "{note}");
    }
    let expected = [
        "parcagpu:activity_batch/2",
        "parcagpu:cubin_loaded/3",
        "parcagpu:cubin_unloaded/1",
        "parcagpu:cuda_correlation/3",
        "parcagpu:error/3",
        "parcagpu:gpu_config/4",
        "parcagpu:kernel_executed/8",
        "parcagpu:pc_sample_batch/2",
        "parcagpu:stall_reason_map/2",
        "warplight:operation/6",
    ];
    assert_eq!(sorted(probes), expected);
}

#[test]
fn every_argument_matches_the_recording() {
    let agent = PrivateAgent::copy_of(Arch::X86_64.released_agent());
    let tracer = agent.trace(&with_late_arguments(EVERY_ARGUMENT));
    let launch = agent.load_into(Launch::program("probed"));
    let outcome = launch.env("PARCAGPU_RATE_LIMIT", "1e9").run_cleanly();
    let printed = tracer.detach();
    outcome.assert_exact();

    let operations = outcome.stream().operations;
    let id_of = |name| {
        operations
            .iter()
            .find(|it| it.name == name)
            .unwrap()
            .correlation
    };
    // Captured launches, failed ones and copies get no kernel time, so the consumer would wait.
    let launches = [
        format!("{} -307 1 eager", id_of("eager")),
        format!("{} -514 1 cuGraphLaunch", id_of("node")),
    ];
    assert_eq!(printed.lines("launch "), sorted(launches), "{printed:?}");

    let kernels = operations.iter().filter(|it| !it.name.is_empty());
    let kernels = sorted(kernels.map(|it| {
        let (start, end) = (it.start_ns, it.start_ns + it.duration_ns);
        let (id, in_graph) = (it.correlation, u8::from(it.name == "node"));
        format!(
            "{start} {end} {id} 2 7 {in_graph} {} {}",
            it.graph_node, it.name
        )
    }));
    assert_eq!(kernels.len(), 3);
    assert_eq!(printed.lines("kernel "), kernels);
    assert_eq!(printed.lines("record 10 "), kernels);
    assert_eq!(
        printed.map("padding").into_keys().collect::<Vec<_>>(),
        ["0"]
    );

    let operations = operations.iter().map(|it| {
        let what = match it.duration_ns {
            300 => "[CUDA memcpy] in step/io:upload",
            400 => "[CUDA memset] in step",
            1234 => "eager in step",
            _ => "node in step/layer",
        };
        format!("{what} {} 1 2 {}", it.duration_ns, it.start_ns)
    });
    assert_eq!(printed.lines("operation "), sorted(operations));
}

#[test]
fn either_timing_probe_works_alone_and_no_batch_is_too_long() {
    let programs = [
        r#"usdt:$1:parcagpu:kernel_executed { @seen["kernels"] = count(); }"#,
        r#"usdt:$1:parcagpu:activity_batch { @seen["kernels"] = sum(arg1 <= 128 ? arg1 : 0); }"#,
    ];
    for program in programs {
        let agent = PrivateAgent::new();
        let tracer = agent.trace(program);
        let launch = agent.load_into(Launch::program("launch_loop").arg("5000"));
        let launch = launch.without("WARPLIGHT_OUTPUT");
        launch.env("PARCAGPU_RATE_LIMIT", "1e9").run_cleanly();
        assert_eq!(tracer.detach().map("seen"), counts([("kernels", 5000)]));
    }
}

#[test]
fn wrong_settings_reach_the_error_probe() {
    let agent = PrivateAgent::new();
    let tracer = agent.trace(
        r#"usdt:$1:parcagpu:error { printf("error %d %s ", arg0, str(arg2)); printf("%s\n", str(arg1, 36)); }"#,
    );
    let settings = [
        ("PARCAGPU_RATE_LIMIT", "junk"),
        ("PARCAGPU_RATE", "5"),
        ("PARCAGPU_GRAPH_RATE_LIMIT", "5"),
        ("PARCAGPU_SAMPLING_FACTOR", "20"),
        ("PARCAGPU_DEBUG", "0"),
    ];
    let launch = agent.load_into(Launch::program("probed"));
    let launch = settings
        .iter()
        .fold(launch, |it, (name, value)| it.env(name, value));
    let outcome = launch.run();
    outcome.assert_exact();
    assert!(
        outcome.stderr.contains("API version"),
        "no debug output: {outcome:?}"
    );
    let errors = tracer.detach().lines("error 0 warplight PARCAGPU_");
    assert_eq!(errors.len(), 2, "{errors:?}");
    assert!(errors[0].starts_with("RATE is not a known"), "{errors:?}");
    assert!(
        errors[1].starts_with("RATE_LIMIT=\"junk\" is not"),
        "{errors:?}"
    );
}
