//! Forks, threads, users, descriptors and signals.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::harness::{Cuda, Launch, Loading, agent_path, compile, counts, stream};
use crate::tools;

fn shape(name: &str) -> Launch {
    Launch::program("process_shapes").arg(name)
}

fn copy_into(folder: &Path, file: &Path) -> PathBuf {
    let copy = folder.join(file.file_name().unwrap());
    fs::copy(file, &copy).unwrap();
    set_mode(&copy, 0o755);
    copy
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn children_forked_among_busy_threads_before_cuda_are_recorded() {
    let outcome = shape("fork-before-cuda").run_cleanly();
    assert_eq!(
        outcome.counts("range"),
        counts([("child", 80), ("parent", 5)])
    );
    assert_eq!(outcome.streams().len(), 41);
}

#[test]
fn children_forked_among_busy_threads_after_cuda_leave_the_recording_alone() {
    for mode in ["trace", "sample"] {
        let launch = shape("fork-after-cuda").loading(Loading::Preload);
        let outcome = launch.env("WARPLIGHT_MODE", mode).run_cleanly();
        assert_eq!(outcome.streams().len(), 1);
        if mode == "trace" {
            outcome.assert_exact();
        }
    }
}

#[test]
fn multiprocessing_workers_of_every_start_method() {
    for method in ["fork", "forkserver", "spawn"] {
        let mut running = Launch::executable(tools::python())
            .arg(tools::in_repository("tests/programs/workers.py"))
            .arg(compile::driver())
            .arg(method)
            .loading(Loading::Preload)
            .start();
        running.wait_for_operations("worker", 15);
        let outcome = running.finish();
        assert!(outcome.status.success(), "{outcome:?}");
        assert_eq!(outcome.counts("range"), counts([("worker", 15)]));
        assert_eq!(outcome.counts("process").len(), 3, "{method}");
    }
}

#[test]
fn ranks_share_a_directory() {
    let script = r#"for rank in 0 1 2 3; do RANK=$rank "$0" 300 & done; wait"#;
    let launch = Launch::executable("sh").arg("-c").arg(script);
    let outcome = launch.arg(compile::program("launch_loop")).run_cleanly();
    let expected = counts([("0", 300), ("1", 300), ("2", 300), ("3", 300)]);
    assert_eq!(outcome.counts("rank"), expected);
    outcome.assert_exact();
}

#[test]
fn an_unprivileged_user_with_a_read_only_home() {
    let folder = tempdir().unwrap();
    let [home, output] = ["home", "output"].map(|name| folder.path().join(name));
    for (path, mode) in [(&home, 0o555), (&output, 0o777)] {
        fs::create_dir(path).unwrap();
        set_mode(path, mode);
    }
    set_mode(folder.path(), 0o755);
    let agent = copy_into(folder.path(), agent_path());
    let cupti = copy_into(folder.path(), &Cuda::V13_0.cupti());
    shape("unprivileged")
        .env("HOME", home)
        .without("XDG_CACHE_HOME")
        .env("CUDA_INJECTION64_PATH", &agent)
        .env("NVTX_INJECTION64_PATH", &agent)
        .env("WARPLIGHT_CUPTI", cupti)
        .env("WARPLIGHT_OUTPUT", &output)
        .run_cleanly();
    assert_eq!(stream::read_all(&output)[0].operations.len(), 5);
}

#[test]
fn a_program_that_closes_every_descriptor_keeps_its_files_to_itself() {
    shape("close-everything").run_cleanly().assert_exact();
}

#[test]
fn a_relative_output_stays_where_it_was_after_chdir() {
    let launch = shape("chdir").env("WARPLIGHT_OUTPUT", "recording");
    let expected = counts([("before", 5), ("after", 5)]);
    assert_eq!(launch.run_cleanly().counts("range"), expected);
}

#[test]
fn thousands_of_short_threads() {
    let outcome = shape("short-threads").run_cleanly();
    assert_eq!(outcome.counts("range"), counts([("short", 6000)]));
    outcome.assert_exact();
}

#[test]
fn two_copies_of_the_agent_record_once() {
    let folder = tempdir().unwrap();
    let (first, second) = (agent_path(), copy_into(folder.path(), agent_path()));
    let both = format!("{}:{}", first.display(), second.display());
    for (loading, preloaded) in [
        (Loading::Preload, both.into()),
        (Loading::Injection, second),
    ] {
        let launch = shape("chdir").loading(loading);
        let outcome = launch.env("LD_PRELOAD", preloaded).run_cleanly();
        assert_eq!(
            outcome.counts("range"),
            counts([("before", 5), ("after", 5)])
        );
        assert_eq!(outcome.streams().len(), 1);
    }
}

#[test]
fn the_agent_survives_dlclose_and_a_second_start() {
    let launch = shape("dlclose").without("CUDA_INJECTION64_PATH");
    let expected = counts([("first", 5), ("second", 5)]);
    assert_eq!(launch.run_cleanly().counts("range"), expected);
}

#[test]
fn no_handler_is_installed_and_our_threads_block_every_signal() {
    let outcome = shape("signals").loading(Loading::Preload).run_cleanly();
    assert!(outcome.stdout.trim().parse::<u32>().unwrap() >= 2);
}

#[test]
fn a_message_to_a_closed_pipe_raises_no_sigpipe() {
    let launch = shape("broken-stderr").env("WARPLIGHT_BUDGET", "plenty");
    let stream = launch.run_cleanly().stream();
    assert!(stream.notices[0].contains("WARPLIGHT_BUDGET"));
}

#[test]
fn a_collector_that_goes_away_raises_no_sigpipe_and_costs_the_file_nothing() {
    let folder = tempdir().unwrap();
    let socket = folder.path().join("socket");
    let listener = UnixListener::bind(&socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    let launch = shape("until-dismissed").env("WARPLIGHT_COLLECTOR", socket);
    let mut running = launch.start();
    running.wait_until(|_| {
        let accepted = listener.accept();
        accepted.is_ok_and(|(mut connection, _)| connection.read_exact(&mut [0; 8]).is_ok())
    });
    drop(listener);
    running.wait_until(|running| running.printed("stderr").contains("collector"));
    let outcome = running.finish();
    assert!(outcome.status.success(), "{outcome:?}");
    outcome.assert_exact();
}
