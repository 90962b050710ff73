//! CUPTI's functions. Only the core ones are required; any other that is missing gives `None`.

use std::error::Error as _;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::ptr;

use libloading::os::unix::Library;

/// `CUptiResult`.
pub mod result {
    pub const SUCCESS: u32 = 0;
    pub const INVALID_PARAMETER: u32 = 1;
    pub const OUT_OF_MEMORY: u32 = 8;
    pub const NOT_INITIALIZED: u32 = 15;
    pub const HARDWARE_BUSY: u32 = 26;
    pub const INSUFFICIENT_PRIVILEGES: u32 = 35;
    pub const MULTIPLE_SUBSCRIBERS: u32 = 39;
    pub const VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: u32 = 40;
    pub const UNKNOWN: u32 = 999;
}

/// A `CUpti_ActivityAttribute` of one byte.
pub const HOST_PINNED_ATTRIBUTE: u32 = 8;

pub type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
pub type BufferRequested = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub type BufferCompleted = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Open(String),
    #[error("it has no function {0}")]
    MissingFunction(&'static str),
}

#[derive(Debug, thiserror::Error)]
#[error("{function} failed with {description} ({code})")]
pub struct CallError {
    pub function: &'static str,
    pub code: u32,
    description: String,
}

#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Subscriber(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Flush {
    /// Holds back each buffer that has an unfinished record.
    Finished = 0,
    /// Delivers unfinished records too, with zero times, and never again.
    Forced = 1,
}

/// CUPTI's API version: 18 for CUDA 11.8, 28 for 12.9, 130001 for 13.0 Update 1; 0 if unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(pub u32);

impl Version {
    /// Earlier versions can deadlock when kernel activity is disabled.
    pub fn can_pause(self) -> bool {
        self.0 >= 130_001
    }

    /// Earlier versions crash when a buffer request is declined.
    pub fn survives_declined_buffer(self) -> bool {
        self.0 >= 27
    }

    /// These versions collect times in GPU memory, and reuse it unsafely if several streams run:
    /// times come out false or never, and the program can crash. Seen on 12.4 and 12.9, and not on
    /// 12.1 or 13.0 Update 1.
    pub fn needs_times_in_host_memory(self) -> bool {
        (19..130_001).contains(&self.0)
    }
}

macro_rules! functions {
    (core { $($core:ident($($core_arg:ty),*);)* } optional { $($extra:ident($($extra_arg:ty),*);)* }) => {
        /// A loaded CUPTI. It is never unloaded, because the driver keeps pointers into it.
        #[allow(non_snake_case)]
        pub struct Cupti {
            handle: usize,
            $($core: unsafe extern "C" fn($($core_arg),*) -> u32,)*
            $($extra: Option<unsafe extern "C" fn($($extra_arg),*) -> u32>,)*
        }

        impl Cupti {
            pub const CORE_FUNCTIONS: &[&str] = &[$(stringify!($core)),*];
            pub const OPTIONAL_FUNCTIONS: &[&str] = &[$(stringify!($extra)),*];

            fn resolve(library: Library) -> Result<Self, LoadError> {
                // SAFETY: each type is the function's signature in NVIDIA's headers.
                unsafe {
                    Ok(Self {
                        $($core: *library
                            .get(stringify!($core))
                            .map_err(|_| LoadError::MissingFunction(stringify!($core)))?,)*
                        $($extra: library.get(stringify!($extra)).ok().map(|symbol| *symbol),)*
                        handle: library.into_raw() as usize,
                    })
                }
            }
        }
    };
}

