//! What operations of one sort have in common.

use super::TextId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Kernel(Kernel),
    Copy(MemoryCopy),
    Memset(Memset),
    /// One launch of a graph whose nodes were not traced.
    Graph,
    /// Its description was lost.
    Unknown,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Mangled, unless the input holds only the demangled form.
    pub name: TextId,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers_per_thread: u32,
    pub static_shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MemoryCopy {
    pub bytes: u64,
    /// `CUpti_ActivityMemcpyKind`, which nsys also uses and extends.
    pub kind: u32,
    /// `CUpti_ActivityMemoryKind`: 0 unknown, 1 pageable, 2 pinned, 3 device. nsys counts from
    /// pageable as 0.
    pub source_memory: u32,
    pub destination_memory: u32,
    /// Peer copies only.
    pub source_device: u32,
    pub destination_device: u32,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Memset {
    pub bytes: u64,
    pub value: u32,
    /// As in [`MemoryCopy`].
    pub memory: u32,
}

impl MemoryCopy {
    /// nsys's label for each kind, by number.
    pub const DIRECTIONS: [&str; 14] = [
        "Unknown",
        "Host-to-Device",
        "Device-to-Host",
        "Host-to-Array",
        "Array-to-Host",
        "Array-to-Array",
        "Array-to-Device",
        "Device-to-Array",
        "Device-to-Device",
        "Host-to-Host",
        "Peer-to-Peer",
        "Unified Host-to-Device",
        "Unified Device-to-Host",
        "Unified Device-to-Device",
    ];

    /// Kineto's, which does not tell unified copies apart.
    pub const ABBREVIATIONS: [&str; 14] = [
        "<unknown>",
        "HtoD",
        "DtoH",
        "HtoA",
        "AtoH",
        "AtoA",
        "AtoD",
        "DtoA",
        "DtoD",
        "HtoH",
        "PtoP",
        "HtoD",
        "DtoH",
        "DtoD",
    ];

    pub fn direction(&self) -> &'static str {
        Self::DIRECTIONS
            .get(self.kind as usize)
            .unwrap_or(&Self::DIRECTIONS[0])
    }
}

impl Shape {
    pub const GRAPH_NAME: &str = "[CUDA graph]";

    /// The shape with nothing but what decides its name.
    pub fn without_details(self) -> Self {
        match self {
            Self::Kernel(Kernel { name, .. }) => Self::Kernel(Kernel {
                name,
                ..Kernel::default()
            }),
            Self::Copy(MemoryCopy { kind, .. }) => Self::Copy(MemoryCopy {
                kind,
                ..MemoryCopy::default()
            }),
            Self::Memset(_) => Self::Memset(Memset::default()),
            Self::Graph | Self::Unknown => self,
        }
    }
}
