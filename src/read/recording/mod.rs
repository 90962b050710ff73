//! Our own recordings: a directory with a file per process, or one such file.

mod frame;
mod segment;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use warplight_proto::v1::{Ending, Frame};
use warplight_proto::{FILE_EXTENSION, FrameReader, ReadError};

use super::Progress;
use crate::error::{Error, Result};
use crate::model::{ProcessId, Profile, Sink};
pub use frame::FrameDecoder;

/// One file, as its first frames describe it.
struct Stream {
    path: PathBuf,
    bytes: u64,
    process: Option<warplight_proto::v1::Process>,
    first_frame_ns: Option<u64>,
}

pub fn read(
    path: &Path,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    let mut streams = if path.is_dir() {
        streams_in(path, &mut profile.warnings)?
    } else {
        vec![inspect(path).map_err(|cause| Error::input(path, cause))?]
    };
    // The files of one process follow each other, oldest first.
    streams.sort_by_key(|stream| {
        let process = stream.process.as_ref();
        let identity = process.map(|process| (process.start_ns, process.instance));
        (identity, stream.first_frame_ns)
    });
    progress.set_total(streams.iter().map(|stream| stream.bytes).sum());
    let starts = streams.iter().filter_map(|stream| stream.process.as_ref());
    profile.catalog.origin_ns = starts.map(|process| process.start_ns).min().unwrap_or(0);

    let mut endings = FxHashMap::<ProcessId, Ending>::default();
    for (position, stream) in streams.iter().enumerate() {
        let key = stream.process.as_ref().map(|process| process.instance);
        let id = profile
            .catalog
            .intern_process(key.unwrap_or(position as u64));
        let mut decoder = FrameDecoder::new(id);
        // Damage may have taken the first description, and a later one serves as well.
        let description = Frame {
            process: stream.process.clone(),
            ..Frame::default()
        };
        decoder.decode(description, profile, sink)?;
        read_stream(stream, &mut decoder, profile, sink, progress)?;
        endings.insert(id, decoder.ending());
    }
    for (id, ending) in endings {
        profile.catalog.process_mut(id).unfinished = ending == Ending::None;
    }
    crate::symbols::complete(&mut profile.catalog);
    Ok(())
}

fn streams_in(directory: &Path, warnings: &mut Vec<String>) -> Result<Vec<Stream>> {
    let mut paths: Vec<PathBuf> = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| Error::input(directory, cause))?;
    paths.sort();

    let mut streams = Vec::new();
    let mut refusals = Vec::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        // macOS leaves a `._` file beside each one that it copies.
        let hidden = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        match inspect(path) {
            _ if hidden => {}
            Ok(stream) => streams.push(stream),
            Err(cause @ ReadError::UnknownVersion(_)) => return Err(Error::input(path, cause)),
            Err(cause) if path.extension().is_some_and(|it| it == FILE_EXTENSION) => {
                refusals.push(Error::input(path, cause));
            }
            Err(_) => {}
        }
    }
    if streams.is_empty() {
        let cause = "the directory holds no recording; `warplight doctor` may say why";
        let first = refusals.into_iter().next();
        return Err(first.unwrap_or_else(|| Error::input(directory, cause)));
    }
    warnings.extend(refusals.iter().map(|error| format!("{error}; left out")));
    Ok(streams)
}

fn inspect(path: &Path) -> std::result::Result<Stream, ReadError> {
    let file = File::open(path)?;
    let mut stream = Stream {
        path: path.to_owned(),
        bytes: file.metadata()?.len(),
        process: None,
        first_frame_ns: None,
    };
    let mut frames = FrameReader::new(file)?;
    while stream.process.is_none()
        && let Some(frame) = frames.next_frame()?
    {
        stream.process = frame.process;
        stream.first_frame_ns.get_or_insert(frame.time_ns);
    }
    if stream.first_frame_ns.is_none() {
        return Err(io::Error::other("it holds no sound frame").into());
    }
    Ok(stream)
}

fn read_stream(
    stream: &Stream,
    decoder: &mut FrameDecoder,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    let path = &stream.path;
    let file = File::open(path).map_err(|cause| Error::input(path, cause))?;
    // A file that is still being written must not keep the reader here for ever.
    let source = progress.counting(file.take(stream.bytes));
    let mut frames = FrameReader::new(source).map_err(|cause| Error::input(path, cause))?;
    let mut sound_frames = 0_u64;
    while let Some(frame) = frames
        .next_frame()
        .map_err(|cause| Error::input(path, cause))?
    {
        decoder.decode(frame, profile, sink)?;
        sound_frames += 1;
    }

    let damage = frames.damage();
    if damage.skipped_bytes > 0 {
        let state = if damage.cut_off { "cut off" } else { "damaged" };
        profile.warnings.push(format!(
            "{} is {state}: read {sound_frames} sound frames and skipped {} bytes",
            path.display(),
            damage.skipped_bytes
        ));
        profile
            .losses
            .add_anomaly("damaged_bytes", damage.skipped_bytes);
    }
    if decoder.ragged_rows() > 0 {
        profile.warnings.push(format!(
            "{} has columns of unequal length: skipped {} incomplete entries",
            path.display(),
            decoder.ragged_rows()
        ));
    }
    Ok(())
}
