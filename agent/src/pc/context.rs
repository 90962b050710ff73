//! One CUDA context that is being sampled.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cupti_sys::pc_sampling::{Buffer, Configuration, Context, Reason};
use parking_lot::Mutex;

use super::claim::Claim;
use super::gpu::{self, Gpu, Hardware};
use super::refusal::Refusal;
use super::windows::{Fence, FenceApi, Switch};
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
    is_enabled: AtomicBool,
    has_failed: AtomicBool,
    /// Held during each call to CUPTI. `None` once closed.
    state: Mutex<Option<State>>,
}

struct State {
    incoming: Buffer,
    /// Only while sampling is enabled, which also holds a pin on tracing. CUPTI may write here
    /// until it says that it is disabled, so it is freed only then.
    overflow: Option<ManuallyDrop<Buffer>>,
    fence: Option<Fence>,
    _claim: Option<Claim>,
}

struct Enabled {
    reasons: Vec<Reason>,
    /// How many reasons a buffer needs room for.
    room: usize,
    period_exponent: u32,
    overflow: ManuallyDrop<Buffer>,
}

impl SampledContext {
    /// Call it while the context is being created, when nothing can launch in it.
    pub fn open(sampler: &PcSampler, handle: Context, device: u32) -> Result<Self, Refusal> {
        let hardware = sampler.driver.describe(device).ok_or(Refusal::NoDriver)?;
        let claim = Claim::take(hardware.uuid)?;
        let enabled = enable(sampler, handle, &hardware, false)?;
        let period_exponent = enabled.period_exponent;
        log::info(&format!(
            "PC sampling is on for GPU {device}, every 2^{period_exponent} cycles"
        ));
        Ok(Self {
            handle,
            gpu: Arc::new(Gpu {
                device,
                hardware,
                period_exponent,
                reasons: enabled.reasons,
            }),
            is_enabled: AtomicBool::new(true),
            has_failed: AtomicBool::new(false),
            state: Mutex::new(Some(State {
                incoming: Buffer::new(BUFFER_PCS, enabled.room),
                overflow: Some(enabled.overflow),
                fence: None,
                _claim: claim,
            })),
        })
    }

    pub fn needs(&self, switch: Switch) -> bool {
        match switch {
            Switch::Open => !self.is_enabled.load(SeqCst) && !self.has_failed.load(SeqCst),
            Switch::Close => self.is_enabled.load(SeqCst),
        }
    }

    /// Call it while no thread is in the driver, and the context has no work and no capture.
    pub fn resume(&self, sampler: &PcSampler) {
        if let Some(state) = &mut *self.state.lock() {
            match enable(sampler, self.handle, &self.gpu.hardware, true) {
                Ok(enabled) => {
                    state.overflow = Some(enabled.overflow);
                    self.is_enabled.store(true, SeqCst);
                }
                Err(refusal) => self.report(&refusal, sampler),
            }
        }
    }

    /// Call it as [`Self::resume`].
    pub fn suspend(&self, sampler: &PcSampler) {
        if let Some(state) = &mut *self.state.lock() {
            self.disable(state, sampler);
        }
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
        if let Some(mut state) = state.and_then(|mut state| state.take()) {
            self.disable(&mut state, sampler);
        }
        self.release_tracing(sampler);
    }

    /// # Safety
    /// The context is not being destroyed, and no stream is being captured.
    pub unsafe fn place_fence(&self, api: &FenceApi) -> bool {
        // SAFETY: it has a state, so it is alive. The caller promised the rest.
        let place = |state: &mut State| unsafe { api.place(self.handle, &mut state.fence) };
        self.state.lock().as_mut().and_then(place).is_some()
    }

    /// # Safety
    /// As for [`Self::place_fence`].
    pub unsafe fn is_fence_passed(&self, api: &FenceApi) -> Option<bool> {
        let state = self.state.lock();
        // SAFETY: it has a state, so it is alive. The caller promised the rest.
        unsafe { api.is_passed(state.as_ref()?.fence?) }
    }

    fn disable(&self, state: &mut State, sampler: &PcSampler) {
        self.read_into(state, sampler);
        let is_usable = !sampler.cuda.subscription.is_broken();
        let disable = |_: &mut _| is_usable && sampler.api.disable(self.handle).is_ok();
        if let Some(last) = state
            .overflow
            .take_if(disable)
            .map(ManuallyDrop::into_inner)
        {
            if !self.has_failed.load(SeqCst) && last.totals().count > 0 {
                self.gather(&last, sampler);
            }
            self.release_tracing(sampler);
        }
    }

    fn report(&self, refusal: &Refusal, sampler: &PcSampler) {
        if matches!(refusal, Refusal::Broken(_)) {
            super::lose_sight();
        }
        sampler.refusals.report(refusal, Some(self.gpu.device));
    }

    fn release_tracing(&self, sampler: &PcSampler) {
        if self.is_enabled.swap(false, SeqCst) {
            sampler.cuda.subscription.unpin();
        }
    }

    fn read_into(&self, state: &mut State, sampler: &PcSampler) {
        let began = Instant::now();
        let is_sound = || !self.has_failed.load(SeqCst) && !sampler.cuda.subscription.is_broken();
        while state.overflow.is_some() && is_sound() {
            // SAFETY: the buffer was made for this context's reasons.
            if let Err(error) = unsafe { sampler.api.read(self.handle, &mut state.incoming) } {
                self.has_failed.store(true, SeqCst);
                return self.report(&Refusal::of_read(error), sampler);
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

/// On success it holds a pin on tracing. The counters are taken at once, or else at the next launch.
fn enable(
    sampler: &PcSampler,
    handle: Context,
    hardware: &Hardware,
    at_once: bool,
) -> Result<Enabled, Refusal> {
    let (api, subscription) = (&sampler.api, &sampler.cuda.subscription);
    // Enabling succeeds even if the counters are not to be had. Taking them then ends CUPTI.
    api.check_counters(handle)?;
    subscription.pin().ok_or(Refusal::NoTracing)?;
    api.enable(handle).inspect_err(|_| subscription.unpin())?;
    let undo = || api.disable(handle).inspect(|()| subscription.unpin());
    let mut reasons = api.reasons(handle).inspect_err(|_| drop(undo()))?;
    let room = reasons.len();
    reasons.retain(|reason| gpu::short_name(&reason.name).is_some());
    let overflow = ManuallyDrop::new(Buffer::new(BUFFER_PCS, room));
    let wanted = Configuration {
        reasons: &Vec::from_iter(reasons.iter().map(|reason| reason.index)),
        serial: sampler.settings.serial,
        period_exponent: sampler.settings.period_exponent,
        hardware_buffer_bytes: hardware_buffer_bytes(sampler.settings, hardware),
        decode_period_ms: DECODE_PERIOD_MS,
        awaits_start: at_once,
    };
    let configure_and_start = || {
        // SAFETY: the buffer has room for every reason, and is read or freed only after a disable.
        unsafe { api.configure(handle, &wanted, &overflow) }?;
        let exponent = api.period_exponent(handle)?;
        if at_once {
            api.start(handle).map_err(Refusal::Broken)?;
        }
        Ok(exponent)
    };
    match configure_and_start() {
        Ok(period_exponent) => Ok(Enabled {
            reasons,
            room,
            period_exponent,
            overflow,
        }),
        Err(refusal) => {
            if undo().is_ok() {
                drop(ManuallyDrop::into_inner(overflow));
            }
            Err(refusal)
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
