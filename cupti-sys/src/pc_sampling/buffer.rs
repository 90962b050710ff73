//! Memory for CUPTI to put samples in.

use std::ffi::CStr;
use std::{ptr, slice};

use super::layout::{Data, PcData, Stall};

/// CUPTI keeps pointers into it, so its parts are held as pointers too.
pub struct Buffer {
    pub(super) data: *mut Data,
    pcs: *mut [PcData],
    stalls: *mut [Stall],
    reasons: usize,
}

// SAFETY: it owns all that it points to, except function names, which never change.
unsafe impl Send for Buffer {}

/// The samples of one instruction.
pub struct Pc<'a> {
    pub cubin: u64,
    pub function_index: u32,
    /// CUPTI shares it with activity records, and never frees it.
    pub function: Option<&'static CStr>,
    pub offset: u64,
    /// 0 unless kernels are serialised.
    pub correlation: u32,
    pub stalls: &'a [Stall],
}

impl Buffer {
    /// With room for `capacity` instructions, each with `reasons` stalls.
    pub fn new(capacity: usize, reasons: usize) -> Self {
        let stalls = Box::into_raw(vec![Stall::default(); capacity * reasons].into_boxed_slice());
        let pcs = (0..capacity).map(|position| PcData {
            size: size_of::<PcData>(),
            cubin: 0,
            offset: 0,
            function_index: 0,
            padding: 0,
            function_name: ptr::null(),
            stall_count: 0,
            stalls: stalls.cast::<Stall>().wrapping_add(position * reasons),
            correlation: 0,
        });
        let pcs: *mut [PcData] = Box::into_raw(pcs.collect());
        let data = Box::into_raw(Box::new(Data {
            size: size_of::<Data>(),
            capacity,
            total_samples: 0,
            dropped_samples: 0,
            count: 0,
            remaining: 0,
            range: 0,
            pcs: pcs.cast(),
            undescribed_samples: 0,
            hardware_buffer_full: 0,
        }));
        Self {
            data,
            pcs,
            stalls,
            reasons,
        }
    }

    pub(super) fn address(&self) -> usize {
        self.data.expose_provenance()
    }

    pub(super) fn clear(&mut self) {
        // SAFETY: it is ours, and CUPTI is not using it.
        let data = unsafe { &mut *self.data };
        (data.count, data.dropped_samples, data.undescribed_samples) = (0, 0, 0);
    }

    pub fn totals(&self) -> &Data {
        // SAFETY: it is ours, and CUPTI writes to it only while we may not read.
        unsafe { &*self.data }
    }

    pub fn pcs(&self) -> impl Iterator<Item = Pc<'_>> {
        // SAFETY: as in `totals`.
        let filled = unsafe { &*self.pcs }.iter().take(self.totals().count);
        // SAFETY: each entry has room for `reasons` stalls, and its name is null or a C string.
        filled.map(|pc| unsafe {
            Pc {
                cubin: pc.cubin,
                function_index: pc.function_index,
                function: (!pc.function_name.is_null()).then(|| CStr::from_ptr(pc.function_name)),
                offset: pc.offset,
                correlation: pc.correlation,
                stalls: slice::from_raw_parts(pc.stalls, pc.stall_count.min(self.reasons)),
            }
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: each came from a box, and nothing else frees it.
        unsafe {
            drop(Box::from_raw(self.data));
            drop(Box::from_raw(self.pcs));
            drop(Box::from_raw(self.stalls));
        }
    }
}
