//! The tables that events refer to. `intern_*` adds an entry, or finds the equal one.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::grouping::Grouping;
use super::{LocationId, PathId, Process, ProcessId, Shape, ShapeId, StackId, TextId, demangle};

/// The name of whatever was lost.
pub const UNKNOWN: &str = "[unknown]";
/// Ranges nested deeper than this fold into one last entry, `[deeper]`.
pub const MAX_PATH_DEPTH: u32 = 256;
const TOO_DEEP: &str = "[deeper]";

type Table<T> = IndexSet<T, FxBuildHasher>;

/// The innermost range of a path.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PathNode {
    pub parent: PathId,
    /// Not yet grouped: show [`Catalog::range_name`].
    pub name: TextId,
    /// Empty for the default domain.
    pub domain: TextId,
    pub depth: u32,
}

/// One frame of a CPU stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Location {
    Native {
        module: TextId,
        build_id: TextId,
        /// As the ELF file numbers them.
        address: u64,
    },
    /// A Python frame, or any other that came with its name. `file` may be empty, and `line` 0.
    Source {
        function: TextId,
        file: TextId,
        line: u32,
    },
}

pub struct Catalog {
    /// When the run began: the zero of time filters. A reader sets it before the first event.
    pub origin_ns: u64,
    texts: Table<Box<str>>,
    paths: Table<PathNode>,
    grouping: Grouping,
    locations: Table<Location>,
    symbols: FxHashMap<LocationId, TextId>,
    stacks: Table<Box<[LocationId]>>,
    shapes: Table<Shape>,
    processes: IndexMap<u64, Process, FxBuildHasher>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            origin_ns: 0,
            texts: Table::from_iter([Box::default()]),
            paths: Table::from_iter([PathNode::default()]),
            grouping: Grouping::default(),
            locations: Table::default(),
            symbols: FxHashMap::default(),
            stacks: Table::from_iter([Box::default()]),
            shapes: Table::default(),
            processes: IndexMap::default(),
        }
    }
}

/// For readers.
impl Catalog {
    pub fn intern_text(&mut self, text: &str) -> TextId {
        let index = self.texts.get_index_of(text);
        TextId(index.unwrap_or_else(|| self.texts.insert_full(text.into()).0) as u32)
    }

    /// The range `name` within `parent`. Ever-changing names are grouped here, so pass the raw name
    /// and do not intern it first.
    pub fn intern_path(&mut self, parent: PathId, domain: &str, name: &str) -> PathId {
        let depth = self.path(parent).depth + 1;
        let (domain, name) = match depth {
            ..=MAX_PATH_DEPTH => {
                let pattern = self.grouping.admit(name);
                (domain, pattern.map_or(Cow::Borrowed(name), Cow::Owned))
            }
            _ if depth == MAX_PATH_DEPTH + 1 => ("", Cow::Borrowed(TOO_DEEP)),
            _ => return parent,
        };
        let node = PathNode {
            parent,
            name: self.intern_text(&name),
            domain: self.intern_text(domain),
            depth,
        };
        PathId(self.paths.insert_full(node).0 as u32)
    }

    /// Makes `pattern` stand for all its names, earlier ones too.
    pub fn group_names(&mut self, pattern: &str) {
        self.grouping.group(pattern);
    }

    pub fn intern_location(&mut self, location: Location) -> LocationId {
        LocationId(self.locations.insert_full(location).0 as u32)
    }

    /// Gives a native location its function's mangled name.
    pub fn set_symbol(&mut self, location: LocationId, function: TextId) {
        self.symbols.insert(location, function);
    }

    /// `locations` is outermost first.
    pub fn intern_stack(&mut self, locations: &[LocationId]) -> StackId {
        let index = self.stacks.get_index_of(locations);
        StackId(index.unwrap_or_else(|| self.stacks.insert_full(locations.into()).0) as u32)
    }

    pub fn intern_shape(&mut self, shape: Shape) -> ShapeId {
        ShapeId(self.shapes.insert_full(shape).0 as u32)
    }

    /// `key` is whatever tells processes apart in the input. A new process is blank.
    pub fn intern_process(&mut self, key: u64) -> ProcessId {
        let entry = self.processes.entry(key);
        let id = ProcessId(entry.index() as u32);
        entry.or_default();
        id
    }

