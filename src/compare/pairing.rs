//! Finds each kernel or range on the other side.

use std::collections::BTreeMap;

use super::measure::Measure;
use crate::model::demangle_without_return_types;

/// Base and new.
pub type Pair = [Option<Measure>; 2];

pub fn by_key<K: Ord + Clone>(sides: [&BTreeMap<K, Measure>; 2]) -> BTreeMap<K, Pair> {
    let mut pairs = BTreeMap::<K, Pair>::new();
    for (side, measures) in sides.into_iter().enumerate() {
        for (key, measure) in measures {
            pairs.entry(key.clone()).or_default()[side] = Some(measure.clone());
        }
    }
    pairs
}

/// Pairs equal names, then the rest by their demangled form. A Kineto trace has no other, and nvcc
/// mangles an anonymous namespace differently from one build to the next.
pub fn kernels(sides: [&BTreeMap<String, Measure>; 2]) -> Vec<(String, Pair)> {
    let mut paired = Vec::new();
    let mut alike = BTreeMap::<String, Vec<(String, Pair)>>::new();
    for (name, pair) in by_key(sides) {
        if pair.iter().all(Option::is_some) {
            paired.push((name, pair));
        } else {
            alike
                .entry(plain_name(&name))
                .or_default()
                .push((name, pair));
        }
    }
    for group in alike.into_values() {
        let mut merged = Pair::default();
        for (_, pair) in &group {
            for (sum, measure) in merged.iter_mut().zip(pair) {
                if let Some(measure) = measure {
                    sum.get_or_insert_default().merge(measure);
                }
            }
        }
        if merged.iter().all(Option::is_some) {
            let names = group.into_iter().map(|(name, _)| name);
            let mangled_if_any = names.max_by_key(|name| name.starts_with("_Z"));
            paired.push((mangled_if_any.unwrap_or_default(), merged));
        } else {
            paired.extend(group);
        }
    }
    paired
}

/// A demangled name without what demanglers disagree on: spaces, return types, a repeated `const`,
/// and whether a number is `4u` or `(unsigned int)4`.
pub fn plain_name(name: &str) -> String {
    let name = demangle_without_return_types(name);
    let mut plain = String::with_capacity(name.len());
    let mut rest = &*name;
    while let Some(first) = rest.chars().next() {
        let in_word = |it: char| it.is_alphanumeric() || it == '_';
        let length = match in_word(first) {
            true => rest.find(|it| !in_word(it)).unwrap_or(rest.len()),
            false => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        match token {
            " " | "void" | "const" => {}
            // After an empty parameter pack.
            "," if rest.trim_start().starts_with([',', '>', ')']) => {}
            "true" => plain.push('1'),
            "false" => plain.push('0'),
            _ if first.is_ascii_digit() || token == "-" => {
                drop_cast(&mut plain);
                plain.push_str(token.trim_end_matches(['u', 'l']));
            }
            _ => plain.push_str(token),
        }
    }
    plain
}

/// Removes a final `(type)`.
fn drop_cast(text: &mut String) {
    let mut depth = 0;
    for (position, character) in text.char_indices().rev() {
        depth += i32::from(character == ')') - i32::from(character == '(');
        if depth <= 0 {
            if character == '(' && depth == 0 {
                text.truncate(position);
            }
            return;
        }
    }
}
