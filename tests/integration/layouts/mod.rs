//! The numbers in `cupti-sys` and `nvtx-sys`, checked by a C compiler against NVIDIA's headers.

mod cupti;
mod functions;
mod nvtx;
mod pc_sampling;

use std::fmt::{Display, Write};
use std::fs;

use crate::harness::{Arch, Cuda, compile};
use crate::tools::output_of;

/// C source that compiles only if every claim holds.
struct Claims(String);

impl Claims {
    fn about(headers: &[&str]) -> Self {
        let mut source = String::from("#include <stddef.h>\n");
        for header in headers {
            writeln!(source, "#include <{header}>").unwrap();
        }
        Self(source + "int main(void) {}\n")
    }

    fn holds(&mut self, condition: impl Display) {
        writeln!(self.0, "_Static_assert({condition}, \"{condition}\");").unwrap();
    }

    fn equals(&mut self, expression: impl Display, ours: impl Display) {
        self.holds(format!("({expression}) == {ours}"));
    }

    fn offset(&mut self, c_type: &str, field: &str, ours: usize) {
        self.equals(format!("offsetof({c_type}, {field})"), ours);
    }

    fn field(&mut self, c_type: &str, field: &str, offset: usize, size: usize) {
        self.offset(c_type, field, offset);
        self.equals(format!("sizeof((({c_type} *)0)->{field})"), size);
    }

    fn check(&self, cuda: Cuda, arch: Arch) {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("claims.c");
        fs::write(&source, &self.0).unwrap();
        let mut compiler = compile::compiler(cuda, Some(arch));
        output_of(compiler.arg("-fsyntax-only").arg(source));
    }

    /// For headers that are the same on both.
    fn check_on_both_architectures(self) {
        for arch in Arch::ALL {
            self.check(Cuda::V13_0, arch);
        }
    }
}

fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

/// Claims that each Rust field has the place and size of a C field.
macro_rules! same_fields {
    ($claims:ident, $ours:ty, $theirs:literal { $($field:ident = $c_field:literal),* $(,)? }) => {
        $($claims.field(
            $theirs,
            $c_field,
            std::mem::offset_of!($ours, $field),
            super::size_of_field(|value: &$ours| &value.$field),
        );)*
    };
}

/// Claims that each constant of a module equals the C name made of the prefix and either the
/// constant's own name or the one given.
macro_rules! same_constants {
    ($claims:ident, $module:ident, $prefix:literal { $($name:ident $(= $c_name:literal)?),* $(,)? }) => {
        $($claims.equals(
            format!("{}{}", $prefix, [$($c_name,)? stringify!($name)][0]),
            $module::$name,
        );)*
    };
}

use {same_constants, same_fields};
