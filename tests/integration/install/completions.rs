//! `warplight completions`, loaded by each shell.

use std::fs;
use std::process::Command;

use crate::harness::warplight;
use crate::tools::output_of;

/// Runs `script` in a folder where our completions are the file `_warplight`.
fn in_shell(shell: &str, script: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let completions = output_of(warplight().args(["completions", shell]));
    fs::write(folder.path().join("_warplight"), completions).unwrap();
    let mut command = Command::new(shell);
    command
        .env("HOME", folder.path())
        .current_dir(folder.path());
    // fish completes only what is installed.
    command.env("PATH", super::path_with_warplight());
    let printed = output_of(command.args(["-c", script]));
    let first_word = |line: &str| Some(line.split_whitespace().next()?.into());
    printed.lines().filter_map(first_word).collect()
}

const CASES: [(&str, &str); 3] = [
    // Not `doctor-probe`, which is hidden.
    ("warplight doc", "doctor"),
    ("warplight record --sta", "--stacks"),
    ("warplight export --format perf", "perfetto"),
];

#[test]
fn bash_completes() {
    for (line, expected) in CASES {
        let script = format!(
            r#"source ./_warplight; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _warplight warplight "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            printf '%s\n' "${{COMPREPLY[@]}}""#
        );
        assert_eq!(in_shell("bash", &script), [expected]);
    }
}

#[test]
fn fish_completes() {
    for (line, expected) in CASES {
        let script = format!("source ./_warplight; complete --do-complete '{line}'");
        let offered = in_shell("fish", &script);
        assert_eq!(offered, [expected]);
    }
}

#[test]
fn zsh_parses_and_registers_them() {
    let script = "zsh -n _warplight && fpath=($PWD $fpath) && autoload compinit && compinit -u -D && \
                  print $_comps[warplight]";
    assert_eq!(in_shell("zsh", script), ["_warplight"]);
}

#[test]
fn an_unknown_shell_is_misuse() {
    let output = warplight().args(["completions", "csh"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("bash"));
}
