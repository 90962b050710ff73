//! The tables of one segment of the output: what has been defined, and what is yet to be written.

use std::hash::Hash;

use cupti_sys::driver_api::{ApiKind, DriverApi};
use cupti_sys::record::{Operation, Work};
use rustc_hash::FxHashMap;
use warplight_proto::v1::{self, OperationKind, RangeKind, Tables};
use warplight_stacks::{Frame, StackId};

use crate::tables::contexts::{ContextId, Origin};
use crate::tables::domains::DomainId;
use crate::tables::paths::{PathId, Step};

/// About what an entry takes in a frame, besides its text.
const ENTRY_BYTES: usize = 16;

/// Picks a table's ids, and its entries that are not yet in a frame.
type Table<K, E> = fn(&mut Segment) -> (&mut FxHashMap<K, u32>, &mut Vec<E>);

#[derive(Default)]
pub struct Segment {
    /// Entries not yet in any frame.
    pub fresh: Tables,
    /// About how large all the segment's entries are.
    pub table_bytes: usize,
    texts: FxHashMap<Box<[u8]>, u32>,
    paths: FxHashMap<(u32, DomainId, u32), u32>,
    locations: FxHashMap<Frame, u32>,
    stacks: FxHashMap<StackId, u32>,
    contexts: FxHashMap<(ContextId, PathId), u32>,
    shapes: FxHashMap<Work, u32>,
    queues: FxHashMap<[u32; 4], u32>,
    apis: FxHashMap<(u32, u16, bool), u32>,
    range_labels: FxHashMap<RangeLabel, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RangeLabel {
    pub kind: RangeKind,
    /// An id from [`Segment::text`].
    pub name: u32,
    pub domain: DomainId,
    pub category: u32,
    pub color: Option<u32>,
}

impl Segment {
    pub fn text(&mut self, text: &[u8]) -> u32 {
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let id = self.texts.len() as u32 + 1;
        self.texts.insert(text.into(), id);
        self.fresh.texts.push(v1::Text {
            id,
            text: String::from_utf8_lossy(text).into(),
        });
        self.table_bytes += ENTRY_BYTES + text.len();
        id
    }

    /// The launch's context, with a graph node's captured ranges added to its path.
    pub fn context(&mut self, launch: ContextId, captured: PathId) -> u32 {
        self.define(
            |it| (&mut it.contexts, &mut it.fresh.contexts),
            (launch, captured),
            |segment, id| {
                let context = launch.context();
                v1::Context {
                    id,
                    path: segment.path(context.path.steps().into_iter().chain(captured.steps())),
                    stack: context.stack.map_or(0, |stack| segment.stack(stack)),
                    span: segment.path(context.span.steps()),
                    inherited: context.origin == Origin::Inherited,
                    unattributed: context.origin == Origin::Unknown,
                }
            },
        )
    }

    pub fn shape(&mut self, mut work: Work, kernel_name: &[u8]) -> u32 {
        if let Work::Kernel { name, .. } = &mut work {
            *name = self.text(kernel_name) as usize;
        }
        self.define(
            |it| (&mut it.shapes, &mut it.fresh.shapes),
            work,
            |_, id| v1::Shape {
                id,
                ..describe(work)
            },
        )
    }

    pub fn queue(&mut self, operation: &Operation) -> u32 {
        let Operation {
            device,
            context: cuda_context,
            stream,
            graph,
            ..
        } = *operation;
        let key = [device, cuda_context, stream, graph];
        self.define(
            |it| (&mut it.queues, &mut it.fresh.queues),
            key,
            |_, id| v1::Queue {
                id,
                device,
                cuda_context,
                stream,
                graph,
            },
        )
    }

    pub fn api(&mut self, api: &DriverApi, result: u16, captured: bool) -> u32 {
        self.define(
            |it| (&mut it.apis, &mut it.fresh.apis),
            (api.id, result, captured),
            |segment, id| {
                let kind = match api.kind {
                    ApiKind::KernelLaunch => v1::ApiKind::KernelLaunch,
                    ApiKind::GraphLaunch => v1::ApiKind::GraphLaunch,
                    ApiKind::Copy => v1::ApiKind::Copy,
                    ApiKind::Memset => v1::ApiKind::Memset,
                    ApiKind::Synchronize => v1::ApiKind::Synchronize,
                    ApiKind::GraphUpdate => v1::ApiKind::Unspecified,
                };
                v1::Api {
                    id,
                    name: segment.text(api.name.as_bytes()),
                    kind: kind.into(),
                    result: result.into(),
                    captured,
                }
            },
        )
    }

