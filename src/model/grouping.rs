//! Which range names are shown as their pattern, such as `step 81234` as `step #`.

use rustc_hash::{FxHashMap, FxHashSet};
use warplight_proto::name_group::{MAX_NAMES_PER_PATTERN, write_pattern};

#[derive(Default)]
pub struct Grouping {
    /// The names seen for each pattern; `None` once the pattern stands for them all.
    patterns: FxHashMap<String, Option<FxHashSet<Box<str>>>>,
}

/// `name` with each number as `#`, if it has a number.
pub fn pattern_of(name: &str) -> Option<String> {
    let mut pattern = Vec::new();
    write_pattern(name.as_bytes(), &mut pattern)
        .then(|| String::from_utf8_lossy(&pattern).into_owned())
}

impl Grouping {
    /// Counts `name` towards its pattern, and returns the pattern if that now stands for it.
    pub fn admit(&mut self, name: &str) -> Option<String> {
        let pattern = pattern_of(name)?;
        if !self.patterns.contains_key(&pattern) {
            self.patterns
                .insert(pattern.clone(), Some(FxHashSet::default()));
        }
        let state = self.patterns.get_mut(&pattern)?;
        if let Some(names) = state {
            if !names.contains(name) {
                names.insert(name.into());
            }
            if names.len() <= MAX_NAMES_PER_PATTERN as usize {
                return None;
            }
            *state = None;
        }
        Some(pattern)
    }

    pub fn group(&mut self, pattern: &str) {
        self.patterns.insert(pattern.to_owned(), None);
    }

    /// The pattern that stands for `name`, if one does.
    pub fn group_of(&self, name: &str) -> Option<String> {
        pattern_of(name).filter(|pattern| matches!(self.patterns.get(pattern), Some(None)))
    }
}
