//! Folds the nodes of each graph launch into one operation, as nsys records graphs by default.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::model::{Catalog, Interval, Operation, PathId, ProcessId, ShapeId, Sink, Wants};

pub struct GraphFolder<'a> {
    graph: ShapeId,
    sink: &'a mut dyn Sink,
    /// By correlation id. Nodes come in no order, so no launch is complete before the end.
    launches: FxHashMap<(ProcessId, u32), Operation>,
}

impl<'a> GraphFolder<'a> {
    pub fn new(graph: ShapeId, sink: &'a mut dyn Sink) -> Self {
        Self {
            graph,
            sink,
            launches: FxHashMap::default(),
        }
    }

    pub fn finish(self, catalog: &Catalog) -> Result<()> {
        let mut launches = self.launches.values();
        launches.try_for_each(|launch| self.sink.operation(catalog, launch))
    }
}

impl Sink for GraphFolder<'_> {
    fn wants(&self) -> Wants {
        Wants {
            shape_details: self.sink.wants().shape_details,
            ..Wants::SUMMARY
        }
    }

    fn operation(&mut self, catalog: &Catalog, node: &Operation) -> Result<()> {
        if node.queue.graph == 0 {
            return self.sink.operation(catalog, node);
        }
        match self.launches.entry((node.process, node.correlation)) {
            Entry::Vacant(first) => first.insert(*node).shape = self.graph,
            Entry::Occupied(launch) => {
                let launch = launch.into_mut();
                launch.time = launch.time.into_iter().chain(node.time).reduce(hull);
                launch.context.path = common_path(catalog, launch.context.path, node.context.path);
            }
        }
        Ok(())
    }
}

fn hull(a: Interval, b: Interval) -> Interval {
    let start_ns = a.start_ns.min(b.start_ns);
    Interval {
        start_ns,
        duration_ns: a.end_ns().max(b.end_ns()) - start_ns,
    }
}

fn common_path(catalog: &Catalog, mut a: PathId, mut b: PathId) -> PathId {
    while a != b {
        let deeper = match catalog.path(a).depth > catalog.path(b).depth {
            true => &mut a,
            false => &mut b,
        };
        *deeper = catalog.path(*deeper).parent;
    }
    a
}
