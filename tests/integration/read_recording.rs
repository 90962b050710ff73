//! Recordings that are split, damaged, or not recordings at all.

use std::fs;

use serde_json::json;
use tempfile::tempdir;
use warplight_proto::v1;

use crate::harness::synthetic::{Writer, columns, json, kernel, report};

/// Three frames of one segment with an operation each, and where the second and third begin.
fn three_frames() -> (Writer, usize, usize) {
    let mut writer = Writer::with([kernel("a", "first", 4)]);
    writer.flush();
    let second = writer.bytes.len();
    writer.add(kernel("b", "second", 2));
    writer.flush();
    let third = writer.bytes.len();
    // Its names were sent in the second frame.
    writer.add(kernel("b", "second", 1));
    (writer, second, third)
}

#[test]
fn a_cut_off_file_yields_its_sound_frames() {
    let folder = tempdir().unwrap();
    let (mut writer, _, third) = three_frames();
    let input = writer.save(folder.path());
    fs::write(&input, &writer.bytes[..third + 20]).unwrap();

    assert_eq!(json(&input, &[])["total"]["total_ns"], 6);
    let printed = report(&input, &[]);
    assert_eq!(printed.stderr.matches("1.warplight is cut off").count(), 1);
    assert!(
        printed
            .stdout
            .contains("was killed, left by _exit or exec, or still runs"),
        "{printed:?}"
    );
}

#[test]
fn names_that_damage_took_are_unknown_and_unattributed() {
    let folder = tempdir().unwrap();
    let (mut writer, second, _) = three_frames();
    writer.bytes[second + 20] ^= 1;
    let input = writer.save(folder.path());

    let document = json(&input, &["--by", "range,kernel"]);
    assert_eq!(
        columns(&document, &["range", "kernel", "total_ns"]),
        json!([[["a"], "first", 4], [["[unknown]"], "[unknown]", 1]])
    );
    assert_eq!(document["lost"]["unattributed"], 1);
    assert!(report(&input, &[]).stderr.contains("is damaged"));
}

#[test]
fn ids_mean_nothing_outside_their_segment() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::with([kernel("a", "old", 4)]);
    let stale = writer.frame.operations.clone();
    writer.next_segment();
    writer.add(kernel("b", "new", 8));
    writer.next_segment();
    writer.frame.operations = stale;
    let document = json(&writer.save(folder.path()), &["--by", "range,kernel"]);
    assert_eq!(
        columns(&document, &["range", "kernel"]),
        json!([[["b"], "new"], [["[unknown]"], "[unknown]"], [["a"], "old"]])
    );
}

#[test]
fn cyclic_and_endless_paths_are_bounded() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::with([kernel("a/b", "cyclic", 2)]);
    let paths = &mut writer.entry().1.paths;
    paths[0].parent = paths[1].id;
    writer.add(kernel(&"r/".repeat(50_000), "deep", 1));
    let input = writer.save(folder.path());

    let rows = &json(&input, &["--by", "range"])["rows"];
    assert_eq!(rows[0]["range"], json!(["[unknown]", "a", "b"]));
    let deep = rows[1]["range"].as_array().unwrap();
    assert_eq!((deep.len(), &deep[256]), (257, &json!("[deeper]")));
    assert_eq!(report(&input, &["--by", "range"]).code, Some(0));
}

#[test]
fn ragged_columns_and_huge_numbers_do_no_harm() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::with([kernel("", "k", u64::MAX); 3]);
    writer.frame.operations.as_mut().unwrap().duration_ns.pop();
    let input = writer.save(folder.path());
    let rows = columns(&json(&input, &[]), &["count", "total_ns"]);
    assert_eq!(rows, json!([[2, u64::MAX]]));
    assert!(report(&input, &[]).stderr.contains("skipped 1 incomplete"));
}

#[test]
fn files_of_one_instance_are_one_process_and_other_files_are_ignored() {
    let folder = tempdir().unwrap();
    for (name, time_ns, ending) in [
        ("z.warplight", 1, v1::Ending::Rotated),
        ("a.warplight", 2, v1::Ending::Exit),
        (".a.warplight.part", 2, v1::Ending::None),
    ] {
        let mut writer = Writer::with([kernel("", "k", 10)]);
        writer.frame.time_ns = time_ns;
        writer.save_as(&folder.path().join(name), ending);
    }
    fs::write(folder.path().join("notes.txt"), "run 3").unwrap();
    fs::create_dir(folder.path().join("logs")).unwrap();

    let document = json(folder.path(), &["--by", "process"]);
    assert_eq!(columns(&document, &["pid", "count"]), json!([[1, 2]]));
    assert_eq!(document["processes"][0]["ended"], true);
    assert_eq!(document["warnings"], json!([]));

    fs::write(folder.path().join("full-disk.warplight"), "").unwrap();
    let printed = report(folder.path(), &[]);
    assert_eq!(printed.code, Some(0));
    assert!(
        printed.stderr.contains("full-disk.warplight"),
        "{printed:?}"
    );
}

