//! PC sampling: which instructions the GPU's warps are at, and what they wait for.
//!
//! A context is sampled from its creation to its destruction, and its cost is set by the period.
//! Windows were tried, on CUPTI 13.0 and an H200, and are worse in every way:
//!
//! - `cuptiPCSamplingStop` takes CUPTI's lock and then the driver's. A launch takes them in the
//!   other order, so a stop on any thread deadlocks with a launch on another. So would a disable.
//! - A context that is stopped slows its launches as much as one that is sampled, and each stop
//!   holds launches up for 2 ms.
//! - Enabling late waits for running kernels, can invalidate a graph capture, and leaves the
//!   kernels of earlier graphs without names.
//!
//! Tracing cannot pause meanwhile: see [`crate::cuda::Subscription`].
//!
//! Reading samples is safe on any thread. It can wait for a whole kernel in serial mode, so it has
//! a thread of its own ([`reader`]), which also fires the probes. The worker takes what is to be
//! recorded from a [`Tally`].

mod announcer;
mod claim;
mod context;
mod cubins;
mod gpu;
mod reader;
mod refusal;
mod settings;
mod tally;
mod thinning;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::Thread;
use std::time::{Duration, Instant};

use cupti_sys::callback::{ModuleData, ResourceData, domain, resource};
use cupti_sys::pc_sampling::{Context, PcSampling};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use warplight_proto::cubin::crc_of;

pub use cubins::Cubin;
pub use settings::Settings;
pub use tally::{Function, Tally};

use crate::cuda::{Client, Cuda};
use crate::guard::guarded;
use crate::session::Session;
use crate::settings::Mode;
use crate::{log, os};
use context::SampledContext;
use cubins::Cubins;
use gpu::Driver;
use refusal::{Refusal, Refusals};

const WATCHED: [u32; 4] = [
    resource::CONTEXT_CREATED,
    resource::CONTEXT_DESTROY_STARTING,
    resource::MODULE_LOADED,
    resource::MODULE_UNLOAD_STARTING,
];
/// The longest that an exit waits for the last samples.
const MAX_FINISH_WAIT: Duration = Duration::from_millis(500);

static SAMPLER: OnceCell<PcSampler> = OnceCell::new();

/// None of its locks is held during a call to CUPTI.
pub struct PcSampler {
    settings: &'static Settings,
    cuda: &'static Cuda,
    api: PcSampling,
    driver: Driver,
    contexts: Mutex<Vec<Arc<SampledContext>>>,
    cubins: Mutex<Cubins>,
    /// `None` if there is no output.
    for_recording: Option<Mutex<Tally>>,
    for_probes: Mutex<Tally>,
    refusals: Refusals,
    reader: OnceCell<Thread>,
    finishing: AtomicBool,
    finished: AtomicBool,
}

pub fn get() -> Option<&'static PcSampler> {
    SAMPLER.get()
}

/// Call it while attaching, before any context exists.
pub fn start(session: &'static Session, cuda: &'static Cuda) {
    let Some(settings) = &session.settings.pc else {
        return;
    };
    if session.settings.mode == Mode::Sample && cuda.subscription.version.can_pause() {
        log::notice("PC sampling is asked for, so tracing never pauses and costs as much as in trace mode, whatever WARPLIGHT_BUDGET says".into());
    }
    let has_output = session.worker.start(session);
    if let Err(refusal) = try_start(settings, cuda, has_output) {
        log::problem(refusal.message(None));
    }
}

fn try_start(
    settings: &'static Settings,
    cuda: &'static Cuda,
    has_output: bool,
) -> Result<(), Refusal> {
    let subscription = &cuda.subscription;
    let api = PcSampling::find(&subscription.cupti).ok_or(Refusal::OldCupti)?;
    let driver = Driver::find().ok_or(Refusal::NoDriver)?;
    api.use_crc(compute_crc)?;
    let sampler = SAMPLER.get_or_init(|| PcSampler {
        settings,
        cuda,
        api,
        driver,
        contexts: Mutex::default(),
        cubins: Mutex::new(Cubins::new(settings.max_cubin_bytes)),
        for_recording: has_output.then(Mutex::default),
        for_probes: Mutex::default(),
        refusals: Refusals::default(),
        reader: OnceCell::new(),
        finishing: AtomicBool::new(false),
        finished: AtomicBool::new(false),
    });
    let spawn = || os::spawn("warplight-pc", || reader::run(sampler));
    sampler
        .reader
        .get_or_try_init(spawn)
        .map_err(|_| Refusal::NoThread)?;
    for id in WATCHED {
        let callbacks = &subscription.callbacks;
        callbacks.set(
            &subscription.cupti,
            Client::Agent,
            domain::RESOURCE,
            id,
            true,
        )?;
    }
    Ok(())
}

