//! The output appears whole or not at all, and never in place of the input.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use super::{FORMATS, export, export_command, scene, stdout_of};
use crate::harness::synthetic::{Writer, kernel};

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(stderr.contains(cause), "{stderr}");
}

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn unreadable_input_leaves_nothing_and_keeps_what_was_there() {
    let folder = tempdir().unwrap();
    let [input, old, new] = ["input", "old", "new"].map(|name| folder.path().join(name));
    fs::write(&input, "not a profile").unwrap();
    fs::write(&old, "precious").unwrap();
    for format in FORMATS {
        assert_refused(&mut export_command(&input, format, &old), "cannot read");
        assert_refused(&mut export_command(&input, format, &new), "cannot read");
    }
    assert_eq!(fs::read_to_string(&old).unwrap(), "precious");
    assert_eq!(entries(folder.path()), 2);
}

#[test]
fn a_write_that_stops_halfway_leaves_nothing_and_keeps_what_was_there() {
    let folder = tempdir().unwrap();
    let input = scene::training().save(folder.path());
    let old = folder.path().join("old");
    fs::write(&old, "precious").unwrap();
    let export = export_command(&input, "html", &old);
    // Past the size limit a write fails if SIGXFSZ is ignored, and otherwise the signal kills.
    for (setup, code) in [("trap '' XFSZ", Some(2)), ("ulimit -c 0", None)] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}; ulimit -f 1; exec \"$@\""), "sh"]);
        shell.arg(export.get_program()).args(export.get_args());
        assert_eq!(shell.output().unwrap().status.code(), code);
        assert_eq!(fs::read_to_string(&old).unwrap(), "precious");
        assert_eq!(entries(folder.path()), 2);
    }
}

#[test]
fn the_input_is_never_overwritten() {
    let folder = tempdir().unwrap();
    let input = scene::training().save(folder.path());
    let bytes = fs::read(&input).unwrap();
    let link = folder.path().join("link");
    symlink(&input, &link).unwrap();
    for (from, to, cause) in [
        (&*input, &*input, "it is the input"),
        (&input, &link, "it is the input"),
        (folder.path(), &input, "it is part of a recording"),
        (&input, folder.path(), "it is a directory"),
        (&input, &folder.path().join("no/such"), "No such file"),
    ] {
        assert_refused(&mut export_command(from, "folded", to), cause);
    }
    assert_eq!(fs::read(&input).unwrap(), bytes);
}

#[test]
fn links_modes_pipes_and_standard_output_are_respected() {
    let folder = tempdir().unwrap();
    let input = scene::training().save(folder.path());
    let run = |output: &Path| stdout_of(&mut export_command(&input, "folded", output));
    let expected = run(Path::new("-"));
    assert_eq!(expected.lines().count(), 4);

    let [private, link, pipe] = ["private", "link", "pipe"].map(|name| folder.path().join(name));
    fs::write(&private, "old").unwrap();
    fs::set_permissions(&private, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&private, &link).unwrap();
    run(&link);
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&private).unwrap(), expected);
    let mode = private.metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    stdout_of(Command::new("mkfifo").arg(&pipe));
    std::thread::scope(|scope| {
        scope.spawn(|| run(&pipe));
        assert_eq!(fs::read_to_string(&pipe).unwrap(), expected);
    });
    assert!(pipe.metadata().unwrap().file_type().is_fifo());
}

#[test]
fn every_format_says_what_was_estimated_lost_or_absent() {
    for format in FORMATS {
        let stderr = export([scene::sampled()], format, &[]).stderr;
        assert!(
            stderr.contains("An estimated 200 GPU operations"),
            "{stderr}"
        );
        assert!(stderr.contains("dropped, and in no row: 7"), "{stderr}");
        let stderr = export([Writer::new(1)], format, &[]).stderr;
        assert!(stderr.contains("0 GPU operations"), "{stderr}");
    }
}

#[test]
fn an_open_file_keeps_what_it_holds() {
    let folder = tempdir().unwrap();
    let input = Writer::with([kernel("step", "gemm", 5)]).save(folder.path());
    let stacks = stdout_of(&mut export_command(&input, "folded", Path::new("-")));
    for name in ["/dev/stdout", "/dev/stderr", "/dev/fd/3", "/proc/self/fd/1"] {
        for (redirection, kept) in [(">>", "old\n"), (">", "")] {
            let log = folder.path().join("log");
            fs::write(&log, "old\n").unwrap();
            let export = export_command(&input, "folded", Path::new(name));
            let script = format!("{{ echo a; \"$@\"; echo b; }} {redirection} log 2>&1 3>&1");
            let mut shell = Command::new("sh");
            shell.current_dir(&folder).args(["-c", &script, "sh"]);
            stdout_of(shell.arg(export.get_program()).args(export.get_args()));
            assert_eq!(
                fs::read_to_string(log).unwrap(),
                format!("{kept}a\n{stacks}b\n"),
                "{name}"
            );
        }
    }
}

#[test]
fn a_dangling_link_is_written_through() {
    let folder = tempdir().unwrap();
    let input = scene::training().save(folder.path());
    let [first, second, file] = ["first", "second", "file"].map(|it| folder.path().join(it));
    symlink("second", &first).unwrap();
    symlink("file", &second).unwrap();
    stdout_of(&mut export_command(&input, "folded", &first));
    assert!(first.is_symlink() && second.is_symlink());
    assert_eq!(fs::read_to_string(file).unwrap().lines().count(), 4);
}

#[test]
fn every_format_says_when_nothing_passes_the_filters() {
    for format in FORMATS.into_iter().chain(["nsys-sqlite"]) {
        let stderr = export([scene::training()], format, &["--kernel", "typo"]).stderr;
        assert!(stderr.contains("passes the filters"), "{stderr}");
    }
}
