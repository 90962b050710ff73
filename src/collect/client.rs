//! One connection, from its greeting to its end.

use std::io::BufWriter;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use prost::Message;
use rustc_hash::FxHashSet;
use warplight_proto::v1::{Frame, Tables};
use warplight_proto::{FrameReader, decode_frame};

use super::incoming::{Arrival, Fault, Incoming};
use super::ledger::Ledger;
use super::{Node, lock, socket, status};

const LARGE_FRAME_BYTES: usize = 64 << 10;
/// The agent starts a new segment well within each of these.
const MAX_SEGMENT_BYTES: usize = 256 << 20;
const MAX_TABLE_BYTES: usize = 8 << 20;
const MAX_TABLE_ENTRIES: usize = 256 << 10;
/// A description is kept for as long as its client, and can swell fifty times in memory.
const MAX_DESCRIPTION_BYTES: usize = 64 << 10;
/// Each makes profiles of its own, which would push other clients' out of the spools.
const MAX_DEVICES: usize = 256;
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

pub fn serve(stream: UnixStream, node: &Node) {
    if let Err(fault) = converse(&stream, node) {
        lock(&node.metrics).reject(&fault);
    }
}

fn converse(stream: &UnixStream, node: &Node) -> Result<(), Fault> {
    let mut incoming = Incoming::new(stream)?;
    match incoming.greeting()? {
        None => Ok(()),
        Some(greeting) if greeting == status::REQUEST => send_status(stream, node),
        Some(greeting) => {
            FrameReader::new(&greeting[..]).map_err(|cause| cause.to_string())?;
            take_frames(incoming, socket::peer_pid(stream), node)
        }
    }
}

fn send_status(stream: &UnixStream, node: &Node) -> Result<(), Fault> {
    if !socket::is_trusted(stream) {
        return Err("only the collector's own user and root may watch it".into());
    }
    let status = lock(&node.metrics).status();
    // A viewer that has left needs no answer.
    if stream.set_write_timeout(Some(STATUS_TIMEOUT)).is_ok() {
        let _ = serde_json::to_writer(BufWriter::new(stream), &status);
    }
    Ok(())
}

fn take_frames(mut incoming: Incoming, local_pid: Option<u32>, node: &Node) -> Result<(), Fault> {
    let mut recorder = node.store.as_ref().map(|store| store.recorder());
    let mut ledger = Ledger::new(node, local_pid);
    let mut devices = FxHashSet::default();
    let mut segment = SegmentSize::default();
    loop {
        match incoming.next_frame()? {
            Arrival::End => return Ok(()),
            Arrival::Nothing => {}
            Arrival::Complete => {
                let bytes = incoming.take();
                let turn = (bytes.len() > LARGE_FRAME_BYTES).then(|| lock(&node.large_frame));
                let frame = decode_frame(&bytes).ok_or("it sent a damaged frame")?;
                admit_process(&frame, &mut devices)?;
                let start = segment.admit(&frame, bytes.len())?;
                ledger.add(frame, bytes.len(), start.is_some());
                drop(turn);
                if let Some(recorder) = &mut recorder {
                    recorder.write(&bytes, start);
                }
            }
        }
        ledger.settle_if_due();
    }
}

fn admit_process(frame: &Frame, devices: &mut FxHashSet<u32>) -> Result<(), Fault> {
    if frame.process.as_ref().map_or(0, Message::encoded_len) > MAX_DESCRIPTION_BYTES {
        return Err(format!(
            "its process's description passed {MAX_DESCRIPTION_BYTES} bytes"
        ));
    }
    let queues = frame.tables.iter().flat_map(|it| &it.queues);
    devices.extend(queues.map(|it| it.device));
    if devices.len() > MAX_DEVICES {
        return Err(format!("it used more than {MAX_DEVICES} GPUs"));
    }
    Ok(())
}

/// The first frame of a segment, from which on a stream can be read.
#[derive(Clone, Copy)]
pub struct SegmentStart {
    pub process_start_ns: u64,
}

#[derive(Default)]
struct SegmentSize {
    number: Option<u64>,
    bytes: usize,
    table_bytes: usize,
    table_entries: usize,
}

impl SegmentSize {
    fn admit(&mut self, frame: &Frame, bytes: usize) -> Result<Option<SegmentStart>, Fault> {
        let mut start = None;
        if self.number != Some(frame.segment) {
            let process = frame.process.as_ref();
            let process = process.ok_or("it began a segment without describing its process")?;
            start = Some(SegmentStart {
                process_start_ns: process.start_ns,
            });
            *self = Self {
                number: Some(frame.segment),
                ..Self::default()
            };
        }
        self.bytes += bytes;
        if let Some(tables) = &frame.tables {
            self.table_bytes += tables.encoded_len();
            self.table_entries += entries(tables);
        }
        if self.table_bytes > MAX_TABLE_BYTES || self.table_entries > MAX_TABLE_ENTRIES {
            return Err(format!(
                "one segment's tables passed {MAX_TABLE_BYTES} bytes or {MAX_TABLE_ENTRIES} entries"
            ));
        }
        if self.bytes > MAX_SEGMENT_BYTES {
            return Err(format!("one segment passed {MAX_SEGMENT_BYTES} bytes"));
        }
        Ok(start)
    }
}

fn entries(tables: &Tables) -> usize {
    tables.texts.len()
        + tables.paths.len()
        + tables.locations.len()
        + tables.stacks.len()
        + tables.contexts.len()
        + tables.shapes.len()
        + tables.queues.len()
        + tables.apis.len()
}
