//! Where frames go: a file, a collector, or both.
//!
//! Each destination has a thread that only writes, behind a bounded queue. One that stalls or fails
//! loses frames, and is told how many operations they held; nothing else waits for it.

mod file;
mod socket;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use warplight_proto::encode_frame;
use warplight_proto::v1::{Frame, Process};

use crate::settings::Settings;
use crate::{log, os};
use file::FileDestination;
use socket::SocketDestination;
use writer::{Loss, Packet, Writer};

pub const FIRST_SEGMENT: u64 = 1;
const MAX_CLOSE_WAIT: Duration = Duration::from_secs(2);

pub struct Outputs(Vec<Writer>);

impl Outputs {
    /// A destination that cannot be used is reported and left out.
    pub fn open(settings: &Settings, file_stem: &str, process: Process) -> Self {
        // Written before the program goes on, so that even an instant kill leaves a recording.
        let description = encode_frame(&Frame {
            segment: FIRST_SEGMENT,
            time_ns: os::now_ns(),
            process: Some(process),
            ..Frame::default()
        });
        let file = settings.output.clone().map(|directory| {
            let file = FileDestination::new(directory, file_stem.into(), settings.max_output_bytes);
            Writer::start(file, description.clone())
        });
        let socket = settings.collector.clone();
        let socket = socket.map(|path| Writer::start(SocketDestination::new(path), description));
        Self(
            file.into_iter()
                .chain(socket)
                .filter_map(|writer| writer.map_err(log::problem).ok())
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the frame's size.
    pub fn send(&mut self, frame: &Frame, starts_segment: bool) -> usize {
        let packet = Arc::new(Packet {
            bytes: encode_frame(frame),
            segment: frame.segment,
            starts_segment,
            worth: worth_of(frame),
        });
        self.0.iter_mut().for_each(|writer| writer.send(&packet));
        packet.bytes.len()
    }

    /// How much has been handed to a destination, whether or not it took it.
    pub fn sent_bytes(&self) -> u64 {
        self.0.first().map_or(0, |writer| writer.sent_bytes)
    }

    /// Whether every destination has room for a frame that can wait, besides those that cannot.
    pub fn have_room_to_spare(&self) -> bool {
        self.0.iter().all(Writer::has_room_to_spare)
    }

    /// The same for the file, or for the collector if there is no file.
    pub fn first_has_room_to_spare(&self) -> bool {
        self.0.first().is_none_or(Writer::has_room_to_spare)
    }

    /// Whether a destination cannot go on without fresh tables.
    pub fn want_new_segment(&self) -> bool {
        self.0.iter().any(Writer::wants_new_segment)
    }

    /// The writers have no standard error of their own.
    pub fn report_problems(&self) {
        self.0
            .iter()
            .filter_map(Writer::take_problem)
            .for_each(log::problem);
    }

    /// Waits a bounded time for what is queued to be written.
    pub fn close(mut self) {
        self.0.iter_mut().for_each(Writer::close);
        let deadline = Instant::now() + MAX_CLOSE_WAIT;
        if !self.0.iter().all(|it| it.wait_until_closed(deadline)) {
            log::problem(format!(
                "the disk or the collector did not take the end of the profile within {MAX_CLOSE_WAIT:?}, so that is lost"
            ));
        }
        self.report_problems();
    }
}

/// What is lost if the frame is.
fn worth_of(frame: &Frame) -> Loss {
    let operations = frame
        .operations
        .as_ref()
        .map_or(0, |it| match it.weight.as_slice() {
            [] => it.shape.len() as u64,
            weights => weights.iter().copied().map(u64::from).sum(),
        });
    let calls = frame.calls.as_ref().map_or(0, |it| it.api.len());
    let ranges = frame.ranges.as_ref().map_or(0, |it| it.label.len());
    let (dropped, dropped_events) = frame
        .losses
        .as_ref()
        .map_or((0, 0), |it| (it.dropped, it.dropped_events));
    Loss {
        operations: operations + dropped,
        events: (calls + ranges) as u64 + dropped_events,
    }
}
