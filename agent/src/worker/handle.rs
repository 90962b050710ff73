//! How the program's threads start, wake and finish the worker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::Thread;
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::identity::Identity;
use crate::guard::guarded;
use crate::output::Outputs;
use crate::session::Session;
use crate::{log, os};

/// The longest that we delay the program's exit.
const MAX_EXIT_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct WorkerHandle {
    /// The thread, and whether it has somewhere to write.
    started: OnceCell<Option<(Thread, bool)>>,
    has_cuda: AtomicBool,
    finishing: AtomicBool,
    finished: AtomicBool,
}

impl WorkerHandle {
    /// Starts the worker if need be. Returns whether it has somewhere to write.
    pub fn start(&self, session: &'static Session) -> bool {
        let started = self.started.get_or_init(|| {
            let identity = Identity::new(&session.settings);
            let outputs =
                Outputs::open(&session.settings, &identity.file_stem(), identity.process());
            let has_output = !outputs.is_empty();
            let thread = os::spawn("warplight", move || super::run(session, outputs, identity));
            let thread = thread.map_err(log::problem).ok()?;
            register_exit_handler();
            Some((thread, has_output))
        });
        matches!(started, Some((_, true)))
    }

    pub fn wake(&self) {
        if let Some(Some((thread, _))) = self.started.get() {
            thread.unpark();
        }
    }

    /// Moves our exit handler ahead of all that exist now.
    pub fn finish_at_exit(&self) {
        register_exit_handler();
    }

    /// Attaching is complete, and the worker may call CUPTI.
    pub fn announce_cuda(&self) {
        self.has_cuda.store(true, SeqCst);
    }

    pub(super) fn has_cuda(&self) -> bool {
        self.has_cuda.load(SeqCst)
    }

    pub fn is_finishing(&self) -> bool {
        self.finishing.load(SeqCst)
    }

    pub(super) fn announce_finished(&self) {
        self.finished.store(true, SeqCst);
    }

    /// The worker does the last flush, so that one that hangs cannot hang the exit.
    fn finish(&self) {
        if self.finishing.swap(true, SeqCst) || !matches!(self.started.get(), Some(Some(_))) {
            return;
        }
        self.wake();
        let began = Instant::now();
        while !self.finished.load(SeqCst) && Session::current().is_some() {
            if began.elapsed() > MAX_EXIT_WAIT {
                return log::problem(format!(
                    "CUPTI did not hand over its last records within {MAX_EXIT_WAIT:?}, so the end of the profile is lost"
                ));
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

fn register_exit_handler() {
    extern "C" fn on_exit() {
        guarded(|| Session::current().map(|session| session.worker.finish()));
    }
    // SAFETY: the handler is ours, and we are never unloaded.
    unsafe { libc::atexit(on_exit) };
}
