//! Which files make up a recording, and in what order.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use warplight_proto::v1::Process;
use warplight_proto::{FILE_EXTENSION, FrameReader, ReadError};

use crate::error::{Error, Result};
use crate::read::detect::{Format, detect};

const INPUTS_NAMED: usize = 3;

/// One file, as its first frames describe it.
pub struct Stream {
    pub path: PathBuf,
    pub bytes: u64,
    pub process: Option<Process>,
    /// Its time and segment, which tell the rotated files of a process apart.
    first_frame: Option<(u64, u64)>,
}

impl Stream {
    /// It has a header and no more.
    pub fn is_empty(&self) -> bool {
        self.first_frame.is_none()
    }

    /// Equal for copies of one file, however far it had grown.
    fn identity(&self) -> impl Ord + use<> {
        let process = self.process.as_ref().map(|it| (it.start_ns, it.instance));
        (self.is_empty(), process, self.first_frame)
    }

    fn instance(&self) -> Option<u64> {
        self.process.as_ref().map(|process| process.instance)
    }

    fn is_agents_later_file(&self) -> bool {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let instance = self.instance();
        instance.is_some_and(|it| stem.contains(&format!("-{it:016x}_")))
    }
}

/// The files of one process follow each other, oldest first.
pub fn find(path: &Path, warnings: &mut Vec<String>) -> Result<Vec<Stream>> {
    if !path.is_dir() {
        return Ok(vec![
            inspect(path).map_err(|cause| Error::input(path, cause))?,
        ]);
    }
    let mut streams = streams_in(path, warnings)?;
    streams.sort_by_key(|stream| (stream.identity(), Reverse(stream.bytes)));
    streams.dedup_by(|copy, kept| {
        let same = !copy.is_empty() && copy.identity() == kept.identity();
        if same {
            let (copy, kept) = (copy.path.display(), kept.path.display());
            warnings.push(format!("{copy} repeats what is in {kept}; left out"));
        }
        same
    });
    // An empty file adds nothing to a process that has another.
    let mut instances = FxHashSet::default();
    streams.retain(|stream| {
        stream.instance().is_none_or(|it| instances.insert(it)) || !stream.is_empty()
    });
    Ok(streams)
}

/// The latest time at which an agent's oldest file begins, among those that have lost their first.
pub fn agents_rotated_until(streams: &[Stream]) -> Option<u64> {
    let processes = streams.chunk_by(|a, b| a.instance() == b.instance());
    let oldest = processes.filter_map(|files| files.first());
    let rotated = oldest.filter(|it| it.is_agents_later_file());
    rotated.filter_map(|it| Some(it.first_frame?.0)).max()
}

fn streams_in(directory: &Path, warnings: &mut Vec<String>) -> Result<Vec<Stream>> {
    let paths = visible_entries(directory).map_err(|cause| Error::input(directory, cause))?;
    let mut streams = Vec::new();
    let mut refusals = Vec::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        match inspect(path) {
            Ok(stream) => streams.push(stream),
            Err(cause @ ReadError::UnknownVersion(_)) => return Err(Error::input(path, cause)),
            Err(cause) if has_our_extension(path) => refusals.push(Error::input(path, cause)),
            Err(_) => {}
        }
    }
    if streams.is_empty() {
        let first = refusals.into_iter().next();
        return Err(first.unwrap_or_else(|| Error::input(directory, why_no_recording(&paths))));
    }
    warnings.extend(refusals.iter().map(|error| format!("{error}; left out")));
    Ok(streams)
}

fn visible_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        // macOS leaves a `._` file beside each one that it copies.
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn has_our_extension(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == FILE_EXTENSION)
}

fn why_no_recording(entries: &[PathBuf]) -> String {
    let looks_like_input = |path: &&PathBuf| match visible_entries(path) {
        Ok(files) => files.iter().any(|file| has_our_extension(file)),
        Err(_) => match detect(path) {
            // Any JSON begins like a trace.
            Ok(Format::Kineto) => path
                .extension()
                .is_some_and(|it| it == "json" || it == "gz"),
            Ok(_) => path.is_file(),
            Err(_) => false,
        },
    };
    let inputs: Vec<_> = entries.iter().filter(looks_like_input).collect();
    if inputs.is_empty() {
        return "the directory holds no recording; `warplight doctor` may say why".to_owned();
    }
    let named = inputs.iter().take(INPUTS_NAMED);
    let mut named: Vec<_> = named.map(|path| path.display().to_string()).collect();
    if inputs.len() > INPUTS_NAMED {
        named.push(format!("and {} more", inputs.len() - INPUTS_NAMED));
    }
    format!(
        "the directory is not itself a recording; name one of the inputs in it: {}",
        named.join(", ")
    )
}

fn inspect(path: &Path) -> std::result::Result<Stream, ReadError> {
    let file = File::open(path)?;
    let mut stream = Stream {
        path: path.to_owned(),
        bytes: file.metadata()?.len(),
        process: None,
        first_frame: None,
    };
    // A file that is still being written is read only as far as it went here.
    let mut frames = FrameReader::new(io::Read::take(file, stream.bytes))?;
    while stream.process.is_none()
        && let Some(frame) = frames.next_frame()?
    {
        stream.process = frame.process;
        stream
            .first_frame
            .get_or_insert((frame.time_ns, frame.segment));
    }
    if stream.is_empty() {
        if frames.damage().skipped_bytes > 0 {
            let cause = "it is cut off or damaged, and holds no sound frame";
            return Err(io::Error::other(cause).into());
        }
        stream.process = process_in_name(path);
    }
    Ok(stream)
}

/// Reads the agent's `HOST-PID-INSTANCE`, which a later file follows with `_NUMBER`.
fn process_in_name(path: &Path) -> Option<Process> {
    let mut parts = path.file_stem()?.to_str()?.rsplitn(3, '-');
    Some(Process {
        instance: u64::from_str_radix(parts.next()?.split('_').next()?, 16).ok()?,
        pid: parts.next()?.parse().ok()?,
        host: parts.next()?.to_owned(),
        ..Process::default()
    })
}
