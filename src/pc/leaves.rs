//! Frames below a kernel's own, among which its time divides as its samples do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::reasons::meaning;
use super::{Inside, Place, add, kernel_name, total};
use crate::model::{Catalog, PathId, ShapeId, demangle};

/// Every stack that ends in a kernel gets all its leaves. Cooler places keep only their reason.
const MAX_PLACED_LEAVES: usize = 32;

pub const EXPLANATION: &str = "Below a kernel, its time is divided as its PC samples are, which \
    is an estimate";

/// Samples that share their leaves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LeavesId(usize);

pub struct Leaf {
    /// Innermost first: the stall reason, and then its place.
    pub frames: Vec<LeafFrame>,
    /// The part of the samples that is in this leaf and all before it.
    pub share_so_far: f64,
}

#[derive(Default)]
pub struct LeafFrame {
    pub name: String,
    pub file: String,
    pub line: u32,
}

impl Inside {
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The samples that best describe a kernel under a path: those of its launches, if known.
    pub fn leaves_for(&self, shape: ShapeId, path: PathId, catalog: &Catalog) -> Option<LeavesId> {
        let name = kernel_name(catalog, shape).filter(|_| !self.is_empty())?;
        // A graph node's path goes on past that of its launch.
        let launches = catalog.path_prefixes(path).into_iter().rev();
        let mut owners = launches.chain([PathId::ROOT]).map(Some).chain([None]);
        let found = owners.find_map(|path| self.samples.get_index_of(&(name, path)));
        found.map(LeavesId)
    }

    pub fn leaves(&self, LeavesId(position): LeavesId, catalog: &Catalog) -> Vec<Leaf> {
        let Some((&(function, _), samples)) = self.samples.get_index(position) else {
            return Vec::new();
        };
        let function = demangle(catalog.text(function));
        let rows = samples.iter();
        let rows = rows.map(|(&(place, reason), &count)| (count, &self.places[place], reason));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|&(count, place, reason)| (Reverse(count), place, reason));
        let mut leaves = BTreeMap::new();
        for (rank, (count, place, reason)) in rows.into_iter().enumerate() {
            let place = (rank < MAX_PLACED_LEAVES).then_some(place);
            add(leaves.entry((place, reason)).or_default(), count);
        }
        let (all, mut so_far) = (total(leaves.values().copied()), 0);
        let leaves = leaves.into_iter().map(|((place, reason), count)| {
            add(&mut so_far, count);
            let mut frames = vec![named(format!("[{}]", meaning(catalog.text(reason))))];
            frames.extend(place.into_iter().flat_map(|it| frames_of(it, &function)));
            Leaf {
                frames,
                share_so_far: so_far as f64 / all as f64,
            }
        });
        leaves.collect()
    }
}

fn named(name: String) -> LeafFrame {
    LeafFrame {
        name,
        ..LeafFrame::default()
    }
}

fn frames_of(place: &Place, function: &str) -> Vec<LeafFrame> {
    match place {
        Place::Offset(offset) => vec![named(format!("{function}+{offset:#x}"))],
        Place::Source(lines) => {
            let frames = lines.iter().map(|source| LeafFrame {
                name: source.short(),
                file: source.file.to_string(),
                line: source.line,
            });
            frames.collect()
        }
    }
}
