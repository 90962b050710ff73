//! Puts PC samples into frames, and after them each cubin that they need.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use warplight_proto::v1::{CubinPiece, PcSamples};

use super::frame_builder::FrameBuilder;
use super::segment::Segment;
use crate::output::Outputs;
use crate::pc::{self, Cubin, Function, PcSampler, Tally};
use crate::settings::{Mode, Settings};
use crate::tables::contexts::ContextId;
use crate::tables::paths::PathId;
use crate::{log, os};

const PIECE_BYTES: usize = 512 << 10;
/// So that a large cubin does not keep the worker from its flushes.
const PIECES_IN_TURN: usize = 8;
/// A collector may have lost its copies with a connection or with its older files.
const COLLECTOR_RESEND_PERIOD: Duration = Duration::from_secs(3600);
/// A collector that has had no room for this long no longer keeps cubins from the file.
const MAX_COLLECTOR_WAIT: Duration = Duration::from_millis(500);
/// The longest that an exit waits for destinations to take cubins.
const MAX_FINISH_WAIT: Duration = Duration::from_secs(2);

pub struct PcWriter {
    settings: &'static Settings,
    round: Round,
    /// Each with how much of it is written.
    waiting: VecDeque<(Arc<Cubin>, usize)>,
    /// Since when some destination has had no room for them.
    full_since: Option<Instant>,
    has_complained: bool,
}

/// A stretch of the stream in which a cubin is written once.
struct Round {
    began: Instant,
    first_byte: u64,
    cubins: FxHashSet<u64>,
    cubin_bytes: usize,
}

impl Round {
    fn starting_at(first_byte: u64) -> Self {
        Self {
            began: Instant::now(),
            first_byte,
            cubins: FxHashSet::default(),
            cubin_bytes: 0,
        }
    }
}

impl PcWriter {
    pub fn new(settings: &'static Settings) -> Self {
        Self {
            settings,
            round: Round::starting_at(0),
            waiting: VecDeque::new(),
            full_since: None,
            has_complained: false,
        }
    }

    pub fn write(&mut self, frames: &mut FrameBuilder) {
        let Some(sampler) = pc::get() else { return };
        // Longer sums take less room, which matters more than a time filter's edge in a long run.
        let seconds = if self.settings.mode == Mode::Trace {
            1
        } else {
            5
        };
        self.write_samples(sampler, Duration::from_secs(seconds), frames);
        self.write_cubins(frames);
    }

    pub fn finish(&mut self, frames: &mut FrameBuilder) {
        let Some(sampler) = pc::get() else { return };
        sampler.finish();
        self.write_samples(sampler, Duration::ZERO, frames);
        let began = Instant::now();
        while !self.waiting.is_empty() && began.elapsed() < MAX_FINISH_WAIT {
            self.write_cubins(frames);
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn write_samples(&mut self, sampler: &PcSampler, age: Duration, frames: &mut FrameBuilder) {
        let Some(tally) = sampler.take_for_recording(age) else {
            return;
        };
        self.begin_round_if_due(frames.outputs().sent_bytes());
        let end_ns = os::now_ns();
        for function in tally.functions() {
            frames.add_pc_samples(|segment| describe(&tally, end_ns, function, segment));
            if let Some(cubin) = sampler.cubin(function.cubin) {
                self.queue(cubin);
            }
        }
    }

    /// The oldest files are deleted at the cap, so a round takes half of it.
    fn begin_round_if_due(&mut self, sent_bytes: u64) {
        let Round {
            began, first_byte, ..
        } = self.round;
        let cap = self.settings.max_output_bytes;
        let is_due = cap.is_some_and(|cap| sent_bytes - first_byte > cap / 2)
            || (self.settings.collector.is_some() && began.elapsed() > COLLECTOR_RESEND_PERIOD);
        if is_due && self.waiting.is_empty() {
            self.round = Round::starting_at(sent_bytes);
        }
    }

    fn queue(&mut self, cubin: Arc<Cubin>) {
        if self.round.cubins.contains(&cubin.crc) {
            return;
        }
        let in_memory = self.settings.pc.as_ref().map_or(0, |it| it.max_cubin_bytes);
        let on_disk = self.settings.max_output_bytes.unwrap_or(u64::MAX);
        let cap = in_memory.min(on_disk as usize) / 4;
        let bytes = self.round.cubin_bytes + cubin.image.len();
        if bytes > Cubin::share_of(cubin.has_lines, cap) {
            if cubin.has_lines && !std::mem::replace(&mut self.has_complained, true) {
                log::notice("not every cubin fits in the recording, so some PC samples lack source lines; raise WARPLIGHT_PC_CUBIN_MIB, and WARPLIGHT_MAX_MIB if it is lower".into());
            }
            return;
        }
        self.round.cubin_bytes = bytes;
        self.round.cubins.insert(cubin.crc);
        match cubin.has_lines {
            true => self.waiting.push_front((cubin, 0)),
            false => self.waiting.push_back((cubin, 0)),
        }
    }

    fn may_send(&mut self, outputs: &Outputs) -> bool {
        if outputs.have_room_to_spare() {
            self.full_since = None;
            return true;
        }
        let since = self.full_since.get_or_insert_with(Instant::now);
        since.elapsed() > MAX_COLLECTOR_WAIT && outputs.first_has_room_to_spare()
    }

    fn write_cubins(&mut self, frames: &mut FrameBuilder) {
        let mut budget = PIECES_IN_TURN * PIECE_BYTES;
        while budget > 0
            && self.may_send(frames.outputs())
            && let Some((cubin, written)) = self.waiting.front_mut()
        {
            let piece = cubin.image.chunks(PIECE_BYTES).nth(*written / PIECE_BYTES);
            let data = piece.unwrap_or_default().to_vec();
            let (crc, offset) = (cubin.crc, *written as u64);
            *written += data.len();
            budget = budget.saturating_sub(data.len());
            if *written == cubin.image.len() {
                self.waiting.pop_front();
            }
            frames.send_cubin_piece(CubinPiece { crc, offset, data });
        }
    }
}

fn describe(tally: &Tally, end_ns: u64, function: &Function, segment: &mut Segment) -> PcSamples {
    let gpu = &function.gpu;
    let launch = function.tag.map(ContextId);
    let mut samples = PcSamples {
        function: function.name.map_or(0, |it| segment.text(it.to_bytes())),
        cubin: function.cubin,
        context: launch.map_or(0, |it| segment.context(it, PathId::ROOT)),
        device: gpu.device,
        period_cycles: 1u64.checked_shl(gpu.period_exponent).unwrap_or(0),
        start_ns: tally.start_ns,
        duration_ns: end_ns.saturating_sub(tally.start_ns),
        ..PcSamples::default()
    };
    let mut rows: Vec<_> = function.samples.iter().collect();
    rows.sort_unstable();
    let mut last_offset = 0;
    for (&(offset, reason), &count) in rows {
        let delta = offset.wrapping_sub(std::mem::replace(&mut last_offset, offset));
        let reason = gpu.reason_name(reason).map_or(0, |name| segment.text(name));
        samples.offset_delta.push(delta as i64);
        samples.reason.push(reason);
        samples.count.push(count);
    }
    samples
}
