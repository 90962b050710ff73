//! A progress bar for long reads. It shows only on a terminal, and only after a moment.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const DELAY: Duration = Duration::from_millis(500);

pub struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::hidden()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            start: Instant::now(),
        }
    }

    /// The amount of work, in any unit.
    pub fn set_total(&self, total: u64) {
        self.bar.set_length(total);
    }

    /// Reads the clock, so call it per batch and not per event.
    pub fn advance(&self, amount: u64) {
        if self.bar.is_hidden() && self.start.elapsed() >= DELAY {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(amount);
    }

    /// `source`, advancing by each byte that is read from it.
    pub fn counting<R: Read>(&self, source: R) -> impl Read {
        Counting(source, self)
    }
}

struct Counting<'a, R>(R, &'a Progress);

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.advance(length as u64);
        Ok(length)
    }
}
