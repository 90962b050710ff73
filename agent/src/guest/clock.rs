//! Converts CUPTI's times to the clock that a guest asked for, such as Kineto's cycle counter.

use cupti_sys::Cupti;
use cupti_sys::record::time_offsets;

use crate::os;

pub type Clock = unsafe extern "C" fn() -> u64;

/// A reading is the tightest of this many, since a thread can be preempted within one.
const READINGS: usize = 5;

#[derive(Clone, Copy)]
pub struct GuestClock {
    clock: Clock,
    first: Reading,
}

#[derive(Clone, Copy)]
struct Reading {
    ours: u64,
    theirs: u64,
}

impl GuestClock {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            first: read(clock),
        }
    }

    /// The guest's time now.
    pub fn now(self) -> u64 {
        read(self.clock).theirs
    }

    /// Interpolates between the registration and now, as CUPTI itself would.
    ///
    /// # Safety
    /// `buffer` is the valid part of a buffer that `cupti` completed.
    pub unsafe fn convert(self, cupti: &Cupti, buffer: &mut [u8]) {
        let (first, last) = (self.first, read(self.clock));
        let since = |later: u64, earlier: u64| later.wrapping_sub(earlier) as i64 as f64;
        let slope = since(last.theirs, first.theirs) / since(last.ours, first.ours);
        // SAFETY: as the caller promised.
        let records = unsafe { cupti.records(buffer) };
        let places: Vec<usize> = records
            .filter_map(|record| {
                Some((
                    buffer.len() - record.len(),
                    u32::from_ne_bytes(*record.first_chunk()?),
                ))
            })
            .flat_map(|(start, kind)| time_offsets(kind).iter().map(move |offset| start + offset))
            .collect();
        for place in places {
            let Some(field) = buffer.get_mut(place..).and_then(<[u8]>::first_chunk_mut) else {
                continue;
            };
            let ours = u64::from_ne_bytes(*field);
            // Zero means unknown on any clock.
            if ours != 0 {
                *field = first
                    .theirs
                    .wrapping_add_signed((since(ours, first.ours) * slope) as i64)
                    .to_ne_bytes();
            }
        }
    }
}

fn read(clock: Clock) -> Reading {
    let once = || {
        let before = os::now_ns();
        // SAFETY: the guest registered it to be called at any time, on any thread.
        let theirs = unsafe { clock() };
        let width = os::now_ns().saturating_sub(before);
        (
            width,
            Reading {
                ours: before + width / 2,
                theirs,
            },
        )
    };
    (1..READINGS)
        .map(|_| once())
        .fold(
            once(),
            |best, next| if next.0 < best.0 { next } else { best },
        )
        .1
}
