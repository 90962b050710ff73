//! The one model of a profile, whatever file it came from.
//!
//! A profile is never held whole. A reader hands small events to a [`Sink`], in no order, and the
//! events refer by id to a [`Catalog`] that grows as they arrive. What is known only at the end
//! comes back as a [`Profile`].
//!
//! Two kinds of name settle late: a native frame's symbol, and whether a range's name is grouped.
//! So keep ids while events arrive, and ask for names afterwards. Two ids can then turn out to have
//! one name. A consumer that needs final names during its pass uses [`crate::read::read_again`].

mod catalog;
mod demangle;
mod event;
mod grouping;
mod ids;
mod pc;
mod process;
mod profile;
mod shape;
mod sink;

pub use catalog::{Catalog, Location, MAX_PATH_DEPTH, UNKNOWN};
pub use demangle::{demangle, demangle_without_return_types};
pub use event::{
    Call, Context, Interval, Operation, PayloadField, PayloadValue, Queue, Range, Sampling,
};
pub use grouping::pattern_of;
pub use ids::{LocationId, PathId, ProcessId, ShapeId, StackId, TextId};
pub use pc::{Cubins, PcRow, PcSamples};
pub use process::{ObjectKey, Process};
pub use profile::{Losses, Notice, Profile};
pub use shape::{Kernel, MemoryCopy, Memset, Shape};
pub use sink::{Sink, Wants};
pub use warplight_proto::v1::{ApiKind, Device, Mode, ObjectKind, PcSampling, RangeKind};
