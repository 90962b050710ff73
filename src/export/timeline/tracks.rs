//! Sorts events onto named tracks: one for each thread and stream, and more where they overlap.

use std::collections::{BTreeMap, BTreeSet};

use super::projection::Projector;
use super::{Events, Item, Slice, lanes};
use crate::model::{Catalog, ObjectKind, Process, ProcessId, RangeKind};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Thread(u32),
    /// Start/end ranges, which belong to no one thread.
    Spans,
    Stream {
        device: u32,
        stream: u32,
    },
}

pub struct Track {
    pub process: ProcessId,
    pub place: Place,
    pub name: String,
    /// The first holds all that fits. Within each, slices nest and are in order of start.
    pub lanes: Vec<Vec<Slice>>,
    /// For a stream: the ranges that its operations were launched in. They nest too.
    pub projected: Vec<Slice>,
}

pub fn lay_out(events: &Events, catalog: &Catalog) -> Vec<Track> {
    let mut places = BTreeMap::<(ProcessId, Place), Vec<Slice>>::new();
    let mut put = |process, place, time, item| {
        let slices = places.entry((process, place)).or_default();
        slices.push(Slice { time, item });
    };
    // A range is written after those within it, and must precede any that it ties with.
    for (position, range) in events.ranges.iter().enumerate().rev() {
        let place = match range.kind {
            RangeKind::StartEnd => Place::Spans,
            _ => Place::Thread(range.thread),
        };
        put(range.process, place, range.time, Item::Range(position));
    }
    for (position, call) in events.calls.iter().enumerate() {
        let place = Place::Thread(call.thread);
        put(call.process, place, call.time, Item::Call(position));
    }
    for (position, operation) in events.operations.iter().enumerate() {
        let (device, stream) = (operation.queue.device, operation.queue.stream);
        if let Some(time) = operation.time {
            let place = Place::Stream { device, stream };
            put(operation.process, place, time, Item::Operation(position));
        }
    }

    let projector = Projector::new(events, catalog);
    let track = |((process, place), mut slices): ((ProcessId, Place), Vec<Slice>)| {
        lanes::sort(&mut slices);
        Track {
            process,
            place,
            name: place.name(catalog.process(process)),
            projected: projector.project(&slices),
            lanes: match place {
                Place::Thread(_) => lanes::nested(slices),
                Place::Spans | Place::Stream { .. } => lanes::side_by_side(slices),
            },
        }
    };
    places.into_iter().map(track).collect()
}

impl Place {
    fn name(self, process: &Process) -> String {
        match self {
            Self::Spans => "start/end ranges".to_owned(),
            Self::Thread(thread) => match process.name_of(ObjectKind::Thread, thread) {
                Some(name) => name.to_owned(),
                None => format!("thread {thread}"),
            },
            Self::Stream { stream, .. } => match process.name_of(ObjectKind::Stream, stream) {
                Some(name) => format!("stream {stream} ({name})"),
                None => format!("stream {stream}"),
            },
        }
    }
}

impl Track {
    pub fn lane_name(&self, lane: usize) -> String {
        match lane {
            0 => self.name.clone(),
            _ => format!("{}, lane {}", self.name, lane + 1),
        }
    }

    pub fn projection_name(&self) -> String {
        format!("{}, ranges", self.name)
    }

    /// Such as `GPU 0 (NVIDIA H100)`.
    pub fn device_name(&self, device: u32, catalog: &Catalog) -> String {
        let process = catalog.process(self.process);
        let hardware = process.devices.iter().find(|it| it.id == device);
        let given = process.name_of(ObjectKind::Device, device);
        match given.or(hardware.map(|it| it.name.as_str())) {
            None | Some("") => format!("GPU {device}"),
            Some(name) => format!("GPU {device} ({name})"),
        }
    }
}

/// Hands out distinct ids. Pids and thread ids repeat across hosts, and viewers would merge them.
#[derive(Default)]
pub struct Numbering {
    taken: BTreeSet<u32>,
    spare: u32,
}

impl Numbering {
    /// Above any pid that Linux gives.
    const FIRST_SPARE: u32 = 10_000_000;

    /// `wanted`, if it is free and fits a signed integer.
    pub fn claim(&mut self, wanted: u32) -> u32 {
        match i32::try_from(wanted).is_ok() && self.taken.insert(wanted) {
            true => wanted,
            false => self.claim_spare(),
        }
    }

    pub fn claim_spare(&mut self) -> u32 {
        self.spare = self.spare.max(Self::FIRST_SPARE);
        while !self.taken.insert(self.spare) {
            self.spare += 1;
        }
        self.spare
    }
}
