//! Puts the names of native frames into a recording, so that it can be read on another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use warplight_proto::v1::{Frame, Symbol};
use warplight_proto::{FILE_EXTENSION, FrameReader, encode_frame};

use super::{Module, Wanted, elf};
use crate::error::{Error, Result};

/// With the longest names, this many stay under the limit of a frame.
const SYMBOLS_PER_FRAME: usize = 64;

/// A file that cannot be written does not stop the others; the first such error is returned.
pub fn append_to_recording(directory: &Path) -> Result<()> {
    let entries = fs::read_dir(directory).map_err(|cause| Error::input(directory, cause))?;
    // Whoever reads the recording reports the files that cannot be read.
    let files: Vec<(PathBuf, Wanted)> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension() == Some(FILE_EXTENSION.as_ref()) && path.is_file())
        .filter_map(|path| native_locations(&path).map(|wanted| (path, wanted)))
        .collect();

    // The ranks of a job share their libraries, so each is read once.
    let mut all = BTreeMap::<&Module, BTreeSet<u64>>::new();
    for (module, addresses) in files.iter().flat_map(|(_, wanted)| wanted) {
        all.entry(module).or_default().extend(addresses);
    }
    let names: BTreeMap<_, _> = all
        .into_iter()
        .map(|(module, addresses)| (module, elf::name_addresses(module, &addresses)))
        .collect();

    let mut outcome = Ok(());
    for (path, wanted) in &files {
        let mut symbols = Vec::new();
        for (module, addresses) in wanted {
            symbols.extend(addresses.iter().filter_map(|&address| {
                Some(Symbol {
                    module: module.path.clone(),
                    build_id: module.build_id.clone(),
                    address,
                    function: names[module].get(&address)?.clone(),
                })
            }));
        }
        outcome = outcome.and(append(path, &symbols).map_err(|cause| Error::output(path, cause)));
    }
    outcome
}

fn native_locations(path: &Path) -> Option<Wanted> {
    let file = File::open(path).ok()?;
    // A process that outlives the program may still be writing.
    let length = file.metadata().ok()?.len();
    let mut frames = FrameReader::new(file.take(length)).ok()?;
    let mut wanted = Wanted::new();
    let (mut segment, mut texts) = (0, FxHashMap::<u32, String>::default());
    while let Ok(Some(frame)) = frames.next_frame() {
        let Some(tables) = frame.tables else { continue };
        if frame.segment != segment {
            segment = frame.segment;
            texts.clear();
        }
        texts.extend(tables.texts.into_iter().map(|text| (text.id, text.text)));
        for location in tables.locations {
            if let Some(path) = texts.get(&location.module).cloned() {
                let build_id = texts.get(&location.build_id).cloned().unwrap_or_default();
                let addresses = wanted.entry(Module { path, build_id }).or_default();
                addresses.insert(location.address);
            }
        }
    }
    Some(wanted)
}

/// Each frame is one appending write, as the agent's are, so the two cannot land inside each other.
fn append(path: &Path, symbols: &[Symbol]) -> io::Result<()> {
    if symbols.is_empty() {
        return Ok(());
    }
    let mut file = File::options().append(true).open(path)?;
    for symbols in symbols.chunks(SYMBOLS_PER_FRAME) {
        file.write_all(&encode_frame(&Frame {
            symbols: symbols.to_vec(),
            ..Frame::default()
        }))?;
    }
    Ok(())
}
