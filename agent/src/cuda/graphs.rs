//! The ranges that each graph node was captured under.
//!
//! A launch stores one context whatever the graph's size; the worker looks each record's node up
//! here. A destroyed graph stays a while, since records of its last launches are still to come.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::Buffers;
use crate::anomaly;
use crate::tables::paths::PathId;

const MAX_GRAPHS: usize = 65_536;
const MAX_NODES: usize = 1 << 20;
const MAX_DESTROYED_GRAPHS: usize = 16_384;
const MAX_DESTROYED_NODES: usize = MAX_NODES / 4;
/// Updates that change a graph's ranges, and whose earlier launches may still be running.
const MAX_VERSIONS: usize = 32;

static EPOCH: AtomicU32 = AtomicU32::new(0);

/// Rises with each new graph. A range remembers it, so that a node can tell which of the open
/// ranges are younger than its graph, on any thread.
#[inline]
pub fn graph_epoch() -> u32 {
    EPOCH.load(Relaxed)
}

/// CUPTI's id of a node: its graph's id, and its index there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeId(pub u64);

impl NodeId {
    pub fn graph(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

#[derive(Default)]
pub struct Graphs {
    graphs: FxHashMap<u32, Graph>,
    destroyed: VecDeque<u32>,
    nodes: usize,
    destroyed_nodes: usize,
    sweep: Sweep,
}

/// The oldest destroyed graphs, on their way to being forgotten.
#[derive(Default)]
struct Sweep {
    graphs: usize,
    /// None of their records is in a buffer with a later serial number.
    last_buffer: u64,
    /// CUPTI has returned those buffers.
    returned: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Birth {
    pub epoch: u32,
    /// The creating thread's path at the time.
    pub path: PathId,
}

struct Graph {
    birth: Birth,
    nodes: Vec<Node>,
    /// Nodes as they were before an update, with the correlation id of that update. Oldest first.
    versions: VecDeque<(u32, Vec<Node>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
struct Node {
    path: PathId,
    /// The index of the node that this was instantiated from, if that was in the top graph.
    source_index: Option<u32>,
}

impl Graph {
    fn size(&self) -> usize {
        self.nodes.len()
            + self
                .versions
                .iter()
                .map(|(_, nodes)| nodes.len())
                .sum::<usize>()
    }
}

impl Graphs {
    pub fn create(&mut self, id: u32, path: PathId) {
        let epoch = EPOCH.fetch_add(1, Relaxed).wrapping_add(1);
        if self.graphs.len() >= MAX_GRAPHS {
            return anomaly::TABLE_FULL.count();
        }
        let graph = Graph {
            birth: Birth { epoch, path },
            nodes: Vec::new(),
            versions: VecDeque::new(),
        };
        self.nodes -= self.graphs.insert(id, graph).map_or(0, |old| old.size());
    }

    pub fn birth(&self, id: u32) -> Option<Birth> {
        Some(self.graphs.get(&id)?.birth)
    }

    pub fn add_node(&mut self, id: NodeId, path: PathId) {
        self.set(
            id,
            Node {
                path,
                source_index: None,
            },
        );
    }

    pub fn clone_node(&mut self, id: NodeId, original: NodeId) {
        let path = self.node(original).unwrap_or_default().path;
        self.set(
            id,
            Node {
                path,
                source_index: Some(original.index() as u32),
            },
        );
    }

    /// A child graph's node has moved into the executable.
    pub fn move_node(&mut self, id: NodeId, before: NodeId) {
        self.add_node(id, self.node(before).unwrap_or_default().path);
    }

    /// Launches after `correlation` use the ranges of `source`. CUDA demands the same topology, so
    /// nodes pair up by index. Those of child graphs keep their ranges.
    pub fn update(&mut self, executable: u32, source: u32, correlation: u32) -> Option<()> {
        let source = &self.graphs.get(&source)?.nodes;
        let updated = |node: &Node| {
            let paired = node
                .source_index
                .and_then(|index| source.get(index as usize));
            Node {
                path: paired.map_or(node.path, |it| it.path),
                ..*node
            }
        };
        let nodes: Vec<Node> = self
            .graphs
            .get(&executable)?
            .nodes
            .iter()
            .map(updated)
            .collect();
        let graph = self
            .graphs
            .get_mut(&executable)
            .filter(|graph| graph.nodes != nodes)?;
        self.nodes += nodes.len();
        graph
            .versions
            .push_back((correlation, std::mem::replace(&mut graph.nodes, nodes)));
        if graph.versions.len() > MAX_VERSIONS || self.nodes > MAX_NODES {
            self.nodes -= graph.versions.pop_front()?.1.len();
        }
        Some(())
    }

    pub fn destroy(&mut self, id: u32) {
        let Some(graph) = self.graphs.get(&id) else {
            return;
        };
        // The driver makes an empty graph of its own for each executable.
        if graph.size() == 0 {
            self.graphs.remove(&id);
            return;
        }
        self.destroyed_nodes += graph.size();
        self.destroyed.push_back(id);
        while self.destroyed.len() > MAX_DESTROYED_GRAPHS
            || self.destroyed_nodes > MAX_DESTROYED_NODES
        {
            self.forget_oldest();
        }
    }

    /// Forgets destroyed graphs whose records have all been joined. The worker drains the buffers
    /// between two calls.
    pub fn sweep(&mut self, buffers: &Buffers) {
        if self.sweep.returned || self.sweep.graphs == 0 {
            (0..self.sweep.graphs).for_each(|_| self.forget_oldest());
            self.sweep = Sweep {
                graphs: self.destroyed.len(),
                last_buffer: buffers.latest_serial(),
                returned: false,
            };
        } else {
            let oldest = buffers.oldest_held();
            self.sweep.returned = oldest.is_none_or(|it| it > self.sweep.last_buffer);
        }
    }

    fn forget_oldest(&mut self) {
        let Some(oldest) = self.destroyed.pop_front() else {
            return self.destroyed_nodes = 0;
        };
        let size = self.graphs.remove(&oldest).map_or(0, |graph| graph.size());
        self.nodes -= size;
        self.destroyed_nodes = self.destroyed_nodes.saturating_sub(size);
        self.sweep.graphs = self.sweep.graphs.saturating_sub(1);
    }

    /// The ranges that the node had at the launch with this correlation id.
    pub fn path(&self, id: NodeId, correlation: u32) -> Option<PathId> {
        let graph = self.graphs.get(&id.graph())?;
        // Ids wrap, so an update counts as later only for as long as the ring remembers launches.
        let earlier = graph
            .versions
            .iter()
            .find(|(update, _)| update.wrapping_sub(correlation) < 1 << 20);
        Some(
            earlier
                .map_or(&graph.nodes, |(_, nodes)| nodes)
                .get(id.index())?
                .path,
        )
    }

    fn node(&self, id: NodeId) -> Option<Node> {
        self.graphs.get(&id.graph())?.nodes.get(id.index()).copied()
    }

    fn set(&mut self, id: NodeId, node: Node) -> Option<()> {
        let nodes = &mut self.graphs.get_mut(&id.graph())?.nodes;
        let growth = (id.index() + 1).saturating_sub(nodes.len());
        if growth > 0 && self.nodes + growth > MAX_NODES {
            anomaly::TABLE_FULL.count();
            return None;
        }
        self.nodes += growth;
        nodes.resize(nodes.len() + growth, Node::default());
        *nodes.get_mut(id.index())? = node;
        Some(())
    }
}
