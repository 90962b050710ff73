//! Small cubins that would take great time or memory, as many of their entries share one long thing.

use std::io;
use std::os::unix::process::CommandExt;

use serde_json::Value;
use tempfile::tempdir;
use warplight_proto::cubin::crc_of;
use warplight_proto::v1::CubinPiece;

use super::lines::add_samples;
use super::places;
use crate::harness::synthetic::Writer;
use crate::harness::warplight;

const MIB: usize = 1 << 20;
const NAMES: &[u8] = b"\0.debug_line\0kernel\0";
const NAMES_SECTION: u32 = 1;
const SYMBOLS_SECTION: u32 = 2;

/// An ELF file whose function `kernel` is all on line 1 of `folder/a.cu`.
struct Cubin {
    folder_bytes: usize,
    files: usize,
    /// Of the name that the extra sections and symbols share.
    name_bytes: usize,
    sections: usize,
    symbols: usize,
    /// So many sections each list so many relocations.
    relocations: (usize, usize),
    rows: usize,
}

const PLAIN: Cubin = Cubin {
    folder_bytes: 1,
    files: 1,
    name_bytes: 1,
    sections: 0,
    symbols: 0,
    relocations: (1, 1),
    rows: 0,
};

/// Each field is a value and its width.
fn packed(fields: &[(usize, usize)]) -> Vec<u8> {
    let bytes = |&(value, width): &(usize, usize)| value.to_le_bytes().into_iter().take(width);
    fields.iter().flat_map(bytes).collect()
}

impl Cubin {
    /// DWARF 2, and where its one address is.
    fn line_table(&self) -> (Vec<u8>, usize) {
        let mut header = vec![1, 1, 0, 1, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1];
        header.extend(b"d".repeat(self.folder_bytes));
        header.extend([0, 0]);
        header.extend(b"a.cu\0\x01\0\0".repeat(self.files));
        header.push(0);
        let set_address = [0, 9, 2, 0, 0, 0, 0, 0, 0, 0, 0];
        let mut program = [&set_address[..], &[1].repeat(self.rows)].concat();
        for file in (1..=self.files).rev() {
            let index = [
                file as u8 | 0x80,
                (file >> 7) as u8 | 0x80,
                (file >> 14) as u8,
            ];
            program.extend([&[4][..], &index, &[1]].concat());
        }
        let length = 6 + header.len() + program.len();
        let start = packed(&[(length, 4), (2, 2), (header.len(), 4)]);
        let address = start.len() + header.len() + 3;
        ([start, header, program].concat(), address)
    }

    fn image(&self) -> Vec<u8> {
        let (lines, address) = self.line_table();
        let names = [NAMES, &b"n".repeat(self.name_bytes), &[0]].concat();
        let symbol = |name| packed(&[(name, 4), (2, 2), (1, 2), (0, 8), (0, 8)]);
        let extra = symbol(NAMES.len()).repeat(self.symbols);
        let symbols = [vec![0; 24], symbol(13), extra].concat();
        let relocations = packed(&[(address, 8), (2, 4), (1, 4), (0, 8)]);
        let relocations = relocations.repeat(self.relocations.1);

        let mut body = Vec::new();
        let mut section = |name, kind, link: u32, target, data: &[u8]| {
            let offset = 64 + body.len();
            body.extend(data);
            body.resize(body.len().next_multiple_of(8), 0);
            let what = packed(&[(name, 4), (kind, 4), (0, 8), (0, 8)]);
            let place = packed(&[(offset, 8), (data.len(), 8)]);
            let links = packed(&[(link as usize, 4), (target, 4), (8, 8), (24, 8)]);
            [what, place, links].concat()
        };
        let headers = [
            vec![0; 64],
            section(0, 3, 0, 0, &names),
            section(0, 2, NAMES_SECTION, 0, &symbols),
            section(NAMES.len(), 1, 0, 0, &[]).repeat(self.sections),
            section(1, 1, 0, 0, &lines),
            section(0, 4, SYMBOLS_SECTION, 3 + self.sections, &relocations)
                .repeat(self.relocations.0),
        ]
        .concat();
        let start = [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            packed(&[(2, 2), (190, 2), (1, 4), (0, 8), (0, 8)]),
            packed(&[(64 + body.len(), 8), (0, 4), (64, 2), (0, 4), (64, 2)]),
            packed(&[(headers.len() / 64, 2), (NAMES_SECTION as usize, 2)]),
        ];
        [start.concat(), body, headers].concat()
    }
}

fn set_limits() -> io::Result<()> {
    for (resource, most) in [
        (libc::RLIMIT_CPU, 20),
        (libc::RLIMIT_DATA, 192 << 20),
        (libc::RLIMIT_CORE, 0),
    ] {
        let (rlim_cur, rlim_max) = (most, most);
        // SAFETY: the limit outlives the call.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur, rlim_max }) };
    }
    Ok(())
}

fn reported(cubins: impl IntoIterator<Item = Cubin>) -> Vec<String> {
    let (mut writer, folder) = (Writer::new(1), tempdir().unwrap());
    for image in cubins.into_iter().map(|cubin| cubin.image()) {
        add_samples(&mut writer, "kernel", &image);
        let crc = crc_of(&image).unwrap();
        for (position, data) in image.chunks(MIB / 2).enumerate() {
            writer.frame.cubins.push(CubinPiece {
                crc,
                offset: (position * MIB / 2) as u64,
                data: data.into(),
            });
            writer.flush();
        }
    }
    let mut limited = warplight();
    // SAFETY: setrlimit is safe between fork and exec.
    unsafe { limited.pre_exec(set_limits) }.args(["report", "--format", "json"]);
    let output = limited.arg(writer.save(folder.path())).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    places(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["pc_sampling"])
}

#[track_caller]
fn assert_hottest(cubin: Cubin, expected: &str) {
    assert_eq!(reported([cubin])[0], expected);
}

const ON_ITS_LINE: &str = "a.cu:1: wait 65535";
const AN_OFFSET: &str = "+0xf0: wait 32768";

#[test]
fn files_that_share_a_long_folder() {
    let with = |folder_bytes, files| Cubin {
        folder_bytes,
        files,
        ..PLAIN
    };
    assert_hottest(with(4000, 2), ON_ITS_LINE);
    // The names that are read before the budget runs out still give a line.
    assert_hottest(with(4000, 100_000), ON_ITS_LINE);
    assert_hottest(with(MIB, 10_000), AN_OFFSET);
}

#[test]
fn symbols_or_sections_that_share_a_long_name() {
    let with = |symbols, sections| Cubin {
        name_bytes: 8 * MIB,
        symbols,
        sections,
        ..PLAIN
    };
    assert_hottest(with(1, 1), ON_ITS_LINE);
    assert_hottest(with(200_000, 0), AN_OFFSET);
    assert_hottest(with(0, 60_000), AN_OFFSET);
}

#[test]
fn sections_that_share_many_relocations() {
    let relocations = (60_000, 100_000);
    assert_hottest(
        Cubin {
            relocations,
            ..PLAIN
        },
        ON_ITS_LINE,
    );
}

#[test]
fn many_long_tables() {
    let cubins = (0..16).map(|it| Cubin {
        rows: MIB / 4 - 2 - it,
        ..PLAIN
    });
    assert_eq!(reported(cubins), [format!("a.cu:1: wait {}", 16 * 65535)]);
}
