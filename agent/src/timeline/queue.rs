//! A lock-free queue from one thread to the worker: a chain of small chunks from a shared pool.
//!
//! A ring for each thread would have to be large enough for the busiest, times thousands of
//! threads. With a pool, an idle thread holds one chunk and a busy one can have them all.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::os::shared::{self, AtomicU32, AtomicU64};
use crate::os::{FreeList, Taken, memory};

// A model has to run out of chunks, and reuse them, within a few steps.
const CHUNKS: u32 = if cfg!(test) { 2 } else { 4096 };
const CHUNK_WORDS: usize = if cfg!(test) { 9 } else { 511 };
const EVENT_WORDS: usize = 4;
const PREFETCH_WORDS: usize = 16;
const EXTRA_WORDS_SHIFT: u32 = 48;
/// The worker is woken each time this many more chunks are in use.
const WAKE_EVERY_CHUNKS: u32 = CHUNKS.div_ceil(8);

/// Chunks are numbered from 1, and 0 is none.
#[cfg_attr(test, derive(Default))]
struct Chunk {
    len: AtomicU32,
    /// Once this is set, `len` is final.
    next: AtomicU32,
    words: [AtomicU64; CHUNK_WORDS],
}

// SAFETY: only atomics, for which zero is valid.
#[cfg(not(test))]
unsafe impl memory::Zeroable for Chunk {}

pub struct ChunkPool {
    chunks: &'static [Chunk],
    free: FreeList,
}

impl ChunkPool {
    pub fn new() -> Option<Self> {
        Some(Self {
            chunks: shared::zeroed(CHUNKS as usize)?,
            free: FreeList::new(CHUNKS),
        })
    }

    fn get(&self, number: u32) -> Option<&'static Chunk> {
        self.chunks.get((number as usize).checked_sub(1)?)
    }

    /// Gives up the memory of the chunks that were not needed since the last call.
    pub fn trim(&self) {
        let start = self.chunks.as_ptr().addr();
        // SAFETY: the chunk is free, and a free chunk's header is zeros already.
        self.free.trim(|block| unsafe {
            memory::release(
                start + block as usize * size_of::<Chunk>(),
                size_of::<Chunk>(),
            )
        });
    }

    fn give_back(&self, number: u32) {
        if let Some(chunk) = self.get(number) {
            chunk.len.store(0, Relaxed);
            chunk.next.store(0, Relaxed);
            self.free.give_back(number - 1);
        }
    }
}

/// Where the worker finds a thread's first chunk.
#[derive(Default)]
pub struct QueueHead(AtomicU32);

#[derive(Default)]
pub struct Producer {
    chunk: Option<&'static Chunk>,
    len: usize,
}

impl Producer {
    /// Returns whether there was room. Calls `wake` when the pool is filling up.
    #[inline(always)]
    pub fn push(
        &mut self,
        pool: &ChunkPool,
        head: &QueueHead,
        mut event: [u64; EVENT_WORDS],
        extras: &[u8],
        wake: impl FnOnce(),
    ) -> bool {
        let extra_words = extras.len().div_ceil(8);
        let words = EVENT_WORDS + extra_words;
        let with_room = self.chunk.filter(|_| self.len + words <= CHUNK_WORDS);
        let Some(chunk) = with_room.or_else(|| self.advance(pool, head, wake)) else {
            return false;
        };
        let Some((for_event, for_extras)) = chunk
            .words
            .get(self.len..self.len + words)
            .and_then(|free| free.split_first_chunk::<EVENT_WORDS>())
        else {
            return false;
        };
        event[0] |= (extra_words as u64) << EXTRA_WORDS_SHIFT;
        for (slot, word) in for_event.iter().zip(event) {
            slot.store(word, Relaxed);
        }
        for (slot, bytes) in for_extras.iter().zip(extras.chunks(8)) {
            slot.store(
                bytes
                    .iter()
                    .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
                Relaxed,
            );
        }
        memory::prepare_to_write(for_event.as_ptr().wrapping_add(PREFETCH_WORDS));
        self.len += words;
        chunk.len.store(self.len as u32, Release);
        true
    }

    #[cold]
    fn advance(
        &mut self,
        pool: &ChunkPool,
        head: &QueueHead,
        wake: impl FnOnce(),
    ) -> Option<&'static Chunk> {
        let Taken { block, in_use } = pool.free.take()?;
        let number = block + 1;
        self.chunk
            .map_or(&head.0, |chunk| &chunk.next)
            .store(number, Release);
        *self = Self {
            chunk: pool.get(number),
            len: 0,
        };
        if in_use.is_multiple_of(WAKE_EVERY_CHUNKS) {
            wake();
        }
        self.chunk
    }
}

