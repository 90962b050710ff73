//! Each package, installed outside the checkout, records a program.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::{TempDir, tempdir};

use crate::harness::{Arch, Cuda, Launch, Loading, agent_path, compile};
use crate::tools::{in_repository, output_of, tool};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Reuses the dependencies that were built for the tests, and leaves the command under test alone.
fn sharing_our_build(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    // Build scripts run again when they see the variables that cargo gives to a test.
    let is_for_tests =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars().filter(|(name, _)| is_for_tests(name)) {
        command.env_remove(name);
    }
    command.env("CARGO_BUILD_BUILD_DIR", scratch("").parent().unwrap());
    command.env("CARGO_TARGET_DIR", scratch("packages"));
    command
}

/// With the agent that it puts into a cache of its own.
fn record_with(command: &Path) -> Launch {
    let launch = Launch::executable(command).loading(Loading::Bare);
    let launch = ["record", "-o", "recording", "--"]
        .iter()
        .fold(launch, Launch::arg);
    launch
        .arg(compile::program("with_libraries"))
        .without("XDG_CACHE_HOME")
}

#[track_caller]
fn assert_works(command: &Path) {
    let version = output_of(Command::new(command).arg("--version"));
    assert_eq!(version, format!("warplight {VERSION}\n"));
    let outcome = record_with(command).run();
    assert!(outcome.status.success(), "{outcome:?}");
    outcome.assert_exact();
    assert!(outcome.folder.path().join(".cache/warplight").is_dir());
}

/// A repository that holds the working tree, and its commit.
fn commit_working_tree() -> (PathBuf, String) {
    let repository = scratch("snapshot.git");
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &repository)
            .env("GIT_WORK_TREE", in_repository(""));
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .current_dir(in_repository(""));
        output_of(
            git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"])
                .args(arguments),
        )
    };
    git(&["init"]);
    git(&["add", "--all"]);
    if !git(&["status", "--porcelain"]).is_empty() {
        git(&["commit", "--message", "Snapshot"]);
    }
    let commit = git(&["rev-parse", "--short", "HEAD"]);
    (repository, commit.trim().into())
}

fn install_with_pip(wheel_folder: &Path, suffix: &str) -> TempDir {
    let files = fs::read_dir(wheel_folder)
        .unwrap()
        .map(|it| it.unwrap().path());
    let wheels: Vec<_> = files
        .filter(|it| it.to_string_lossy().ends_with(suffix))
        .collect();
    assert_eq!(wheels.len(), 1, "{wheels:?}");
    let venv = tempdir().unwrap();
    output_of(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(venv.path()),
    );
    output_of(pip(&venv).args(["install", "--no-index"]).args(wheels));
    venv
}

fn pip(venv: &TempDir) -> Command {
    let mut pip = Command::new(tool("shared-pip/bin/pip"));
    pip.arg("--disable-pip-version-check");
    pip.arg("--python").arg(venv.path().join("bin/python"));
    pip
}

fn python_prints(venv: &TempDir, script: &str) -> String {
    output_of(Command::new(venv.path().join("bin/python")).args(["-c", script]))
}

#[test]
fn cargo_installs_it_from_a_git_url() {
    let (repository, commit) = commit_working_tree();
    let url = format!("file://{}", repository.display());
    // cargo would take our crates, as built from anywhere else, for those of this commit. The path
    // of a wrapper is part of their identity.
    let wrapper = scratch(&format!("snapshot-{commit}")).join("env");
    if !wrapper.exists() {
        fs::create_dir_all(wrapper.parent().unwrap()).unwrap();
        symlink("/usr/bin/env", &wrapper).unwrap();
    }
    let root = tempdir().unwrap();
    let mut cargo = sharing_our_build(env!("CARGO"));
    cargo.env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    cargo.env("CARGO_PROFILE_AGENT_DEV_OPT_LEVEL", "0");
    cargo.args(["install", "--locked", "--debug", "--git", &url]);
    output_of(
        cargo
            .arg("--root")
            .arg(root.path())
            .current_dir(root.path()),
    );
    let command = root.path().join("bin/warplight");
    assert_works(&command);

    let mut installed = Command::new(command);
    let agent = output_of(
        installed
            .arg("agent-path")
            .env("XDG_CACHE_HOME", root.path()),
    );
    let [theirs, ours] = [Path::new(agent.trim()), agent_path()].map(|it| fs::read(it).unwrap());
    assert!(theirs != ours, "the agent was not built anew");
}

