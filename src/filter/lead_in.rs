//! How long before `--from` the host launched the operations that start after it.
//!
//! An operation can come before or after its call, so this takes a pass of its own.

use std::cmp::Reverse;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::Matcher;
use crate::error::Result;
use crate::model::{ApiKind, Call, Catalog, Operation, ProcessId, Sink, Wants};
use crate::read;

/// At least this many of the last launches before the window are remembered.
const REMEMBERED: usize = 1 << 18;

/// For each process that has one, the start of the first early launch of a kept operation.
pub type LeadIns = FxHashMap<ProcessId, u64>;

pub fn find(path: &Path, matcher: Matcher) -> Result<LeadIns> {
    let mut search = Search {
        matcher,
        early: Vec::new(),
        first_kept: FxHashMap::default(),
    };
    read::read_again(path, Catalog::default(), &mut search)?;
    let mut lead_ins = LeadIns::default();
    for launch in search.early {
        // Correlation ids count up.
        let first_kept = search.first_kept.get(&launch.process);
        if first_kept.is_some_and(|&first| first <= launch.correlation) {
            let start_ns = lead_ins.entry(launch.process).or_insert(u64::MAX);
            *start_ns = launch.start_ns.min(*start_ns);
        }
    }
    Ok(lead_ins)
}

struct Launch {
    start_ns: u64,
    process: ProcessId,
    correlation: u32,
}

struct Search<'a> {
    matcher: Matcher<'a>,
    early: Vec<Launch>,
    /// The least correlation id among the kept operations.
    first_kept: FxHashMap<ProcessId, u32>,
}

impl Sink for Search<'_> {
    fn wants(&self) -> Wants {
        Wants {
            calls: true,
            ..Wants::SUMMARY
        }
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        if operation.correlation != 0 && self.matcher.keeps_operation(catalog, operation) {
            let first = self.first_kept.entry(operation.process).or_insert(u32::MAX);
            *first = operation.correlation.min(*first);
        }
        Ok(())
    }

    fn call(&mut self, catalog: &Catalog, call: &Call) -> Result<()> {
        if matches!(call.kind, ApiKind::Synchronize | ApiKind::Unspecified)
            || !self.matcher.is_early(catalog, call.time.start_ns)
        {
            return Ok(());
        }
        if self.early.len() == 2 * REMEMBERED {
            self.early
                .select_nth_unstable_by_key(REMEMBERED, |launch| Reverse(launch.start_ns));
            self.early.truncate(REMEMBERED);
        }
        self.early.push(Launch {
            start_ns: call.time.start_ns,
            process: call.process,
            correlation: call.correlation,
        });
        Ok(())
    }
}
