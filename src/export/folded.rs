//! Folded stacks: frames with `;` between them, then a space and the GPU time in nanoseconds.

use std::collections::BTreeMap;

use super::{Output, Source, note_remarks};
use crate::error::Result;
use crate::names::shown;
use crate::report::{Aggregator, Key, Row, Value};
use crate::terminal;

const LABELS: [Key; 3] = [Key::Rank, Key::Device, Key::Stream];
pub const FRAMES: [Key; 3] = [Key::Stack, Key::Range, Key::Kernel];

pub fn export(source: &Source, output: &Output, with_labels: bool) -> Result<()> {
    let labels = if with_labels { &LABELS[..] } else { &[] };
    let mut aggregator = Aggregator::new(&[labels, &FRAMES].concat());
    let profile = source.read(&mut aggregator)?;
    let summary = aggregator.finish(&profile.catalog);
    note_remarks(source, &profile, &summary.total);

    // Sorted, as flame graph tools like them. Escaping can make two rows one.
    let mut stacks = BTreeMap::<String, u64>::new();
    for row in &summary.rows {
        let total_ns = stacks.entry(stack(&summary.keys, row)).or_default();
        *total_ns = total_ns.saturating_add(row.stats.total_ns);
    }
    output.write(|out| {
        let mut stacks = stacks.iter();
        stacks.try_for_each(|(stack, total_ns)| writeln!(out, "{stack} {total_ns}"))
    })
}

fn stack(keys: &[Key], row: &Row) -> String {
    let mut frames = Vec::new();
    for (key, value) in keys.iter().zip(&row.values) {
        match value {
            Value::None => {}
            Value::Number(number) => frames.push(format!("{} {number}", key.name())),
            Value::Name(name) | Value::Process(name, _) => frames.push(frame(name)),
            Value::Names(names) => frames.extend(names.iter().map(|name| frame(name))),
        }
    }
    let mut stack = frames.join(";");
    // Tools take a number before the count for a second count, and a line with `#` for a comment.
    let is_number = |word: &str| word.chars().all(|it| it.is_ascii_digit() || it == '.');
    if let Some(space) = stack.rfind(' ').filter(|&at| is_number(&stack[at + 1..])) {
        stack.replace_range(space..=space, "_");
    }
    if stack.starts_with('#') {
        stack.insert(0, '\\');
    }
    stack
}

/// The format has no escapes, so a name cannot keep its semicolons.
fn frame(name: &str) -> String {
    shown(terminal::safe(name).trim()).replace(';', ",")
}
