//! The probe sites of PC sampling. As in [`super::usdt`], none may be inlined.
//!
//! The consumer reads fixed amounts whatever the counts say, and cannot fault a page in. So all
//! that it reads is laid out at its full size, and written.

use std::ffi::CStr;
use std::hint::black_box;
use std::ptr;

use cupti_sys::pc_sampling::Reason;
use cupti_sys::pc_sampling::layout::{PcData, Stall};

use super::usdt::{
    CUBIN_LOADED, CUBIN_UNLOADED, GPU_CONFIG, PC_SAMPLE_BATCH, STALL_REASON_MAP, paged_in,
};

/// The consumer reads the pointers 16 at a time.
const BATCH_RECORDS: usize = 128;
/// It reads this many stalls of each record, and this many names.
const REASONS: usize = 64;
const NAME_BYTES: usize = 64;

pub fn wants_samples() -> bool {
    PC_SAMPLE_BATCH.is_raised()
}

/// How many tracers each of the probes that are replayed has.
pub fn metadata_tracers() -> [u16; 3] {
    [&GPU_CONFIG, &STALL_REASON_MAP, &CUBIN_LOADED].map(|it| it.tracers())
}

pub struct Row {
    pub cubin: u64,
    pub function_index: u32,
    pub function: &'static CStr,
    pub offset: u64,
    pub correlation: u32,
    pub reason: u32,
    pub samples: u32,
}

#[derive(Default)]
pub struct Batch(Vec<Row>);

impl Batch {
    pub fn add(&mut self, row: Row) {
        self.0.push(row);
        if self.0.len() == BATCH_RECORDS {
            self.report();
        }
    }

    pub fn report(&mut self) {
        if self.0.is_empty() {
            return;
        }
        // Each record has one stall, and what is read past it belongs to the next.
        let mut stalls = [Stall::default(); BATCH_RECORDS + REASONS];
        for (stall, row) in stalls.iter_mut().zip(&self.0) {
            (stall.reason, stall.samples) = (row.reason, row.samples);
        }
        let first = stalls.as_mut_ptr();
        let records = self.0.drain(..).enumerate().map(|(position, row)| PcData {
            size: size_of::<PcData>(),
            cubin: row.cubin,
            offset: row.offset,
            function_index: row.function_index,
            padding: 0,
            function_name: paged_in(row.function),
            stall_count: 1,
            stalls: first.wrapping_add(position),
            correlation: row.correlation,
        });
        let records: Vec<_> = records.collect();
        let mut pointers = [ptr::null(); BATCH_RECORDS];
        for (pointer, record) in pointers.iter_mut().zip(&records) {
            *pointer = ptr::from_ref(record);
        }
        report_samples(black_box(&pointers), records.len());
    }
}

#[inline(never)]
fn report_samples(records: &[*const PcData; BATCH_RECORDS], count: usize) {
    probe::sdt!([sym "{}" PC_SAMPLE_BATCH], parcagpu, pc_sample_batch, records.as_ptr(), count,);
}

#[inline(never)]
pub fn report_reasons(reasons: &[Reason]) {
    let (mut table, mut count) = ([[0u8; NAME_BYTES]; REASONS], 0);
    for reason in reasons {
        if let Some([slot @ .., _]) = table.get_mut(reason.index as usize) {
            let name = reason.name.as_bytes();
            slot.iter_mut().zip(name).for_each(|(to, &from)| *to = from);
            count = count.max(reason.index + 1);
        }
    }
    let table = black_box(&table).as_ptr();
    probe::sdt!([sym "{}" STALL_REASON_MAP], parcagpu, stall_reason_map, table, count,);
}

/// The consumer reads the image later.
#[inline(never)]
pub fn report_cubin(crc: u64, image: &[u8]) {
    probe::sdt!([sym "{}" CUBIN_LOADED], parcagpu, cubin_loaded, crc, image.as_ptr(), image.len(),);
}

#[inline(never)]
pub fn report_unload(crc: u64) {
    probe::sdt!([sym "{}" CUBIN_UNLOADED], parcagpu, cubin_unloaded, crc,);
}

#[inline(never)]
pub fn report_gpu(device: u32, period_exponent: u32, clock_khz: u32, multiprocessors: u32) {
    probe::sdt!(
        [sym "{}" GPU_CONFIG], parcagpu, gpu_config,
        device, period_exponent, clock_khz, multiprocessors,
    );
}
