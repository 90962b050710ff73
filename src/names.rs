//! Names for people, to whom an empty one would look like a fault. JSON and CSV keep it empty.

pub fn shown(name: &str) -> &str {
    match name.trim() {
        "" => "[unnamed]",
        _ => name,
    }
}

/// Nested ranges on one line.
pub fn shown_path(ranges: &[String]) -> String {
    let names: Vec<_> = ranges.iter().map(|name| shown(name)).collect();
    names.join("/")
}
