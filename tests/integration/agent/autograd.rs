//! Kernels of PyTorch's autograd threads belong to the thread that waits in `backward()`.

use std::sync::LazyLock;

use crate::harness::Launch;
use crate::harness::stream::{Owner, Stream};

static STREAM: LazyLock<Stream> =
    LazyLock::new(|| Launch::program("autograd").run_cleanly().stream());

fn own(path: &str) -> Owner {
    Owner {
        path: path.into(),
        ..Owner::default()
    }
}

fn inherited(path: &str) -> Owner {
    Owner {
        inherited: true,
        ..own(path)
    }
}

#[test]
fn backward_kernels_inherit_the_waiting_threads_ranges() {
    assert_eq!(*STREAM.owner("forward"), own("step"));
    assert_eq!(*STREAM.owner("plain"), inherited("step/backward"));
    assert_eq!(*STREAM.owner("in the next step"), inherited("next step"));
}

#[test]
fn the_autograd_threads_own_ranges_follow_the_inherited_ones() {
    assert_eq!(
        *STREAM.owner("annotated"),
        inherited("step/backward/MmBackward")
    );
}

#[test]
fn with_no_range_open_there_is_nothing_to_inherit() {
    assert_eq!(*STREAM.owner("with no range open"), own(""));
}

#[test]
fn an_ordinary_worker_inherits_nothing() {
    assert_eq!(*STREAM.owner("on a worker"), own(""));
}

#[test]
fn a_thread_that_has_launched_nothing_is_no_candidate() {
    assert_eq!(*STREAM.owner("beside a loader"), inherited("step"));
}

#[test]
fn two_candidates_give_unattributed_until_one_leaves() {
    let ambiguous = STREAM.owner("beside a second trainer");
    assert!(
        ambiguous.unattributed && ambiguous.path.is_empty(),
        "{ambiguous:?}"
    );
    assert_eq!(*STREAM.owner("alone again"), inherited("step"));
}

#[test]
fn a_captured_backward_pass_keeps_its_inherited_ranges_on_replay() {
    assert_eq!(STREAM.owner("captured").path, "replay/captured backward");
}
