//! What a repeated capture may not do.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;

use warplight_stacks::{StackId, StackWalker};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Each capture's id, and how often it allocated.
fn repeated_captures() -> Vec<(Option<StackId>, u64)> {
    let mut walker = StackWalker::new();
    let capture = |_| {
        let before = ALLOCATIONS.get();
        (walker.capture(), ALLOCATIONS.get() - before)
    };
    (0..50_000).map(capture).collect()
}

#[test]
fn a_known_stack_has_one_id_on_all_threads_and_allocates_nothing() {
    let threads: Vec<_> = (0..4).map(|_| thread::spawn(repeated_captures)).collect();
    let runs: Vec<_> = threads.into_iter().map(|it| it.join().unwrap()).collect();
    let id = runs[0][0].0;
    assert!(id.is_some());
    for run in runs {
        assert!(run[0].0 == id && run[0].1 > 0);
        assert!(run[1..].iter().all(|&capture| capture == (id, 0)));
    }
}
