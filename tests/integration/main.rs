//! End-to-end tests, one module per subject.

pub mod tools;
