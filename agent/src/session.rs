//! The state of profiling one process. It begins at the first call from CUDA or NVTX.
//!
//! The child of a fork inherits none of our threads, and maybe a held lock. So it abandons the
//! session. If the parent had started CUDA the child cannot use it, and we stay off. Otherwise the
//! child's first call begins a session of its own.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

use crossbeam::queue::ArrayQueue;
use parking_lot::Mutex;
use warplight_proto::v1::Notice;

use crate::nvtx::{ObjectNames, OpenSpans};
use crate::settings::{self, DomainFilter, Mode, Settings};
use crate::thread::Slots;
use crate::timeline::ChunkPool;
use crate::worker::WorkerHandle;
use crate::{anomaly, cuda, guard, log, os, probes, tables};

const MAX_WAITING_NOTICES: usize = 64;

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
static OFF: AtomicBool = AtomicBool::new(false);
/// The process in which a thread has set about beginning. A fork can come before our handler is in.
static BEGINNING_IN: AtomicU32 = AtomicU32::new(0);
static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);

pub struct Session {
    pub settings: Settings,
    pub keeps_default_domain: bool,
    pub slots: Slots,
    pub chunks: ChunkPool,
    /// Only the worker uses it.
    pub clock: Mutex<os::Converter>,
    pub spans: OpenSpans,
    pub object_names: ObjectNames,
    pub notices: ArrayQueue<Notice>,
    pub worker: WorkerHandle,
    /// GPU operations known to be lost, not yet reported.
    pub dropped_operations: AtomicU64,
    /// Calls and ranges missing from the timeline, not yet reported.
    pub dropped_events: AtomicU64,
    keeps_timeline: AtomicBool,
}

impl Session {
    /// The session, begun if need be. `None` when the agent is off.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        Self::current().or_else(Self::begin)
    }

    #[inline]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or to a leaked session.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }

    /// Makes every hook a no-op, for good.
    pub fn turn_off() {
        OFF.store(true, Ordering::SeqCst);
        CURRENT.store(ptr::null_mut(), Ordering::SeqCst);
    }

    /// Whether calls and ranges are timed and recorded.
    #[inline]
    pub fn keeps_timeline(&self) -> bool {
        self.keeps_timeline.load(Ordering::Relaxed)
    }

    pub fn add_notice(&self, text: String) {
        // When so many wait, the first ones tell the story.
        let _ = self.notices.push(Notice {
            time_ns: os::now_ns(),
            text,
        });
    }

    #[cold]
    fn begin() -> Option<&'static Self> {
        while !OFF.load(Ordering::SeqCst) {
            if let Some(session) = Self::current() {
                return Some(session);
            }
            let pid = std::process::id();
            if BEGINNING_IN.swap(pid, Ordering::SeqCst) != pid {
                return Self::begin_alone();
            }
            std::thread::yield_now();
        }
        None
    }

    fn begin_alone() -> Option<&'static Self> {
        if !WATCHES_FORKS.load(Ordering::SeqCst) {
            guard::report_panics_in_one_line();
            // SAFETY: the handler is ours, and we are never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork_in_child)) };
            WATCHES_FORKS.store(true, Ordering::SeqCst);
        }
        let (settings, problems) = Settings::from_environment();
        log::set_level(settings.log_level);
        let session = Self::new(settings).map(|session| &*Box::leak(Box::new(session)));
        match session {
            Some(session) => CURRENT.store(ptr::from_ref(session).cast_mut(), Ordering::SeqCst),
            None => Self::turn_off(),
        }
        problems.into_iter().for_each(log::problem);
        let session = session?;
        for name in settings::unknown_parcagpu_variables() {
            probes::report_error(&format!("{name} is not a known setting"));
        }
        // Ranges are worth recording even if CUDA never starts.
        if session.keeps_timeline() && !session.worker.start(session) {
            session.keeps_timeline.store(false, Ordering::Relaxed);
        }
        Some(session)
    }

    fn new(settings: Settings) -> Option<Self> {
        if settings.mode == Mode::Off {
            return None;
        }
        let Some(((), slots, chunks)) =
            (|| Some((tables::reserve()?, Slots::new()?, ChunkPool::new()?)))()
        else {
            log::problem("there is no memory for our tables, so nothing is profiled; raise the address-space limit".into());
            return None;
        };
        let has_output = settings.output.is_some() || settings.collector.is_some();
        Some(Self {
            keeps_default_domain: settings
                .domains
                .keeps(DomainFilter::DEFAULT_DOMAIN.as_bytes()),
            keeps_timeline: AtomicBool::new(settings.mode == Mode::Trace && has_output),
            settings,
            slots,
            chunks,
            clock: Mutex::new(os::Converter::new()),
            spans: OpenSpans::default(),
            object_names: ObjectNames::default(),
            notices: ArrayQueue::new(MAX_WAITING_NOTICES),
            worker: WorkerHandle::default(),
            dropped_operations: AtomicU64::new(0),
            dropped_events: AtomicU64::new(0),
        })
    }
}

extern "C" fn after_fork_in_child() {
    if cuda::has_started() {
        OFF.store(true, Ordering::SeqCst);
    }
    CURRENT.store(ptr::null_mut(), Ordering::SeqCst);
    BEGINNING_IN.store(0, Ordering::SeqCst);
    anomaly::take_all().for_each(drop);
    tables::after_fork_in_child();
    warplight_stacks::after_fork_in_child();
}
