//! Samples by NVTX range. A function's are divided among its ranges as its GPU time is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::outcome::{Stall, stalls};
use super::{Inside, Owner, add, total};
use crate::model::{Profile, TextId};

#[derive(Serialize)]
pub struct RangeSamples {
    /// `None` for functions of which no launch was recorded.
    pub range: Option<Vec<String>>,
    pub samples: u64,
    /// Some are a share of a kernel that also ran, or may have run, in other ranges.
    pub estimated: bool,
    pub stalls: Vec<Stall>,
}

type Shares = BTreeMap<Option<Vec<String>>, f64>;

pub fn split(inside: &Inside, profile: &Profile) -> Vec<RangeSamples> {
    let mut ranges = BTreeMap::<_, (BTreeMap<TextId, f64>, bool)>::new();
    for (&owner @ (_, path), samples) in &inside.samples {
        // The time in the ranges that were left out is not known, and so neither are the shares.
        if inside.is_narrowed && path.is_none() {
            continue;
        }
        let mut reasons = BTreeMap::new();
        for (&(_, reason), &count) in samples {
            add(reasons.entry(reason).or_default(), count);
        }
        let shares = shares(inside, owner, profile);
        let is_estimate = path.is_none() && (shares.len() > 1 || profile.sampled());
        for (range, share) in shares {
            let (sums, estimated) = ranges.entry(range).or_default();
            *estimated |= is_estimate;
            for (&reason, &count) in &reasons {
                *sums.entry(reason).or_default() += count as f64 * share;
            }
        }
    }
    let ranges = ranges.into_iter().map(|(range, (sums, estimated))| {
        let rounded = sums.into_iter().map(|(id, sum)| (id, sum.round() as u64));
        let stalls = stalls(&rounded.collect(), &profile.catalog);
        RangeSamples {
            range,
            samples: total(stalls.iter().map(|stall| stall.samples)),
            estimated,
            stalls,
        }
    });
    let mut ranges: Vec<_> = ranges.filter(|range| range.samples > 0).collect();
    ranges.sort_by_key(|range| Reverse(range.samples));
    ranges
}

fn shares(inside: &Inside, (function, path): Owner, profile: &Profile) -> Shares {
    let names = |path| profile.catalog.path_names(path);
    let Some(times) = inside.times.get(&function).filter(|_| path.is_none()) else {
        return Shares::from([(path.map(names), 1.0)]);
    };
    let all_ns = total(times.values().copied()) as f64;
    let mut shares = Shares::new();
    for (&path, &nanoseconds) in times {
        *shares.entry(Some(names(path))).or_default() += nanoseconds as f64 / all_ns;
    }
    shares
}
