//! Paths of nested ranges, as a tree in which each node is one integer.

use super::domains::DomainId;
use super::names::{self, Name};
use super::{Interner, hash_of};

const CAPACITY: u32 = 1 << 17;
/// When the table is half full, names with numbers fold as soon as they outnumber a model's layers.
const MEMBERS_BEFORE_EARLY_FOLD: u32 = 128;

pub static TABLE: Interner<Path> = Interner::new(CAPACITY);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct PathId(pub u32);

pub struct Path {
    id: PathId,
    parent: PathId,
    step: Step,
}

/// One range of a path.
#[derive(Clone, Copy)]
pub struct Step {
    pub domain: DomainId,
    pub name: &'static Name,
}

impl PathId {
    /// Outside all ranges.
    pub const ROOT: Self = Self(0);
    /// Stands for every path that found no room.
    const OTHER: Self = Self(CAPACITY + 1);

    #[inline]
    pub fn child(self, step: Step) -> Self {
        match TABLE.find(self.hash_with(step), |path| path.is(self, step)) {
            Some(path) => path.id,
            None => self.new_child(step),
        }
    }

    pub fn extended(self, steps: impl IntoIterator<Item = Step>) -> Self {
        steps.into_iter().fold(self, Self::child)
    }

    /// `self`, then the ranges of `inner`.
    pub fn join(self, inner: Self) -> Self {
        match inner.split_last() {
            Some((parent, step)) => self.join(parent).child(step),
            None => self,
        }
    }

    /// The same path with its last name grouped, if that is or can be.
    pub fn as_pattern(self) -> Option<Self> {
        let (parent, step) = self.split_last()?;
        let name = Some(step.name)
            .filter(|it| it.is_pattern)
            .or(step.name.pattern_with_more_than(1))?;
        Some(parent.child(Step { name, ..step }))
    }

    /// Outermost first.
    pub fn steps(self) -> Vec<Step> {
        let inwards = std::iter::successors(self.split_last(), |(parent, _)| parent.split_last());
        let mut steps: Vec<Step> = inwards.map(|(_, step)| step).collect();
        steps.reverse();
        steps
    }

    fn split_last(self) -> Option<(Self, Step)> {
        let other = (
            Self::ROOT,
            Step {
                domain: DomainId::DEFAULT,
                name: &names::OTHER,
            },
        );
        (self != Self::ROOT).then(|| TABLE.by_id(self.0).map_or(other, |it| (it.parent, it.step)))
    }

    #[cold]
    fn new_child(self, mut step: Step) -> Self {
        if TABLE.is_half_full() {
            step.name = step
                .name
                .pattern_with_more_than(MEMBERS_BEFORE_EARLY_FOLD)
                .unwrap_or(step.name);
        }
        let make = |id| Path {
            id: Self(id),
            parent: self,
            step,
        };
        let path = TABLE.intern(self.hash_with(step), |path| path.is(self, step), make);
        path.map_or(Self::OTHER, |path| path.id)
    }

    #[inline]
    fn hash_with(self, step: Step) -> u64 {
        hash_of((self, step.domain, step.name.id))
    }
}

impl Path {
    #[inline]
    fn is(&self, parent: PathId, step: Step) -> bool {
        self.parent == parent && self.step == step
    }
}

impl PartialEq for Step {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.domain == other.domain && std::ptr::eq(self.name, other.name)
    }
}
