//! The part of each thread's state that other threads read. Only its owner writes it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use warplight_stacks::PythonThread;

use crate::os::memory::{self, Zeroable};
use crate::tables::paths::PathId;
use crate::timeline::QueueHead;

const MAX_THREADS: usize = 4096;

pub struct Slots {
    slots: &'static [Slot],
    /// No slot from here on has ever been claimed.
    used: AtomicUsize,
    claimed: AtomicUsize,
}

#[repr(align(128))]
pub struct Slot {
    /// 0 while the slot is free.
    thread_id: AtomicU32,
    exit_ns: AtomicU64,
    is_autograd: AtomicBool,
    has_launched_kernel: AtomicBool,
    is_launching: AtomicBool,
    python: AtomicUsize,
    path: AtomicU32,
    /// Eager launches, then graph launches.
    launches: [AtomicU64; 2],
    pub queue: QueueHead,
}

// SAFETY: only atomics, for which zero is valid.
unsafe impl Zeroable for Slot {}

impl Slots {
    pub fn new() -> Option<Self> {
        Some(Self {
            slots: memory::zeroed(MAX_THREADS)?,
            used: AtomicUsize::new(0),
            claimed: AtomicUsize::new(0),
        })
    }

    pub fn claim(&self, thread_id: u32, is_autograd: bool) -> Option<&'static Slot> {
        let (index, slot) = self.slots.iter().enumerate().find(|(_, slot)| {
            slot.thread_id() == 0
                && slot
                    .thread_id
                    .compare_exchange(0, thread_id, Acquire, Relaxed)
                    .is_ok()
        })?;
        slot.is_autograd.store(is_autograd, Relaxed);
        slot.note_python_thread();
        self.claimed.fetch_add(1, Relaxed);
        self.used.fetch_max(index + 1, SeqCst);
        Some(slot)
    }

    /// The worker calls this once it has read all that the exited thread left.
    pub fn release(&self, slot: &Slot) {
        slot.has_launched_kernel.store(false, Relaxed);
        slot.python.store(0, Relaxed);
        slot.path.store(0, Relaxed);
        slot.launches
            .iter()
            .for_each(|count| count.store(0, Relaxed));
        slot.exit_ns.store(0, Relaxed);
        slot.thread_id.store(0, Release);
        self.claimed.fetch_sub(1, Relaxed);
    }

    pub fn is_crowded(&self) -> bool {
        self.claimed.load(Relaxed) > MAX_THREADS / 8
    }

    /// The claimed slots, each with an index that is its own for as long as it stays claimed.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &'static Slot)> + Clone {
        let used = self.slots.iter().take(self.used.load(SeqCst));
        used.enumerate().filter(|(_, slot)| slot.thread_id() != 0)
    }
}

impl Slot {
    pub fn thread_id(&self) -> u32 {
        self.thread_id.load(Acquire)
    }

    pub fn mark_exited(&self, time_ns: u64) {
        self.exit_ns.store(time_ns, Release);
    }

    pub fn exit_ns(&self) -> Option<u64> {
        Some(self.exit_ns.load(Acquire)).filter(|&time| time != 0)
    }

    pub fn is_autograd(&self) -> bool {
        self.is_autograd.load(Relaxed)
    }

    pub fn note_python_thread(&self) {
        self.python.store(
            PythonThread::current().map_or(0, PythonThread::to_usize),
            Relaxed,
        );
    }

    pub fn python_thread(&self) -> Option<PythonThread> {
        PythonThread::from_usize(self.python.load(Relaxed))
    }

    #[inline]
    pub fn publish_path(&self, path: PathId) {
        self.path.store(path.0, Release);
    }

    pub fn path(&self) -> PathId {
        PathId(self.path.load(Acquire))
    }

    #[inline]
    pub fn count_launch(&self, is_graph: bool, runs_kernels: bool) {
        let [eager, graph] = &self.launches;
        let count = if is_graph { graph } else { eager };
        count.store(count.load(Relaxed) + 1, Relaxed);
        let has_launched = self.has_launched_kernel() | runs_kernels;
        self.has_launched_kernel.store(has_launched, Relaxed);
    }

    #[inline]
    pub fn begin_launch(&self) {
        self.is_launching.store(true, SeqCst);
    }

    #[inline]
    pub fn end_launch(&self) {
        self.is_launching.store(false, Release);
    }

    pub fn is_launching(&self) -> bool {
        self.is_launching.load(SeqCst)
    }

    /// Eager launches, then graph launches.
    pub fn launches(&self) -> [u64; 2] {
        self.launches.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn has_launched_kernel(&self) -> bool {
        self.has_launched_kernel.load(Relaxed)
    }
}
