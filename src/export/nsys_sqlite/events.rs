//! One row for each operation, call and range.

use rusqlite::{Connection, Result, Statement, ToSql, params, params_from_iter};
use serde_json::{Map, Value};

use super::ids::Ids;
use crate::model::{
    ApiKind, Call, Catalog, Interval, Operation, PayloadField, PayloadValue, Range, RangeKind,
    Shape, TextId, UNKNOWN,
};
use crate::nsys_schema::{
    CALLS, COPIES, KERNELS, MEMSETS, NVTX, WHOLE_GRAPHS, call_class, memory_from_cupti, nvtx_type,
};

const GPU_COLUMNS: &str = "start, end, deviceId, contextId, streamId, correlationId, globalPid";
const PEER_COPY: u32 = 10;

pub struct Events<'a> {
    pub ids: Ids,
    kernels: Statement<'a>,
    copies: Statement<'a>,
    memsets: Statement<'a>,
    graphs: Statement<'a>,
    calls: Statement<'a>,
    ranges: Statement<'a>,
}

impl<'a> Events<'a> {
    pub fn prepare(database: &'a Connection) -> Result<Self> {
        let insert = |table: &str, columns: &str| {
            let slots = vec!["?"; columns.split(',').count()].join(", ");
            database.prepare(&format!("INSERT INTO {table} ({columns}) VALUES ({slots})"))
        };
        let insert_gpu = |table, columns| insert(table, &format!("{GPU_COLUMNS}, {columns}"));
        Ok(Self {
            ids: Ids::default(),
            kernels: insert_gpu(
                KERNELS,
                "graphNodeId, demangledName, shortName, mangledName, gridX, gridY, gridZ, blockX, \
                 blockY, blockZ, registersPerThread, staticSharedMemory, dynamicSharedMemory",
            )?,
            copies: insert_gpu(
                COPIES,
                "graphNodeId, bytes, copyKind, srcKind, dstKind, srcDeviceId, dstDeviceId",
            )?,
            memsets: insert_gpu(MEMSETS, "graphNodeId, bytes, value, memKind")?,
            graphs: insert_gpu(WHOLE_GRAPHS, "graphExecId")?,
            calls: insert(
                CALLS,
                "start, end, eventClass, globalTid, correlationId, nameId, returnValue",
            )?,
            ranges: insert(
                NVTX,
                "start, end, eventType, category, color, text, globalTid, endGlobalTid, domainId, \
                 uint64Value, int64Value, doubleValue, jsonText",
            )?,
        })
    }