    pub fn range_label(&mut self, label: RangeLabel) -> u32 {
        let RangeLabel {
            kind,
            name,
            domain,
            category,
            color,
        } = label;
        self.define(
            |it| (&mut it.range_labels, &mut it.fresh.range_labels),
            label,
            |segment, id| v1::RangeLabel {
                id,
                kind: kind.into(),
                name,
                domain: segment.domain(domain),
                category,
                color,
            },
        )
    }

    fn domain(&mut self, domain: DomainId) -> u32 {
        domain.name().map_or(0, |name| self.text(name))
    }

    fn path(&mut self, steps: impl IntoIterator<Item = Step>) -> u32 {
        steps.into_iter().fold(0, |parent, Step { domain, name }| {
            self.define(
                |it| (&mut it.paths, &mut it.fresh.paths),
                (parent, domain, name.id),
                |segment, id| v1::Path {
                    id,
                    parent,
                    name: segment.text(name.text),
                    domain: segment.domain(domain),
                    grouped: name.is_pattern,
                },
            )
        })
    }

    fn stack(&mut self, stack: StackId) -> u32 {
        self.define(
            |it| (&mut it.stacks, &mut it.fresh.stacks),
            stack,
            |segment, id| {
                let frames = warplight_stacks::resolve(stack);
                segment.table_bytes += 2 * frames.len();
                v1::Stack {
                    id,
                    locations: frames
                        .into_iter()
                        .map(|frame| segment.location(frame))
                        .collect(),
                }
            },
        )
    }

    fn location(&mut self, frame: Frame) -> u32 {
        self.define(
            |it| (&mut it.locations, &mut it.fresh.locations),
            frame.clone(),
            |segment, id| {
                let mut text = |text: String| {
                    if text.is_empty() {
                        0
                    } else {
                        segment.text(text.as_bytes())
                    }
                };
                let blank = v1::Location {
                    id,
                    ..v1::Location::default()
                };
                match frame {
                    Frame::Native {
                        module,
                        build_id,
                        address,
                    } => v1::Location {
                        module: text(module),
                        build_id: text(build_id),
                        address,
                        ..blank
                    },
                    Frame::Python {
                        function,
                        file,
                        line,
                    } => v1::Location {
                        function: text(function),
                        file: text(file),
                        line,
                        ..blank
                    },
                }
            },
        )
    }

    /// The id of `key` in a table, with the entry made if it is new. `make` may define entries in
    /// other tables only.
    #[inline]
    fn define<K: Hash + Eq, E>(
        &mut self,
        table: Table<K, E>,
        key: K,
        make: impl FnOnce(&mut Self, u32) -> E,
    ) -> u32 {
        let (ids, _) = table(self);
        if let Some(&id) = ids.get(&key) {
            return id;
        }
        let id = ids.len() as u32 + 1;
        ids.insert(key, id);
        let entry = make(self, id);
        table(self).1.push(entry);
        self.table_bytes += ENTRY_BYTES;
        id
    }
}

fn describe(work: Work) -> v1::Shape {
    let of_kind = |kind: OperationKind| v1::Shape {
        kind: kind.into(),
        ..v1::Shape::default()
    };
    match work {
        Work::Kernel {
            name,
            grid,
            block,
            registers,
            static_shared,
            dynamic_shared,
        } => v1::Shape {
            name: name as u32,
            grid: grid.into(),
            block: block.into(),
            registers_per_thread: registers.into(),
            static_shared_bytes: static_shared,
            dynamic_shared_bytes: dynamic_shared,
            ..of_kind(OperationKind::Kernel)
        },
        Work::Copy {
            bytes,
            kind,
            source_memory,
            destination_memory,
            peers,
        } => {
            let [source_device, destination_device] = peers.unwrap_or_default();
            v1::Shape {
                bytes,
                copy_kind: kind.into(),
                source_memory: source_memory.into(),
                destination_memory: destination_memory.into(),
                source_device,
                destination_device,
                ..of_kind(OperationKind::Copy)
            }
        }
        Work::Memset {
            bytes,
            value,
            memory,
        } => v1::Shape {
            bytes,
            memset_value: value,
            destination_memory: memory.into(),
            ..of_kind(OperationKind::Memset)
        },
    }
}
