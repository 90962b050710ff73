//! What we keep for each of the program's threads.

mod range_stack;
mod slots;

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceNonZeroUsize;
use warplight_proto::v1::ObjectKind;

pub use range_stack::{MAX_DEPTH, RangeStack};
pub use slots::{Slot, Slots};

use crate::cuda::LaunchState;
use crate::guard::{guarded, rarely};
use crate::session::Session;
use crate::tables::domains::DomainId;
use crate::timeline::{Call, Event, Extras, Producer};
use crate::{anomaly, os};

/// PyTorch names the threads that run `backward()` so.
const AUTOGRAD_THREAD_PREFIX: &str = "pt_autograd";

thread_local! {
    // A bare pointer, because thread-locals with destructors are gone by the time of `atexit`.
    static STATE: Cell<*const RefCell<ThreadState>> = const { Cell::new(ptr::null()) };
}

pub struct ThreadState {
    pub session: &'static Session,
    /// `None` when too many threads are alive. Such a thread has no timeline.
    pub slot: Option<&'static Slot>,
    pub is_autograd: bool,
    pub ranges: RangeStack,
    pub launch: LaunchState,
    /// What the next NVTX event carries besides its name.
    pub extras: Extras,
    pub name_scratch: Vec<u8>,
    producer: Producer,
}

/// Runs a hook on this thread's state. `None` if the agent is off, or a hook is already running.
#[inline(always)]
pub fn with<T>(hook: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
    guarded(|| {
        let session = Session::get()?;
        // SAFETY: the pointer is null or this thread's own state, which lives until it exits.
        let cell = unsafe { STATE.get().as_ref() }.or_else(|| create(session))?;
        let mut state = cell.try_borrow_mut().inspect_err(|_| rarely()).ok()?;
        if !ptr::eq(state.session, session) {
            state.rejoin_after_fork(session);
        }
        Some(hook(&mut state))
    })
}

impl ThreadState {
    #[cold]
    fn new(session: &'static Session) -> Self {
        let (id, name) = (os::thread_id(), os::thread_name());
        let is_autograd = name.starts_with(AUTOGRAD_THREAD_PREFIX);
        let slot = session.slots.claim(id, is_autograd);
        if slot.is_none() {
            anomaly::TOO_MANY_THREADS.count();
        }
        if session.slots.is_crowded() {
            session.worker.wake();
        }
        if session.keeps_timeline() {
            session
                .object_names
                .set_unless_named((ObjectKind::Thread, DomainId::DEFAULT, id.into()), name);
        }
        Self {
            session,
            slot,
            is_autograd,
            ranges: RangeStack::default(),
            launch: LaunchState::new(&session.settings),
            extras: Extras::default(),
            name_scratch: Vec::new(),
            producer: Producer::default(),
        }
    }

    #[cold]
    fn rejoin_after_fork(&mut self, session: &'static Session) {
        let ranges = std::mem::take(&mut self.ranges);
        *self = Self {
            ranges,
            ..Self::new(session)
        };
        self.publish_path();
    }

    /// Shows the current range path to autograd threads.
    #[inline]
    pub fn publish_path(&self) {
        if let Some(slot) = self.slot {
            slot.publish_path(self.ranges.path());
        }
    }

    /// Queues an event, with the extras gathered for it. Returns whether there was room.
    #[inline]
    pub fn record(&mut self, event: Event<os::Stamp>) -> bool {
        let queued = queue(
            self.session,
            self.slot,
            &mut self.producer,
            event,
            self.extras.bytes(),
        );
        self.extras.clear();
        queued
    }

    #[inline(always)]
    pub fn record_call(&mut self, call: Call<os::Stamp>) {
        queue(
            self.session,
            self.slot,
            &mut self.producer,
            Event::Call(call),
            &[],
        );
    }
}

#[inline(always)]
fn queue(
    session: &Session,
    slot: Option<&Slot>,
    producer: &mut Producer,
    event: Event<os::Stamp>,
    extras: &[u8],
) -> bool {
    let wake = || session.worker.wake();
    let queued = slot.is_some_and(|slot| {
        producer.push(&session.chunks, &slot.queue, event.pack(), extras, wake)
    });
    if !queued {
        rarely();
        session.dropped_events.fetch_add(1, Relaxed);
    }
    queued
}

#[cold]
fn create(session: &'static Session) -> Option<&'static RefCell<ThreadState>> {
    static KEY_PLUS_ONE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let make_key = || {
        let mut key = 0;
        // SAFETY: `key` is writable, and the destructor is ours.
        let failed = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } != 0;
        (key as usize + 1)
            .try_into()
            .ok()
            .filter(|_| !failed)
            .ok_or(())
    };
    let key = KEY_PLUS_ONE.get_or_try_init(make_key).ok()?.get() - 1;
    let state = Box::into_raw(Box::new(RefCell::new(ThreadState::new(session))));
    STATE.set(state);
    // SAFETY: the key is valid, and only its destructor frees the state.
    unsafe {
        libc::pthread_setspecific(key as libc::pthread_key_t, state.cast());
        state.as_ref()
    }
}

unsafe extern "C" fn on_thread_exit(state: *mut c_void) {
    STATE.set(ptr::null());
    guarded(|| {
        // SAFETY: this is the box from `create`, and nothing else points to it now.
        let mut state = unsafe { Box::from_raw(state.cast::<RefCell<ThreadState>>()) }.into_inner();
        state.launch.abandon_call(state.slot);
        (0..state.ranges.len()).for_each(|_| anomaly::UNCLOSED_RANGE.count());
        state.slot.map(|slot| slot.mark_exited(os::now_ns()))
    });
}
