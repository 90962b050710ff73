//! The numbers that rows use for processes, strings and domains.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::model::{Catalog, ProcessId, TextId, demangle};
use crate::nsys_schema::GlobalId;

#[derive(Default)]
pub struct Ids {
    /// An id is a position.
    pub strings: IndexSet<String, FxBuildHasher>,
    /// An id is a position plus one, and is the same in every process.
    pub domains: IndexSet<String, FxBuildHasher>,
    /// Each process needs a row that names each domain it uses.
    pub used_domains: BTreeSet<(ProcessId, usize)>,
    kernels: FxHashMap<TextId, [usize; 3]>,
    processes: FxHashMap<ProcessId, GlobalId>,
    pids: FxHashSet<u32>,
}

impl Ids {
    pub fn string(&mut self, text: &str) -> usize {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0)
    }

    /// The demangled, short and mangled name.
    pub fn kernel(&mut self, catalog: &Catalog, name: TextId) -> [usize; 3] {
        if !self.kernels.contains_key(&name) {
            let mangled = catalog.text(name);
            let demangled = demangle(mangled);
            let ids = [&demangled, short_name(&demangled), mangled].map(|it| self.string(it));
            self.kernels.insert(name, ids);
        }
        self.kernels[&name]
    }

    pub fn domain(&mut self, process: ProcessId, name: &str) -> usize {
        if name.is_empty() {
            return 0;
        }
        let position = self.domains.insert_full(name.to_owned()).0;
        self.used_domains.insert((process, position + 1));
        position + 1
    }

    /// nsys tells processes apart by pid alone, so a pid that repeats is replaced. Linux gives out
    /// none as high as those that replace it.
    pub fn process(&mut self, catalog: &Catalog, process: ProcessId) -> GlobalId {
        *self.processes.entry(process).or_insert_with(|| {
            let pid = catalog.process(process).pid & GlobalId::MAX_ID;
            let spare = (0..=GlobalId::MAX_ID).rev().skip(process.index());
            let mut candidates = std::iter::once(pid).chain(spare);
            GlobalId::of_process(candidates.find(|&pid| self.pids.insert(pid)).unwrap_or(pid))
        })
    }
}

/// A function's own name, without its type, scopes, template arguments and parameters.
fn short_name(name: &str) -> &str {
    let (mut depth, mut end) = (0_u32, None);
    for (position, character) in name.char_indices().rev() {
        match (character, end) {
            (')' | '>', None) => depth += 1,
            ('(' | '<', None) => depth = depth.saturating_sub(1),
            (' ' | ':', Some(end)) => return &name[position + 1..end],
            (' ', None) => {}
            (_, None) if depth == 0 => end = Some(position + character.len_utf8()),
            _ => {}
        }
    }
    &name[..end.unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn short_names() {
        let templated = "void at::(anonymous namespace)::fill<4, f<int> >(int, g<(char)1>)";
        assert_eq!(short_name(templated), "fill");
        assert_eq!(short_name("spin_long()"), "spin_long");
        assert_eq!(short_name("triton_poi_0"), "triton_poi_0");
    }
}
