//! What `readelf` says of a program or library, of either architecture.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use crate::tools::output_of;

/// The words of each line.
pub fn read(file: &Path, option: &str) -> Vec<Vec<String>> {
    let mut readelf = Command::new("readelf");
    let text = output_of(
        readelf
            .env("LC_ALL", "C")
            .args(["--wide", option])
            .arg(file),
    );
    let words = |line: &str| line.split_whitespace().map(String::from).collect();
    text.lines().map(words).collect()
}

/// Without their versions.
pub fn exports(file: &Path) -> BTreeSet<String> {
    let lines = read(file, "--dyn-syms").into_iter();
    let defined = lines.filter(|it| it.len() > 7 && it[6].parse::<u32>().is_ok());
    let visible = defined.filter(|it| it[4] != "LOCAL");
    let name = |words: Vec<String>| words[7].split('@').next().unwrap().into();
    visible.map(name).collect()
}

/// The symbols that it cannot do without, each as `name@version` if it has a version.
pub fn imports(file: &Path) -> BTreeSet<String> {
    let lines = read(file, "--dyn-syms").into_iter();
    let undefined = lines.filter(|it| it.len() > 7 && it[4] == "GLOBAL" && it[6] == "UND");
    undefined.map(|words| words[7].clone()).collect()
}

/// The entries of the dynamic section that have this tag, such as `NEEDED`.
pub fn dynamic(file: &Path, tag: &str) -> BTreeSet<String> {
    let tag = format!("({tag})");
    let lines = read(file, "--dynamic").into_iter();
    let tagged = lines.filter(|it| it.get(1) == Some(&tag));
    let value = |words: Vec<String>| words.last().unwrap().trim_matches(['[', ']']).into();
    tagged.map(value).collect()
}
