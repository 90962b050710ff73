//! Names for native frames, checked against binutils.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use tempfile::TempDir;
use warplight_proto::v1;

use crate::harness::synthetic::{START_NS, Writer, json, kernel};
use crate::harness::warplight;

const BUILD_ID: &str = "0123456789abcdef";

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A library of two functions, and an address within each.
struct Library {
    folder: TempDir,
    path: PathBuf,
    addresses: [u64; 2],
}

impl Library {
    fn new(private_name: &str, build_id: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let (source, path) = (folder.path().join("a.c"), folder.path().join("liba.so"));
        let text = format!("static void {private_name}() {{}} void _Z6publici() {{}}");
        fs::write(&source, text).unwrap();
        let flags = ["-shared", &format!("-Wl,--build-id={build_id}"), "-o"];
        run(Command::new("cc").arg(source).args(flags).arg(&path));
        let symbols = run(Command::new("nm").arg(&path));
        let addresses = [private_name, "_Z6publici"].map(|name| {
            let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
            u64::from_str_radix(&line[..16], 16).unwrap() + 2
        });
        Self {
            folder,
            path,
            addresses,
        }
    }

    fn usual() -> Self {
        Self::new("private", &format!("0x{BUILD_ID}"))
    }

    /// A file whose second segment has one kernel, launched from both functions.
    fn recording(&self, build_id: &str) -> PathBuf {
        self.recording_by(Writer::new(1), build_id)
    }

    fn recording_by(&self, mut writer: Writer, build_id: &str) -> PathBuf {
        writer.text("takes the first id in the first segment");
        writer.next_segment();
        let module = writer.text(self.path.to_str().unwrap());
        let build_id = writer.text(build_id);
        let locations = self.addresses.map(|address| {
            let (id, tables) = writer.entry();
            tables.locations.push(v1::Location {
                id,
                module,
                build_id,
                address,
                ..Default::default()
            });
            id
        });
        let (id, tables) = writer.entry();
        let locations = locations.into();
        tables.stacks.push(v1::Stack { id, locations });
        let mut work = kernel("", "gemm", 1);
        work.context.stack = id;
        writer.add(work);
        writer.save(self.folder.path())
    }

    /// Has `record` run a program that leaves this file, and then removes the library.
    fn record_and_remove(&self, file: &Path) -> PathBuf {
        let output = self.folder.path().join("recording");
        let mut record = warplight();
        record.args(["record", "--stacks", "-o"]).arg(&output);
        run(record.args(["--", "cp"]).arg(file).arg(&output));
        fs::remove_file(&self.path).unwrap();
        output
    }

    fn unnamed(&self) -> [String; 2] {
        self.addresses.map(|it| format!("liba.so+{it:#x}"))
    }
}

fn stack(input: &Path) -> Value {
    json(input, &["--by", "stack"])["rows"][0]["stack"].clone()
}

#[test]
fn a_stripped_library_names_only_what_it_exports() {
    let library = Library::usual();
    let recording = library.recording(BUILD_ID);
    assert_eq!(stack(&recording), json!(["private", "public(int)"]));
    run(Command::new("strip").arg(&library.path));
    let expected = json!([library.unnamed()[0], "public(int)"]);
    assert_eq!(stack(&recording), expected);
}

#[test]
fn another_build_of_the_file_names_nothing() {
    let library = Library::usual();
    let recording = library.recording("fedcba9876543210");
    assert_eq!(stack(&recording), json!(library.unnamed()));
    let recording = library.record_and_remove(&recording);
    assert_eq!(stack(&recording), json!(library.unnamed()));
}

#[test]
fn a_file_that_is_damaged_or_no_file_names_nothing() {
    let library = Library::usual();
    let recording = library.recording(BUILD_ID);
    let bytes = fs::read(&library.path).unwrap();
    fs::write(&library.path, &bytes[..bytes.len() / 2]).unwrap();
    assert_eq!(stack(&recording), json!(library.unnamed()));
    fs::remove_file(&library.path).unwrap();
    run(Command::new("mkfifo").arg(&library.path));
    assert_eq!(stack(&recording), json!(library.unnamed()));
}

#[test]
fn a_file_without_a_build_id_is_trusted_by_record() {
    let library = Library::new("private", "none");
    let recording = library.recording("");
    assert_eq!(stack(&recording), json!(library.unnamed()));
    let recording = library.record_and_remove(&recording);
    assert_eq!(stack(&recording), json!(["private", "public(int)"]));
}

#[test]
fn a_file_without_a_build_id_is_trusted_later_if_it_is_untouched() {
    let library = Library::new("private", "none");
    let this_host = run(Command::new("uname").arg("-n"));
    let later_ns = (UNIX_EPOCH.elapsed().unwrap().as_secs() + 2) * 1_000_000_000;
    let stack_from = |host: &str, start_ns| {
        let mut writer = Writer::new(1);
        (writer.process.host, writer.process.start_ns) = (host.trim_end().into(), start_ns);
        stack(&library.recording_by(writer, ""))
    };
    assert_eq!(stack_from(&this_host, later_ns)[0], "private");
    assert_eq!(stack_from("elsewhere", later_ns), json!(library.unnamed()));
    assert_eq!(stack_from(&this_host, START_NS), json!(library.unnamed()));
}

#[test]
fn long_names_are_appended_after_a_frame_that_was_cut_off() {
    let name = "long".repeat(5000);
    let library = Library::new(&name, &format!("0x{BUILD_ID}"));
    let recording = library.recording(BUILD_ID);
    let mut bytes = fs::read(&recording).unwrap();
    // The start of the first frame again, after the stream's header.
    bytes.extend_from_within(12..40);
    fs::write(&recording, bytes).unwrap();
    let recording = library.record_and_remove(&recording);
    assert_eq!(stack(&recording), json!([name, "public(int)"]));
}
