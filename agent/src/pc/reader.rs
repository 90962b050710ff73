//! The thread that empties CUPTI of samples, fires the probes, and opens and closes windows.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::announcer::Announcer;
use super::context::DECODE_PERIOD_MS;
use super::windows::Switcher;
use super::{PcSampler, thinning};
use crate::session::Session;

const TICK: Duration = Duration::from_millis(50);
/// While one of the program's threads waits for a window.
const HURRIED_TICK: Duration = Duration::from_millis(1);
const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// How long a sample takes to come through CUPTI's threads.
const DECODE_DELAY: Duration = Duration::from_millis(4 * DECODE_PERIOD_MS as u64);

pub fn run(sampler: &PcSampler) {
    let mut announcer = Announcer::new();
    let windows = sampler.windows.as_ref();
    let mut switcher = windows.map(|windows| Switcher::new(sampler, windows));
    while !sampler.finishing.load(SeqCst) {
        if Session::current().is_none() {
            return;
        }
        turn(sampler, &mut announcer, PROBE_PERIOD);
        if let Some(switcher) = &mut switcher {
            let contexts = sampler.contexts.lock().clone();
            switcher.turn(&contexts);
        }
        let is_hurried = windows.is_some_and(|it| it.is_asked_for());
        std::thread::park_timeout(if is_hurried { HURRIED_TICK } else { TICK });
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
