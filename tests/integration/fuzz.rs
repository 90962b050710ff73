//! Changes sound inputs at random, and runs the command on them. It may read or refuse each, and may
//! not panic, crash, hang or run out of memory. `FUZZ_CASES` and `FUZZ_SEED` make a longer search.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, io};

use fastrand::Rng;
use prost::Message;
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::tempdir;
use warplight_proto::v1::Frame;
use warplight_proto::{FrameReader, encode_frame, stream_header};

use crate::harness::{Launch, nsys, warplight};
use crate::tools;

const COMMANDS: [&str; 6] = [
    "report",
    "report --by range,kernel,graph,stream,stack --format json",
    "export --format perfetto -o out",
    "export --format pprof -o out",
    "export --format html -o out",
    "export --format nsys-sqlite -o out",
];
const EDGES: [i64; 8] = [0, 1, -1, 255, i32::MAX as i64, 1 << 32, i64::MAX, i64::MIN];
const MAX_CPU_SECONDS: u64 = 20;
const MAX_MEMORY_BYTES: u64 = 2 << 30;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn pick<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    random.choice(items).unwrap().clone()
}

/// `mutate` writes an input into the folder that it is given.
fn fuzz(mutate: impl Fn(&mut Rng, &Path) -> PathBuf) {
    let (first, cases) = (setting("FUZZ_SEED", 0), setting("FUZZ_CASES", 100));
    let mut read = 0;
    for seed in first..first + cases {
        let (mut random, folder) = (Rng::with_seed(seed), tempdir().unwrap());
        let input = mutate(&mut random, folder.path());
        // The structure was changed so far. Now and then the bytes are too.
        if random.u8(..4) == 0 {
            let mut bytes = fs::read(&input).unwrap();
            (0..random.u8(1..20)).for_each(|_| change_bytes(&mut random, &mut bytes));
            fs::write(&input, bytes).unwrap();
        }
        let arguments = pick(&mut random, &COMMANDS);
        let mut command = warplight();
        command.args(arguments.split(' ')).arg(&input);
        command.current_dir(folder.path()).stdout(Stdio::null());
        // SAFETY: setrlimit is safe between fork and exec.
        let output = unsafe { command.pre_exec(set_limits) }.output().unwrap();
        match output.status.code() {
            Some(0) => read += 1,
            Some(2) if !output.stderr.is_empty() => {}
            _ => panic!(
                "seed {seed}, `{arguments}` in {:?}: {output:?}",
                folder.keep()
            ),
        }
    }
    assert!(read >= cases / 4, "only {read} inputs got far");
}

fn set_limits() -> io::Result<()> {
    for (resource, most) in [
        (libc::RLIMIT_CPU, MAX_CPU_SECONDS),
        (libc::RLIMIT_DATA, MAX_MEMORY_BYTES),
    ] {
        let (rlim_cur, rlim_max) = (most, most);
        // SAFETY: the limit outlives the call.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur, rlim_max }) };
    }
    Ok(())
}

fn change_bytes(random: &mut Rng, bytes: &mut Vec<u8>) {
    if bytes.is_empty() {
        return;
    }
    let at = random.usize(..bytes.len());
    match random.u8(..40) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, random.u8(..)),
        2..20 => bytes[at] ^= 1 << random.u8(..8),
        _ => bytes[at] = pick(random, &[0, 1, 2, 0x7F, 0xFF]),
    }
}

/// Byte changes seldom make a varint longer, so extremes are put in by hand.
fn change_frame(random: &mut Rng, frame: &mut Frame) {
    fn put<T>(random: &mut Rng, column: &mut [T], narrow: fn(i64) -> T) {
        if !column.is_empty() && random.u8(..8) == 0 {
            column[random.usize(..column.len())] = narrow(pick(random, &EDGES));
        }
    }
    macro_rules! put_edges {
        ($($rows:ident: $($column:ident),*;)*) => {$(
            if let Some(rows) = &mut frame.$rows {
                $(put(random, &mut rows.$column, |edge| edge as _);)*
            }
        )*};
    }
    put_edges! {
        operations: shape, context, start_ns_delta, duration_ns, correlation_delta, weight;
        calls: api, thread_delta, start_ns_delta, duration_ns;
        ranges: label, thread_delta, start_ns_delta, duration_ns;
    }
    for _ in 0..random.u8(..12) {
        let mut bytes = frame.encode_to_vec();
        change_bytes(random, &mut bytes);
        if let Ok(changed) = Frame::decode(&bytes[..]) {
            *frame = changed;
        }
    }
}

#[test]
fn recordings() {
    let programs = [
        ("reference", "trace"),
        ("reference", "sample"),
        ("nvtx_all", "trace"),
    ];
    let recorded = programs.map(|(program, mode)| {
        let launch = Launch::program(program).env("WARPLIGHT_MODE", mode);
        let outcome = launch.env("WARPLIGHT_STACKS", "1").run_cleanly();
        let mut reader = FrameReader::new(File::open(outcome.stream().file).unwrap()).unwrap();
        std::iter::from_fn(|| reader.next_frame().unwrap()).collect::<Vec<_>>()
    });
    fuzz(|random, folder| {
        let mut bytes = stream_header().to_vec();
        for mut frame in pick(random, &recorded) {
            change_frame(random, &mut frame);
            // With a sound checksum, or the reader would pass over it.
            bytes.extend(encode_frame(&frame));
        }
        write(folder, "input.warplight", &bytes)
    });
}

#[test]
fn nsys_exports() {
    let database = Connection::open_with_flags(
        nsys::reference(),
        rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
    )
    .unwrap();
    let query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c \
                 WHERE t.type = 'table' AND t.name NOT LIKE 'ENUM%' AND NOT c.pk ORDER BY 1, 2";
    let mut statement = database.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.try_into()).unwrap();
    let columns: Vec<(String, String)> = rows.map(Result::unwrap).collect();
    fuzz(|random, folder| {
        let change = |_| {
            let (table, column) = pick(random, &columns);
            let edge = pick(random, &EDGES).to_string();
            let value = pick(
                random,
                &[&edge, &edge, &edge, "NULL", "'text'", "x'FF00'", "1e300"],
            );
            let rows = format!("rowid % {} = 0", pick(random, &[1, 2, 50]));
            format!("UPDATE OR IGNORE {table} SET \"{column}\" = {value} WHERE {rows}")
        };
        let changes: Vec<_> = (0..6).map(change).collect();
        nsys::edited(&nsys::reference(), folder, &changes.join(";"))
    });
}

fn change_json(random: &mut Rng, value: &mut Value) {
    if random.u8(..if value.is_number() { 100 } else { 255 }) == 0 {
        let edge = json!(pick(random, &EDGES));
        let others = [
            json!(null),
            json!(""),
            json!(1e300),
            json!(-0.5),
            json!([]),
            json!({}),
        ];
        *value = if random.u8(..4) > 0 {
            edge
        } else {
            pick(random, &others)
        };
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| change_json(random, it)),
        Value::Object(fields) => fields.values_mut().for_each(|it| change_json(random, it)),
        _ => {}
    }
}

#[test]
fn kineto_traces() {
    let text = fs::read(tools::in_repository("tests/fixtures/kineto.json")).unwrap();
    let trace: Value = serde_json::from_slice(&text).unwrap();
    fuzz(|random, folder| {
        let mut trace = trace.clone();
        change_json(random, &mut trace);
        write(folder, "input.json", trace.to_string().as_bytes())
    });
}

fn write(folder: &Path, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, bytes).unwrap();
    path
}
