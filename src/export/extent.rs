//! The time from the start of a profile's first operation to the end of its last.

use crate::error::Result;
use crate::model::{Catalog, Interval, Operation, Sink, Wants};

#[derive(Default)]
pub struct Extent(Option<(u64, u64)>);

impl Extent {
    pub fn interval(&self) -> Interval {
        let (start_ns, end_ns) = self.0.unwrap_or_default();
        Interval {
            start_ns,
            duration_ns: end_ns - start_ns,
        }
    }
}

impl Sink for Extent {
    fn wants(&self) -> Wants {
        Wants::SUMMARY
    }

    fn operation(&mut self, _: &Catalog, operation: &Operation) -> Result<()> {
        if let Some(time) = operation.time {
            let (start_ns, end_ns) = self.0.unwrap_or((u64::MAX, 0));
            self.0 = Some((start_ns.min(time.start_ns), end_ns.max(time.end_ns())));
        }
        Ok(())
    }
}
