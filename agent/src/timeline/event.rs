//! Timeline events, and their form in a queue: four words.

use warplight_proto::v1::RangeKind;

use crate::os::{Converter, Stamp};
use crate::tables::contexts::ContextId;
use crate::tables::domains::DomainId;

/// Times are stamps in the queue, and nanoseconds once they are out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<Time = u64> {
    Call(Call<Time>),
    Open(Opening<Time>),
    /// `key` is that of the opening: this thread's own for a pop, anyone's for an end.
    Close {
        kind: RangeKind,
        key: u64,
        time: Time,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call<Time = u64> {
    pub api: u16,
    pub result: u16,
    pub captured: bool,
    pub correlation: u32,
    pub context: ContextId,
    pub start: Time,
    pub end: Time,
}

/// A push, a start or a mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opening<Time = u64> {
    pub kind: RangeKind,
    pub key: u64,
    pub name: u32,
    pub domain: DomainId,
    pub time: Time,
}

const CALL: u64 = 0;
const OPEN: u64 = 1;
const CLOSE: u64 = 2;

impl Event<Stamp> {
    /// The top 16 bits of the first word are left for the queue.
    #[inline]
    pub fn pack(self) -> [u64; 4] {
        let head = |tag: u64, small: u64, low: u16, high: u16| {
            tag | small << 8 | u64::from(low) << 16 | u64::from(high) << 32
        };
        match self {
            Self::Call(call) => [
                head(CALL, call.captured.into(), call.api, call.result),
                u64::from(call.correlation) | u64::from(call.context.0) << 32,
                call.start.0,
                call.end.0,
            ],
            Self::Open(it) => [
                head(OPEN, it.kind as u64, it.domain.0, 0),
                it.key,
                it.time.0,
                it.name.into(),
            ],
            Self::Close { kind, key, time } => [head(CLOSE, kind as u64, 0, 0), key, time.0, 0],
        }
    }
}

impl Event {
    pub fn unpack([head, first, stamp, last]: [u64; 4], clock: &mut Converter) -> Option<Self> {
        let time = clock.ns(Stamp(stamp));
        let (small, low, high) = ((head >> 8) as u8, (head >> 16) as u16, (head >> 32) as u16);
        let kind = || RangeKind::try_from(i32::from(small)).ok();
        match head & 0xFF {
            CALL => Some(Self::Call(Call {
                api: low,
                result: high,
                captured: small != 0,
                correlation: first as u32,
                context: ContextId((first >> 32) as u32),
                start: time,
                end: clock.ns(Stamp(last)),
            })),
            OPEN => Some(Self::Open(Opening {
                kind: kind()?,
                key: first,
                name: last as u32,
                domain: DomainId(low),
                time,
            })),
            CLOSE => Some(Self::Close {
                kind: kind()?,
                key: first,
                time,
            }),
            _ => None,
        }
    }
}
