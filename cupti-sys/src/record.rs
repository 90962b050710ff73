//! Activity records, read from bytes. A record's size depends on the version; these offsets do not.

/// `CUpti_ActivityKind`.
pub mod kind {
    pub const MEMCPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    pub const KERNEL: u32 = 3;
    pub const DRIVER: u32 = 4;
    pub const RUNTIME: u32 = 5;
    pub const DEVICE: u32 = 8;
    pub const CONCURRENT_KERNEL: u32 = 10;
    pub const PEER_MEMCPY: u32 = 22;
    pub const GRAPH_TRACE: u32 = 51;
}

/// Offsets of the fields that all GPU operations have.
pub struct OperationLayout {
    pub start: usize,
    pub end: usize,
    pub device: usize,
    pub context: usize,
    pub stream: usize,
    pub correlation: usize,
    pub graph_node: usize,
    pub graph: usize,
}

pub const KERNEL: OperationLayout = OperationLayout {
    start: 16,
    end: 24,
    device: 40,
    context: 44,
    stream: 48,
    correlation: 92,
    graph_node: 144,
    graph: 156,
};

/// Copies and memsets.
pub const TRANSFER: OperationLayout = OperationLayout {
    start: 16,
    end: 24,
    device: 32,
    context: 36,
    stream: 40,
    correlation: 44,
    graph_node: 64,
    graph: 72,
};

pub const PEER_TRANSFER: OperationLayout = OperationLayout {
    correlation: 60,
    graph_node: 72,
    graph: 80,
    ..TRANSFER
};

/// Offsets of the other fields.
pub mod offset {
    pub const KERNEL_REGISTERS: usize = 6;
    pub const KERNEL_GRID: usize = 52;
    pub const KERNEL_BLOCK: usize = 64;
    pub const KERNEL_STATIC_SHARED: usize = 76;
    pub const KERNEL_DYNAMIC_SHARED: usize = 80;
    pub const KERNEL_NAME: usize = 104;
    pub const TRANSFER_BYTES: usize = 8;
    pub const COPY_KIND: usize = 4;
    pub const COPY_SOURCE_MEMORY: usize = 5;
    pub const COPY_DESTINATION_MEMORY: usize = 6;
    pub const PEER_SOURCE_DEVICE: usize = 44;
    pub const PEER_DESTINATION_DEVICE: usize = 52;
    pub const MEMSET_VALUE: usize = 4;
    pub const MEMSET_MEMORY: usize = 50;
    pub const DEVICE_MEMORY: usize = 16;
    pub const DEVICE_MULTIPROCESSORS: usize = 44;
    pub const DEVICE_COMPUTE_MAJOR: usize = 104;
    pub const DEVICE_COMPUTE_MINOR: usize = 108;
    pub const DEVICE_ID: usize = 112;
    pub const DEVICE_UUID: usize = 120;
    pub const DEVICE_NAME: usize = 136;
}

