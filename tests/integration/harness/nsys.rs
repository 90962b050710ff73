//! Real exports of nsys, changed copies of them, and real `nsys stats`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rusqlite::Connection;

use crate::tools;

/// The GPU tests' reference workload on an H100, with graphs traced by node.
pub fn reference() -> PathBuf {
    tools::in_repository("tests/fixtures/nsys/reference.sqlite")
}

/// Another run of it, with nsys's default for graphs.
pub fn whole_graphs() -> PathBuf {
    tools::in_repository("tests/fixtures/nsys/reference-whole-graphs.sqlite")
}

/// A copy of `original` after `sql`, in which `$` stands for `CUPTI_ACTIVITY_KIND_`.
pub fn edited(original: &Path, folder: &Path, sql: &str) -> PathBuf {
    let copy = folder.join("edited.sqlite");
    fs::write(&copy, fs::read(original).unwrap()).unwrap();
    let sql = sql.replace('$', "CUPTI_ACTIVITY_KIND_");
    let database = Connection::open(&copy).unwrap();
    database
        .execute_batch(&format!("BEGIN; {sql}; COMMIT"))
        .unwrap();
    copy
}

/// The rows of one report, by column name. A report that fails has none.
pub fn stats(export: &Path, report: &str) -> Vec<BTreeMap<String, String>> {
    let mut command = Command::new(tools::nsys());
    command.args(["stats", "--quiet", "--format", "csv", "--report", report]);
    let output = command.arg(export).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut table = csv::Reader::from_reader(&output.stdout[..]);
    table.deserialize().map(Result::unwrap).collect()
}
