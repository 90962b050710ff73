//! The one thread that flushes CUPTI, joins its records to their launches, and builds frames.

mod frame_builder;
mod handle;
mod health;
mod identity;
mod join;
mod labels;
mod pc_writer;
mod segment;
mod steering;
mod timeline_reader;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cupti_sys::Flush;

pub use handle::WorkerHandle;

use crate::cuda::{self, Cuda};
use crate::output::Outputs;
use crate::session::Session;
use crate::{anomaly, guest, log, os, pc};
use frame_builder::FrameBuilder;
use join::Joiner;
use pc_writer::PcWriter;
use steering::Steering;
use timeline_reader::TimelineReader;

const TICK: Duration = Duration::from_millis(100);
/// While a window waits to close, we look again after this long, and then ever less often.
const FIRST_PAUSE_RETRY: Duration = Duration::from_micros(200);
const FRAME_PERIOD: Duration = Duration::from_millis(400);
const TRIM_PERIOD: Duration = Duration::from_secs(2);

struct Worker {
    session: &'static Session,
    frames: FrameBuilder,
    timeline: TimelineReader,
    joiner: Joiner,
    steering: Steering,
    pc: PcWriter,
    last_frame: Instant,
    last_flush: Instant,
    last_trim: Instant,
    /// The buffer that CUPTI has held the longest, and since when it has been that.
    oldest_buffer: Option<(u64, Instant)>,
}

fn run(session: &'static Session, outputs: Outputs, identity: identity::Identity) {
    let mut worker = Worker {
        session,
        frames: FrameBuilder::new(session, outputs, identity),
        timeline: TimelineReader::default(),
        joiner: Joiner::new(&session.settings),
        steering: Steering::new(),
        pc: PcWriter::new(&session.settings),
        last_frame: Instant::now(),
        last_flush: Instant::now(),
        last_trim: Instant::now(),
        oldest_buffer: None,
    };
    let mut pause_retry = FIRST_PAUSE_RETRY;
    worker.frames.send();
    while !session.worker.is_finishing() && Session::current().is_some() {
        if worker
            .cuda()
            .is_some_and(|cuda| cuda.subscription.is_pause_wanted())
        {
            std::thread::park_timeout(pause_retry);
            pause_retry = pause_retry.mul_f32(1.25).min(TICK);
        } else {
            std::thread::park_timeout(TICK.saturating_sub(worker.last_flush.elapsed()));
            pause_retry = FIRST_PAUSE_RETRY;
        }
        worker.turn();
        // Once CUDA has started, its own threads outlive the program's too.
        if !cuda::has_started() && os::process::has_only_our_threads() {
            break;
        }
    }
    worker.finish();
}

impl Worker {
    /// `None` while we may not call CUPTI.
    fn cuda(&self) -> Option<&'static Cuda> {
        let is_ours = |it: &&Cuda| !it.subscription.is_broken() && !it.subscription.is_lent();
        cuda::get()
            .filter(|_| self.session.worker.has_cuda())
            .filter(is_ours)
    }

    fn turn(&mut self) {
        guest::collect_leftovers();
        let cuda = self.cuda();
        if let Some(Cuda {
            subscription,
            buffers,
            ..
        }) = cuda.filter(|it| it.subscription.is_pause_wanted())
        {
            // An eager window closes without a flush, which would only delay it.
            if !subscription.awaits_graph_records() {
                pc::outside_switches(|| subscription.try_pause(buffers));
                if self.last_flush.elapsed() < TICK {
                    return;
                }
            }
        }
        let flush = cuda.map_or(Flush::Finished, |cuda| self.choose_flush(cuda));
        self.collect(flush);
        if let Some(cuda) = cuda {
            self.steering.steer(
                cuda,
                &mut self.joiner,
                &mut self.timeline,
                self.last_flush,
                self.frames.has_output(),
            );
        }
        self.pc.write(&mut self.frames);
        if self.last_frame.elapsed() >= FRAME_PERIOD {
            self.last_frame = Instant::now();
            self.frames.send();
        }
        if self.last_trim.elapsed() >= TRIM_PERIOD {
            self.last_trim = Instant::now();
            self.session.chunks.trim();
            if let Some(cuda) = cuda::get() {
                cuda.buffers.trim();
                cuda.graphs.lock().sweep(&cuda.buffers);
            }
        }
    }

    fn collect(&mut self, flush: Flush) {
        self.last_flush = Instant::now();
        if let Some(Cuda {
            subscription,
            buffers,
            ..
        }) = self.cuda()
        {
            pc::outside_switches(|| {
                subscription.flush_and_try_pause(flush, buffers);
                let dropped = subscription.cupti.take_dropped_records().unwrap_or(0);
                let total = &self.session.dropped_operations;
                total.fetch_add(dropped as u64, Relaxed);
            });
        }
        self.drain();
    }

    fn drain(&mut self) {
        // Calls go first, so that a reader meets a launch before its work.
        self.timeline.drain(self.session, &mut self.frames);
        if let Some(cuda) = cuda::get() {
            self.joiner.drain(self.session, cuda, &mut self.frames);
        }
    }

    /// A forced flush costs unfinished work its times, so it is kept for a kernel that never ends.
    fn choose_flush(&mut self, cuda: &Cuda) -> Flush {
        let oldest = cuda.buffers.oldest_held();
        if oldest != self.oldest_buffer.map(|(serial, _)| serial) {
            self.oldest_buffer = oldest.map(|serial| (serial, Instant::now()));
        }
        let limit = self.session.settings.stall_limit;
        if self
            .oldest_buffer
            .take_if(|(_, since)| since.elapsed() > limit)
            .is_none()
        {
            return Flush::Finished;
        }
        anomaly::FORCED_FLUSH.count();
        log::notice(format!(
            "GPU work was unfinished after {limit:?}, so it is counted without a time; WARPLIGHT_STALL_SECONDS sets how long to wait"
        ));
        Flush::Forced
    }

    fn finish(mut self) {
        // After a panic, or without a launch, CUPTI is best left alone.
        if Session::current().is_some() {
            // What we have goes out first, in case the flush never returns.
            self.drain();
            self.frames.send();
            self.collect(Flush::Forced);
            self.pc.finish(&mut self.frames);
        }
        if let Some(cuda) = self.cuda().filter(|it| it.subscription.may_pause()) {
            log::info(&format!(
                "tracing paused {} times, {} of them on a launching thread",
                cuda.subscription.pauses(),
                cuda.subscription.pauses_in_launches()
            ));
        }
        self.timeline.close_all(&mut self.frames);
        self.frames.finish();
        self.session.worker.announce_finished();
    }
}