#[test]
fn pip_installs_the_wheel_whose_command_finds_the_cupti_of_its_extras() {
    let wheels = tempdir().unwrap();
    let mut maturin = sharing_our_build(tool("maturin/bin/maturin"));
    maturin.args(["build", "--profile", "dev", "--compatibility", "linux"]);
    output_of(
        maturin
            .arg("--out")
            .arg(wheels.path())
            .current_dir(in_repository("")),
    );
    let venv = install_with_pip(wheels.path(), ".whl");
    let command = venv.path().join("bin/warplight");
    assert_works(&command);

    let script =
        "from importlib.metadata import requires; print(*requires('warplight'), sep='\\n')";
    let extras = python_prints(&venv, script);
    let manifest = fs::read_to_string(in_repository("scripts/nvidia-wheels.txt")).unwrap();
    for (extra, package) in [
        ("cu11", "nvidia-cuda-cupti-cu11"),
        ("cu12", "nvidia-cuda-cupti-cu12"),
        ("cu13", "nvidia-cuda-cupti=="),
    ] {
        let is_offered = |it: &str| it.starts_with(package) && it.contains(&format!("'{extra}'"));
        assert!(extras.lines().any(is_offered), "{extras}");
        assert!(manifest.contains(package));
    }

    let packages = python_prints(
        &venv,
        "import site; print(site.getsitepackages()[0], end='')",
    );
    let cuda = Cuda::chosen();
    let folder = Path::new(&packages)
        .join(cuda.wheel_folder("cupti"))
        .join("lib");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(cuda.cupti(), folder.join(cuda.cupti_soname())).unwrap();
    record_with(&command)
        .without("WARPLIGHT_CUPTI")
        .run()
        .assert_exact();

    fs::set_permissions(venv.path(), Permissions::from_mode(0o1777)).unwrap();
    let open_to_all = record_with(&command).without("WARPLIGHT_CUPTI").run();
    assert!(
        open_to_all.stderr.contains("CUPTI was not found"),
        "{open_to_all:?}"
    );
}

/// Some crates of the agent alone, of the command alone, and one with C code of other authors.
#[track_caller]
fn assert_has_licenses(notices: &str) {
    for (name, file, words) in [
        ("parking_lot", "LICENSE-MIT", "The Rust Project Developers"),
        ("subtle", "LICENSE", "Redistributions in binary form"),
        ("aws-lc-sys", "aws-lc/LICENSE", "OpenSSL"),
    ] {
        let mut texts = notices.split("\n==== ");
        let (start, end) = (format!("{name} v"), format!(": {file} ===="));
        let text = texts.find(|it| it.starts_with(&start) && it.contains(&end));
        assert!(text.is_some(), "{name}: {file}");
        assert!(notices.contains(words), "{words}");
    }
    assert!(!notices.contains("proptest"), "only tests link it");
}

#[test]
fn every_linked_crate_has_its_license_text() {
    let mut licenses = Command::new(in_repository("scripts/licenses"));
    assert_has_licenses(&output_of(licenses.arg("x86_64-unknown-linux-gnu")));
}

#[test]
#[ignore = "needs the files of scripts/release in dist/"]
fn the_released_wheel_works() {
    let venv = install_with_pip(&in_repository("dist"), "_x86_64.whl");
    assert_works(&venv.path().join("bin/warplight"));
    let script = "from importlib.metadata import distribution; \
                  print(distribution('warplight').read_text('licenses/LICENSE-DEPENDENCIES'))";
    assert_has_licenses(&python_prints(&venv, script));
}

/// With `--arch`, the command and the program run on that architecture's glibc 2.17.
#[test]
#[ignore = "needs the files of scripts/release in dist/"]
fn the_released_tarball_works() {
    let arch = Arch::chosen().unwrap_or(Arch::X86_64);
    let name = format!("warplight-{VERSION}-{}-linux", arch.name());
    let folder = tempdir().unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-xf")
        .arg(in_repository(&format!("dist/{name}.tar.gz")));
    output_of(tar.current_dir(folder.path()));
    let root = folder.path().join(name);
    let notices = root.join("share/warplight/LICENSE-DEPENDENCIES");
    assert_has_licenses(&fs::read_to_string(notices).unwrap());

    let mut launch = Launch::executable(root.join("bin/warplight"));
    if Arch::chosen().is_some() {
        launch = Launch::executable(arch.loader()).arg("--library-path");
        launch = launch.arg(arch.libraries()).arg(root.join("bin/warplight"));
    }
    launch = ["record", "-o", "recording", "--"]
        .iter()
        .fold(launch, Launch::arg);
    if arch == Arch::Aarch64 {
        launch = launch.arg("qemu-aarch64");
    }
    let launch = launch.arg(compile::program("with_libraries"));
    launch.loading(Loading::Bare).run().assert_exact();

    for alias in ["", ".12", ".13"] {
        let agent = root.join(format!("lib/libparcagpucupti.so{alias}"));
        let launch = Launch::program("with_libraries").without("NVTX_INJECTION64_PATH");
        launch
            .env("CUDA_INJECTION64_PATH", agent)
            .run_cleanly()
            .assert_exact();
    }
}
