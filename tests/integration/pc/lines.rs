//! Source lines from real cubins, against NVIDIA's own lookup, and from damaged ones.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use serde_json::Value;
use tempfile::tempdir;
use warplight_proto::cubin::crc_of;
use warplight_proto::v1::{CubinPiece, PcSamples, PcSampling};

use super::{CUBIN, assemble, items, places};
use crate::harness::synthetic::{Writer, json, report};
use crate::harness::{Arch, Cuda, compile};
use crate::tools::in_repository;

const FUNCTIONS: [&str; 2] = ["_Z6gatherPj", "_Z8evaluatePd"];
const INSTRUCTIONS: u32 = 16;

/// Instruction `n` has 2^n samples, so that a sum tells which instructions are in it.
pub fn add_samples(writer: &mut Writer, function: &str, image: &[u8]) {
    writer.process.set_pc_sampling(PcSampling::Continuous);
    let samples = PcSamples {
        function: writer.text(function),
        cubin: crc_of(image).unwrap(),
        offset_delta: (0..INSTRUCTIONS).map(|it| 16 * i64::from(it > 0)).collect(),
        reason: vec![writer.text("wait"); INSTRUCTIONS as usize],
        count: (0..INSTRUCTIONS).map(|it| 1 << it).collect(),
        ..PcSamples::default()
    };
    writer.frame.pc_samples.push(samples);
}

fn piece(image: &[u8], part: std::ops::Range<usize>) -> CubinPiece {
    CubinPiece {
        crc: crc_of(image).unwrap(),
        offset: part.start as u64,
        data: image[part].into(),
    }
}

fn reported(image: &[u8], pieces: Vec<CubinPiece>) -> Value {
    let (mut writer, folder) = (Writer::new(1), tempdir().unwrap());
    FUNCTIONS
        .iter()
        .for_each(|it| add_samples(&mut writer, it, image));
    writer.frame.cubins = pieces;
    json(&writer.save(folder.path()), &[])["pc_sampling"].take()
}

/// The samples that each line should have.
fn by_nvidia(image: &[u8]) -> BTreeMap<String, u64> {
    let cupti = Cuda::V12_9.real_cupti(Arch::X86_64);
    let oracle = compile::build(Cuda::V12_9, "sass_lines", |compiler| {
        compiler
            .arg(in_repository("tests/programs/sass_lines.c"))
            .arg(&cupti);
        compiler.arg(format!("-Wl,-rpath,{}", cupti.parent().unwrap().display()));
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, image).unwrap();
    let output = Command::new(oracle)
        .arg(file.path())
        .args(FUNCTIONS)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut lines = BTreeMap::new();
    for row in String::from_utf8(output.stdout).unwrap().lines() {
        let fields: Vec<_> = row.split(' ').collect();
        let instruction = fields[1].parse::<u32>().unwrap() / 16;
        *lines.entry(fields[2].to_owned()).or_default() += 1 << instruction;
    }
    lines
}

#[test]
fn each_instruction_is_on_the_line_that_cupti_gives() {
    for (cuda, architecture) in [
        (Cuda::V11_8, "-arch=sm_70"),
        (Cuda::V12_9, "-arch=sm_80"),
        (Cuda::V12_9, "-arch=sm_90"),
        (Cuda::V12_9, "-arch=sm_120"),
    ] {
        let image = assemble(cuda, &[architecture, "-lineinfo"]);
        let samples = reported(&image, vec![piece(&image, 0..image.len())]);
        let places = items(&samples["kernels"]).flat_map(|kernel| items(&kernel["places"]));
        let ours = places.map(|place| {
            let line = &place["lines"][0];
            let text = format!("{}:{}", line["file"].as_str().unwrap(), line["line"]);
            (text, place["samples"].as_u64().unwrap())
        });
        assert_eq!(
            BTreeMap::from_iter(ours),
            by_nvidia(&image),
            "{architecture}"
        );
    }
}

#[test]
fn without_line_information_or_the_whole_cubin_places_are_offsets() {
    let plain = assemble(Cuda::V12_9, &["-arch=sm_90", "-suppress-debug-info"]);
    let image = fs::read(&*CUBIN).unwrap();
    let mut changed = piece(&image, 0..image.len());
    *changed.data.last_mut().unwrap() ^= 1;
    let gap = vec![piece(&image, 0..100), piece(&image, 200..image.len())];
    for samples in [
        reported(&plain, vec![piece(&plain, 0..plain.len())]),
        reported(&image, vec![changed]),
        reported(&image, gap.clone()),
    ] {
        assert_eq!(places(&samples)[0], "+0xf0: wait 32768");
        assert!(samples["remarks"].to_string().contains("-lineinfo"));
    }
    let again = vec![piece(&image, 0..300), piece(&image, 300..image.len())];
    let mended = reported(&image, [gap, again].concat());
    assert!(places(&mended)[0].starts_with("kernels.cu:22"));
}

#[test]
fn damaged_cubins_lose_no_sample() {
    const COPIES: u64 = 3000;
    let (sound, mut random) = (fs::read(&*CUBIN).unwrap(), Rng::with_seed(1));
    let (mut writer, folder) = (Writer::new(1), tempdir().unwrap());
    for _ in 0..COPIES {
        let mut image = sound.clone();
        for _ in 0..random.u8(1..40) {
            let edge = random.choice([0, 0x7f, 0x80, 0x90, 0xff]).unwrap();
            image[random.usize(..sound.len())] = if random.bool() { edge } else { random.u8(..) };
        }
        add_samples(&mut writer, FUNCTIONS[1], &image);
        writer.frame.cubins.push(piece(&image, 0..image.len()));
        writer.flush();
    }
    let samples = &json(&writer.save(folder.path()), &[])["pc_sampling"];
    assert_eq!(samples["samples"], COPIES * ((1 << INSTRUCTIONS) - 1));
}

#[test]
fn odd_samples_are_read_as_far_as_they_go_and_their_names_stay_text() {
    let (mut writer, folder) = (Writer::new(1), tempdir().unwrap());
    add_samples(&mut writer, "\u{1b}[2Jkernel", b"absent");
    let reason = writer.text("new\u{7}reason");
    let samples = &mut writer.frame.pc_samples[0];
    (samples.reason, samples.count) = (vec![reason; 2], vec![u64::MAX; 3]);
    samples.offset_delta[1] = i64::MIN;
    let printed = report(&writer.save(folder.path()), &["--by", "range"]);
    assert!(printed.stderr.contains("unequal length"), "{printed:?}");
    for part in ["\\u{1b}[2Jkernel", "new\\u{7}reason", "no recorded launch"] {
        assert!(printed.stdout.contains(part), "{printed:?}");
    }
}
