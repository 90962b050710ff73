//! Launches that never finished: where to look when a program hung and was killed.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::error::Result;
use crate::filter::{Filter, Matcher};
use crate::model::{
    ApiKind, Call, Catalog, Mode, Operation, PathId, ProcessId, Profile, Sink, TextId, Wants,
};
use crate::read;

/// Launches that can await their operation at once: about a second of the fastest program.
const MAX_PENDING: usize = 900_000;
/// An operation is recognised if it comes up to this many correlation ids before its call.
const FINISHED_SLOTS: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct Unfinished {
    /// Oldest first.
    pub launches: Vec<Launches>,
    /// More were pending at once than could be followed.
    pub incomplete: bool,
}

/// The unfinished calls of one function under one path.
#[derive(Serialize)]
pub struct Launches {
    pub process: String,
    pub call: String,
    pub range: Vec<String>,
    pub count: u64,
    /// When the oldest was made, from the start of the run.
    pub first_ns: u64,
}

/// Reads `input` a second time, if it has a traced process that did not end.
pub fn find(input: &Path, profile: &mut Profile, filter: &Filter) -> Result<Unfinished> {
    let processes = profile.catalog.processes();
    let watched: Vec<_> = processes
        .map(|(_, process)| process.unfinished && process.mode != Mode::Sample)
        .collect();
    if !watched.contains(&true) {
        return Ok(Unfinished::default());
    }
    let mut join = Join {
        watched,
        matcher: filter.matcher(),
        pending: FxHashMap::default(),
        finished: vec![None; FINISHED_SLOTS],
        incomplete: false,
    };
    let catalog = std::mem::take(&mut profile.catalog);
    profile.catalog = read::read_again(input, catalog, &mut join)?.catalog;
    Ok(join.finish(&profile.catalog))
}

/// A process and a correlation id.
type LaunchId = (ProcessId, u32);

struct Pending {
    name: TextId,
    path: PathId,
    start_ns: u64,
}

struct Join<'a> {
    /// By process.
    watched: Vec<bool>,
    matcher: Matcher<'a>,
    pending: FxHashMap<LaunchId, Pending>,
    finished: Vec<Option<LaunchId>>,
    incomplete: bool,
}

impl Join<'_> {
    fn watches(&self, process: ProcessId) -> bool {
        self.watched.get(process.index()) == Some(&true)
    }

    fn finished_slot(&mut self, correlation: u32) -> &mut Option<LaunchId> {
        &mut self.finished[correlation as usize % FINISHED_SLOTS]
    }

    fn finish(self, catalog: &Catalog) -> Unfinished {
        let mut groups = BTreeMap::<_, (u64, u64)>::new();
        for ((process, _), pending) in self.pending {
            let key = (process, pending.name, catalog.path_names(pending.path));
            let (count, first_ns) = groups.entry(key).or_insert((0, u64::MAX));
            *count += 1;
            *first_ns = pending.start_ns.min(*first_ns);
        }
        let mut launches: Vec<_> = groups
            .into_iter()
            .map(|((process, name, range), (count, first_ns))| Launches {
                process: catalog.process(process).label(),
                call: catalog.text(name).to_owned(),
                range,
                count,
                first_ns: first_ns.saturating_sub(catalog.origin_ns),
            })
            .collect();
        launches.sort_by_key(|launches| launches.first_ns);
        Unfinished {
            launches,
            incomplete: self.incomplete,
        }
    }
}

impl Sink for Join<'_> {
    fn wants(&self) -> Wants {
        Wants {
            calls: true,
            ..Wants::SUMMARY
        }
    }

    fn operation(&mut self, _: &Catalog, operation: &Operation) -> Result<()> {
        if self.watches(operation.process) && operation.time.is_some() {
            let id = (operation.process, operation.correlation);
            self.pending.remove(&id);
            *self.finished_slot(operation.correlation) = Some(id);
        }
        Ok(())
    }

    fn call(&mut self, catalog: &Catalog, call: &Call) -> Result<()> {
        let id = (call.process, call.correlation);
        let starts_work = !matches!(call.kind, ApiKind::Synchronize | ApiKind::Unspecified)
            && call.result == 0
            && !call.captured;
        if !starts_work
            || !self.watches(call.process)
            || *self.finished_slot(call.correlation) == Some(id)
            || !self.matcher.keeps_call(catalog, call)
        {
            return Ok(());
        }
        if self.pending.len() == MAX_PENDING {
            self.incomplete = true;
            return Ok(());
        }
        let pending = Pending {
            name: call.name,
            path: call.context.path,
            start_ns: call.time.start_ns,
        };
        self.pending.insert(id, pending);
        Ok(())
    }
}
