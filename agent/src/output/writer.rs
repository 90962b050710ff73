//! The thread that writes to one destination.
//!
//! A frame means nothing without the earlier frames of its segment. So after one is lost, the rest
//! of that segment is dropped too, and the worker is asked to start another.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use warplight_proto::encode_frame;
use warplight_proto::v1::{Frame, Losses};

use crate::os::{self, Lock};

const MAX_QUEUED_BYTES: usize = 8 << 20;
const MAX_QUEUED_FRAMES: usize = 1024;
/// A destination that takes longer than this to open is assumed to work. The whole wait is spent
/// when we start within a library's constructor, as no thread can begin until that returns.
const MAX_OPEN_WAIT: Duration = Duration::from_millis(250);
const IDLE_CHECK_PERIOD: Duration = Duration::from_secs(1);

pub trait Destination: Send + 'static {
    /// `description` is a frame that names the process. A failure rules the destination out for good.
    fn open(&mut self, description: &[u8]) -> io::Result<()>;

    /// Only a frame that starts a segment can start a stream.
    fn write(&mut self, frame: &[u8], starts_segment: bool) -> io::Result<()>;

    fn wants_new_segment(&self) -> bool {
        false
    }

    /// One line with the cause and the remedy.
    fn explain(&self, error: &io::Error) -> String;
}

pub struct Packet {
    pub bytes: Vec<u8>,
    pub segment: u64,
    pub starts_segment: bool,
    pub worth: Loss,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub struct Loss {
    pub operations: u64,
    pub events: u64,
}

pub struct Writer {
    queue: Option<Sender<Arc<Packet>>>,
    /// Disconnects when the thread ends.
    alive: Receiver<Result<(), String>>,
    shared: Arc<Shared>,
    overflowed: bool,
    pub sent_bytes: u64,
}

#[derive(Default)]
struct Shared {
    queued_bytes: AtomicUsize,
    wants_new_segment: AtomicBool,
    lost: Lock<Loss>,
    problem: Lock<Option<String>>,
}

impl Writer {
    pub fn start(mut destination: impl Destination, description: Vec<u8>) -> Result<Self, String> {
        let (queue, packets) = channel::bounded(MAX_QUEUED_FRAMES);
        let (opened, alive) = channel::bounded(1);
        let shared = Arc::new(Shared::default());
        let theirs = Arc::clone(&shared);
        os::spawn("warplight-write", move || {
            os::leave_shared_descriptors();
            let outcome = destination
                .open(&description)
                .map_err(|error| destination.explain(&error));
            // Nobody may be waiting any more.
            let _ = opened.send(outcome);
            write_all(destination, &packets, &theirs);
        })?;
        alive.recv_timeout(MAX_OPEN_WAIT).unwrap_or(Ok(()))?;
        Ok(Self {
            queue: Some(queue),
            alive,
            shared,
            overflowed: false,
            sent_bytes: 0,
        })
    }

    pub fn send(&mut self, packet: &Arc<Packet>) {
        self.sent_bytes += packet.bytes.len() as u64;
        let shared = &self.shared;
        let has_room = shared.queued_bytes.fetch_add(packet.bytes.len(), SeqCst) < MAX_QUEUED_BYTES;
        let acceptable = has_room && (packet.starts_segment || !self.overflowed);
        self.overflowed = !(acceptable
            && self
                .queue
                .as_ref()
                .is_some_and(|it| it.try_send(Arc::clone(packet)).is_ok()));
        if self.overflowed {
            shared.queued_bytes.fetch_sub(packet.bytes.len(), SeqCst);
            shared.lose(packet.worth);
        }
    }

    pub fn has_room_to_spare(&self) -> bool {
        self.shared.queued_bytes.load(SeqCst) < MAX_QUEUED_BYTES / 4
    }

    pub fn wants_new_segment(&self) -> bool {
        self.overflowed || self.shared.wants_new_segment.swap(false, SeqCst)
    }

    pub fn take_problem(&self) -> Option<String> {
        self.shared.problem.lock().take()
    }

    pub fn close(&mut self) {
        self.queue = None;
    }

    /// Returns whether all that was queued has been dealt with.
    pub fn wait_until_closed(&self, deadline: Instant) -> bool {
        loop {
            if let Err(reason) = self.alive.recv_deadline(deadline) {
                return reason == RecvTimeoutError::Disconnected;
            }
        }
    }
}

impl Shared {
    fn lose(&self, loss: Loss) {
        let mut lost = self.lost.lock();
        lost.operations += loss.operations;
        lost.events += loss.events;
    }
}

fn write_all(mut destination: impl Destination, packets: &Receiver<Arc<Packet>>, shared: &Shared) {
    let (mut broken, mut has_complained, mut segment) = (false, false, 0);
    loop {
        let packet = match packets.recv_timeout(IDLE_CHECK_PERIOD) {
            Ok(packet) => packet,
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                let wanted = destination.wants_new_segment();
                shared.wants_new_segment.fetch_or(wanted, SeqCst);
                continue;
            }
        };
        segment = packet.segment;
        if broken && !packet.starts_segment {
            shared.lose(packet.worth);
        } else {
            let written = destination
                .write(&packet.bytes, packet.starts_segment)
                .inspect_err(|_| shared.lose(packet.worth));
            let outcome = written.and_then(|()| write_losses(&mut destination, segment, shared));
            broken = outcome.is_err();
            if let Some(error) = outcome
                .err()
                .filter(|_| !std::mem::replace(&mut has_complained, true))
            {
                *shared.problem.lock() = Some(destination.explain(&error));
            }
        }
        shared
            .wants_new_segment
            .store(broken || destination.wants_new_segment(), SeqCst);
        shared.queued_bytes.fetch_sub(packet.bytes.len(), SeqCst);
    }
    // The last frames may have been lost, and their count needs little room.
    let _ = write_losses(&mut destination, segment, shared);
}

fn write_losses(
    destination: &mut impl Destination,
    segment: u64,
    shared: &Shared,
) -> io::Result<()> {
    let lost = std::mem::take(&mut *shared.lost.lock());
    if lost == Loss::default() {
        return Ok(());
    }
    let losses = Losses {
        dropped: lost.operations,
        dropped_events: lost.events,
        ..Losses::default()
    };
    let frame = Frame {
        segment,
        time_ns: os::now_ns(),
        losses: Some(losses),
        ..Frame::default()
    };
    destination
        .write(&encode_frame(&frame), false)
        .inspect_err(|_| shared.lose(lost))
}
