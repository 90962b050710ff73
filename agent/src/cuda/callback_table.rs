//! Which callbacks we want, and which another profiler does. CUPTI is asked for the union.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use cupti_sys::{CallError, Cupti, Subscriber};
use parking_lot::Mutex;

const DOMAINS: u32 = 8;
const IDS: u32 = 2048;

#[derive(Clone, Copy)]
pub enum Client {
    Agent = 1,
    Guest = 2,
}

pub struct CallbackTable {
    /// CUPTI wants one change at a time.
    subscriber: Mutex<Subscriber>,
    clients: Vec<AtomicU8>,
    has_had_guest: AtomicBool,
}

impl CallbackTable {
    pub fn new(subscriber: Subscriber) -> Self {
        Self {
            subscriber: Mutex::new(subscriber),
            has_had_guest: AtomicBool::new(false),
            clients: (0..DOMAINS * IDS).map(|_| AtomicU8::new(0)).collect(),
        }
    }

    pub fn subscriber(&self) -> Subscriber {
        *self.subscriber.lock()
    }

    #[inline]
    pub fn has_had_guest(&self) -> bool {
        self.has_had_guest.load(Relaxed)
    }

    /// Whether a callback that CUPTI has made is for us, and whether it is for the guest.
    pub fn recipients(&self, domain: u32, id: u32) -> (bool, bool) {
        if !self.has_had_guest() {
            return (true, false);
        }
        let wanted_by = |client| self.is_wanted_by(client, domain, id);
        (wanted_by(Client::Agent), wanted_by(Client::Guest))
    }

    fn is_wanted_by(&self, client: Client, domain: u32, id: u32) -> bool {
        self.entry(domain, id)
            .is_some_and(|clients| clients.load(Relaxed) & client as u8 != 0)
    }

    pub fn set(
        &self,
        cupti: &Cupti,
        client: Client,
        domain: u32,
        id: u32,
        wanted: bool,
    ) -> Result<(), CallError> {
        let subscriber = self.subscriber.lock();
        let by_anyone = self.mark(client, domain, id, wanted);
        cupti.set_callback(*subscriber, domain, id, wanted || by_anyone)
    }

    /// `None` if this CUPTI cannot.
    pub fn set_domain_for_guest(
        &self,
        cupti: &Cupti,
        domain: u32,
        wanted: bool,
    ) -> Option<Result<(), CallError>> {
        let subscriber = self.subscriber.lock();
        if wanted {
            self.has_had_guest.store(true, Relaxed);
            let outcome = cupti.set_domain(*subscriber, domain, true)?;
            for id in 0..IDS {
                self.mark(Client::Guest, domain, id, outcome.is_ok());
            }
            return Some(outcome);
        }
        // One by one, so that none of ours is ever off. Ids that CUPTI lacks are refused.
        for id in (0..IDS).filter(|&id| self.is_wanted_by(Client::Guest, domain, id)) {
            if !self.mark(Client::Guest, domain, id, false) {
                let _ = cupti.set_callback(*subscriber, domain, id, false);
            }
        }
        Some(Ok(()))
    }

    /// Turns each of our callbacks off and on. After Proton stops, CUPTI 13.0 otherwise gives no
    /// more driver callbacks, though ours are still enabled.
    pub fn reassert_ours(&self, cupti: &Cupti) {
        let subscriber = self.subscriber.lock();
        for domain in Self::domains() {
            for id in (0..IDS).filter(|&id| self.is_wanted_by(Client::Agent, domain, id)) {
                let _ = cupti.set_callback(*subscriber, domain, id, false);
                let _ = cupti.set_callback(*subscriber, domain, id, true);
            }
        }
    }

    pub fn ids() -> impl Iterator<Item = u32> {
        1..IDS
    }

    pub fn domains() -> impl Iterator<Item = u32> {
        1..DOMAINS
    }

    /// Returns whether anyone wants the callback now.
    fn mark(&self, client: Client, domain: u32, id: u32, wanted: bool) -> bool {
        self.has_had_guest
            .fetch_or(matches!(client, Client::Guest), Relaxed);
        self.entry(domain, id).is_some_and(|clients| {
            let others = clients.load(Relaxed) & !(client as u8);
            let all = if wanted {
                others | client as u8
            } else {
                others
            };
            clients.store(all, Relaxed);
            all != 0
        })
    }

    #[inline]
    fn entry(&self, domain: u32, id: u32) -> Option<&AtomicU8> {
        self.clients
            .get(domain as usize * IDS as usize + id as usize)
            .filter(|_| id < IDS)
    }
}
