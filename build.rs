//! Builds the agent, so that the command can embed it and one file is a whole installation.

use std::env;
use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const AGENT_SOURCES: [&str; 6] = [
    "agent",
    "cupti-sys",
    "nvtx-sys",
    "proto",
    "stacks",
    "Cargo.lock",
];
/// Names a file to embed in place of building the agent.
const PREBUILT: &str = "WARPLIGHT_PREBUILT_AGENT";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Err("Warplight, like CUDA's profiling libraries, needs Linux with glibc".into());
    }
    // Like the agent, the command needs no libgcc_s.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    let agent = match env::var(PREBUILT) {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            fs::canonicalize(&path).map_err(|cause| format!("{PREBUILT}={path}: {cause}"))?
        }
        Err(_) => build_agent()?,
    };
    println!("cargo::rustc-env=WARPLIGHT_AGENT_FILE={}", agent.display());
    Ok(())
}

fn build_agent() -> Result<PathBuf, Box<dyn Error>> {
    for source in AGENT_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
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
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        // Under clippy the wrapper would lint the agent a second time.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the agent did not build; its errors are above".into());
    }
    Ok(target_dir
        .join(target)
        .join(profile)
        .join("libwarplight.so"))
}
