//! Fires the probes that carry GPU times, from the worker.

use std::ffi::{CStr, CString};
use std::ptr;

use cupti_sys::record::{KERNEL, Operation, Work};
use rustc_hash::FxHashMap;

use super::usdt::{self, ACTIVITY_BATCH, KERNEL_EXECUTED, OPERATION};
use crate::cuda::Launch;
use crate::tables::contexts::{ContextId, Origin};
use crate::tables::paths::PathId;

/// The consumer takes at most this many records, and reads the pointers 16 at a time.
const BATCH_RECORDS: usize = 128;
/// The consumer reads this much of each record.
const RECORD_BYTES: usize = 160;
const MAX_CACHED_PATHS: usize = 4096;

#[derive(Clone, Copy)]
#[repr(align(8))]
struct RecordCopy([u8; RECORD_BYTES]);

pub struct Emitter {
    scale_durations: bool,
    batch: Vec<RecordCopy>,
    path_texts: FxHashMap<(ContextId, PathId), CString>,
}

impl Emitter {
    pub fn new(scale_durations: bool) -> Self {
        Self {
            scale_durations,
            batch: Vec::new(),
            path_texts: FxHashMap::default(),
        }
    }

    /// `raw` is the operation's record, and `captured` the ranges that its graph node has.
    #[inline]
    pub fn emit(
        &mut self,
        operation: &Operation,
        raw: &[u8],
        launch: &Launch,
        captured: PathId,
        weight: u32,
    ) {
        if !operation.has_valid_time() {
            return;
        }
        if OPERATION.is_raised() {
            let name = match operation.work {
                Work::Kernel { name, .. } => name as *const _,
                Work::Copy { .. } => usdt::paged_in(c"[CUDA memcpy]"),
                Work::Memset { .. } => usdt::paged_in(c"[CUDA memset]"),
            };
            usdt::report_operation(
                name,
                self.path_text(launch.context, captured),
                operation,
                weight,
            );
        }
        if let (Work::Kernel { name, .. }, Some(rate)) = (operation.work, launch.probe_rate) {
            let stretch = if self.scale_durations {
                rate.chance().recip()
            } else {
                1.0
            };
            let end = operation
                .start
                .saturating_add(((operation.end - operation.start) as f64 * stretch) as u64);
            if KERNEL_EXECUTED.is_raised() {
                usdt::report_kernel(operation, end, name);
            }
            if ACTIVITY_BATCH.is_raised() {
                self.add_to_batch(raw, end);
            }
        }
    }

    pub fn finish_batch(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let mut pointers = [ptr::null(); BATCH_RECORDS];
        for (pointer, record) in pointers.iter_mut().zip(&self.batch) {
            *pointer = record.0.as_ptr();
        }
        usdt::report_batch(pointers.as_ptr(), self.batch.len());
        self.batch.clear();
    }

    fn add_to_batch(&mut self, raw: &[u8], end: u64) -> Option<()> {
        let mut copy = RecordCopy(*raw.first_chunk()?);
        *copy.0.get_mut(KERNEL.end..)?.first_chunk_mut()? = end.to_ne_bytes();
        self.batch.push(copy);
        if self.batch.len() == BATCH_RECORDS {
            self.finish_batch();
        }
        Some(())
    }

    /// Such as `step/forward/io:upload`.
    fn path_text(&mut self, context: ContextId, captured: PathId) -> &CStr {
        if self.path_texts.len() >= MAX_CACHED_PATHS {
            self.path_texts.clear();
        }
        self.path_texts
            .entry((context, captured))
            .or_insert_with(|| {
                let context = context.context();
                let unknown =
                    (context.origin == Origin::Unknown).then(|| b"[unattributed]".to_vec());
                let steps = context.path.steps().into_iter().chain(captured.steps());
                let names = steps.map(|step| match step.domain.name() {
                    Some(domain) => [domain, step.name.text].join(&b':'),
                    None => step.name.text.to_vec(),
                });
                CString::new(
                    unknown
                        .into_iter()
                        .chain(names)
                        .collect::<Vec<_>>()
                        .join(&b'/'),
                )
                .unwrap_or_default()
            })
    }
}