    /// Roughly the bytes that the tables take.
    pub fn footprint(&self) -> usize {
        const ENTRY_BYTES: usize = 64;
        let entries = self.paths.len() + self.locations.len() + self.shapes.len();
        let texts = self.texts.iter().map(|text| text.len());
        let stacks = self.stacks.iter().map(|stack| size_of_val(&**stack));
        let contents = texts.chain(stacks).map(|bytes| bytes + ENTRY_BYTES);
        entries * ENTRY_BYTES + contents.sum::<usize>()
    }

    pub fn process_mut(&mut self, id: ProcessId) -> &mut Process {
        &mut self.processes[id.index()]
    }
}

/// For consumers. Whatever returns a `String` does real work: call it per id, not per event.
impl Catalog {
    pub fn text(&self, id: TextId) -> &str {
        &self.texts[id.index()]
    }

    pub fn path(&self, id: PathId) -> PathNode {
        self.paths[id.index()]
    }

    /// Each path from the outermost range of `id` down to `id` itself.
    pub fn path_prefixes(&self, id: PathId) -> Vec<PathId> {
        let mut prefixes: Vec<_> =
            std::iter::successors(Some(id), |&id| Some(self.path(id).parent))
                .take_while(|&id| id != PathId::ROOT)
                .collect();
        prefixes.reverse();
        prefixes
    }

    /// The innermost range of a path as reports show it: grouped, and as `domain:name`.
    pub fn range_name(&self, id: PathId) -> String {
        let node = self.path(id);
        let name = self.text(node.name);
        let group = self.group_of(name);
        self.in_domain(node.domain, group.as_deref().unwrap_or(name))
    }

    /// The pattern that stands for the range name `name`, if one does.
    pub fn group_of(&self, name: &str) -> Option<String> {
        self.grouping.group_of(name)
    }

    /// `domain:name`, or `name` in the default domain.
    pub fn in_domain(&self, domain: TextId, name: &str) -> String {
        match self.text(domain) {
            "" => name.to_owned(),
            domain => format!("{domain}:{name}"),
        }
    }

    /// Every [`Self::range_name`] of a path, outermost first.
    pub fn path_names(&self, id: PathId) -> Vec<String> {
        let prefixes = self.path_prefixes(id).into_iter();
        prefixes.map(|id| self.range_name(id)).collect()
    }

    pub fn location(&self, id: LocationId) -> Location {
        self.locations[id.index()]
    }

    pub fn locations(&self) -> impl Iterator<Item = (LocationId, Location)> {
        (0..).map(LocationId).zip(self.locations.iter().copied())
    }

    /// The mangled name of a native location's function.
    pub fn symbol(&self, id: LocationId) -> Option<&str> {
        self.symbols.get(&id).map(|&name| self.text(name))
    }

    /// `forward (model.py:12)`, a demangled native function, or `libfoo.so+0x1a2b`.
    pub fn frame_name(&self, id: LocationId) -> String {
        if let Some(symbol) = self.symbol(id) {
            return demangle(symbol).into_owned();
        }
        match self.location(id) {
            Location::Native {
                module, address, ..
            } => {
                let file = self.text(module).rsplit('/').next().unwrap_or_default();
                format!("{file}+{address:#x}")
            }
            Location::Source {
                function,
                file,
                line,
            } => match (self.text(function), self.text(file), line) {
                (function, "", _) => function.to_owned(),
                (function, file, 0) => format!("{function} ({file})"),
                (function, file, line) => format!("{function} ({file}:{line})"),
            },
        }
    }

    /// Outermost first.
    pub fn stack(&self, id: StackId) -> &[LocationId] {
        &self.stacks[id.index()]
    }

    pub fn shape(&self, id: ShapeId) -> Shape {
        self.shapes[id.index()]
    }

    /// A kernel's demangled name, or what nsys calls an operation of another kind.
    pub fn operation_name(&self, id: ShapeId) -> String {
        match self.shape(id) {
            Shape::Kernel(kernel) => demangle(self.text(kernel.name)).into_owned(),
            Shape::Copy(copy) => format!("[CUDA memcpy {}]", copy.direction()),
            Shape::Memset(_) => "[CUDA memset]".to_owned(),
            Shape::Graph => Shape::GRAPH_NAME.to_owned(),
            Shape::Unknown => UNKNOWN.to_owned(),
        }
    }

    pub fn process(&self, id: ProcessId) -> &Process {
        &self.processes[id.index()]
    }

    pub fn processes(&self) -> impl Iterator<Item = (ProcessId, &Process)> {
        (0..).map(ProcessId).zip(self.processes.values())
    }
}
