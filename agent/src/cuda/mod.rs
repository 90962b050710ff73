//! Our side of CUPTI: the subscription, its callbacks, and the tables that they fill.

mod autograd;
mod buffers;
mod callback_table;
mod callbacks;
mod driver_calls;
mod gate;
mod graph_events;
mod graphs;
mod launch;
mod loading;
pub mod locate;
mod ring;
mod subscription;
pub mod versions;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

pub use buffers::Buffers;
pub use callback_table::{CallbackTable, Client};
pub use driver_calls::{handle_of_call, result_of_call};
pub use graphs::{Graphs, NodeId, graph_epoch};
pub use launch::LaunchState;
pub use ring::{Launch, Ring};
pub use subscription::Subscription;

use crate::log;
use crate::probes::ProbeSelection;
use crate::sampling::Sampler;
use crate::session::Session;
use loading::AttachError;

const MAX_HANDLES: usize = 16_384;

static STARTED: AtomicBool = AtomicBool::new(false);
static CUDA: OnceCell<Cuda> = OnceCell::new();

/// What exists once CUPTI is ours.
pub struct Cuda {
    pub subscription: Subscription,
    pub buffers: Buffers,
    pub ring: Ring,
    pub graphs: Mutex<Graphs>,
    pub sampler: Sampler,
    pub probe_selection: ProbeSelection,
    /// Those that the worker has seen, wanted or not.
    pub traced_operations: AtomicU64,
    /// CUPTI's ids of streams, contexts and executable graphs, asked for while each handle is sure to be alive.
    handles: Mutex<HashMap<usize, u32>>,
}

#[inline]
pub fn get() -> Option<&'static Cuda> {
    CUDA.get()
}

pub fn has_started() -> bool {
    STARTED.load(SeqCst)
}

/// Attaches, once. A failure is reported, and leaves the program as it would be without us.
pub fn start(session: &'static Session) {
    if STARTED.swap(true, SeqCst) {
        return;
    }
    let has_output = session.worker.start(session);
    if let Err(error) = attach(session, has_output) {
        log::problem(error.to_string());
    }
    // Exit handlers run last to first, and ours must run before those that CUPTI just added.
    session.worker.finish_at_exit();
}

fn attach(session: &'static Session, has_output: bool) -> Result<(), AttachError> {
    if crate::guest::came_first() {
        return Err(AttachError::GuestCameFirst);
    }
    let (buffers, ring, sampler) = (|| Some((Buffers::new()?, Ring::new()?, Sampler::new()?)))()
        .ok_or(AttachError::NoMemory)?;
    let subscription = Subscription::open(&session.settings)?;
    let cuda = CUDA.get_or_init(|| Cuda {
        subscription,
        buffers,
        ring,
        graphs: Mutex::default(),
        sampler,
        probe_selection: ProbeSelection::new(&session.settings),
        traced_operations: AtomicU64::new(0),
        handles: Mutex::default(),
    });
    let listened_to = has_output || crate::probes::has_tracer();
    cuda.subscription.prepare(session, listened_to)?;
    crate::pc::start(session, cuda);
    if listened_to {
        cuda.sampler.take_all();
    }
    session.worker.announce_cuda();
    Ok(())
}

pub fn id_of_handle(handle: usize) -> Option<u32> {
    get()?.handles.lock().get(&handle).copied()
}

impl Cuda {
    fn remember_handle(&self, handle: usize, id: u32) {
        let mut handles = self.handles.lock();
        if handles.len() >= MAX_HANDLES {
            // Programs use a handle soonest after creating it.
            handles.clear();
        }
        handles.insert(handle, id);
    }
}
