//! C++ names as people write them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// CUTLASS and PyTorch templates nest deeper than the demangler's default allows.
const MAX_NESTING: u32 = 320;
/// Back-references let a short name expand exponentially.
const MAX_DEMANGLED_BYTES: usize = 64 << 10;

/// The demangled form of `name`, or `name` itself if it has none within the limits.
pub fn demangle(name: &str) -> Cow<'_, str> {
    try_demangle(name, DemangleOptions::new()).map_or(Cow::Borrowed(name), Cow::Owned)
}

/// Like [`demangle`]. GNU's demangler omits the return type of a function that encloses a lambda.
pub fn demangle_without_return_types(name: &str) -> Cow<'_, str> {
    let printing = DemangleOptions::new().no_return_type();
    try_demangle(name, printing).map_or(Cow::Borrowed(name), Cow::Owned)
}

fn try_demangle(name: &str, printing: DemangleOptions) -> Option<String> {
    // Without this, a kernel called `f` would be read as the type `float`.
    if !name.starts_with("_Z") {
        return None;
    }
    let parsing = ParseOptions::default().recursion_limit(MAX_NESTING);
    let symbol = Symbol::new_with_options(name.as_bytes(), &parsing).ok()?;
    let mut text = Bounded(String::new());
    let printing = printing.recursion_limit(MAX_NESTING);
    symbol.structured_demangle(&mut text, &printing).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
