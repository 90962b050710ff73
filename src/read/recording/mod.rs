//! Our own recordings: a directory with a file per process, or one such file.

mod frame;
mod pc;
pub mod rotation;
mod segment;
mod streams;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustc_hash::FxHashMap;
use warplight_proto::FrameReader;
use warplight_proto::v1::{Ending, Frame};

use super::Progress;
use crate::error::{Error, Result};
use crate::model::{Catalog, Losses, Notice, ProcessId, Profile, Sink};
use crate::units::counted;
pub use frame::FrameDecoder;
use streams::Stream;

pub fn read(
    path: &Path,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    let streams = streams::find(path, &mut profile.warnings)?;
    progress.set_total(streams.iter().map(|stream| stream.bytes).sum());
    let written = streams.iter().filter(|stream| !stream.is_empty());
    let starts = written.filter_map(|stream| stream.process.as_ref());
    profile.catalog.origin_ns = starts.map(|process| process.start_ns).min().unwrap_or(0);
    if path.is_dir() {
        let whole_from_ns = rotation::marked(path).max(streams::agents_rotated_until(&streams));
        profile.whole_from_ns =
            whole_from_ns.map(|it| it.saturating_sub(profile.catalog.origin_ns));
    }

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
        if stream.is_empty() {
            let file = stream.path.display();
            profile.notices.push(Notice {
                process: id,
                time_ns: 0,
                text: format!("nothing had been written to {file} but its header"),
            });
        }
        endings.insert(id, decoder.ending());
    }
    for (id, ending) in endings {
        profile.catalog.process_mut(id).unfinished = ending == Ending::None;
    }
    number_namesakes(&mut profile.catalog);
    crate::symbols::complete(&mut profile.catalog);
    Ok(())
}

/// Processes in different PID namespaces can agree in name, pid and host.
fn number_namesakes(catalog: &mut Catalog) {
    let mut by_label = FxHashMap::<String, Vec<ProcessId>>::default();
    for (id, process) in catalog.processes() {
        by_label.entry(process.label()).or_default().push(id);
    }
    for namesakes in by_label.into_values().filter(|it| it.len() > 1) {
        for (number, id) in (1..).zip(namesakes) {
            catalog.process_mut(id).namesake = Some(number);
        }
    }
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
            "{} is {state}: read {} and skipped {}",
            path.display(),
            counted(sound_frames, "sound frame", "sound frames"),
            counted(damage.skipped_bytes, "byte", "bytes"),
        ));
        profile
            .losses
            .add_anomaly(Losses::DAMAGED_BYTES, damage.skipped_bytes);
    }
    if decoder.ragged_rows() > 0 {
        profile.warnings.push(format!(
            "{} has columns of unequal length: skipped {}",
            path.display(),
            counted(
                decoder.ragged_rows(),
                "incomplete entry",
                "incomplete entries"
            )
        ));
    }
    Ok(())
}