/// Returns whether the callback is one that only PC sampling asks for.
///
/// # Safety
/// `data` is CUPTI's, for the resource callback `id`.
pub unsafe fn on_resource(id: u32, data: &ResourceData) -> bool {
    let Some(sampler) = get().filter(|it| it.reader.get().is_some()) else {
        return false;
    };
    let context = Context(data.context.expose_provenance());
    // SAFETY: a module callback's descriptor is null or of this type, and lives until we return.
    let image = || unsafe {
        let module = data.descriptor.cast::<ModuleData>().as_ref()?;
        image_at(module.cubin, module.cubin_bytes)
    };
    match id {
        resource::CONTEXT_CREATED if context.0 != 0 => sampler.open(context),
        resource::CONTEXT_DESTROY_STARTING => sampler.close(context),
        resource::MODULE_LOADED if sampler.find(context).is_some() => {
            image().and_then(|image| cubins::note_load(&sampler.cubins, context, image));
        }
        resource::MODULE_UNLOAD_STARTING if sampler.find(context).is_some() => {
            let crc = image().and_then(crc_of);
            crc.inspect(|&crc| sampler.cubins.lock().note_unload(context, crc));
        }
        _ => {}
    }
    id != resource::CONTEXT_CREATED && WATCHED.contains(&id)
}

/// # Safety
/// `start` is null, or points to `bytes` bytes that outlive the answer.
unsafe fn image_at<'a>(start: *const u8, bytes: usize) -> Option<&'a [u8]> {
    // SAFETY: as the caller promised.
    (!start.is_null() && bytes > 0).then(|| unsafe { std::slice::from_raw_parts(start, bytes) })
}

unsafe extern "C" fn compute_crc(start: *const u8, bytes: usize, answer: *mut u64) {
    // SAFETY: CUPTI passes a cubin, and a place for the answer.
    guarded(|| unsafe {
        *answer.as_mut()? = image_at(start, bytes).and_then(crc_of).unwrap_or(0);
        Some(())
    });
}

impl PcSampler {
    /// What has gathered for the recording, if it is at least `age` old or has grown large.
    pub fn take_for_recording(&self, age: Duration) -> Option<Tally> {
        self.for_recording.as_ref()?.lock().take_if_due(age)
    }

    pub fn cubin(&self, crc: u64) -> Option<Arc<Cubin>> {
        self.cubins.lock().get(crc)
    }

    /// Waits a bounded time for the last samples. After that we read no more.
    pub fn finish(&self) {
        self.finishing.store(true, SeqCst);
        let Some(reader) = self.reader.get() else {
            return;
        };
        reader.unpark();
        let began = Instant::now();
        while !self.finished.load(SeqCst) && began.elapsed() < MAX_FINISH_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn find(&self, context: Context) -> Option<Arc<SampledContext>> {
        let contexts = self.contexts.lock();
        contexts.iter().find(|it| it.handle == context).cloned()
    }

    fn open(&self, context: Context) {
        if self.finishing.load(SeqCst) {
            return;
        }
        let device = self.api.device_of(context);
        let known = device.as_ref().ok().copied();
        let opened = device.map_err(Refusal::from);
        match opened.and_then(|device| SampledContext::open(self, context, device)) {
            Ok(sampled) => self.contexts.lock().push(Arc::new(sampled)),
            Err(refusal) => self.refusals.report(&refusal, known),
        }
    }

    fn close(&self, context: Context) {
        if let Some(sampled) = self.find(context) {
            self.contexts.lock().retain(|it| it.handle != context);
            sampled.close(self);
            self.cubins.lock().note_destruction(context);
        }
    }
}
