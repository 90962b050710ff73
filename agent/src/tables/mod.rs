//! What the program's threads intern: names, domains, range paths and launch contexts.
//!
//! These outlive a fork, because the program keeps the handles that we gave it.

pub mod contexts;
pub mod domains;
mod interner;
pub mod names;
pub mod paths;

pub use interner::{Interner, after_fork_in_child, hash_of};

/// Reserves address space for the tables. Until then they count as full.
pub fn reserve() -> Option<()> {
    names::TABLE.reserve()?;
    domains::TABLE.reserve()?;
    paths::TABLE.reserve()?;
    contexts::TABLE.reserve()
}
