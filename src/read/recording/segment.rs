//! The tables of one segment, translated from the file's ids to the catalog's.
//!
//! An entry is translated when it arrives, and can refer only to earlier ones, so there are no
//! cycles. A reference to an entry that never came gives `[unknown]`.

use rustc_hash::FxHashMap;
use warplight_proto::v1 as wire;

use crate::model::{
    Catalog, Context, Kernel, Location, LocationId, MemoryCopy, Memset, PathId, Queue, Shape,
    ShapeId, StackId, TextId, UNKNOWN, Wants,
};

/// Deeper stacks keep their innermost frames.
const MAX_STACK_DEPTH: usize = 4096;

/// Texts stay here, and enter the catalog only when something wanted uses them.
#[derive(Default)]
pub struct Segment {
    texts: FxHashMap<u32, String>,
    /// With whether the whole path is known.
    paths: FxHashMap<u32, (PathId, bool)>,
    locations: FxHashMap<u32, LocationId>,
    stacks: FxHashMap<u32, StackId>,
    contexts: FxHashMap<u32, Context>,
    shapes: FxHashMap<u32, ShapeId>,
    queues: FxHashMap<u32, Queue>,
    apis: FxHashMap<u32, (TextId, wire::Api)>,
    labels: FxHashMap<u32, Label>,
}

#[derive(Clone, Copy)]
pub struct Label {
    pub name: TextId,
    pub domain: TextId,
    pub wire: wire::RangeLabel,
}

impl Segment {
    pub fn extend(&mut self, tables: wire::Tables, catalog: &mut Catalog, wants: Wants) {
        let texts = tables.texts.into_iter().map(|text| (text.id, text.text));
        self.texts.extend(texts);
        for path in tables.paths {
            let translated = self.translate_path(&path, catalog);
            self.paths.insert(path.id, translated);
        }
        for location in tables.locations {
            let translated = self.translate_location(&location, catalog);
            self.locations.insert(location.id, translated);
        }
        for stack in tables.stacks {
            let excess = stack.locations.len().saturating_sub(MAX_STACK_DEPTH);
            let locations: Vec<_> = stack.locations[excess..]
                .iter()
                .map(|id| self.locations.get(id).copied())
                .map(|location| location.unwrap_or_else(|| unknown_location(catalog)))
                .collect();
            self.stacks
                .insert(stack.id, catalog.intern_stack(&locations));
        }
        for context in tables.contexts {
            let translated = self.translate_context(&context, catalog);
            self.contexts.insert(context.id, translated);
        }
        for shape in tables.shapes {
            let mut translated = self.translate_shape(&shape, catalog);
            if !wants.shape_details {
                translated = translated.without_details();
            }
            self.shapes
                .insert(shape.id, catalog.intern_shape(translated));
        }
        self.queues.extend(tables.queues.iter().map(|queue| {
            let translated = Queue {
                device: queue.device,
                cuda_context: queue.cuda_context,
                stream: queue.stream,
                graph: queue.graph,
            };
            (queue.id, translated)
        }));
        for api in tables.apis {
            let name = self.intern(api.name, catalog);
            self.apis.insert(api.id, (name, api));
        }
        for wire in tables.range_labels.into_iter().filter(|_| wants.ranges) {
            let name = self.intern(wire.name, catalog);
            let domain = self.intern(wire.domain, catalog);
            self.labels.insert(wire.id, Label { name, domain, wire });
        }
    }

    pub fn intern(&self, text: u32, catalog: &mut Catalog) -> TextId {
        catalog.intern_text(self.text(text).unwrap_or(UNKNOWN))
    }

    pub fn context(&self, id: u32, catalog: &mut Catalog) -> Context {
        match self.contexts.get(&id) {
            Some(&context) => context,
            None if id == 0 => Context::default(),
            None => Context {
                path: unknown_path(catalog),
                unattributed: true,
                ..Context::default()
            },
        }
    }

    pub fn shape(&self, id: u32) -> Option<ShapeId> {
        self.shapes.get(&id).copied()
    }

    pub fn queue(&self, id: u32) -> Option<Queue> {
        self.queues.get(&id).copied()
    }

