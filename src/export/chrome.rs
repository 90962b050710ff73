//! Chrome's trace JSON, laid out as Kineto writes it, so that PyTorch's tools read it too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, Write};

use serde_json::json;

use super::timeline::{Item, Numbering, Place, Slice, Timeline, Track};
use super::{Output, Source};
use crate::error::Result;
use crate::model::{MemoryCopy, ProcessId, Shape};
use crate::nsys_schema::{MEMORY_KINDS, memory_from_cupti};
use crate::report::remarks;

pub fn export(source: &Source, output: &Output) -> Result<()> {
    let timeline = Timeline::read(source)?;
    let lanes = timeline.tracks.iter().flat_map(|track| &track.lanes);
    let starts = lanes.filter_map(|lane| Some(lane.first()?.time.start_ns));
    let base_ns = starts.min().unwrap_or(0);
    output.write(|out| {
        let mut writer = Writer {
            out,
            timeline: &timeline,
            base_ns,
            separator: "",
        };
        writer.document()
    })
}

/// Nanoseconds, printed exactly as microseconds.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[derive(Clone, Copy)]
struct Row {
    pid: u32,
    tid: u32,
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    timeline: &'a Timeline,
    base_ns: u64,
    separator: &'static str,
}

impl Writer<'_> {
    fn document(&mut self) -> io::Result<()> {
        self.header()?;
        let timeline = self.timeline;
        // As in Kineto, each GPU is a process of its own.
        let mut groups = BTreeMap::<(ProcessId, Option<u32>), Vec<&Track>>::new();
        for track in &timeline.tracks {
            let device = match track.place {
                Place::Stream { device, .. } => Some(device),
                Place::Thread(_) | Place::Spans => None,
            };
            groups
                .entry((track.process, device))
                .or_default()
                .push(track);
        }
        let catalog = &timeline.profile.catalog;
        let mut pids = Numbering::default();
        for (position, ((process, device), tracks)) in groups.into_iter().enumerate() {
            let pid = pids.claim(device.unwrap_or(catalog.process(process).pid));
            let mut name = timeline.process_name(process);
            if let Some(device) = device {
                name = format!("{} of {name}", tracks[0].device_name(device, catalog));
            }
            let row = Row { pid, tid: 0 };
            self.metadata(row, "process_name", json!({ "name": name }))?;
            self.metadata(row, "process_sort_index", json!({ "sort_index": position }))?;
            let mut tids = Numbering::default();
            for track in tracks {
                self.track(track, pid, &mut tids)?;
            }
        }
        writeln!(self.out, "\n]}}")
    }

    fn header(&mut self) -> io::Result<()> {
        let Timeline {
            profile,
            events,
            tracks,
            ..
        } = self.timeline;
        writeln!(self.out, "{{\"schemaVersion\": 1,")?;
        if let Some(first) = tracks.first()
            && tracks.iter().all(|track| track.process == first.process)
        {
            let process = profile.catalog.process(first.process);
            if let Some(rank) = process.rank {
                // HolisticTraceAnalysis finds this by a pattern that needs the space.
                writeln!(self.out, "\"distributedInfo\": {{\"rank\": {rank}}},")?;
            }
            let devices = process.devices.iter().map(|device| {
                json!({
                    "id": device.id,
                    "name": device.name,
                    "totalGlobalMem": device.memory_bytes,
                    "computeMajor": device.compute_major,
                    "computeMinor": device.compute_minor,
                    "numSms": device.multiprocessors,
                })
            });
            let devices = json!(devices.collect::<Vec<_>>());
            writeln!(self.out, "\"deviceProperties\": {devices},")?;
        }
        let mut sentences = vec![remarks::headline(profile, &events.total)];
        sentences.extend(remarks::remarks(profile, &events.total));
        writeln!(self.out, "\"remarks\": {},", json!(sentences.join(". ")))?;
        writeln!(self.out, "\"displayTimeUnit\": \"ms\",")?;
        writeln!(self.out, "\"baseTimeNanoseconds\": {},", self.base_ns)?;
        write!(self.out, "\"traceEvents\": [")
    }

    fn track(&mut self, track: &Track, pid: u32, tids: &mut Numbering) -> io::Result<()> {
        // Kineto has ranges on the stream's own row, but they nest there only if no kernels overlap.
        let shares_row = track.lanes.len() == 1;
        if !shares_row && !track.projected.is_empty() {
            let row = self.row(pid, tids.claim_spare(), &track.projection_name())?;
            self.slices(row, &track.projected)?;
        }
        for (lane, slices) in track.lanes.iter().enumerate() {
            let tid = match (lane, track.place) {
                (0, Place::Thread(id) | Place::Stream { stream: id, .. }) => tids.claim(id),
                _ => tids.claim_spare(),
            };
            let row = self.row(pid, tid, &track.lane_name(lane))?;
            if shares_row {
                self.slices(row, &track.projected)?;
            }
            self.slices(row, slices)?;
        }
        Ok(())
    }

    fn row(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<Row> {
        let row = Row { pid, tid };
        self.metadata(row, "thread_name", json!({ "name": name }))?;
        Ok(row)
    }

    fn metadata(&mut self, row: Row, name: &str, args: serde_json::Value) -> io::Result<()> {
        self.begin_event("M", row, self.base_ns)?;
        write!(self.out, "\"name\":\"{name}\",\"args\":{args}}}")
    }

    fn slices(&mut self, row: Row, slices: &[Slice]) -> io::Result<()> {
        slices.iter().try_for_each(|&slice| self.slice(row, slice))
    }

    fn slice(&mut self, row: Row, Slice { time, item }: Slice) -> io::Result<()> {
        let timeline = self.timeline;
        if timeline.is_mark(item) {
            self.begin_event("i", row, time.start_ns)?;
            write!(self.out, "\"s\":\"t\",")?;
        } else {
            self.begin_event("X", row, time.start_ns)?;
            write!(self.out, "\"dur\":{},", Micros(time.duration_ns))?;
        }
        write!(
            self.out,
            "\"cat\":\"{}\",\"name\":",
            timeline.category(item)
        )?;
        serde_json::to_writer(&mut self.out, &name(timeline, item))?;
        write!(self.out, ",\"args\":")?;
        let mut serializer = serde_json::Serializer::new(&mut self.out);
        serde::Serializer::collect_map(&mut serializer, timeline.args(item))?;
        write!(self.out, "}}")?;

        match item {
            Item::Call(call) => {
                let mut targets = timeline.arrows_from(call);
                targets.try_for_each(|to| self.arrow("s", row, time.start_ns, to))
            }
            Item::Operation(to) if timeline.events.arrow_to(to).is_some() => {
                self.arrow("f", row, time.start_ns, to)
            }
            _ => Ok(()),
        }
    }

    /// One end of the arrow to `operation`.
    fn arrow(&mut self, phase: &str, row: Row, time_ns: u64, operation: usize) -> io::Result<()> {
        self.begin_event(phase, row, time_ns)?;
        let rest = r#""cat":"ac2g","name":"ac2g","bp":"e""#;
        write!(self.out, "\"id\":{},{rest}}}", operation + 1)
    }

    fn begin_event(&mut self, phase: &str, Row { pid, tid }: Row, time_ns: u64) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",");
        let time = Micros(time_ns - self.base_ns);
        write!(
            self.out,
            "{separator}\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},\"ts\":{time},"
        )
    }
}

/// Tools know a copy or a memset by Kineto's name for it.
fn name(timeline: &Timeline, item: Item) -> Cow<'_, str> {
    let Item::Operation(operation) = item else {
        return timeline.name(item);
    };
    let shape = timeline.events.operations[operation].shape;
    match timeline.profile.catalog.shape(shape) {
        Shape::Copy(copy) => copy_name(copy).into(),
        Shape::Memset(memset) => format!("Memset ({})", memory_name(memset.memory)).into(),
        _ => timeline.name(item),
    }
}

fn copy_name(copy: MemoryCopy) -> String {
    let kinds = &MemoryCopy::ABBREVIATIONS;
    format!(
        "Memcpy {} ({} -> {})",
        kinds.get(copy.kind as usize).unwrap_or(&kinds[0]),
        memory_name(copy.source_memory),
        memory_name(copy.destination_memory)
    )
}

fn memory_name(memory: u32) -> &'static str {
    MEMORY_KINDS[memory_from_cupti(memory) as usize]
}
