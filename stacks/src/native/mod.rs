//! Native frames, unwound by the `.eh_frame` tables that C++ exceptions use.
//!
//! The tables are read once for each call site, and boiled down to a small rule. framehop does
//! the same, but its cache has 509 places and goes back to the tables on every collision: that is
//! slow in a large program, and reads freed memory if the library has been unloaded.

mod image;
mod mappings;
mod modules;
mod registers;
mod rule;
mod site_cache;

pub use modules::{Modules, Role, take_note};
pub use registers::Registers;

use crate::registry::{self, Busy};
use crate::table::FrameId;
use crate::thread_stack::LiveStack;
use site_cache::SiteCache;

/// More than a stack keeps, because many are hidden.
const MAX_FRAMES: usize = 2048;

pub struct NativeFrame {
    pub id: FrameId,
    pub role: Role,
    /// The stack address at which the caller's frame begins.
    pub top: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NativeEnd {
    Outermost,
    Lost,
    TooDeep,
}

#[derive(Default)]
pub struct NativeWalker {
    sites: SiteCache,
    frames: Vec<NativeFrame>,
}

impl NativeWalker {
    /// From the last walk, innermost first.
    pub fn frames(&self) -> &[NativeFrame] {
        &self.frames
    }

    pub fn walk(&mut self, mut registers: Registers, stack: &LiveStack) -> Result<NativeEnd, Busy> {
        if modules::claim_check() {
            registry::lock()?.modules.forget_unloaded();
        }
        self.frames.clear();
        while self.frames.len() < MAX_FRAMES {
            let Some(site) = self.sites.get(registers.return_address)? else {
                return Ok(NativeEnd::Lost);
            };
            let (id, role) = (site.id, site.role);
            let caller = site.rule.as_ref().map(|rule| rule.apply(registers, stack));
            let top = caller.flatten().unwrap_or(registers).stack_pointer;
            self.frames.push(NativeFrame { id, role, top });
            match caller {
                Some(Some(caller)) if caller.return_address != 0 => registers = caller,
                Some(None) => return Ok(NativeEnd::Lost),
                _ => return Ok(NativeEnd::Outermost),
            }
        }
        Ok(NativeEnd::TooDeep)
    }
}
