//! What the agent says on standard error, a line at a time.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::session::Session;
use crate::{os, probes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Off,
    Error,
    Info,
}

static LEVEL: AtomicU8 = AtomicU8::new(Level::Error as u8);

pub fn set_level(level: Level) {
    LEVEL.store(level as u8, Relaxed);
}

/// Something asked of us cannot be done. The text names the cause and the remedy, and also goes
/// to the recording and to the `error` probe.
pub fn problem(text: String) {
    print(Level::Error, &text);
    probes::report_error(&text);
    keep(text);
}

/// Something that a reader of the profile should know, and the program's user need not.
pub fn notice(text: String) {
    print(Level::Info, &text);
    keep(text);
}

pub fn info(text: &str) {
    print(Level::Info, text);
}

fn keep(text: String) {
    if let Some(session) = Session::current() {
        session.add_notice(text);
    }
}

fn print(level: Level, text: &str) {
    if LEVEL.load(Relaxed) >= level as u8 && os::process::stderr_is_unchanged() {
        let line = text.replace(char::is_control, " ");
        os::write_to_stderr(format!("warplight: {line}\n").as_bytes());
    }
}
