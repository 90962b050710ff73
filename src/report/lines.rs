//! Arranges rows for the table: a tree if they have ranges, and otherwise a list.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{Key, Row, Stats, Summary, Value};
use crate::names::shown;

pub struct Line<'a> {
    pub stats: Cow<'a, Stats>,
    /// One under each heading.
    pub names: Vec<String>,
    /// Printed below the line.
    pub frames: &'a [String],
}

/// The headings of the name columns, and the lines.
pub fn arrange(summary: &Summary) -> (Vec<String>, Vec<Line<'_>>) {
    let mut headings: Vec<_> = summary.keys.iter().map(|key| key.name()).collect();
    if !summary.keys.contains(&Key::Range) {
        // Kernel names are long, so they go last and push nothing aside.
        let mut order: Vec<_> = (0..headings.len()).collect();
        order.sort_by_key(|&column| summary.keys[column] == Key::Kernel);
        headings = order.iter().map(|&column| headings[column]).collect();
        let lines = summary
            .rows
            .iter()
            .map(|row| list_line(summary, &order, row));
        let headings = headings.into_iter().map(str::to_owned).collect();
        return (headings, lines.collect());
    }
    let mut root = Node::default();
    for row in &summary.rows {
        root.insert(&summary.keys, row);
    }
    let mut lines = Vec::new();
    root.flatten(None, &mut lines);
    (vec![headings.join(", ")], lines)
}

fn list_line<'a>(summary: &Summary, order: &[usize], row: &'a Row) -> Line<'a> {
    let labels = order
        .iter()
        .map(|&column| Label::Value(summary.keys[column], &row.values[column]));
    Line {
        stats: Cow::Borrowed(&row.stats),
        names: labels.clone().map(|label| label.text()).collect(),
        frames: labels.map(Label::frames).max().unwrap_or_default(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label<'a> {
    Range(&'a str),
    Value(Key, &'a Value),
    /// What was launched in a range and in none of those within it.
    Own,
}

impl<'a> Label<'a> {
    fn text(self) -> String {
        match self {
            Self::Range(name) => shown(name).to_owned(),
            Self::Own => "[self]".to_owned(),
            Self::Value(key, Value::None) => format!("[no {}]", key.name()),
            Self::Value(key, Value::Number(number)) => format!("{} {number}", key.name()),
            Self::Value(key, Value::Names(names)) => match names.last() {
                Some(innermost) => shown(innermost).to_owned(),
                None => format!("[no {}]", key.name()),
            },
            Self::Value(key, value) => shown(&key.text(value)).to_owned(),
        }
    }

    /// The callers of the frame that [`Self::text`] shows, outermost first.
    fn frames(self) -> &'a [String] {
        match self {
            Self::Value(Key::Stack, Value::Names(frames)) => {
                frames.split_last().map_or(&[], |(_, callers)| callers)
            }
            _ => &[],
        }
    }
}

#[derive(Default)]
struct Node<'a> {
    /// With all below it.
    stats: Stats,
    children: IndexMap<Label<'a>, Node<'a>>,
}

impl<'a> Node<'a> {
    fn insert(&mut self, keys: &[Key], row: &'a Row) {
        let mut labels = Vec::new();
        for (&key, value) in keys.iter().zip(&row.values) {
            match value {
                Value::Names(names) if key == Key::Range && !names.is_empty() => {
                    labels.extend(names.iter().map(|name| Label::Range(name)));
                }
                _ => labels.push(Label::Value(key, value)),
            }
        }
        if matches!(labels.last(), Some(Label::Range(_))) {
            labels.push(Label::Own);
        }
        let mut node = self;
        for label in labels {
            node = node.children.entry(label).or_default();
            node.stats.merge(&row.stats);
        }
    }

    /// Appends the lines below this node. The top level has no `indent`, and no branches.
    fn flatten(mut self, indent: Option<&str>, lines: &mut Vec<Line<'a>>) {
        if self.children.keys().eq([&Label::Own]) {
            return;
        }
        self.children
            .sort_by_cached_key(|_, child| Reverse(child.stats.total_ns));
        let count = self.children.len();
        for (position, (label, mut child)) in self.children.into_iter().enumerate() {
            let (branch, below) = match indent {
                None => (String::new(), String::new()),
                Some(indent) if position + 1 < count => {
                    (format!("{indent}├ "), format!("{indent}│ "))
                }
                Some(indent) => (format!("{indent}└ "), format!("{indent}  ")),
            };
            lines.push(Line {
                stats: Cow::Owned(std::mem::take(&mut child.stats)),
                names: vec![branch + &label.text()],
                frames: label.frames(),
            });
            child.flatten(Some(&below), lines);
        }
    }
}