functions! {
    core {
        cuptiSubscribe(*mut Subscriber, Callback, *mut c_void);
        cuptiUnsubscribe(Subscriber);
        cuptiEnableCallback(u32, Subscriber, u32, u32);
        cuptiGetResultString(u32, *mut *const c_char);
        cuptiActivityEnable(u32);
        cuptiActivityDisable(u32);
        cuptiActivityRegisterCallbacks(BufferRequested, BufferCompleted);
        cuptiActivityFlushAll(u32);
        cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut u8);
    }
    optional {
        cuptiGetVersion(*mut u32);
        cuptiEnableDomain(u32, Subscriber, u32);
        cuptiActivityGetNumDroppedRecords(*mut c_void, u32, *mut usize);
        cuptiActivitySetAttribute(u32, *mut usize, *mut c_void);
        cuptiGetGraphId(*mut c_void, *mut u32);
        cuptiGetGraphExecId(*mut c_void, *mut u32);
        cuptiGetGraphNodeId(*mut c_void, *mut u64);
        cuptiGetContextId(*mut c_void, *mut u32);
        cuptiGetStreamId(*mut c_void, *mut c_void, *mut u32);
    }
}

/// Calls a core function whose arguments hold no borrowed memory but the caller's own locals.
macro_rules! call {
    ($cupti:ident.$function:ident($($argument:expr),*)) => {{
        // SAFETY: the library stays loaded, and each pointer is to a live local or a function.
        let code = unsafe { ($cupti.$function)($($argument),*) };
        $cupti.check(stringify!($function), code)
    }};
}