    pub fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        let queue = operation.queue;
        // One with no valid time counts as a row of zeros. Tied to its call, it would stretch the
        // projection of every range around it back to the start.
        let (start, end) = operation.time.map_or((0, 0), |time| bounds(catalog, time));
        let correlation = nonzero(operation.correlation).filter(|_| operation.time.is_some());
        let process = self.ids.process(catalog, operation.process).0;
        let node = nonzero(queue.graph)
            .map(|graph| i64::from(graph) << 32 | i64::from(operation.graph_node));
        let insert = |statement: &mut Statement, own: &[&dyn ToSql]| {
            let place = params![queue.device, queue.cuda_context, queue.stream];
            let row = [
                params![start, end],
                place,
                params![correlation, process],
                own,
            ];
            statement
                .execute(params_from_iter(row.into_iter().flatten()))
                .map(drop)
        };
        let (names, kernel) = match catalog.shape(operation.shape) {
            Shape::Kernel(kernel) => (self.ids.kernel(catalog, kernel.name), kernel),
            Shape::Unknown => ([self.ids.string(UNKNOWN); 3], Default::default()),
            Shape::Copy(copy) => {
                let peer = |device| (copy.kind == PEER_COPY).then_some(device);
                let own = params![
                    node,
                    copy.bytes as i64,
                    copy.kind,
                    memory_from_cupti(copy.source_memory),
                    memory_from_cupti(copy.destination_memory),
                    peer(copy.source_device),
                    peer(copy.destination_device),
                ];
                return insert(&mut self.copies, own);
            }
            Shape::Memset(memset) => {
                let memory = memory_from_cupti(memset.memory);
                let own = params![node, memset.bytes as i64, memset.value, memory];
                return insert(&mut self.memsets, own);
            }
            Shape::Graph => return insert(&mut self.graphs, params![queue.graph]),
        };
        let own = params![
            node,
            names[0],
            names[1],
            names[2],
            kernel.grid[0],
            kernel.grid[1],
            kernel.grid[2],
            kernel.block[0],
            kernel.block[1],
            kernel.block[2],
            kernel.registers_per_thread,
            kernel.static_shared_bytes,
            kernel.dynamic_shared_bytes,
        ];
        insert(&mut self.kernels, own)
    }

    pub fn call(&mut self, catalog: &Catalog, call: &Call) -> Result<()> {
        let (start, end) = bounds(catalog, call.time);
        let name = catalog.text(call.name);
        let class = match name.starts_with("cuda") {
            true => call_class::RUNTIME,
            false => call_class::DRIVER,
        };
        let process = self.ids.process(catalog, call.process);
        let row = params![
            start,
            end,
            class,
            process.with_thread(call.thread).0,
            // A wait can share the id of a launch, whose work reports would then count twice.
            nonzero(call.correlation).filter(|_| call.kind != ApiKind::Synchronize),
            self.ids.string(name),
            call.result,
        ];
        self.calls.execute(row).map(drop)
    }

    pub fn range(
        &mut self,
        catalog: &Catalog,
        range: &Range,
        payload: &[PayloadField],
    ) -> Result<()> {
        let (start, end) = bounds(catalog, range.time);
        let (event, end) = match range.kind {
            RangeKind::PushPop => (nvtx_type::PUSH_POP, Some(end)),
            RangeKind::StartEnd => (nvtx_type::START_END, Some(end)),
            RangeKind::Mark | RangeKind::Unspecified => (nvtx_type::MARK, None),
        };
        let (mut unsigned, mut signed, mut real, mut named) = (None, None, None, Map::new());
        for field in payload {
            match (field.name, &field.value) {
                (TextId::EMPTY, &PayloadValue::Unsigned(value)) => unsigned = Some(value as i64),
                (TextId::EMPTY, &PayloadValue::Signed(value)) => signed = Some(value),
                (TextId::EMPTY, &PayloadValue::Real(value)) => real = Some(value),
                (name, value) => drop(named.insert(catalog.text(name).into(), json(value))),
            }
        }
        let process = self.ids.process(catalog, range.process);
        let row = params![
            start,
            end,
            event,
            nonzero(range.category),
            range.color,
            catalog.text(range.name),
            process.with_thread(range.thread).0,
            // Reports project only the ranges that lack this.
            (range.end_thread != range.thread).then(|| process.with_thread(range.end_thread).0),
            self.ids.domain(range.process, catalog.text(range.domain)),
            unsigned,
            signed,
            real,
            (!named.is_empty()).then(|| Value::Object(named).to_string()),
        ];
        self.ranges.execute(row).map(drop)
    }
}

/// From the start of the run.
fn bounds(catalog: &Catalog, time: Interval) -> (i64, i64) {
    let relative = |time_ns: u64| time_ns.wrapping_sub(catalog.origin_ns) as i64;
    (relative(time.start_ns), relative(time.end_ns()))
}

fn nonzero(id: u32) -> Option<u32> {
    (id != 0).then_some(id)
}

fn json(value: &PayloadValue) -> Value {
    match value {
        PayloadValue::Unsigned(value) => (*value).into(),
        PayloadValue::Signed(value) => (*value).into(),
        PayloadValue::Real(value) => (*value).into(),
        PayloadValue::Text(value) => value.as_str().into(),
    }
}
