//! What the agent's own code costs, on the simulated CUDA. See docs/benchmarks.md.

#[path = "../integration/harness/mod.rs"]
pub mod harness;
#[path = "../integration/tools.rs"]
pub mod tools;

use harness::{Launch, Loading, Outcome};

/// As in `agent_cost.c`.
const REPETITIONS: usize = 1_500_000;

fn main() {
    println!("| CPU time, in ns | Best batch | Median batch | Other threads |\n|---|---|---|---|");
    for (name, ranges) in [("a string", "plain"), ("a registered string", "registered")] {
        for mode in ["sample", "trace"] {
            let outcome = looping(ranges).env("WARPLIGHT_MODE", mode).run_cleanly();
            if mode == "trace" {
                assert_eq!(outcome.stream().ranges.len(), REPETITIONS + 2);
            }
            print_row(
                &format!("Push and pop {name}, {mode} mode"),
                &figures(&outcome),
            );
        }
    }
    for (name, work) in [("launch", "launches"), ("graph node", "replays")] {
        let traced = looping(work).run_cleanly();
        traced.assert_exact();
        let baseline = figures(&under_empty_client(looping(work)));
        let added = figures(&traced).into_iter().zip(baseline);
        let added: Vec<_> = added.map(|(ours, empty)| ours - empty).collect();
        print_row(&format!("A traced {name}, over the empty client"), &added);
    }

    println!("\n| Records a second | Asked | Reached | Dropped |\n|---|---|---|---|");
    for (work, millions) in [("launches", 1), ("replays", 1), ("replays", 2)] {
        let rate = millions * 1_000_000;
        let outcome = looping(work).arg(rate.to_string()).run_cleanly();
        let (reached, dropped) = (figures(&outcome)[0], outcome.assert_accounted_for());
        println!("| {work} | {rate} | {reached:.0} | {dropped} |");
    }
}

fn looping(name: &str) -> Launch {
    let launch = Launch::program("agent_cost").arg(name);
    launch.env("SIM_VIRTUAL_TIME", "1")
}

fn under_empty_client(launch: Launch) -> Outcome {
    let outcome = launch.loading(Loading::Bare).inject_empty_client().run();
    assert!(outcome.status.success(), "{outcome:?}");
    outcome
}

fn figures(outcome: &Outcome) -> Vec<f64> {
    let words = outcome.stdout.split_whitespace();
    words.map(|word| word.parse().unwrap()).collect()
}

fn print_row(name: &str, figures: &[f64]) {
    let cells: Vec<_> = figures.iter().map(|ns| format!("{ns:.0}")).collect();
    println!("| {name} | {} |", cells.join(" | "));
}
