//! What the released agent costs a process that never uses CUDA. See docs/install.md.

#[path = "../integration/harness/mod.rs"]
pub mod harness;
#[path = "../integration/tools.rs"]
pub mod tools;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use harness::Arch;
use tools::{output_of, tool};

const STARTS: usize = 3000;

fn main() {
    println!("| Agent | As released | Stripped |\n|---|---|---|");
    for arch in Arch::ALL {
        let (agent, stripped) = (
            arch.released_agent(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let strip = tool(&format!(
            "release/bin/{}-conda-linux-gnu-strip",
            arch.name()
        ));
        output_of(
            Command::new(strip)
                .arg(agent)
                .arg("-o")
                .arg(stripped.path()),
        );
        let [whole, stripped] = [agent, stripped.path()].map(mebibytes);
        println!("| {} | {whole:.2} MiB | {stripped:.2} MiB |", arch.name());
    }

    // In turns, so that both meet the same machine.
    let agent = Arch::X86_64.released_agent();
    let turns = (0..STARTS).map(|_| (run_true(None), run_true(Some(agent))));
    let (bare, preloaded) = turns.unzip();
    let [bare, preloaded] = [bare, preloaded].map(median);
    println!("\n| /bin/true | Bare | Preloaded | Added |\n|---|---|---|---|");
    let added = preloaded - bare;
    println!("| Median of {STARTS} | {bare:.2} ms | {preloaded:.2} ms | {added:.2} ms |");
}

fn mebibytes(file: &Path) -> f64 {
    fs::metadata(file).unwrap().len() as f64 / f64::from(1 << 20)
}

/// Its time from start to end, in milliseconds.
fn run_true(preloaded: Option<&Path>) -> f64 {
    let mut command = Command::new("/bin/true");
    command
        .env_clear()
        .envs(preloaded.map(|agent| ("LD_PRELOAD", agent)));
    let start = Instant::now();
    assert!(command.status().unwrap().success());
    start.elapsed().as_secs_f64() * 1e3
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
