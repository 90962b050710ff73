//! Everything that is known of a launch's owner, as one small integer.

use warplight_stacks::StackId;

use super::paths::PathId;
use super::{Interner, hash_of};

const CAPACITY: u32 = 1 << 18;

pub static TABLE: Interner<(ContextId, Context)> = Interner::new(CAPACITY);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContextId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Context {
    pub path: PathId,
    /// The start/end range in force, as a path of one step.
    pub span: PathId,
    pub stack: Option<StackId>,
    pub origin: Origin,
}

/// Where a context's path came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Origin {
    Own,
    /// It begins with the ranges of the thread that waits in `backward()`.
    Inherited,
    #[default]
    Unknown,
}

impl ContextId {
    pub const BITS: u32 = CAPACITY.ilog2() + 1;
    pub const UNATTRIBUTED: Self = Self(0);

    pub fn context(self) -> Context {
        TABLE
            .by_id(self.0)
            .map(|&(_, context)| context)
            .unwrap_or_default()
    }
}

impl Context {
    #[inline]
    pub fn id(self) -> ContextId {
        // Stacks and spans multiply the entries. Doing without new ones leaves room for new ranges.
        let find = |context| TABLE.find(hash_of(context), |entry| entry.1 == context);
        let entry = find(self).or_else(|| {
            let mut kept = self;
            if TABLE.is_half_full() {
                (kept.stack, kept.span) = (None, self.span.as_pattern().unwrap_or(PathId::ROOT));
            }
            if kept != self {
                crate::anomaly::TABLE_FULL.count();
            }
            TABLE.intern(
                hash_of(kept),
                |entry| entry.1 == kept,
                |id| (ContextId(id), kept),
            )
        });
        entry.map_or(ContextId::UNATTRIBUTED, |entry| entry.0)
    }
}
