//! Builds the agent, so that the command can embed it and one file is a whole installation.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

const AGENT_SOURCES: [&str; 5] = ["agent", "cupti-sys", "nvtx-sys", "proto", "stacks"];

fn main() -> Result<(), Box<dyn Error>> {
    for source in AGENT_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rerun-if-changed=Cargo.lock");

    let target = env::var("TARGET")?;
    let profile = match env::var("PROFILE")?.as_str() {
        "release" => "agent",
        _ => "agent-dev",
    };
    // A directory of its own, because the outer build holds the lock on the usual one.
    let target_dir = PathBuf::from(env::var("OUT_DIR")?).join("agent");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--package", "warplight-agent"])
        .args(["--profile", profile, "--target", &target])
        .arg("--target-dir")
        .arg(&target_dir)
        // Under clippy the wrapper would lint the agent a second time.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the agent did not build; its errors are above".into());
    }

    let agent = target_dir
        .join(target)
        .join(profile)
        .join("libwarplight.so");
    println!("cargo::rustc-env=WARPLIGHT_AGENT_FILE={}", agent.display());
    Ok(())
}