impl Cupti {
    /// # Safety
    /// `path` names a CUPTI, and a CUDA driver is loaded: some versions crash without one.
    pub unsafe fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: CUPTI's initialisers have no preconditions.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            LoadError::Open(
                error
                    .source()
                    .map_or(error.to_string(), |cause| cause.to_string()),
            )
        })?;
        Self::resolve(library)
    }

    /// As `dlopen` gave it.
    pub fn handle(&self) -> *mut c_void {
        self.handle as *mut c_void
    }

    pub fn version(&self) -> Version {
        // SAFETY: the only pointer is to the answer.
        Version(ask(|answer| Some(unsafe { self.cuptiGetVersion?(answer) })).unwrap_or(0))
    }

    pub fn subscribe(&self, callback: Callback) -> Result<Subscriber, CallError> {
        let mut subscriber = Subscriber(0);
        call!(self.cuptiSubscribe(&mut subscriber, callback, ptr::null_mut()))?;
        Ok(subscriber)
    }

    pub fn unsubscribe(&self, subscriber: Subscriber) -> Result<(), CallError> {
        call!(self.cuptiUnsubscribe(subscriber))
    }

    /// A subscriber must not make two of these calls at once.
    pub fn set_callback(
        &self,
        subscriber: Subscriber,
        domain: u32,
        id: u32,
        enabled: bool,
    ) -> Result<(), CallError> {
        call!(self.cuptiEnableCallback(enabled.into(), subscriber, domain, id))
    }

    pub fn set_domain(
        &self,
        subscriber: Subscriber,
        domain: u32,
        enabled: bool,
    ) -> Option<Result<(), CallError>> {
        // SAFETY: no argument is a pointer to our memory.
        let code = unsafe { self.cuptiEnableDomain?(enabled.into(), subscriber, domain) };
        Some(self.check("cuptiEnableDomain", code))
    }

    pub fn register_buffers(
        &self,
        requested: BufferRequested,
        completed: BufferCompleted,
    ) -> Result<(), CallError> {
        call!(self.cuptiActivityRegisterCallbacks(requested, completed))
    }

    /// Has the GPU write its times to pinned host memory. It holds for contexts created afterwards.
    pub fn collect_times_in_host_memory(&self) -> Option<Result<(), CallError>> {
        let function = self.cuptiActivitySetAttribute?;
        let (mut size, mut is_pinned) = (1, 1u8);
        // SAFETY: both pointers are to locals, and the attribute has that size.
        let code = unsafe {
            function(
                HOST_PINNED_ATTRIBUTE,
                &mut size,
                (&raw mut is_pinned).cast(),
            )
        };
        Some(self.check("cuptiActivitySetAttribute", code))
    }

    pub fn enable_activity(&self, kind: u32) -> Result<(), CallError> {
        call!(self.cuptiActivityEnable(kind))
    }

    pub fn disable_activity(&self, kind: u32) -> Result<(), CallError> {
        call!(self.cuptiActivityDisable(kind))
    }

    pub fn flush(&self, flush: Flush) -> Result<(), CallError> {
        call!(self.cuptiActivityFlushAll(flush as u32))
    }

    /// Each record of a completed buffer, with the bytes that follow it.
    ///
    /// # Safety
    /// `buffer` is the valid part of a buffer that this CUPTI completed.
    pub unsafe fn records<'a>(&'a self, buffer: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let base = buffer.as_ptr().cast_mut();
        let mut record = ptr::null_mut();
        std::iter::from_fn(move || {
            // SAFETY: CUPTI only reads the buffer, and `record` is null or its previous answer.
            let code =
                unsafe { (self.cuptiActivityGetNextRecord)(base, buffer.len(), &mut record) };
            let offset = record.addr().wrapping_sub(base.addr());
            buffer.get(offset..).filter(|_| code == result::SUCCESS)
        })
    }

    /// Records that CUPTI dropped since the last call.
    pub fn take_dropped_records(&self) -> Option<usize> {
        let function = self.cuptiActivityGetNumDroppedRecords?;
        // SAFETY: a null context selects the global queue.
        ask(|answer| Some(unsafe { function(ptr::null_mut(), 0, answer) }))
    }

    /// # Safety
    /// `graph` is null or a live `CUgraph`.
    pub unsafe fn graph_id(&self, graph: *mut c_void) -> Option<u32> {
        // SAFETY: as the caller promised.
        unsafe { id_of(self.cuptiGetGraphId, graph) }
    }

    /// The graph id that an executable's records carry. From CUDA 12.3.
    ///
    /// # Safety
    /// `executable` is null or a live `CUgraphExec`.
    pub unsafe fn executable_id(&self, executable: *mut c_void) -> Option<u32> {
        // SAFETY: as the caller promised.
        unsafe { id_of(self.cuptiGetGraphExecId, executable) }
    }

    /// # Safety
    /// `node` is null or a live `CUgraphNode`.
    pub unsafe fn node_id(&self, node: *mut c_void) -> Option<u64> {
        // SAFETY: as the caller promised.
        unsafe { id_of(self.cuptiGetGraphNodeId, node) }
    }

    /// # Safety
    /// `context` is null or a live `CUcontext`.
    pub unsafe fn context_id(&self, context: *mut c_void) -> Option<u32> {
        // SAFETY: as the caller promised.
        unsafe { id_of(self.cuptiGetContextId, context) }
    }

    /// # Safety
    /// `stream` is null, or a live `CUstream` of `context`.
    pub unsafe fn stream_id(&self, context: *mut c_void, stream: *mut c_void) -> Option<u32> {
        let function = self.cuptiGetStreamId.filter(|_| !stream.is_null())?;
        // SAFETY: as the caller promised.
        ask(|answer| Some(unsafe { function(context, stream, answer) }))
    }

    pub(crate) fn check(&self, function: &'static str, code: u32) -> Result<(), CallError> {
        if code == result::SUCCESS {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: CUPTI leaves `text` null or points it at a static C string.
        let description = unsafe {
            (self.cuptiGetResultString)(code, &mut text);
            text.as_ref()
                .map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        let description = description.map_or("an unknown error".into(), String::from);
        Err(CallError {
            function,
            code,
            description,
        })
    }
}

fn ask<T: Default>(call: impl FnOnce(&mut T) -> Option<u32>) -> Option<T> {
    let mut answer = T::default();
    (call(&mut answer)? == result::SUCCESS).then_some(answer)
}

/// # Safety
/// `handle` is null, or live and of the type that `function` takes.
unsafe fn id_of<T: Default>(
    function: Option<unsafe extern "C" fn(*mut c_void, *mut T) -> u32>,
    handle: *mut c_void,
) -> Option<T> {
    let function = function.filter(|_| !handle.is_null())?;
    // SAFETY: as the caller promised.
    ask(|answer| Some(unsafe { function(handle, answer) }))
}
