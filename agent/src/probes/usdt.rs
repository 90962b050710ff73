//! The probe sites. The consumer attaches to one site a name, so none of these may be inlined.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use cupti_sys::record::Operation;

/// The kernel counts attached tracers in it. `probe`'s own macros hide theirs, and we must poll.
#[repr(transparent)]
pub struct Semaphore(AtomicU16);

impl Semaphore {
    #[inline]
    pub fn is_raised(&self) -> bool {
        self.tracers() != 0
    }

    #[inline]
    pub fn tracers(&self) -> u16 {
        self.0.load(Relaxed)
    }
}

macro_rules! semaphores {
    ($($name:ident),*) => {$(
        #[unsafe(link_section = ".probes")]
        #[used]
        pub static $name: Semaphore = Semaphore(AtomicU16::new(0));
    )*};
}

semaphores!(
    CUDA_CORRELATION,
    KERNEL_EXECUTED,
    ACTIVITY_BATCH,
    ERROR,
    OPERATION,
    PC_SAMPLE_BATCH,
    STALL_REASON_MAP,
    CUBIN_LOADED,
    CUBIN_UNLOADED,
    GPU_CONFIG
);

/// Whether a `parcagpu` consumer wants launches or their times.
#[inline]
pub fn has_parcagpu_tracer() -> bool {
    CUDA_CORRELATION.is_raised() | KERNEL_EXECUTED.is_raised() | ACTIVITY_BATCH.is_raised()
}

pub fn has_tracer() -> bool {
    has_parcagpu_tracer() || OPERATION.is_raised()
}

/// A tracer cannot read a page of constants that we have never touched.
pub fn paged_in(text: &'static CStr) -> *const c_char {
    for byte in text.to_bytes_with_nul() {
        // SAFETY: the pointer comes from a reference.
        unsafe { std::ptr::read_volatile(byte) };
    }
    text.as_ptr()
}

/// The consumer unwinds this thread now. It knows driver calls by their negated ids.
#[inline(never)]
pub fn report_launch(correlation: u32, api: u16, name: *const c_char) {
    if CUDA_CORRELATION.is_raised() {
        probe::sdt!([sym "{}" CUDA_CORRELATION], parcagpu, cuda_correlation, correlation, -i32::from(api), name,);
    }
}

#[inline(never)]
pub fn report_kernel(kernel: &Operation, end: u64, name: usize) {
    let Operation {
        start,
        correlation,
        device,
        stream,
        graph,
        graph_node,
        ..
    } = *kernel;
    probe::sdt!(
        [sym "{}" KERNEL_EXECUTED], parcagpu, kernel_executed,
        start, end, correlation, device, stream, graph, graph_node, name,
    );
}

#[inline(never)]
pub fn report_batch(records: *const *const u8, count: usize) {
    probe::sdt!([sym "{}" ACTIVITY_BATCH], parcagpu, activity_batch, records, count,);
}

#[inline(never)]
pub fn report_error(message: &str) {
    if ERROR.is_raised() {
        let message = CString::new(message).unwrap_or_default();
        probe::sdt!([sym "{}" ERROR], parcagpu, error, 0, message.as_ptr(), paged_in(c"warplight"),);
    }
}

#[inline(never)]
pub fn report_operation(name: *const c_char, path: &CStr, operation: &Operation, weight: u32) {
    let Operation {
        start, end, device, ..
    } = *operation;
    probe::sdt!(
        [sym "{}" OPERATION], warplight, operation,
        name, path.as_ptr(), end - start, weight, device, start,
    );
}
