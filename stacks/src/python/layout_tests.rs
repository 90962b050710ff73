use std::collections::BTreeMap;
use std::process::Command;

use super::*;
use crate::toolchain::{Scratch, output_of, python_home};

/// By the names that `tests/programs/layout.c` prints.
fn values(layout: Layout) -> BTreeMap<&'static str, u64> {
    let mut values = BTreeMap::from([
        ("object_type", OBJECT_TYPE),
        ("type_basic_size", TYPE_BASIC_SIZE),
        ("bytes_length", OBJECT_LENGTH),
        ("bytes_data", BYTES_DATA),
        ("str_length", OBJECT_LENGTH),
        ("str_state", STR_STATE),
        ("str_width", 1 << STR_WIDTH_SHIFT),
        ("str_compact", STR_COMPACT.into()),
        ("str_ascii", STR_ASCII.into()),
        ("frame_code", layout.frame_code),
        ("frame_previous", layout.frame_previous),
        ("frame_instruction", layout.frame_instruction),
        ("code_name", layout.code_name),
        ("code_file", layout.code_file),
        ("code_line_table", layout.code_line_table),
        ("code_first_line", layout.code_first_line),
        ("code_size", layout.code_size),
        ("ascii_size", layout.ascii_size),
        ("compact_size", layout.compact_size),
    ]);
    values.extend(match layout.chain {
        Chain::Parallel {
            frame,
            c_frame,
            c_previous,
        } => vec![
            ("frame", frame),
            ("c_frame", c_frame),
            ("c_previous", c_previous),
        ],
        Chain::Indirect {
            c_frame,
            c_current,
            c_previous,
        } => vec![
            ("c_frame", c_frame),
            ("c_current", c_current),
            ("c_previous", c_previous),
        ],
        Chain::Direct { frame } => vec![("frame", frame), ("owned_by_loop", OWNED_BY_LOOP.into())],
    });
    if let Some(inline) = layout.inline_code {
        values.extend([
            ("frame_owner", inline.frame_owner),
            ("code_first_traceable", inline.code_first_traceable),
            ("owned_by_generator", OWNED_BY_GENERATOR.into()),
        ]);
    }
    values
}

#[test]
fn offsets_match_the_headers_of_each_version() {
    let scratch = Scratch::new();
    for (series, layout) in LAYOUTS {
        let headers = python_home(series).join(format!("include/python{series}"));
        let program = scratch.compile("layout.c", "layout", &["-I", headers.to_str().unwrap()]);
        let printed = output_of(&mut Command::new(program));
        let printed: BTreeMap<&str, u64> = printed
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(name, value)| (name, value.parse().unwrap()))
            .collect();
        assert_eq!(values(layout), printed, "Python {series}");
    }
}

#[test]
fn only_final_releases_of_known_series_have_a_layout() {
    for known in ["3.10.0", "3.14.12", "3.12.3+"] {
        assert!(for_version(known).is_some(), "{known}");
    }
    for unknown in ["3.9.18", "3.15.0", "3.14.0rc1", "3.1.0", "3.12", ""] {
        assert!(for_version(unknown).is_none(), "{unknown}");
    }
}
