//! `warplight record` as a stand-in for the program, and `warplight agent-path`.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::ptr::{null, null_mut};

use tempfile::tempdir;

use crate::harness::synthetic::{Writer, kernel};
use crate::harness::{agent_path, warplight};

fn record(folder: &Path, options: &[&str], script: &str) -> Command {
    let mut command = warplight();
    command.current_dir(folder).arg("record").args(options);
    command.args(["--", "sh", "-c", script]);
    command
}

/// The exit code, standard output and standard error.
fn run(command: &mut Command) -> (Option<i32>, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

/// Starts `command`, and waits for its first line of output.
fn start(mut command: Command) -> Child {
    // SAFETY: signal is safe after a fork. Tests that run in the background inherit it ignored.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut first_line = BufReader::with_capacity(1, child.stdout.as_mut().unwrap());
    first_line.read_line(&mut String::new()).unwrap();
    child
}

fn signal(child: &Child, signal: i32) {
    // SAFETY: the child has not been reaped, so the pid is its own.
    unsafe { libc::kill(child.id() as i32, signal) };
}

#[test]
fn the_exit_status_and_the_output_are_the_programs_own() {
    let folder = tempdir().unwrap();
    let (code, stdout, stderr) = run(&mut record(folder.path(), &[], "echo out; exit 42"));
    assert_eq!((code, &*stdout), (Some(42), "out\n"));
    assert!(stderr.contains("nothing was recorded"), "{stderr}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE] {
        let script = format!("kill -{signal} $$");
        let output = record(folder.path(), &[], &script).output().unwrap();
        assert_eq!(output.status.signal(), Some(signal));
    }
}

#[test]
fn a_command_that_cannot_run_exits_as_in_a_shell() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("data"), "").unwrap();
    for (program, expected) in [("./absent", 127), ("./data", 126)] {
        let mut command = warplight();
        command.current_dir(&folder);
        let (code, _, stderr) = run(command.args(["record", "-o", "out", program]));
        assert_eq!(code, Some(expected));
        assert!(
            stderr.contains(&format!("cannot run {program}")),
            "{stderr}"
        );
        assert!(!folder.path().join("out").exists());
    }
}

#[test]
fn the_environment_loads_the_agent_and_respects_other_tools() {
    let folder = tempdir().unwrap();
    let script = "printenv WARPLIGHT_OUTPUT WARPLIGHT_MODE WARPLIGHT_STACKS LD_PRELOAD \
        CUDA_INJECTION64_PATH NVTX_INJECTION64_PATH";
    let options = ["-o", "a b:c", "--mode", "sample", "--stacks"];
    let mut command = record(folder.path(), &options, script);
    command.env("LD_PRELOAD", "libm.so.6");
    let (_, stdout, stderr) = run(command.env("NVTX_INJECTION64_PATH", "/opt/other.so"));
    let (output, agent) = (
        folder.path().canonicalize().unwrap(),
        agent_path().display(),
    );
    let output = output.display();
    let expected =
        format!("{output}/a b:c\nsample\n1\n{agent}:libm.so.6\n{agent}\n/opt/other.so\n");
    assert_eq!(stdout, expected);
    assert!(
        stderr.contains("NVTX_INJECTION64_PATH belongs to another"),
        "{stderr}"
    );
}

#[test]
fn an_inherited_mode_is_read_as_the_agent_reads_it() {
    let folder = tempdir().unwrap();
    for (inherited, options, expected, note) in [
        (" Trace", &[][..], "trace", None),
        ("", &[], "trace", None),
        ("SAMPLE", &["--mode", "sample"], "sample", None),
        (
            "sample",
            &[],
            "trace",
            Some("overridden by --mode trace, the default"),
        ),
        (
            "off",
            &["--mode", "sample"],
            "sample",
            Some("overridden by --mode sample"),
        ),
        ("OFF", &[], "OFF", Some("OFF turns the agent off")),
        ("of", &[], "of", Some("so it turns the agent off")),
    ] {
        let mut command = record(folder.path(), options, "printenv WARPLIGHT_MODE");
        let (_, stdout, stderr) = run(command.env("WARPLIGHT_MODE", inherited));
        assert_eq!(stdout.trim_end(), expected);
        assert_eq!(
            stderr.contains("WARPLIGHT_MODE"),
            note.is_some(),
            "{stderr}"
        );
        assert!(note.is_none_or(|note| stderr.contains(note)), "{stderr}");
    }
}

