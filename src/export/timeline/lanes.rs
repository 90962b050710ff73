//! Spreads slices that overlap over several lanes. A viewer would cut them short or drop them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::Slice;

/// By start, and of two that start together the outer first.
pub fn sort(slices: &mut [Slice]) {
    slices.sort_by_key(|slice| (slice.time.start_ns, Reverse(slice.time.duration_ns)));
}

/// Lanes in which nothing overlaps, with each of the sorted `slices` in the first that is free.
pub fn side_by_side(slices: Vec<Slice>) -> Vec<Vec<Slice>> {
    let mut lanes: Vec<Vec<Slice>> = Vec::new();
    let mut free = BTreeSet::new();
    let mut taken_until = BinaryHeap::new();
    for slice in slices {
        while let Some(&Reverse((end_ns, lane))) = taken_until.peek()
            && end_ns <= slice.time.start_ns
        {
            taken_until.pop();
            free.insert(lane);
        }
        let lane = free.pop_first().unwrap_or_else(|| {
            lanes.push(Vec::new());
            lanes.len() - 1
        });
        taken_until.push(Reverse((slice.time.end_ns(), lane)));
        lanes[lane].push(slice);
    }
    lanes
}

/// A lane in which the sorted `slices` nest, then lanes for those that would not. Ranges of
/// different domains need not nest.
pub fn nested(mut slices: Vec<Slice>) -> Vec<Vec<Slice>> {
    let mut open_until = Vec::new();
    let mut misfits = Vec::new();
    slices.retain(|slice| {
        let ended = |end_ns: &mut u64| *end_ns <= slice.time.start_ns;
        while open_until.pop_if(ended).is_some() {}
        let end_ns = slice.time.end_ns();
        let fits = open_until.last().is_none_or(|&outer_ns| end_ns <= outer_ns);
        match fits {
            true => open_until.push(end_ns),
            false => misfits.push(*slice),
        }
        fits
    });
    let mut lanes = vec![slices];
    lanes.extend(side_by_side(misfits));
    lanes
}
