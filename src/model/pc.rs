//! What PC sampling found inside kernels.

use rustc_hash::FxHashMap;
use warplight_proto::cubin::{crc_of, size_of};
use warplight_proto::v1::CubinPiece;

use super::{Context, Interval, ProcessId, ShapeId, TextId};

/// Further cubins are left out, and their samples show offsets.
const MAX_CUBIN_BYTES: usize = 1 << 30;

/// The samples of one function over a stretch of time.
pub struct PcSamples {
    pub process: ProcessId,
    /// A kernel's shape without details, even for a function that kernels only call. `None` for
    /// code that CUPTI does not describe.
    pub function: Option<ShapeId>,
    /// A key of [`Cubins`].
    pub cubin: u64,
    /// That of the launch, without a graph node's captured ranges. Known only in serial mode.
    pub context: Option<Context>,
    pub device: u32,
    pub period_cycles: u64,
    pub time: Interval,
    pub rows: Vec<PcRow>,
}

pub struct PcRow {
    /// In bytes into the function.
    pub offset: u64,
    /// Such as `long_scoreboard`.
    pub reason: TextId,
    pub count: u64,
}

/// ELF files of GPU code, by CRC.
#[derive(Default)]
pub struct Cubins {
    images: FxHashMap<u64, Vec<u8>>,
    bytes: usize,
}

impl Cubins {
    /// Takes whatever continues an image, so that one copy can fill the gaps in another.
    pub fn add(&mut self, piece: &CubinPiece) {
        let known = self.images.get(&piece.crc).map_or(0, Vec::len) as u64;
        let overlap = known.checked_sub(piece.offset);
        let fresh = overlap.and_then(|overlap| piece.data.get(overlap as usize..));
        let Some(fresh) = fresh.filter(|it| !it.is_empty()) else {
            return;
        };
        if known + fresh.len() as u64 <= size_of(piece.crc)
            && self.bytes + fresh.len() <= MAX_CUBIN_BYTES
        {
            self.bytes += fresh.len();
            self.images.entry(piece.crc).or_default().extend(fresh);
        }
    }

    /// `None` unless it is whole and sound.
    pub fn get(&self, crc: u64) -> Option<&[u8]> {
        let image = self.images.get(&crc)?;
        (crc_of(image) == Some(crc)).then_some(image)
    }
}
