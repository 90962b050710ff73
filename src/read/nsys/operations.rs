//! Kernels, copies, memsets and whole graphs.

use rustc_hash::FxHashMap;

use super::Reader;
use super::database::{Query, small};
use crate::error::Result;
use crate::model::{Kernel, MemoryCopy, Memset, Operation, Queue, Sampling, Shape, TextId};
use crate::nsys_schema::{COPIES, KERNELS, MEMSETS, WHOLE_GRAPHS, memory_to_cupti};
use crate::read::launches::Launches;

const COMMON_COLUMNS: [&str; 9] = [
    "start",
    "end",
    "globalPid",
    "correlationId",
    "deviceId",
    "contextId",
    "streamId",
    "graphNodeId",
    "graphExecId",
];
const KERNEL_COLUMNS: [&str; 11] = [
    "mangledName",
    "demangledName",
    "gridX",
    "gridY",
    "gridZ",
    "blockX",
    "blockY",
    "blockZ",
    "registersPerThread",
    "staticSharedMemory",
    "dynamicSharedMemory",
];
const COPY_COLUMNS: [&str; 6] = [
    "bytes",
    "copyKind",
    "srcKind",
    "dstKind",
    "srcDeviceId",
    "dstDeviceId",
];
const MEMSET_COLUMNS: [&str; 3] = ["bytes", "value", "memKind"];
/// Every table is read at the width of the widest.
const WIDTH: usize = COMMON_COLUMNS.len() + KERNEL_COLUMNS.len();

impl Reader<'_> {
    /// The tables are read side by side, because the idle analysis needs operations roughly in order.
    pub(super) fn operations(&mut self, launches: &Launches) -> Result<()> {
        let details = self.sink.wants().shape_details;
        let queries = [
            query(KERNELS, &KERNEL_COLUMNS),
            query(COPIES, &COPY_COLUMNS),
            query(MEMSETS, &MEMSET_COLUMNS),
            query(WHOLE_GRAPHS, &[]),
        ];
        let mut names = FxHashMap::default();
        self.database.each_merged(&queries, |table, row| {
            let [start, end, process, correlation, rest @ ..] = row;
            let [device, cuda_context, stream, node, graph, own @ ..] = rest;
            self.count_row();
            let catalog = &mut self.profile.catalog;
            let shape = shape(table, own, |string| {
                let name = names.entry(string);
                *name.or_insert_with(|| catalog.intern_text(self.session.string(string)))
            });
            self.profile.whole_graphs |= shape == Shape::Graph;
            let (process, _) = self.session.thread(process, catalog);
            let time = self.session.interval(start, end);
            let operation = Operation {
                process,
                shape: catalog.intern_shape(match details {
                    true => shape,
                    false => shape.without_details(),
                }),
                context: launches.context(process, small(correlation)),
                queue: Queue {
                    device: small(device),
                    cuda_context: small(cuda_context),
                    stream: small(stream),
                    graph: small(node.map(|node| node >> 32).or(graph)),
                },
                time: time.filter(|_| (start, end) != (Some(0), Some(0))),
                correlation: small(correlation),
                graph_node: small(node),
                sampling: Sampling::EXACT,
            };
            self.sink.operation(catalog, &operation)
        })
    }
}

fn query<'a>(table: &'a str, columns: &[&'a str]) -> Query<'a, WIDTH, 0> {
    let mut names = COMMON_COLUMNS.iter().chain(columns).copied();
    Query {
        table,
        integers: std::array::from_fn(|_| names.next().unwrap_or("padding")),
        others: [],
    }
}

/// `row` begins with the table's own columns.
fn shape(
    table: &str,
    row: [Option<i64>; KERNEL_COLUMNS.len()],
    name_of: impl FnOnce(Option<i64>) -> TextId,
) -> Shape {
    match table {
        KERNELS => {
            let [mangled, demangled, sizes @ ..] = row;
            let [x, y, z, block @ .., registers, fixed, dynamic] = sizes.map(small);
            Shape::Kernel(Kernel {
                name: name_of(mangled.or(demangled)),
                grid: [x, y, z],
                block,
                registers_per_thread: registers,
                static_shared_bytes: fixed,
                dynamic_shared_bytes: dynamic,
            })
        }
        COPIES => {
            let [bytes, kind, source, destination, from, to, ..] = row;
            Shape::Copy(MemoryCopy {
                bytes: bytes.unwrap_or(0) as u64,
                kind: small(kind),
                source_memory: memory_to_cupti(source),
                destination_memory: memory_to_cupti(destination),
                source_device: small(from),
                destination_device: small(to),
            })
        }
        MEMSETS => {
            let [bytes, value, memory, ..] = row;
            Shape::Memset(Memset {
                bytes: bytes.unwrap_or(0) as u64,
                value: small(value),
                memory: memory_to_cupti(memory),
            })
        }
        _ => Shape::Graph,
    }
}