#[test]
fn unreadable_input_exits_2_and_names_the_file_and_the_cause() {
    let folder = tempdir().unwrap();
    let file = |name, content: &[u8]| {
        fs::write(folder.path().join(name), content).unwrap();
        folder.path().join(name)
    };
    let empty_folder = tempdir().unwrap();
    let mut ruined = Writer::with([kernel("", "k", 10)]);
    ruined.flush();
    ruined.bytes.pop();
    for (input, cause) in [
        (folder.path().join("absent"), "No such file"),
        (empty_folder.path().into(), "holds no recording"),
        (file("empty", b""), "is empty"),
        (file("text", b"hello"), "not a Warplight recording"),
        (file("future", b"WARPLGHT\x09\0\0\0"), "format version 9"),
        (file("ruined", &ruined.bytes), "no sound frame"),
    ] {
        let printed = report(&input, &[]);
        assert_eq!(
            (printed.code, &*printed.stdout),
            (Some(2), ""),
            "{printed:?}"
        );
        let names_it = printed.stderr.contains(input.to_str().unwrap());
        assert!(names_it && printed.stderr.contains(cause), "{printed:?}");
    }
}

#[test]
fn of_two_copies_of_a_file_the_longer_is_read() {
    let folder = tempdir().unwrap();
    let (mut writer, second, _) = three_frames();
    let input = writer.save(folder.path());
    fs::copy(input, folder.path().join("1.warplight.bak")).unwrap();
    fs::write(folder.path().join("0-earlier"), &writer.bytes[..second]).unwrap();

    let document = json(folder.path(), &[]);
    assert_eq!(document["total"]["total_ns"], 7);
    let warnings = document["warnings"].to_string();
    for copy in ["1.warplight.bak repeats", "0-earlier repeats"] {
        assert!(warnings.contains(copy), "{warnings}");
    }
}

#[test]
fn a_file_with_only_its_header_is_an_empty_process() {
    let folder = tempdir().unwrap();
    let header = warplight_proto::stream_header();
    let input = folder.path().join("gpu-7-41-00ab.warplight");
    fs::write(&input, header).unwrap();
    let printed = report(&input, &[]);
    assert_eq!((printed.code, &*printed.stderr), (Some(0), ""));
    assert!(
        printed
            .stdout
            .contains("pid 41 on gpu-7: nothing had been written"),
        "{printed:?}"
    );
    assert!(!printed.stdout.contains("doctor"), "{printed:?}");

    Writer::with([kernel("", "k", 10)]).save(folder.path());
    fs::write(folder.path().join("node-1-0001_000001.warplight"), header).unwrap();
    let document = json(folder.path(), &["--to", "1s"]);
    assert_eq!(document["total"]["total_ns"], 10);
    let processes = json!({ "rows": document["processes"] });
    assert_eq!(
        columns(&processes, &["pid", "ended"]),
        json!([[1, true], [41, false]])
    );
}

#[test]
fn an_empty_report_blames_the_damage() {
    let folder = tempdir().unwrap();
    let mut writer = Writer::new(1);
    writer.flush();
    writer.add(kernel("", "k", 10));
    let input = writer.save(folder.path());
    fs::write(&input, &writer.bytes[..writer.bytes.len() - 1]).unwrap();
    let printed = report(&input, &[]);
    assert!(
        printed.stderr.contains("read 1 sound frame and"),
        "{printed:?}"
    );
    assert!(
        printed.stdout.contains("the rest is cut off"),
        "{printed:?}"
    );
    assert!(!printed.stdout.contains("doctor"), "{printed:?}");
}

#[test]
fn a_directory_of_inputs_names_them() {
    let folder = tempdir().unwrap();
    let [recording, trace, notes] = ["run", "0.json", "notes"].map(|it| folder.path().join(it));
    fs::create_dir(&recording).unwrap();
    Writer::new(1).save(&recording);
    fs::write(&trace, r#"{"traceEvents": []}"#).unwrap();
    fs::write(notes, "[run 3]").unwrap();
    let printed = report(folder.path(), &[]);
    let inputs = format!("in it: {}, {}\n", trace.display(), recording.display());
    assert_eq!(printed.code, Some(2));
    assert!(printed.stderr.ends_with(&inputs), "{printed:?}");
}
