//! One CUDA context that is being sampled.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cupti_sys::pc_sampling::{Buffer, Configuration, Context};
use parking_lot::Mutex;

use super::claim::Claim;
use super::gpu::{self, Gpu, Hardware};
use super::refusal::Refusal;
use super::{PcSampler, Settings};
use crate::probes::pc_usdt;
use crate::{anomaly, log};

/// Samples pass through three of CUPTI's threads, each of which wakes this often.
pub const DECODE_PERIOD_MS: u32 = 20;
/// Instructions in one read. The last samples of a context must also fit in this many.
const BUFFER_PCS: usize = 4096;
/// In serial mode there may always be more to read.
const MAX_READ_TIME: Duration = Duration::from_millis(100);
/// A context's destruction waits this long for a read.
const MAX_CLOSE_WAIT: Duration = Duration::from_secs(1);
const BLACKWELL: u32 = 10;

pub struct SampledContext {
    pub handle: Context,
    pub gpu: Arc<Gpu>,
    /// Held during each call to CUPTI. `None` once closed.
    state: Mutex<Option<State>>,
}

struct State {
    incoming: Buffer,
    /// CUPTI may write here until it says that it is disabled, so it is freed only then.
    overflow: ManuallyDrop<Buffer>,
    has_failed: bool,
    _claim: Option<Claim>,
}

impl SampledContext {
    /// Call it while the context is being created, when nothing can launch in it.
    pub fn open(sampler: &PcSampler, handle: Context, device: u32) -> Result<Self, Refusal> {
        let api = &sampler.api;
        let hardware = sampler.driver.describe(device).ok_or(Refusal::NoDriver)?;
        let claim = Claim::take(hardware.uuid)?;
        // Enabling succeeds even if the counters are not to be had. The first launch then ends CUPTI.
        api.check_counters(handle)?;
        api.enable(handle)?;
        let reasons = api.reasons(handle);
        let mut reasons = reasons.inspect_err(|_| drop(api.disable(handle)))?;
        let room = reasons.len();
        reasons.retain(|reason| gpu::short_name(&reason.name).is_some());
        let overflow = ManuallyDrop::new(Buffer::new(BUFFER_PCS, room));
        let wanted = Configuration {
            reasons: &Vec::from_iter(reasons.iter().map(|reason| reason.index)),
            serial: sampler.settings.serial,
            period_exponent: sampler.settings.period_exponent,
            hardware_buffer_bytes: hardware_buffer_bytes(sampler.settings, &hardware),
            decode_period_ms: DECODE_PERIOD_MS,
        };
        // SAFETY: the buffer has room for every reason, and is read or freed only after a disable.
        let configured = unsafe { api.configure(handle, &wanted, &overflow) };
        let period_exponent = match configured.and_then(|()| api.period_exponent(handle)) {
            Ok(exponent) => exponent,
            Err(error) => {
                if api.disable(handle).is_ok() {
                    drop(ManuallyDrop::into_inner(overflow));
                }
                return Err(error.into());
            }
        };
        log::info(&format!(
            "PC sampling is on for GPU {device}, every 2^{period_exponent} cycles"
        ));
        Ok(Self {
            handle,
            gpu: Arc::new(Gpu {
                device,
                hardware,
                period_exponent,
                reasons,
            }),
            state: Mutex::new(Some(State {
                incoming: Buffer::new(BUFFER_PCS, room),
                overflow,
                has_failed: false,
                _claim: claim,
            })),
        })
    }

    pub fn read(&self, sampler: &PcSampler) {
        if let Some(state) = &mut *self.state.lock() {
            self.read_into(state, sampler);
        }
    }

    /// Call it while the context is being destroyed, when nothing can launch in it.
    pub fn close(&self, sampler: &PcSampler) {
        // CUPTI can also clean up by itself, without giving us the last samples.
        let state = self.state.try_lock_for(MAX_CLOSE_WAIT);
        let Some(mut state) = state.and_then(|mut state| state.take()) else {
            return;
        };
        self.read_into(&mut state, sampler);
        if !sampler.cuda.subscription.is_broken() && sampler.api.disable(self.handle).is_ok() {
            let last = ManuallyDrop::into_inner(state.overflow);
            if !state.has_failed && last.totals().count > 0 {
                self.gather(&last, sampler);
            }
        }
    }

    fn read_into(&self, state: &mut State, sampler: &PcSampler) {
        let began = Instant::now();
        while !state.has_failed && !sampler.cuda.subscription.is_broken() {
            // SAFETY: the buffer was made for this context's reasons.
            if let Err(error) = unsafe { sampler.api.read(self.handle, &mut state.incoming) } {
                state.has_failed = true;
                let device = Some(self.gpu.device);
                return sampler.refusals.report(&Refusal::of_read(error), device);
            }
            self.gather(&state.incoming, sampler);
            if state.incoming.totals().count == 0 || began.elapsed() > MAX_READ_TIME {
                return;
            }
        }
    }

    fn gather(&self, buffer: &Buffer, sampler: &PcSampler) {
        let launch = |correlation| {
            let ring = Some(&sampler.cuda.ring).filter(|_| sampler.settings.serial);
            ring?.get(correlation).flatten()
        };
        if let Some(tally) = &sampler.for_recording {
            let mut tally = tally.lock();
            let owner = |correlation| Some(launch(correlation)?.context.0);
            let left_out = tally.add(&self.gpu, buffer, owner)
                + tally.add_undescribed(&self.gpu, buffer.totals().undescribed_samples);
            anomaly::DROPPED_PC_SAMPLE.add(left_out + buffer.totals().dropped_samples);
        }
        if pc_usdt::wants_samples() {
            // The consumer holds back a sample with an id until it has seen that launch.
            let shown = |correlation| launch(correlation)?.probe_rate.map(|_| correlation);
            sampler.for_probes.lock().add(&self.gpu, buffer, shown);
        }
    }
}

/// CUPTI's own choice pins 512 MiB of host memory, which only short periods need. parcagpu found
/// that on Blackwell any other size makes every read fail.
fn hardware_buffer_bytes(settings: &Settings, hardware: &Hardware) -> Option<usize> {
    let doublings = 20u32.saturating_sub(settings.period_exponent) / 2;
    let fitted = (hardware.compute_major < BLACKWELL).then_some(32 << 20 << doublings.min(4));
    settings.hardware_buffer_bytes.or(fitted)
}
