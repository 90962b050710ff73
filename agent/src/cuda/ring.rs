//! The correlation map: a ring of atomics, indexed by correlation id.
//!
//! The rest of the id is kept as a tag, so an entry that has been overwritten is found missing, and
//! never wrong. Lookups remove nothing, because all nodes of a graph launch share one id.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::os::memory;
use crate::os::shared::{self, AtomicU64};
use crate::probes::ProbeRate;
use crate::sampling::Sample;
use crate::tables::contexts::ContextId;

const INDEX_BITS: u32 = 20;
const SLOTS_PER_LINE: usize = 8;
const SLOTS_PER_PAGE: u32 = 512;
/// About as many launches as one thread can make between two flushes.
const PREPARED_SLOTS: u32 = 1 << 15;
/// A model can follow only a few, so tests use ids that begin or end a lap.
const SLOTS: usize = if cfg!(test) { 4 } else { 1 << INDEX_BITS };
/// The high bits of the id, and a bit that tells an entry from an empty slot.
const TAG_BITS: u32 = u32::BITS - INDEX_BITS + 1;
const WANTED_SHIFT: u32 = TAG_BITS;
const CONTEXT_SHIFT: u32 = WANTED_SHIFT + 1;
const PROBE_SHIFT: u32 = CONTEXT_SHIFT + ContextId::BITS;
const SAMPLE_SHIFT: u32 = PROBE_SHIFT + ProbeRate::BITS;
const _: () = assert!(SAMPLE_SHIFT + Sample::BITS <= u64::BITS);

pub struct Ring(&'static [AtomicU64]);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    pub context: ContextId,
    pub sample: Sample,
    /// Set if a `parcagpu` consumer was shown the launch.
    pub probe_rate: Option<ProbeRate>,
}

impl Ring {
    pub fn new() -> Option<Self> {
        shared::zeroed(SLOTS).map(Self)
    }

    #[inline]
    pub fn insert(&self, correlation: u32, launch: Launch) {
        let bits = 1 << WANTED_SHIFT
            | u64::from(launch.context.0) << CONTEXT_SHIFT
            | u64::from(ProbeRate::pack(launch.probe_rate)) << PROBE_SHIFT
            | u64::from(launch.sample.pack()) << SAMPLE_SHIFT;
        self.store(correlation, bits);
    }

    /// Marks a launch as outside the sample, in case CUPTI traces it all the same.
    #[inline]
    pub fn skip(&self, correlation: u32) {
        self.store(correlation, 0);
    }

    /// `None` if the launch is unknown, and `Some(None)` if it was skipped.
    #[inline]
    pub fn get(&self, correlation: u32) -> Option<Option<Launch>> {
        let bits = self.slot(correlation)?.load(Acquire);
        let field = |shift: u32, width: u32| (bits >> shift & ((1 << width) - 1)) as u32;
        (u64::from(field(0, TAG_BITS)) == tag(correlation)).then(|| {
            (field(WANTED_SHIFT, 1) == 1).then(|| Launch {
                context: ContextId(field(CONTEXT_SHIFT, ContextId::BITS)),
                sample: Sample::unpack(field(SAMPLE_SHIFT, Sample::BITS)),
                probe_rate: ProbeRate::unpack(field(PROBE_SHIFT, ProbeRate::BITS)),
            })
        })
    }

    /// Faults in the pages that the next launches will write, so that their threads need not.
    pub fn prepare_after(&self, correlation: u32) {
        for ahead in (SLOTS_PER_PAGE..PREPARED_SLOTS).step_by(SLOTS_PER_PAGE as usize) {
            if let Some(slot) = self.slot(correlation.wrapping_add(ahead)) {
                let _ = slot.compare_exchange(0, 0, Relaxed, Relaxed);
            }
        }
    }

    #[inline]
    fn store(&self, correlation: u32, bits: u64) {
        if let Some(slot) = self.slot(correlation) {
            slot.store(bits | tag(correlation), Release);
            memory::prepare_to_write(std::ptr::from_ref(slot).wrapping_add(SLOTS_PER_LINE));
        }
    }

    #[inline]
    fn slot(&self, correlation: u32) -> Option<&AtomicU64> {
        self.0.get(correlation as usize & (SLOTS - 1))
    }
}

#[inline]
fn tag(correlation: u32) -> u64 {
    u64::from(correlation >> INDEX_BITS) << 1 | 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_until_overwritten_and_never_confused() {
        loom::model(|| {
            let ring = Ring::new().unwrap();
            let launch = Launch {
                context: ContextId((1 << ContextId::BITS) - 1),
                sample: Sample::unpack((1 << Sample::BITS) - 2),
                probe_rate: ProbeRate::unpack(77),
            };
            for id in [0, 1, u32::MAX] {
                let a_lap_later = id.wrapping_add(1 << INDEX_BITS);
                assert_eq!(ring.get(id), None);
                ring.insert(id, launch);
                assert_eq!(ring.get(id), Some(Some(launch)));
                assert_eq!(ring.get(id), Some(Some(launch)));
                assert_eq!(ring.get(a_lap_later), None);
                ring.skip(a_lap_later);
                assert_eq!(ring.get(id), None);
                assert_eq!(ring.get(a_lap_later), Some(None));
            }
        });
    }

    #[test]
    fn a_lookup_that_races_with_the_next_lap_finds_its_own_launch_or_none() {
        let launch_of = |id: u32| Launch {
            context: ContextId(id >> INDEX_BITS),
            sample: Sample::CERTAIN,
            probe_rate: None,
        };
        loom::model(move || {
            let ring = loom::sync::Arc::new(Ring::new().unwrap());
            // The last lap before the ids wrap, and the first after.
            let ids = [u32::MAX, (1 << INDEX_BITS) - 1];
            let launchers = ids.map(|id| {
                let ring = ring.clone();
                loom::thread::spawn(move || ring.insert(id, launch_of(id)))
            });
            let is_found = |&id: &u32| {
                let found = ring.get(id);
                assert!(found.is_none_or(|launch| launch == Some(launch_of(id))));
                found.is_some()
            };
            let _racing = ids.each_ref().map(is_found);
            launchers.into_iter().for_each(|it| it.join().unwrap());
            assert_eq!(ids.into_iter().filter(is_found).count(), 1);
        });
    }
}
