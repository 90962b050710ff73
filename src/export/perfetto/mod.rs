//! Perfetto's own trace format.

mod packets;
mod wire;

use std::io;

use super::timeline::{Item, Numbering, Place, Slice, Timeline, Track};
use super::{Output, Source};
use crate::error::Result;
use crate::model::StackId;
use packets::Packets;
use wire::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor, TrackEvent};

pub fn export(source: &Source, output: &Output) -> Result<()> {
    let timeline = Timeline::read(source)?;
    output.write(|out| {
        let mut writer = Writer {
            packets: Packets::new(out),
            timeline: &timeline,
            pids: Numbering::default(),
            tids: Numbering::default(),
            stack_texts: Default::default(),
        };
        // Perfetto keeps 0 for the kernel's idle task.
        writer.pids.claim(0);
        writer.tids.claim(0);
        let mut processes = timeline.tracks.chunk_by(|a, b| a.process == b.process);
        processes.try_for_each(|tracks| writer.process(tracks))
    })
}

struct Writer<'a> {
    packets: Packets<'a>,
    timeline: &'a Timeline,
    pids: Numbering,
    tids: Numbering,
    stack_texts: rustc_hash::FxHashMap<StackId, serde_json::Value>,
}

impl Writer<'_> {
    fn process(&mut self, tracks: &[Track]) -> io::Result<()> {
        let catalog = &self.timeline.profile.catalog;
        let id = tracks[0].process;
        let real_pid = catalog.process(id).pid;
        let pid = self.pids.claim(real_pid);
        let process = self.packets.track(TrackDescriptor {
            process: Some(ProcessDescriptor {
                pid,
                process_name: self.timeline.process_name(id),
            }),
            ..TrackDescriptor::default()
        })?;

        let mut gpu = None;
        for track in tracks {
            let parent = match (track.place, gpu) {
                (Place::Thread(_) | Place::Spans, _) => process,
                (Place::Stream { device, .. }, Some((number, group))) if number == device => group,
                (Place::Stream { device, .. }, _) => {
                    let group = self.packets.track(TrackDescriptor {
                        child_ordering: wire::ORDER_BY_RANK,
                        ..child(process, track.device_name(device, catalog))
                    })?;
                    gpu = Some((device, group));
                    group
                }
            };
            if !track.projected.is_empty() {
                self.track(child(parent, track.projection_name()), &track.projected)?;
            }
            for (lane, slices) in track.lanes.iter().enumerate() {
                let descriptor = match (lane, track.place) {
                    // The main thread is the one whose id is the process's.
                    (0, Place::Thread(id)) if id == real_pid => self.thread(pid, pid, track),
                    (0, Place::Thread(id)) => self.thread(pid, id, track),
                    _ => child(parent, track.lane_name(lane)),
                };
                self.track(descriptor, slices)?;
            }
        }
        Ok(())
    }

    fn thread(&mut self, pid: u32, tid: u32, track: &Track) -> TrackDescriptor {
        TrackDescriptor {
            thread: Some(ThreadDescriptor {
                pid,
                tid: self.tids.claim(tid),
                thread_name: track.name.clone(),
            }),
            ..TrackDescriptor::default()
        }
    }

    fn track(&mut self, descriptor: TrackDescriptor, slices: &[Slice]) -> io::Result<()> {
        let track_uuid = self.packets.track(descriptor)?;
        let end = TrackEvent {
            kind: wire::SLICE_END,
            track_uuid,
            ..TrackEvent::default()
        };
        let mut open_until = Vec::new();
        for &Slice { time, item } in slices {
            while let Some(end_ns) = open_until.pop_if(|end_ns| *end_ns <= time.start_ns) {
                self.packets.event(end_ns, end.clone())?;
            }
            let event = self.beginning(track_uuid, item);
            if event.kind == wire::SLICE_BEGIN {
                open_until.push(time.end_ns());
            }
            self.packets.event(time.start_ns, event)?;
        }
        let mut still_open = open_until.into_iter().rev();
        still_open.try_for_each(|end_ns| self.packets.event(end_ns, end.clone()))
    }

    fn beginning(&mut self, track_uuid: u64, item: Item) -> TrackEvent {
        let (timeline, packets) = (self.timeline, &mut self.packets);
        let args = timeline.args(item);
        let annotations = args.iter().map(|(key, it)| packets.annotation(key, it));
        let mut event = TrackEvent {
            debug_annotations: annotations.collect(),
            kind: match timeline.is_mark(item) {
                true => wire::INSTANT,
                false => wire::SLICE_BEGIN,
            },
            track_uuid,
            category_iids: vec![packets.categories.id(timeline.category(item))],
            name_iid: packets.names.id(&timeline.name(item)),
            ..TrackEvent::default()
        };
        let arrow_id = |operation: usize| operation as u64 + 1;
        match item {
            Item::Call(call) => event.flow_ids = timeline.arrows_from(call).map(arrow_id).collect(),
            Item::Operation(operation) => {
                let arrow = timeline.events.arrow_to(operation);
                event
                    .terminating_flow_ids
                    .extend(arrow.map(|_| arrow_id(operation)));
                let stack = timeline.events.operations[operation].context.stack;
                event.debug_annotations.extend(self.stack(stack));
            }
            Item::Range(_) | Item::Projected(..) => {}
        }
        event
    }

    /// Only this format has room for stacks, because it writes each text once.
    fn stack(&mut self, id: StackId) -> Option<wire::Annotation> {
        let catalog = &self.timeline.profile.catalog;
        (id != StackId::EMPTY).then(|| {
            let text = self.stack_texts.entry(id).or_insert_with(|| {
                let frames = catalog.stack(id).iter().map(|&it| catalog.frame_name(it));
                frames.collect::<Vec<_>>().join("\n").into()
            });
            self.packets.annotation("stack", text)
        })
    }
}

fn child(parent_uuid: u64, name: String) -> TrackDescriptor {
    TrackDescriptor {
        parent_uuid,
        name,
        ..TrackDescriptor::default()
    }
}
