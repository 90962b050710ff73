//! Notices when CUPTI goes silent, or gives no times, while launches go on.

use crate::cuda::{self, Cuda};
use crate::{anomaly, guest, log, pc};

const PERIOD_SECONDS: f64 = 3.0;
/// Fewer than this prove nothing: it is several sampling windows.
const ENOUGH: f64 = 4096.0;

#[derive(Default)]
pub struct Health {
    seconds: f64,
    expected_records: f64,
    valid: u64,
    invalid: u64,
    graph_epoch: u32,
    has_complained: bool,
}

impl Health {
    #[inline]
    pub fn saw_record(&mut self, has_valid_time: bool) {
        *if has_valid_time {
            &mut self.valid
        } else {
            &mut self.invalid
        } += 1;
    }

    /// `launches` were made in the last `seconds`.
    pub fn check(&mut self, cuda: &Cuda, launches: u64, seconds: f64) {
        self.seconds += seconds;
        self.expected_records += launches as f64 * cuda.sampler.probability();
        let records = self.valid + self.invalid;
        // Captured launches give no records, nor do those behind a kernel that is still running.
        let excused = self.graph_epoch != cuda::graph_epoch()
            || guest::take_recent_visit()
            || (records == 0 && cuda.buffers.oldest_held().is_some());
        let fault = match records {
            _ if excused => None,
            // The period runs from when records fall due, since they come a little later.
            0 if self.expected_records < ENOUGH => return self.seconds = 0.0,
            _ if self.seconds < PERIOD_SECONDS => return,
            0 => Some("no records"),
            _ if self.invalid > self.valid && self.invalid as f64 >= ENOUGH => {
                Some("no valid times")
            }
            _ => None,
        };
        if let Some(fault) = fault {
            self.recover(cuda, fault);
        }
        *self = Self {
            graph_epoch: cuda::graph_epoch(),
            has_complained: self.has_complained,
            ..Self::default()
        };
    }

    fn recover(&mut self, cuda: &Cuda, fault: &str) {
        anomaly::SILENT_PERIOD.count();
        // Unless preloaded we cannot see another profiler, and would spoil its trace.
        let remedy = if guest::can_see_guests() {
            pc::outside_switches(|| cuda.subscription.restart(&cuda.buffers));
            "tracing is being enabled afresh; if this goes on, try a newer CUPTI"
        } else {
            "another profiler may have taken it over; load Warplight with LD_PRELOAD to share it"
        };
        if !std::mem::replace(&mut self.has_complained, true) {
            log::problem(format!(
                "CUPTI gives {fault} while launches go on, so the profile has a gap; {remedy}"
            ));
        }
    }
}