    pub fn api(&self, id: u32, catalog: &mut Catalog) -> (TextId, wire::Api) {
        let known = self.apis.get(&id).copied();
        known.unwrap_or_else(|| (catalog.intern_text(UNKNOWN), wire::Api::default()))
    }

    pub fn label(&self, id: u32) -> Option<Label> {
        self.labels.get(&id).copied()
    }

    fn text(&self, id: u32) -> Option<&str> {
        match id {
            0 => Some(""),
            _ => self.texts.get(&id).map(String::as_str),
        }
    }

    fn path(&self, id: u32, catalog: &mut Catalog) -> (PathId, bool) {
        match self.paths.get(&id) {
            _ if id == 0 => (PathId::ROOT, true),
            Some(&path) => path,
            None => (unknown_path(catalog), false),
        }
    }

    fn translate_path(&self, path: &wire::Path, catalog: &mut Catalog) -> (PathId, bool) {
        let (parent, parent_known) = self.path(path.parent, catalog);
        let (domain, name) = (self.text(path.domain), self.text(path.name));
        if let Some(pattern) = name.filter(|_| path.grouped) {
            catalog.group_names(pattern);
        }
        let id = catalog.intern_path(parent, domain.unwrap_or(UNKNOWN), name.unwrap_or(UNKNOWN));
        (id, parent_known && domain.is_some() && name.is_some())
    }

    fn translate_location(&self, location: &wire::Location, catalog: &mut Catalog) -> LocationId {
        let translated = if location.function != 0 || location.module == 0 {
            Location::Source {
                function: self.intern(location.function, catalog),
                file: self.intern(location.file, catalog),
                line: location.line,
            }
        } else {
            Location::Native {
                module: self.intern(location.module, catalog),
                build_id: self.intern(location.build_id, catalog),
                address: location.address,
            }
        };
        catalog.intern_location(translated)
    }

    fn translate_context(&self, context: &wire::Context, catalog: &mut Catalog) -> Context {
        let (path, known) = self.path(context.path, catalog);
        let stack = match self.stacks.get(&context.stack) {
            _ if context.stack == 0 => StackId::EMPTY,
            Some(&stack) => stack,
            None => {
                let location = unknown_location(catalog);
                catalog.intern_stack(&[location])
            }
        };
        Context {
            path,
            stack,
            span: self.path(context.span, catalog).0,
            inherited: context.inherited,
            unattributed: context.unattributed || !known,
        }
    }

    fn translate_shape(&self, shape: &wire::Shape, catalog: &mut Catalog) -> Shape {
        let xyz = |values: &[u32]| [0, 1, 2].map(|axis| values.get(axis).copied().unwrap_or(1));
        match shape.kind() {
            wire::OperationKind::Kernel => Shape::Kernel(Kernel {
                name: self.intern(shape.name, catalog),
                grid: xyz(&shape.grid),
                block: xyz(&shape.block),
                registers_per_thread: shape.registers_per_thread,
                static_shared_bytes: shape.static_shared_bytes,
                dynamic_shared_bytes: shape.dynamic_shared_bytes,
            }),
            wire::OperationKind::Copy => Shape::Copy(MemoryCopy {
                bytes: shape.bytes,
                kind: shape.copy_kind,
                source_memory: shape.source_memory,
                destination_memory: shape.destination_memory,
                source_device: shape.source_device,
                destination_device: shape.destination_device,
            }),
            wire::OperationKind::Memset => Shape::Memset(Memset {
                bytes: shape.bytes,
                value: shape.memset_value,
                memory: shape.destination_memory,
            }),
            wire::OperationKind::Unspecified => Shape::Unknown,
        }
    }
}

fn unknown_path(catalog: &mut Catalog) -> PathId {
    catalog.intern_path(PathId::ROOT, "", UNKNOWN)
}

fn unknown_location(catalog: &mut Catalog) -> LocationId {
    let function = catalog.intern_text(UNKNOWN);
    catalog.intern_location(Location::Source {
        function,
        file: TextId::EMPTY,
        line: 0,
    })
}