#[test]
fn an_earlier_recording_is_never_touched() {
    let (folder, source) = (tempdir().unwrap(), tempdir().unwrap());
    let file = Writer::with([kernel("", "_Z4gemmv", 1500)]).save(source.path());
    let script = format!("echo ran; cp {} \"$WARPLIGHT_OUTPUT\"", file.display());
    for expected in ["warplight-1", "warplight-2"] {
        let (_, _, summary) = run(&mut record(folder.path(), &[], &script));
        assert!(folder.path().join(expected).join("1.warplight").exists());
        for part in ["1 GPU operation took 1.50 µs", "100.0%  gemm()", expected] {
            assert!(summary.contains(part), "{summary}");
        }
    }

    fs::create_dir(folder.path().join("empty")).unwrap();
    let into = |directory| run(&mut record(folder.path(), &["-o", directory], &script));
    assert_eq!(into("empty").0, Some(0));
    for (directory, cause) in [
        ("empty", "already holds a recording"),
        ("empty/1.warplight", "is not a directory"),
    ] {
        let (code, stdout, stderr) = into(directory);
        assert_eq!((code, &*stdout), (Some(2), ""));
        assert!(stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn two_commands_do_not_share_a_directory() {
    let folder = tempdir().unwrap();
    let mut first = record(folder.path(), &["-o", "out"], "echo ready; read line");
    first.stdin(Stdio::piped()).stderr(Stdio::null());
    let mut first = start(first);
    let (code, _, stderr) = run(&mut record(folder.path(), &["-o", "out"], "true"));
    first.wait().unwrap();
    assert_eq!(code, Some(2));
    assert!(stderr.contains("is being recorded into"), "{stderr}");
}

/// Prints each interrupt, and exits 7 when terminated or 1 after half a minute.
const LISTENER: &str = "trap 'echo interrupt' INT; trap 'exit 7' TERM; echo ready; \
    while [ $((turn += 1)) -lt 3000 ]; do sleep 0.01; done; exit 1";

#[test]
fn signals_from_other_processes_are_forwarded() {
    let folder = tempdir().unwrap();
    let mut command = record(folder.path(), &[], LISTENER);
    command.stderr(Stdio::null());
    let child = start(command);
    signal(&child, libc::SIGINT);
    signal(&child, libc::SIGTERM);
    let Output { status, stdout, .. } = child.wait_with_output().unwrap();
    assert_eq!((status.code(), &*stdout), (Some(7), &b"interrupt\n"[..]));
}

#[test]
fn ctrl_c_arrives_once() {
    let folder = tempdir().unwrap();
    let (mut master, mut slave) = (0, 0);
    // SAFETY: openpty returns two new descriptors, which the files then own.
    let (mut keyboard, terminal) = unsafe {
        let outcome = libc::openpty(&mut master, &mut slave, null_mut(), null(), null());
        assert_eq!(outcome, 0);
        (File::from_raw_fd(master), File::from_raw_fd(slave))
    };
    let mut command = record(folder.path(), &[], LISTENER);
    command.stdin(terminal).stderr(Stdio::null());
    // SAFETY: both calls are safe after a fork.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            libc::ioctl(0, libc::TIOCSCTTY, 0);
            Ok(())
        })
    };
    let mut child = start(command);

    // While `record` is stopped the program takes the first interrupt, so a second could not merge
    // with it unseen.
    signal(&child, libc::SIGSTOP);
    keyboard.write_all(b"\x03").unwrap();
    let mut first = [0; 10];
    child
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut first)
        .unwrap();
    signal(&child, libc::SIGCONT);
    signal(&child, libc::SIGTERM);
    let Output { status, stdout, .. } = child.wait_with_output().unwrap();
    assert_eq!(&first, b"interrupt\n");
    assert_eq!((status.code(), &*stdout), (Some(7), &b""[..]));
}

fn agent_under(cache: &Path, home: &Path) -> PathBuf {
    let mut command = warplight();
    command.arg("agent-path").env("XDG_CACHE_HOME", cache);
    run(command.env("HOME", home)).1.trim_end().into()
}

#[test]
fn the_agent_keeps_its_inode_unless_it_is_damaged() {
    let folder = tempdir().unwrap();
    let extract = || agent_under(folder.path(), folder.path());
    let path = extract();
    let (inode, content) = (path.metadata().unwrap().ino(), fs::read(&path).unwrap());
    assert!(path.starts_with(&folder) && content.starts_with(b"\x7fELF"));
    assert_eq!(extract().metadata().unwrap().ino(), inode);

    fs::write(&path, &content[..100]).unwrap();
    assert!(fs::read(extract()).unwrap() == content);
}

#[test]
fn the_agent_avoids_places_that_are_unfit() {
    let (folder, home) = (tempdir().unwrap(), tempdir().unwrap());
    fs::write(folder.path().join("file"), "").unwrap();
    let shared = folder.path().join("shared/warplight");
    fs::create_dir_all(&shared).unwrap();
    fs::set_permissions(shared, Permissions::from_mode(0o777)).unwrap();
    for cache in ["with space", "with:colon", "file", "shared"] {
        let path = agent_under(&folder.path().join(cache), home.path());
        assert!(
            path.starts_with(&home) && path.is_file(),
            "{cache}: {path:?}"
        );
    }
}
