//! Finds a moment at which the GPU's queue will soon run dry, while the program goes on. One whose
//! work never ends, as behind a persistent kernel, is then never held.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Windows;
use crate::pc::context::SampledContext;

/// The longest that the program is held while its calls and its GPU work come to an end.
pub const MAX_DRAIN: Duration = Duration::from_secs(1);
const MAX_STEP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Trial {
    fences_placed: Option<Instant>,
    /// The first fences pass at the end of one of the program's steps, so the second measure a step.
    is_second: bool,
    hold_at: Option<Instant>,
}

impl Trial {
    /// Whether the moment has come. If so, the trial begins afresh.
    pub fn advance(&mut self, windows: &Windows, contexts: &[Arc<SampledContext>]) -> bool {
        while self.hold_at.is_none() {
            let place = || windows.place_fences(contexts).then(Instant::now);
            self.fences_placed = self.fences_placed.or_else(place);
            let Some(placed) = self.fences_placed else {
                return false;
            };
            match windows.are_fences_passed(contexts) {
                Some(true) => self.fences_placed = None,
                Some(false) => return false,
                None => {
                    *self = Self::default();
                    return false;
                }
            }
            if std::mem::replace(&mut self.is_second, true) {
                // Shortly before the next step ends.
                let step = placed.elapsed().min(MAX_STEP);
                let wait = step.saturating_sub(MAX_DRAIN / 2);
                self.hold_at = Some(Instant::now() + wait);
            }
        }
        let has_come = self.hold_at.is_some_and(|it| Instant::now() >= it);
        if has_come {
            *self = Self::default();
        }
        has_come
    }
}
