//! Finds the owner of PyTorch's backward kernels.
//!
//! They are launched by an autograd thread, while the thread that has the ranges waits in
//! `backward()`. Under Python we read each thread's innermost frame to see which that is.
//! Otherwise it is the only thread that launches kernels and has a range open. With several
//! candidates that disagree, the kernel is unattributed.

use crate::os::libraries;
use crate::tables::contexts::Origin;
use crate::tables::paths::PathId;
use crate::thread::{Slot, Slots};

/// Reading other threads' frames takes system calls, so an answer is kept while no thread moves.
/// A rival can enter `backward()` without our seeing it move, so with one about, for less long.
const LAUNCHES_BETWEEN_LOOKS_WITH_RIVALS: u32 = 4;

#[derive(Default)]
pub struct Inheritance {
    has_python_torch: Option<bool>,
    last_look: Option<Look>,
    /// The owner's path, our own, and the two joined.
    last_join: (PathId, PathId, PathId),
}

struct Look {
    fingerprint: u64,
    uses_left: u32,
    owner: Option<PathId>,
}

impl Inheritance {
    /// The path of a launch by this autograd thread, whose own ranges are `own`.
    pub fn path_of(&mut self, slots: &Slots, own: PathId) -> (PathId, Origin) {
        match self.owner_path(slots) {
            None => (own, Origin::Unknown),
            Some(PathId::ROOT) => (own, Origin::Own),
            Some(owner) => {
                if (self.last_join.0, self.last_join.1) != (owner, own) {
                    self.last_join = (owner, own, owner.join(own));
                }
                (self.last_join.2, Origin::Inherited)
            }
        }
    }

    /// `None` if the owner is ambiguous.
    pub fn owner_path(&mut self, slots: &Slots) -> Option<PathId> {
        let threads = slots
            .iter()
            .map(|(_, slot)| slot)
            .filter(|slot| !slot.is_autograd() && slot.exit_ns().is_none());
        let fingerprint = threads.clone().fold(0u64, |sum, slot| {
            sum.wrapping_add(crate::tables::hash_of((
                slot.thread_id(),
                slot.path(),
                slot.launches(),
            )))
        });
        if let Some(look) = self
            .last_look
            .as_mut()
            .filter(|it| it.fingerprint == fingerprint && it.uses_left > 0)
        {
            look.uses_left -= 1;
            return look.owner;
        }
        let has_rivals = threads
            .clone()
            .filter(|slot| slot.has_launched_kernel())
            .nth(1)
            .is_some();
        let uses_left = if has_rivals {
            LAUNCHES_BETWEEN_LOOKS_WITH_RIVALS - 1
        } else {
            u32::MAX
        };
        let owner = self.look(threads);
        self.last_look = Some(Look {
            fingerprint,
            uses_left,
            owner,
        });
        owner
    }

    fn look(&mut self, threads: impl Iterator<Item = &'static Slot> + Clone) -> Option<PathId> {
        let in_ranges = threads.clone().filter(|slot| slot.path() != PathId::ROOT);
        if in_ranges.clone().next().is_none() {
            return Some(PathId::ROOT);
        }
        if *self
            .has_python_torch
            .get_or_insert_with(|| libraries::is_mapped("libtorch_python"))
        {
            let mut answers = threads
                .filter_map(|slot| Some((slot, slot.python_thread()?.is_in_backward()?)))
                .peekable();
            if answers.peek().is_some() {
                return common_path(answers.filter(|&(_, waits)| waits).map(|(slot, _)| slot));
            }
        }
        let launchers = in_ranges.clone().filter(|slot| slot.has_launched_kernel());
        match launchers.clone().next() {
            Some(_) => common_path(launchers),
            None => common_path(in_ranges),
        }
    }
}

fn common_path(mut threads: impl Iterator<Item = &'static Slot>) -> Option<PathId> {
    let first = threads.next()?.path();
    threads.all(|slot| slot.path() == first).then_some(first)
}
