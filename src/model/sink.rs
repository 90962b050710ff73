//! The consumer's end of a read.

use super::{Call, Catalog, Operation, PayloadField, PcSamples, Range};
use crate::error::Result;

/// What a sink needs besides operations. Whatever it declines costs no memory.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Wants {
    pub calls: bool,
    /// Every distinct raw name then stays in the catalog. Paths come without this.
    pub ranges: bool,
    /// Grids, sizes and so on. Otherwise a reader may give [`super::Shape::without_details`].
    pub shape_details: bool,
    /// Their cubins then stay in the profile.
    pub pc_samples: bool,
}

impl Wants {
    /// Operations, with their names and contexts.
    pub const SUMMARY: Self = Self {
        calls: false,
        ranges: false,
        shape_details: false,
        pc_samples: false,
    };
    /// All that a timeline shows.
    pub const EVERYTHING: Self = Self {
        calls: true,
        ranges: true,
        shape_details: true,
        pc_samples: false,
    };

    pub fn union(self, other: Self) -> Self {
        Self {
            calls: self.calls || other.calls,
            ranges: self.ranges || other.ranges,
            shape_details: self.shape_details || other.shape_details,
            pc_samples: self.pc_samples || other.pc_samples,
        }
    }
}

/// Receives events in no order: an operation can come before or after its call. An error ends the
/// read. An event's ids, and its process's pid, name and rank, are in the catalog when it arrives.
pub trait Sink {
    fn wants(&self) -> Wants;

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()>;

    fn call(&mut self, _catalog: &Catalog, _call: &Call) -> Result<()> {
        Ok(())
    }

    fn range(&mut self, _catalog: &Catalog, _range: &Range, _: &[PayloadField]) -> Result<()> {
        Ok(())
    }

    fn pc_samples(&mut self, _catalog: &Catalog, _samples: &PcSamples) -> Result<()> {
        Ok(())
    }
}

/// Two consumers in one pass. Each gets only the events that it wants.
impl<A: Sink + ?Sized, B: Sink + ?Sized> Sink for (&mut A, &mut B) {
    fn wants(&self) -> Wants {
        self.0.wants().union(self.1.wants())
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        self.0.operation(catalog, operation)?;
        self.1.operation(catalog, operation)
    }

    fn call(&mut self, catalog: &Catalog, call: &Call) -> Result<()> {
        if self.0.wants().calls {
            self.0.call(catalog, call)?;
        }
        if self.1.wants().calls {
            self.1.call(catalog, call)?;
        }
        Ok(())
    }

    fn range(&mut self, catalog: &Catalog, range: &Range, payload: &[PayloadField]) -> Result<()> {
        if self.0.wants().ranges {
            self.0.range(catalog, range, payload)?;
        }
        if self.1.wants().ranges {
            self.1.range(catalog, range, payload)?;
        }
        Ok(())
    }

    fn pc_samples(&mut self, catalog: &Catalog, samples: &PcSamples) -> Result<()> {
        self.0.pc_samples(catalog, samples)?;
        self.1.pc_samples(catalog, samples)
    }
}