#[derive(Default)]
pub struct Consumer {
    chunk: u32,
    position: usize,
    extras: Vec<u8>,
}

impl Consumer {
    /// Hands over the events queued so far. It stops after a poolful, so that a thread that keeps
    /// pushing cannot keep the worker.
    pub fn drain(
        &mut self,
        pool: &ChunkPool,
        head: &QueueHead,
        mut each: impl FnMut([u64; EVENT_WORDS], &[u8]),
    ) {
        if self.chunk == 0 && head.0.load(Relaxed) != 0 {
            self.chunk = head.0.swap(0, Acquire);
        }
        for _ in 0..CHUNKS {
            let Some(chunk) = pool.get(self.chunk) else {
                return;
            };
            let next = chunk.next.load(Acquire);
            let len = chunk.len.load(Acquire) as usize;
            let mut unread = chunk.words.get(self.position..len).unwrap_or_default();
            while let Some((event, rest)) = unread.split_first_chunk::<EVENT_WORDS>() {
                let event = event.each_ref().map(|word| word.load(Relaxed));
                let extra_words = (event[0] >> EXTRA_WORDS_SHIFT) as usize;
                let (extras, rest) = rest.split_at_checked(extra_words).unwrap_or_default();
                self.extras.clear();
                self.extras.extend(
                    extras
                        .iter()
                        .flat_map(|word| word.load(Relaxed).to_le_bytes()),
                );
                each(event, &self.extras);
                unread = rest;
            }
            self.position = len;
            if next == 0 {
                return;
            }
            pool.give_back(self.chunk);
            (self.chunk, self.position) = (next, 0);
        }
    }

    /// Gives back the last chunk of a drained queue whose thread has exited.
    pub fn close(self, pool: &ChunkPool) {
        pool.give_back(self.chunk);
    }
}

#[cfg(test)]
mod tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    fn extras_of(number: u64) -> Vec<u8> {
        vec![number as u8; number as usize % 2 * 8]
    }

    /// Returns the numbers for which there was room.
    fn push_all(pool: &ChunkPool, head: &QueueHead, numbers: &[u64]) -> Vec<u64> {
        let mut producer = Producer::default();
        let fits = |&n: &u64| producer.push(pool, head, [0, n, !n, n], &extras_of(n), || {});
        numbers.iter().copied().filter(fits).collect()
    }

    fn drain(consumer: &mut Consumer, pool: &ChunkPool, head: &QueueHead) -> Vec<u64> {
        let mut numbers = Vec::new();
        consumer.drain(pool, head, |[_, number, rest @ ..], extras| {
            assert_eq!((rest, extras), ([!number, number], &*extras_of(number)));
            numbers.push(number);
        });
        numbers
    }

    #[test]
    fn accepted_events_arrive_whole_and_in_order_while_chunks_are_reused() {
        static ACCEPTED: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());
        loom::model(|| {
            let queue = Arc::new((ChunkPool::new().unwrap(), QueueHead::default()));
            let theirs = Arc::clone(&queue);
            let worker = thread::spawn(move || {
                let mut consumer = Consumer::default();
                (drain(&mut consumer, &theirs.0, &theirs.1), consumer)
            });
            let (pool, head) = &*queue;
            let accepted = push_all(pool, head, &[1, 2, 3, 4, 5]);
            let (mut seen, mut consumer) = worker.join().unwrap();
            seen.extend(drain(&mut consumer, pool, head));
            assert_eq!(seen, accepted);
            consumer.close(pool);
            assert_eq!(pool.free.in_use(), 0);
            ACCEPTED.lock().unwrap().push(accepted.len());
        });
        // The last event was refused in some orders, and went into a reused chunk in others.
        let accepted = ACCEPTED.lock().unwrap();
        assert!(accepted.contains(&4) && accepted.contains(&5));
    }

    #[test]
    fn two_threads_never_share_a_chunk() {
        loom::model(|| {
            let heads = [QueueHead::default(), QueueHead::default()];
            let queues = Arc::new((ChunkPool::new().unwrap(), heads));
            let theirs = Arc::clone(&queues);
            let other = thread::spawn(move || push_all(&theirs.0, &theirs.1[1], &[11, 13]));
            let (pool, heads) = &*queues;
            let accepted = [push_all(pool, &heads[0], &[1, 3]), other.join().unwrap()];
            assert_eq!(accepted.concat().len(), CHUNKS as usize);
            for (head, accepted) in heads.iter().zip(accepted) {
                assert_eq!(drain(&mut Consumer::default(), pool, head), accepted);
            }
        });
    }
}
