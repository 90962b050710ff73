//! Shows a `parcagpu` consumer about as many rows as it asks for, and keeps its totals true.
//!
//! Rows with at least a step's worth of samples go as they are. The rest are laid end to end, and
//! the row under each step along them stands for a whole step.

use super::Tally;
use crate::os;
use crate::probes::pc_usdt::{Batch, Row};

struct Thinner {
    step: u64,
    /// Samples until the next step.
    ahead: u64,
}

impl Thinner {
    fn new(total: u64, rows: f64, random: u64) -> Self {
        let step = ((total as f64 / rows).ceil() as u64).clamp(1, total.max(1));
        Self {
            step,
            ahead: random % step,
        }
    }

    /// How many samples to show for a row.
    fn shown(&mut self, samples: u64) -> u64 {
        if samples >= self.step {
            return samples;
        }
        let shown = if samples > self.ahead { self.step } else { 0 };
        self.ahead = self.ahead + shown - samples;
        shown
    }
}

/// `rate` is in rows a second.
pub fn show(tally: &Tally, rate: f64) {
    let total = tally.functions().flat_map(|it| it.samples.values()).sum();
    let mut thinner = Thinner::new(total, rate * tally.age().as_secs_f64(), os::random());
    let mut batch = Batch::default();
    for function in tally.functions() {
        let Some(name) = function.name else { continue };
        for (&(offset, reason), &samples) in &function.samples {
            let samples = thinner.shown(samples).try_into().unwrap_or(u32::MAX);
            if samples > 0 {
                batch.add(Row {
                    cubin: function.cubin,
                    function_index: function.index,
                    function: name,
                    offset,
                    correlation: function.tag.unwrap_or(0),
                    reason,
                    samples,
                });
            }
        }
    }
    batch.report();
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn over_all_draws_each_row_gets_its_due_and_few_rows_are_shown(
            rows in prop::collection::vec(1..200u64, 1..60),
            wanted in 1..30usize,
        ) {
            let thinner = |draw| Thinner::new(rows.iter().sum(), wanted as f64, draw);
            let draws = thinner(0).step;
            let mut sums = vec![0; rows.len()];
            for mut thinner in (0..draws).map(thinner) {
                let shown: Vec<_> = rows.iter().map(|&row| thinner.shown(row)).collect();
                prop_assert!(shown.iter().filter(|&&it| it > 0).count() <= wanted);
                sums.iter_mut().zip(shown).for_each(|(sum, shown)| *sum += shown);
            }
            prop_assert_eq!(sums, rows.iter().map(|row| row * draws).collect::<Vec<_>>());
        }
    }
}