/// Where a record of any kind holds times.
pub fn time_offsets(kind: u32) -> &'static [usize] {
    match kind {
        // Kernels: start, end, completed, queued and submitted.
        3 | kind::CONCURRENT_KERNEL => &[16, 24, 32, 120, 128],
        // Those, and unified-memory counters.
        kind::MEMCPY | kind::MEMSET | kind::PEER_MEMCPY | 25 => &[16, 24],
        // Driver, runtime and internal calls, and synchronisations.
        4 | 5 | 48 | 38 => &[8, 16],
        // Markers.
        12 => &[8],
        // Overhead.
        17 => &[24, 32],
        // Memory.
        49 => &[32],
        // Memory pools.
        50 => &[56],
        _ => &[],
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Record {
    Operation(Operation),
    Device(Device),
}

#[derive(Debug, Clone, Copy)]
pub struct Operation {
    pub start: u64,
    pub end: u64,
    pub device: u32,
    pub context: u32,
    pub stream: u32,
    pub correlation: u32,
    /// The graph's id in the high half, and the node's index in the low half.
    pub graph_node: u64,
    pub graph: u32,
    pub work: Work,
}

impl Operation {
    /// CUPTI gives zeros for work that it could not time, or that a forced flush overtook.
    pub fn has_valid_time(&self) -> bool {
        self.start != 0 && self.end >= self.start
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    Kernel {
        /// The address of a C string, or 0.
        name: usize,
        grid: [u32; 3],
        block: [u32; 3],
        registers: u16,
        static_shared: u32,
        dynamic_shared: u32,
    },
    Copy {
        bytes: u64,
        kind: u8,
        source_memory: u8,
        destination_memory: u8,
        /// Source and destination.
        peers: Option<[u32; 2]>,
    },
    Memset {
        bytes: u64,
        value: u32,
        memory: u16,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Device {
    pub id: u32,
    /// The address of a C string, or 0.
    pub name: usize,
    pub uuid: [u8; 16],
    pub multiprocessors: u32,
    pub memory_bytes: u64,
    pub compute: [u32; 2],
}

impl Record {
    /// Reads the record at the start of `bytes`. `None` for other kinds, and if bytes are missing.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let fields = Fields(bytes);
        let (layout, work) = match fields.u32(0)? {
            kind::CONCURRENT_KERNEL => (&KERNEL, fields.kernel()?),
            kind::MEMCPY => (&TRANSFER, fields.copy(None)?),
            kind::PEER_MEMCPY => {
                let source = fields.u32(offset::PEER_SOURCE_DEVICE)?;
                let destination = fields.u32(offset::PEER_DESTINATION_DEVICE)?;
                (&PEER_TRANSFER, fields.copy(Some([source, destination]))?)
            }
            kind::MEMSET => (&TRANSFER, fields.memset()?),
            kind::DEVICE => return fields.device().map(Self::Device),
            _ => return None,
        };
        Some(Self::Operation(Operation {
            start: fields.u64(layout.start)?,
            end: fields.u64(layout.end)?,
            device: fields.u32(layout.device)?,
            context: fields.u32(layout.context)?,
            stream: fields.u32(layout.stream)?,
            correlation: fields.u32(layout.correlation)?,
            graph_node: fields.u64(layout.graph_node)?,
            graph: fields.u32(layout.graph)?,
            work,
        }))
    }
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn kernel(&self) -> Option<Work> {
        Some(Work::Kernel {
            name: self.u64(offset::KERNEL_NAME)? as usize,
            grid: self.dimensions(offset::KERNEL_GRID)?,
            block: self.dimensions(offset::KERNEL_BLOCK)?,
            registers: u16::from_ne_bytes(self.array(offset::KERNEL_REGISTERS)?),
            static_shared: self.u32(offset::KERNEL_STATIC_SHARED)?,
            dynamic_shared: self.u32(offset::KERNEL_DYNAMIC_SHARED)?,
        })
    }

    fn copy(&self, peers: Option<[u32; 2]>) -> Option<Work> {
        Some(Work::Copy {
            bytes: self.u64(offset::TRANSFER_BYTES)?,
            kind: *self.0.get(offset::COPY_KIND)?,
            source_memory: *self.0.get(offset::COPY_SOURCE_MEMORY)?,
            destination_memory: *self.0.get(offset::COPY_DESTINATION_MEMORY)?,
            peers,
        })
    }

    fn memset(&self) -> Option<Work> {
        Some(Work::Memset {
            bytes: self.u64(offset::TRANSFER_BYTES)?,
            value: self.u32(offset::MEMSET_VALUE)?,
            memory: u16::from_ne_bytes(self.array(offset::MEMSET_MEMORY)?),
        })
    }

    fn device(&self) -> Option<Device> {
        Some(Device {
            id: self.u32(offset::DEVICE_ID)?,
            name: self.u64(offset::DEVICE_NAME)? as usize,
            uuid: self.array(offset::DEVICE_UUID)?,
            multiprocessors: self.u32(offset::DEVICE_MULTIPROCESSORS)?,
            memory_bytes: self.u64(offset::DEVICE_MEMORY)?,
            compute: [
                self.u32(offset::DEVICE_COMPUTE_MAJOR)?,
                self.u32(offset::DEVICE_COMPUTE_MINOR)?,
            ],
        })
    }

    fn dimensions(&self, at: usize) -> Option<[u32; 3]> {
        Some([self.u32(at)?, self.u32(at + 4)?, self.u32(at + 8)?])
    }

    fn u32(&self, at: usize) -> Option<u32> {
        self.array(at).map(u32::from_ne_bytes)
    }

    fn u64(&self, at: usize) -> Option<u64> {
        self.array(at).map(u64::from_ne_bytes)
    }

    fn array<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }
}
