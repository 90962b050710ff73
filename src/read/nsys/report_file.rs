//! `.nsys-rep` files. Their format is private, so the user's own nsys converts them.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::database::Database;
use crate::error::{Error, Result};
use crate::terminal;

thread_local! {
    /// A conversion can take minutes, and some commands read their input twice.
    static CONVERTED: RefCell<FxHashMap<PathBuf, Rc<Database>>> = RefCell::default();
}

pub fn open(report: &Path) -> Result<Rc<Database>> {
    CONVERTED.with_borrow_mut(|converted| {
        if !converted.contains_key(report) {
            converted.insert(report.to_owned(), Rc::new(convert(report)?));
        }
        Ok(Rc::clone(&converted[report]))
    })
}

/// The export's file is deleted on return, and lasts as long as it is open.
fn convert(report: &Path) -> Result<Database> {
    let failed = |cause| Error::input(report, format_args!("cannot convert it: {cause}"));
    let folder = tempfile::tempdir().map_err(failed)?;
    // nsys goes by the extension, and could take the user's name for an option.
    let link = folder.path().join("input.nsys-rep");
    let target = std::path::absolute(report).map_err(failed)?;
    std::os::unix::fs::symlink(target, &link).map_err(failed)?;
    let export = folder.path().join("export.sqlite");
    let started = Command::new("nsys")
        .args(["export", "--type=sqlite", "--quiet=true", "--output"])
        .args([&export, &link])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    let nsys = match started {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Err(no_nsys(report)),
        started => started.map_err(failed)?,
    };
    terminal::note(format_args!("converting {} with nsys", report.display()));
    let outcome = nsys.wait_with_output().map_err(failed)?;
    if !outcome.status.success() || !export.exists() {
        let complaint = String::from_utf8_lossy(&outcome.stderr);
        let words: Vec<_> = complaint.split_whitespace().collect();
        let cause = format!("nsys could not convert it: {}", words.join(" "));
        return Err(Error::input(report, cause));
    }
    Database::open(&export, report)
}

fn no_nsys(report: &Path) -> Error {
    let quoted = |path: &Path| {
        let path = path.to_string_lossy();
        let guard = if path.starts_with('-') { "./" } else { "" };
        format!("'{guard}{}'", path.replace('\'', r"'\''"))
    };
    let cause = format!(
        "it is an nsys report, and there is no nsys on PATH to convert it; \
         run `nsys export --type=sqlite --output {} {}` and pass the result",
        quoted(&report.with_extension("sqlite")),
        quoted(report),
    );
    Error::input(report, cause)
}
