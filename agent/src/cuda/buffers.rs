//! The buffers that CUPTI writes its records into.
//!
//! CUPTI asks on the launching thread, so they are reserved beforehand. It holds a buffer back
//! until all its work has finished, so a slow program gets small ones, and a fast one large ones.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam::queue::ArrayQueue;

use crate::os::{FreeList, Taken, memory};

/// Bytes in a buffer, and how many there are. Only those that get used take memory.
const CLASSES: [(usize, u32); 4] = [
    (4 << 10, 512),
    (16 << 10, 128),
    (64 << 10, 64),
    (256 << 10, 160),
];
/// With this many of a size in use, a larger size is preferred.
const BUSY_CLASS: u32 = 8;
/// The worker is woken each time this many more of the largest size are in use.
const WAKE_EVERY: u32 = 24;

pub struct Buffers {
    classes: Vec<Class>,
    preferred_class: AtomicUsize,
    serial: AtomicU64,
    completed: ArrayQueue<Completed>,
}

struct Class {
    start: usize,
    buffer_bytes: usize,
    /// For each buffer, the serial number of its request while CUPTI holds it, and otherwise 0.
    held: &'static [AtomicU64],
    free: FreeList,
}

struct Completed {
    address: usize,
    valid_bytes: usize,
}

pub struct Grant {
    pub start: *mut u8,
    pub bytes: usize,
    pub should_wake_worker: bool,
}

impl Buffers {
    pub fn new() -> Option<Self> {
        let class = |(buffer_bytes, count): (usize, u32)| {
            Some(Class {
                start: memory::reserve(buffer_bytes * count as usize).map(NonNull::as_ptr)?
                    as usize,
                buffer_bytes,
                held: memory::zeroed(count as usize)?,
                free: FreeList::new(count),
            })
        };
        Some(Self {
            classes: CLASSES.into_iter().map(class).collect::<Option<_>>()?,
            preferred_class: AtomicUsize::new(0),
            serial: AtomicU64::new(0),
            completed: ArrayQueue::new(CLASSES.iter().map(|&(_, count)| count as usize).sum()),
        })
    }

    /// Prefers the largest size within `bytes`.
    pub fn prefer_size(&self, bytes: usize) {
        let class = CLASSES.iter().rposition(|&(size, _)| size <= bytes);
        self.preferred_class.store(class.unwrap_or(0), Relaxed);
    }

    /// `None` when all are in use.
    pub fn grant(&self) -> Option<Grant> {
        let preferred = self.classes.iter().skip(self.preferred_class.load(Relaxed));
        let quiet = preferred.filter(|class| class.free.in_use() < BUSY_CLASS);
        let (
            class,
            Taken {
                block: index,
                in_use,
            },
        ) = quiet
            .chain(self.classes.iter().rev())
            .find_map(|class| Some((class, class.free.take()?)))?;
        class
            .held
            .get(index as usize)?
            .store(self.serial.fetch_add(1, SeqCst) + 1, SeqCst);
        let start = (class.start + index as usize * class.buffer_bytes) as *mut u8;
        // Another profiler may have told CUPTI that buffers come zeroed.
        if crate::guest::has_visited() {
            // SAFETY: this is a whole buffer of ours, and nobody else has it.
            unsafe { start.write_bytes(0, class.buffer_bytes) };
        }
        Some(Grant {
            start,
            bytes: class.buffer_bytes,
            should_wake_worker: in_use.is_multiple_of(WAKE_EVERY),
        })
    }

    /// Queues a buffer for the worker. Returns whether it is one of these.
    pub fn complete(&self, start: *mut u8, valid_bytes: usize) -> bool {
        let address = start as usize;
        let Some((class, index)) = self.locate(address) else {
            return false;
        };
        if class
            .held
            .get(index as usize)
            .is_some_and(|held| held.swap(0, SeqCst) != 0)
        {
            // It has room for every buffer.
            let _ = self.completed.push(Completed {
                address,
                valid_bytes: valid_bytes.min(class.buffer_bytes),
            });
        }
        true
    }

    /// Lends out the records of each buffer completed so far, then recycles it.
    pub fn drain(&self, mut each: impl FnMut(&[u8])) {
        for _ in 0..self.completed.len() {
            let Some(Completed {
                address,
                valid_bytes,
            }) = self.completed.pop()
            else {
                return;
            };
            // SAFETY: the bytes are within one of our buffers, which CUPTI has given back.
            each(unsafe { std::slice::from_raw_parts(address as *const u8, valid_bytes) });
            if let Some((class, index)) = self.locate(address) {
                class.free.give_back(index);
            }
        }
    }

    /// Gives up the memory of the buffers that were not needed since the last call.
    pub fn trim(&self) {
        for class in &self.classes {
            let bytes = class.buffer_bytes;
            // SAFETY: the buffer is free, so neither CUPTI nor the worker has it.
            let release =
                |index| unsafe { memory::release(class.start + index as usize * bytes, bytes) };
            class.free.trim(release);
        }
    }

    /// The serial number of the latest request, from 1.
    #[inline]
    pub fn latest_serial(&self) -> u64 {
        self.serial.load(SeqCst)
    }

    /// The serial number of the buffer that CUPTI has held the longest.
    pub fn oldest_held(&self) -> Option<u64> {
        let used = self
            .classes
            .iter()
            .flat_map(|class| class.held.iter().take(class.free.ever_used() as usize));
        used.map(|held| held.load(SeqCst))
            .filter(|&serial| serial != 0)
            .min()
    }

    fn locate(&self, address: usize) -> Option<(&Class, u32)> {
        self.classes.iter().find_map(|class| {
            let index = address.checked_sub(class.start)? / class.buffer_bytes;
            (index < class.held.len()).then_some((class, index as u32))
        })
    }
}
