//! PC sampling: which instructions the GPU's warps are at, and what they wait for.
//!
//! Sampling begins with each context. Where tracing can pause, it then goes on in [`windows`].
//! Elsewhere it lasts until the context is destroyed.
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
mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::Thread;
use std::time::{Duration, Instant};

use cupti_sys::callback::{API_ENTER, ApiData, ModuleData, ResourceData, domain, resource};
use cupti_sys::pc_sampling::calls::{Role, role_of};
use cupti_sys::pc_sampling::{Context, PcSampling};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use warplight_proto::cubin::crc_of;

pub use cubins::Cubin;
pub use settings::Settings;
pub use tally::{Function, Tally};

use crate::cuda::{CallbackTable, Client, Cuda};
use crate::guard::guarded;
use crate::session::Session;
use crate::{log, os};
use context::SampledContext;
use cubins::Cubins;
use gpu::Driver;
use refusal::{Refusal, Refusals};
use windows::Windows;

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
    /// `None` if sampling never stops.
    windows: Option<Windows>,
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
    if let Err(refusal) = try_start(session, settings, cuda) {
        log::problem(refusal.message(None));
    }
}

fn try_start(
    session: &'static Session,
    settings: &'static Settings,
    cuda: &'static Cuda,
) -> Result<(), Refusal> {
    let has_output = session.worker.start(session);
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
        windows: Windows::new(&session.settings, settings)
            .filter(|_| subscription.has_pc_windows()),
        reader: OnceCell::new(),
        finishing: AtomicBool::new(false),
        finished: AtomicBool::new(false),
    });
    let spawn = || os::spawn("warplight-pc", || reader::run(sampler));
    sampler
        .reader
        .get_or_try_init(spawn)
        .map_err(|_| Refusal::NoThread)?;
    let (callbacks, cupti) = (&subscription.callbacks, &subscription.cupti);
    let watch = |domain, id| callbacks.set(cupti, Client::Agent, domain, id, true);
    if sampler.windows.is_some() {
        for id in CallbackTable::ids().filter(|&id| role_of(id) != Some(Role::Harmless)) {
            // CUPTI refuses the ids that it does not have.
            let _ = watch(domain::DRIVER_API, id);
        }
    }
    for id in WATCHED {
        watch(domain::RESOURCE, id)?;
    }
    Ok(())
}

/// Runs `rest`, which is what else is done for this callback, inside the watch that windows need.
///
/// # Safety
/// `data` is CUPTI's, for the driver callback `id`.
pub unsafe fn around_callback(id: u32, data: &ApiData, rest: impl FnOnce()) {
    let sampler = get().filter(|_| Session::current().is_some());
    let Some((sampler, windows)) = sampler.and_then(|it| Some((it, it.windows.as_ref()?))) else {
        return rest();
    };
    // SAFETY: as the caller promised.
    guarded(|| unsafe {
        if data.site == API_ENTER {
            windows.before_call(sampler, id, data);
            rest();
        } else {
            rest();
            windows.after_call(sampler, id, data);
        }
        Some(())
    });
}

/// Keeps `work` apart from the opening and closing of windows.
pub fn outside_switches<T>(work: impl FnOnce() -> T) -> T {
    match windows() {
        Some(windows) => windows.outside_switches(work),
        None => work(),
    }
}

/// Call it when driver callbacks may be missed.
pub fn lose_sight() {
    windows().inspect(|windows| windows.lose_sight());
}

fn windows() -> Option<&'static Windows> {
    get()?.windows.as_ref()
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
    match (&sampler.windows, id) {
        (Some(windows), resource::MODULE_LOADED) => windows.note_load(),
        (Some(windows), resource::MODULE_UNLOAD_STARTING | resource::CONTEXT_DESTROY_STARTING) => {
            windows.note_unload()
        }
        _ => {}
    }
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
