//! The events that the model has a place for, kept small until the whole file has been seen.

use rustc_hash::FxHashMap;

use super::event::{Argument, Event, describe_transfer, number};
use crate::model::{
    Call, Catalog, Context, Interval, Kernel, MemoryCopy, Memset, ProcessId, Queue, Range,
    RangeKind, Shape, ShapeId, TextId,
};
use crate::read::launches::api_kind;

/// A GPU event. Its `pid` is its device, so its process is known only through its call.
pub struct GpuEvent {
    pub shape: ShapeId,
    pub queue: Queue,
    pub time: Option<Interval>,
    pub correlation: u32,
    pub graph_node: u32,
}

/// Times count from the trace's base.
#[derive(Default)]
pub struct Trace {
    pub gpu_events: Vec<GpuEvent>,
    pub calls: Vec<Call>,
    pub annotations: Vec<Range>,
    pub process_names: FxHashMap<u32, String>,
    /// By pid and thread.
    pub thread_names: FxHashMap<(u32, u32), String>,
    /// Calls and annotations whose times make no sense.
    pub dropped_events: u64,
    pub whole_graphs: bool,
    /// A category that only Kineto writes was there.
    pub from_kineto: bool,
}

impl Trace {
    pub fn add(&mut self, event: &Event, catalog: &mut Catalog) -> Result<(), String> {
        let name = event.name.as_deref().unwrap_or_default();
        // Older traces have `Kernel`, `Memcpy`, `Memset` and `Runtime`.
        let category = event.cat.as_deref().map(|it| it.trim().to_lowercase());
        match (event.ph.as_deref(), category.as_deref()) {
            // Kineto has no category for it, so our own export gives it a kernel's.
            (Some("X"), Some("kernel")) if name == Shape::GRAPH_NAME => {
                self.whole_graphs = true;
                self.add_gpu_event(event, catalog.intern_shape(Shape::Graph))?;
            }
            (Some("X"), Some("kernel")) => {
                let kernel = kernel(event, catalog.intern_text(name));
                self.add_gpu_event(event, catalog.intern_shape(kernel))?;
            }
            (Some("X"), Some("gpu_memcpy" | "memcpy")) => {
                self.add_gpu_event(event, catalog.intern_shape(copy(event, name)))?;
            }
            (Some("X"), Some("gpu_memset" | "memset")) => {
                self.add_gpu_event(event, catalog.intern_shape(memset(event, name)))?;
            }
            (Some("X"), Some("cuda_runtime" | "cuda_driver" | "runtime")) => {
                self.add_call(event, name, catalog)?;
            }
            (Some("X"), Some("user_annotation")) => self.add_annotation(event, name, catalog)?,
            (Some("X"), Some("cpu_op")) => {}
            (Some("M"), _) => {
                self.add_name(event, name);
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.from_kineto = true;
        Ok(())
    }

    fn add_gpu_event(&mut self, event: &Event, shape: ShapeId) -> Result<(), String> {
        let either = |usual, peer| event.number(usual).or_else(|| event.number(peer));
        let device = either(Argument::Device, Argument::InDevice).or_else(|| number(&event.pid));
        let stream = event.number(Argument::Stream);
        self.gpu_events.push(GpuEvent {
            shape,
            queue: Queue {
                device: device.unwrap_or(0) as u32,
                cuda_context: either(Argument::Context, Argument::InContext).unwrap_or(0) as u32,
                stream: stream.or_else(|| number(&event.tid)).unwrap_or(0) as u32,
                graph: event.small(Argument::Graph),
            },
            time: event.time()?,
            correlation: event.small(Argument::Correlation),
            graph_node: event.small(Argument::GraphNode),
        });
        Ok(())
    }

    fn add_call(&mut self, event: &Event, name: &str, catalog: &mut Catalog) -> Result<(), String> {
        let Some(time) = event.time()? else {
            self.dropped_events += 1;
            return Ok(());
        };
        let (pid, thread) = pid_and_thread(event);
        self.calls.push(Call {
            process: process(pid, catalog),
            thread,
            name: catalog.intern_text(name),
            kind: api_kind(name),
            result: 0,
            captured: false,
            context: Context::default(),
            time,
            correlation: event.small(Argument::Correlation),
        });
        Ok(())
    }

    fn add_annotation(
        &mut self,
        event: &Event,
        name: &str,
        catalog: &mut Catalog,
    ) -> Result<(), String> {
        let Some(time) = event.time()? else {
            self.dropped_events += 1;
            return Ok(());
        };
        let (pid, thread) = pid_and_thread(event);
        self.annotations.push(Range {
            process: process(pid, catalog),
            kind: RangeKind::PushPop,
            name: catalog.intern_text(name),
            domain: TextId::EMPTY,
            category: 0,
            color: None,
            thread,
            end_thread: thread,
            unclosed: false,
            time,
        });
        Ok(())
    }

    fn add_name(&mut self, event: &Event, subject: &str) {
        let Some(name) = event.argument(Argument::Name).as_str() else {
            return;
        };
        let (pid, thread) = pid_and_thread(event);
        match subject {
            "process_name" => self.process_names.insert(pid, name.to_owned()),
            "thread_name" => self.thread_names.insert((pid, thread), name.to_owned()),
            _ => None,
        };
    }
}

pub fn process(pid: u32, catalog: &mut Catalog) -> ProcessId {
    let id = catalog.intern_process(pid.into());
    catalog.process_mut(id).pid = pid;
    id
}

fn pid_and_thread(event: &Event) -> (u32, u32) {
    let id = |value| number(value).unwrap_or(0) as u32;
    (id(&event.pid), id(&event.tid))
}

fn kernel(event: &Event, name: TextId) -> Shape {
    Shape::Kernel(Kernel {
        name,
        grid: event.dimensions(Argument::Grid),
        block: event.dimensions(Argument::Block),
        registers_per_thread: event.small(Argument::Registers),
        // Kineto gives only the sum of the two kinds.
        static_shared_bytes: event.small(Argument::SharedMemory),
        dynamic_shared_bytes: 0,
    })
}

fn copy(event: &Event, name: &str) -> Shape {
    Shape::Copy(MemoryCopy {
        bytes: event.number(Argument::Bytes).unwrap_or(0),
        source_device: event.small(Argument::FromDevice),
        destination_device: event.small(Argument::ToDevice),
        ..describe_transfer(name)
    })
}

fn memset(event: &Event, name: &str) -> Shape {
    Shape::Memset(Memset {
        bytes: event.number(Argument::Bytes).unwrap_or(0),
        value: 0,
        memory: describe_transfer(name).source_memory,
    })
}
