//! Just enough of an NVTX client to push and pop. NVIDIA's own is a set of C headers.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::Library;

const CALLBACKS_EXPORT_TABLE: u32 = 1;
const CORE_MODULE: c_int = 1;
const CORE_SLOTS: usize = 16;
const RANGE_PUSH_A: usize = 9;
const RANGE_POP: usize = 11;

type Slot = AtomicPtr<c_void>;
type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> *const ExportTable) -> c_int;
type Push = unsafe extern "C" fn(*const c_char) -> c_int;
type Pop = unsafe extern "C" fn() -> c_int;

#[repr(C)]
struct ExportTable {
    size: usize,
    module_table: unsafe extern "C" fn(c_int, *mut *const &Slot, *mut c_uint) -> c_int,
}

/// The tool writes its functions here, by way of `CORE_TABLE`.
static SLOTS: [Slot; CORE_SLOTS] = [const { Slot::new(ptr::null_mut()) }; CORE_SLOTS];
static CORE_TABLE: LazyLock<[&Slot; CORE_SLOTS]> = LazyLock::new(|| SLOTS.each_ref());
static EXPORT_TABLE: ExportTable = ExportTable {
    size: size_of::<ExportTable>(),
    module_table,
};

extern "C" fn export_table(id: u32) -> *const ExportTable {
    match id {
        CALLBACKS_EXPORT_TABLE => &EXPORT_TABLE,
        _ => ptr::null(),
    }
}

unsafe extern "C" fn module_table(id: c_int, table: *mut *const &Slot, size: *mut c_uint) -> c_int {
    if id != CORE_MODULE {
        return 0;
    }
    // SAFETY: the tool passes places for both answers, or null for one that it does not want.
    unsafe {
        if let Some(table) = table.as_mut() {
            *table = CORE_TABLE.as_ptr();
        }
        if let Some(size) = size.as_mut() {
            *size = CORE_SLOTS as c_uint;
        }
    }
    1
}

/// Does nothing if no tool is attached.
pub struct Nvtx(Option<(Push, Pop)>);

/// Pops when it is dropped.
pub struct OpenRange(Option<Pop>);

impl Nvtx {
    pub fn attach() -> Self {
        Self(attach_tool())
    }

    pub fn range(&self, name: &CStr) -> OpenRange {
        OpenRange(self.0.map(|(push, pop)| {
            // SAFETY: this is the tool's nvtxRangePushA, and the name is a C string.
            unsafe { push(name.as_ptr()) };
            pop
        }))
    }
}

impl Drop for OpenRange {
    fn drop(&mut self) {
        if let Some(pop) = self.0 {
            // SAFETY: this is the tool's nvtxRangePop.
            unsafe { pop() };
        }
    }
}

fn attach_tool() -> Option<(Push, Pop)> {
    let path = std::env::var_os("NVTX_INJECTION64_PATH")?;
    // SAFETY: the variable names an NVTX tool, whose entry and slots have the types that NVTX
    // gives them. The library is never unloaded.
    unsafe {
        let tool = Box::leak(Box::new(Library::new(path).ok()?));
        let initialize = tool.get::<Initialize>("InitializeInjectionNvtx2").ok()?;
        if initialize(export_table) == 0 {
            return None;
        }
        let slot = |index: usize| SLOTS[index].load(Ordering::Relaxed);
        let push = std::mem::transmute::<*mut c_void, Option<Push>>(slot(RANGE_PUSH_A));
        let pop = std::mem::transmute::<*mut c_void, Option<Pop>>(slot(RANGE_POP));
        push.zip(pop)
    }
}
