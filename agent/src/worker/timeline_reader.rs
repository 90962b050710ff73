//! Reads the threads' queues, and pairs each range's opening with its close.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use warplight_proto::v1::RangeKind;

use super::frame_builder::{FinishedRange, FrameBuilder};
use crate::nvtx::MAX_OPEN_SPANS;
use crate::session::Session;
use crate::thread::MAX_DEPTH;
use crate::timeline::{Consumer, Event, Opening};
use crate::{anomaly, os};

#[derive(Default)]
pub struct TimelineReader {
    /// By slot.
    threads: Vec<ThreadReader>,
    spans: BTreeMap<u64, OpenRange>,
    /// Ends whose start was not yet seen, as it was in a queue that had been read already.
    early_ends: Vec<(u64, Ending)>,
    launches: LaunchCounts,
}

/// Eager launches, then graph launches.
#[derive(Default)]
pub struct LaunchCounts {
    pub total: [u64; 2],
    /// The most by any one thread.
    pub busiest: [u64; 2],
}

#[derive(Default)]
struct ThreadReader {
    queue: Consumer,
    pushed: Vec<OpenRange>,
    launches_seen: [u64; 2],
    launches_unreported: [u64; 2],
}

struct OpenRange {
    opening: Opening,
    thread: u32,
    extras: Vec<u8>,
}

struct Ending {
    time_ns: u64,
    thread: u32,
    extras: Vec<u8>,
}

impl TimelineReader {
    pub fn drain(&mut self, session: &Session, frames: &mut FrameBuilder) {
        let mut clock = session.clock.lock();
        clock.refresh();
        let waiting_ends = std::mem::take(&mut self.early_ends);
        let dropped = || session.dropped_events.fetch_add(1, Relaxed);
        for (index, slot) in session.slots.iter() {
            if self.threads.len() <= index {
                self.threads.resize_with(index + 1, ThreadReader::default);
            }
            let Some(reader) = self.threads.get_mut(index) else {
                continue;
            };
            // Read first: whatever the thread did before it exited is then in the queue.
            let exit_ns = slot.exit_ns();
            let thread = slot.thread_id();
            reader.queue.drain(
                &session.chunks,
                &slot.queue,
                |words, extras| match Event::unpack(words, &mut clock) {
                    Some(Event::Call(call)) => frames.add_call(&call, thread),
                    Some(Event::Open(opening)) => {
                        let range = OpenRange {
                            opening,
                            thread,
                            extras: extras.to_vec(),
                        };
                        // A close that was dropped leaves its range here, until it is crowded out.
                        match opening.kind {
                            RangeKind::PushPop => {
                                if reader.pushed.len() >= 2 * MAX_DEPTH {
                                    reader.pushed.remove(MAX_DEPTH);
                                }
                                reader.pushed.push(range);
                            }
                            RangeKind::StartEnd => {
                                if self.spans.len() >= MAX_OPEN_SPANS {
                                    self.spans.pop_first().map(|_| dropped());
                                }
                                self.spans.insert(opening.key, range);
                            }
                            _ => range.finish(frames, opening.time, thread, &[]),
                        }
                    }
                    Some(Event::Close {
                        kind: RangeKind::PushPop,
                        key,
                        time: time_ns,
                    }) => {
                        if let Some(position) = reader
                            .pushed
                            .iter()
                            .rposition(|range| range.opening.key == key)
                        {
                            reader
                                .pushed
                                .remove(position)
                                .finish(frames, time_ns, thread, extras);
                        }
                    }
                    Some(Event::Close {
                        key, time: time_ns, ..
                    }) => match self.spans.remove(&key) {
                        Some(range) => range.finish(frames, time_ns, thread, extras),
                        None => self.early_ends.push((
                            key,
                            Ending {
                                time_ns,
                                thread,
                                extras: extras.to_vec(),
                            },
                        )),
                    },
                    None => {}
                },
            );
            reader.note_launches(slot.launches());
            if let Some(exit_ns) = exit_ns {
                let mut reader = std::mem::take(reader);
                reader.report_launches(&mut self.launches);
                reader
                    .pushed
                    .into_iter()
                    .for_each(|range| range.abandon(frames, exit_ns));
                reader.queue.close(&session.chunks);
                session.slots.release(slot);
            }
        }
        self.match_ends(waiting_ends, frames);
    }

    /// The launches since the last call.
    pub fn take_launch_counts(&mut self) -> LaunchCounts {
        self.threads
            .iter_mut()
            .for_each(|reader| reader.report_launches(&mut self.launches));
        std::mem::take(&mut self.launches)
    }

    /// At exit, writes the ranges that are still open.
    pub fn close_all(mut self, frames: &mut FrameBuilder) {
        let ends = std::mem::take(&mut self.early_ends);
        self.match_ends(ends, frames);
        let now_ns = os::now_ns();
        let pushed = self.threads.into_iter().flat_map(|reader| reader.pushed);
        for range in pushed.chain(self.spans.into_values()) {
            anomaly::UNCLOSED_RANGE.count();
            range.abandon(frames, now_ns);
        }
    }

    fn match_ends(&mut self, ends: Vec<(u64, Ending)>, frames: &mut FrameBuilder) {
        for (key, end) in ends {
            if let Some(range) = self.spans.remove(&key) {
                range.finish(frames, end.time_ns, end.thread, &end.extras);
            }
        }
    }
}

impl ThreadReader {
    fn note_launches(&mut self, counts: [u64; 2]) {
        for ((unreported, seen), count) in self
            .launches_unreported
            .iter_mut()
            .zip(self.launches_seen)
            .zip(counts)
        {
            *unreported += count.saturating_sub(seen);
        }
        self.launches_seen = counts;
    }

    fn report_launches(&mut self, counts: &mut LaunchCounts) {
        let own = std::mem::take(&mut self.launches_unreported);
        for ((total, busiest), own) in counts.total.iter_mut().zip(&mut counts.busiest).zip(own) {
            *total += own;
            *busiest = own.max(*busiest);
        }
    }
}

impl OpenRange {
    fn finish(
        self,
        frames: &mut FrameBuilder,
        end_ns: u64,
        end_thread: u32,
        closing_extras: &[u8],
    ) {
        self.write(frames, end_ns, Some(end_thread), closing_extras);
    }

    fn abandon(self, frames: &mut FrameBuilder, end_ns: u64) {
        self.write(frames, end_ns, None, &[]);
    }

    fn write(
        self,
        frames: &mut FrameBuilder,
        end_ns: u64,
        closed_by: Option<u32>,
        closing_extras: &[u8],
    ) {
        let Self {
            opening,
            thread,
            extras,
        } = self;
        frames.add_range(&FinishedRange {
            opening,
            thread,
            end_ns,
            closed_by,
            extras: [&extras, closing_extras],
        });
    }
}
