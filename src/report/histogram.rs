//! Percentiles in bounded memory.
//!
//! Each power of two is cut into 64 buckets, so a bucket's middle is within 0.8% of all it holds.
//! Only buckets in use are stored: a report can have tens of thousands of rows, most of them narrow,
//! and a dense histogram for each would take more than everything else.

const SUB_BUCKET_BITS: u32 = 6;

#[derive(Debug, Default, Clone)]
pub struct Histogram {
    /// Weight by bucket, in rising order.
    buckets: Vec<(u16, u64)>,
}

impl Histogram {
    pub fn add(&mut self, value: u64, weight: u64) {
        self.add_to_bucket(bucket_of(value), weight);
    }

    pub fn merge(&mut self, other: &Self) {
        for &(bucket, weight) in &other.buckets {
            self.add_to_bucket(bucket, weight);
        }
    }

    /// The least value that `percent` of the weight does not exceed.
    pub fn percentile(&self, percent: u8) -> Option<u64> {
        let weights = self.buckets.iter().map(|&(_, weight)| u128::from(weight));
        let rank = (weights.sum::<u128>() * u128::from(percent)).div_ceil(100);
        let mut below = 0;
        self.buckets.iter().find_map(|&(bucket, weight)| {
            below += u128::from(weight);
            (below >= rank).then(|| middle_of(bucket))
        })
    }

    fn add_to_bucket(&mut self, bucket: u16, weight: u64) {
        match self.buckets.binary_search_by_key(&bucket, |entry| entry.0) {
            Ok(at) => self.buckets[at].1 = self.buckets[at].1.saturating_add(weight),
            Err(at) => self.buckets.insert(at, (bucket, weight)),
        }
    }
}

fn bucket_of(value: u64) -> u16 {
    let shift = (value | 1).ilog2().saturating_sub(SUB_BUCKET_BITS);
    ((shift << SUB_BUCKET_BITS) + (value >> shift) as u32) as u16
}

fn middle_of(bucket: u16) -> u64 {
    let shift = (u32::from(bucket) >> SUB_BUCKET_BITS).saturating_sub(1);
    let leading_bits = u64::from(u32::from(bucket) - (shift << SUB_BUCKET_BITS));
    (leading_bits << shift) + ((1 << shift) >> 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn percentiles_are_within_the_stated_precision(
            samples in prop::collection::vec((any::<u64>(), 0..64_u32, 1..4_usize), 1..60),
            percent in 1..=100_u8,
        ) {
            let (mut first, mut second) = (Histogram::default(), Histogram::default());
            let mut values = Vec::new();
            for (bits, shift, weight) in samples {
                let half = if bits % 2 == 0 { &mut first } else { &mut second };
                half.add(bits >> shift, weight as u64);
                values.extend(vec![bits >> shift; weight]);
            }
            first.merge(&second);
            values.sort_unstable();
            let exact = values[(values.len() * usize::from(percent)).div_ceil(100) - 1];
            prop_assert!(first.percentile(percent).unwrap().abs_diff(exact) <= exact / 128);
        }
    }
}
