//! The thread that empties CUPTI of samples, and fires the probes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::announcer::Announcer;
use super::context::DECODE_PERIOD_MS;
use super::{PcSampler, thinning};
use crate::session::Session;

const TICK: Duration = Duration::from_millis(50);
const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// How long a sample takes to come through CUPTI's threads.
const DECODE_DELAY: Duration = Duration::from_millis(4 * DECODE_PERIOD_MS as u64);

pub fn run(sampler: &PcSampler) {
    let mut announcer = Announcer::new();
    while !sampler.finishing.load(SeqCst) {
        if Session::current().is_none() {
            return;
        }
        turn(sampler, &mut announcer, PROBE_PERIOD);
        std::thread::park_timeout(TICK);
    }
    // Disabling would hand them over at once, but other threads may still be launching.
    if !sampler.contexts.lock().is_empty() {
        std::thread::sleep(DECODE_DELAY);
    }
    turn(sampler, &mut announcer, Duration::ZERO);
    sampler.finished.store(true, SeqCst);
}

fn turn(sampler: &PcSampler, announcer: &mut Announcer, probe_period: Duration) {
    let contexts = sampler.contexts.lock().clone();
    contexts.iter().for_each(|context| context.read(sampler));
    let due = sampler.for_probes.lock().take_if_due(probe_period);
    // After the samples are taken, so that all their cubins are known.
    let gpus = contexts.iter().map(|context| Arc::clone(&context.gpu));
    announcer.announce(sampler, gpus.collect());
    if let Some(tally) = due {
        thinning::show(&tally, sampler.settings.probe_rate);
    }
}
