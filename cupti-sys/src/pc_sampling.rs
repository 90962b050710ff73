//! CUPTI's PC sampling, from CUDA 12.4, which gave its records their present size.
//!
//! `cuptiPCSamplingStop` is left out on purpose: see the agent's `pc::windows` module.

use std::ffi::{CStr, CString, c_char};
use std::mem::ManuallyDrop;
use std::ptr;

use libloading::os::unix::Library;

use crate::{CallError, Cupti};

mod buffer;
pub mod calls;
pub mod layout;

pub use buffer::{Buffer, Pc};
use layout::{
    Attribute, AvailabilityParams, ConfigurationParams, ContextParams, DataParams,
    InitializeParams, NAME_BYTES, ReasonCountParams, ReasonParams, attribute,
};

pub const FIRST_VERSION: u32 = 22;
/// An H100 has 40.
const MAX_REASONS: usize = 1024;

pub type ComputeCrc = unsafe extern "C" fn(*const u8, usize, *mut u64);

/// A `CUcontext`. CUPTI looks it up, and refuses one that it does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Context(pub usize);

/// A state that a warp can be found in.
pub struct Reason {
    pub index: u32,
    pub name: CString,
}

pub struct Configuration<'a> {
    pub reasons: &'a [u32],
    pub serial: bool,
    /// The period is 2 to this power, in cycles.
    pub period_exponent: u32,
    /// `None` leaves CUPTI's own.
    pub hardware_buffer_bytes: Option<usize>,
    /// How often CUPTI's threads empty that buffer.
    pub decode_period_ms: u32,
    /// Sampling begins with [`PcSampling::start`], and not with the context's next launch.
    pub awaits_start: bool,
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct PcSampling {
            cupti: &'static Cupti,
            $($name: unsafe extern "C" fn($($argument),*) -> u32,)*
        }

        impl PcSampling {
            pub const FUNCTIONS: &[&str] = &[$(stringify!($name)),*];

            /// `None` if this CUPTI is too old.
            pub fn find(cupti: &'static Cupti) -> Option<Self> {
                // SAFETY: the handle is of a library that stays loaded, and is not closed here.
                // Each type is the function's signature in NVIDIA's headers.
                unsafe {
                    let library = ManuallyDrop::new(Library::from_raw(cupti.handle()));
                    let found = Self { cupti, $($name: *library.get(stringify!($name)).ok()?,)* };
                    (cupti.version().0 >= FIRST_VERSION).then_some(found)
                }
            }
        }
    };
}

functions! {
    cuptiGetDeviceId(Context, *mut u32);
    cuptiRegisterComputeCrcCallback(ComputeCrc);
    cuptiProfilerInitialize(*mut InitializeParams);
    cuptiProfilerGetCounterAvailability(*mut AvailabilityParams);
    cuptiPCSamplingEnable(*mut ContextParams);
    cuptiPCSamplingStart(*mut ContextParams);
    cuptiPCSamplingDisable(*mut ContextParams);
    cuptiPCSamplingGetNumStallReasons(*mut ReasonCountParams);
    cuptiPCSamplingGetStallReasons(*mut ReasonParams);
    cuptiPCSamplingSetConfigurationAttribute(*mut ConfigurationParams);
    cuptiPCSamplingGetConfigurationAttribute(*mut ConfigurationParams);
    cuptiPCSamplingGetData(*mut DataParams);
}

macro_rules! call {
    ($api:ident.$function:ident($($argument:expr),*)) => {{
        // SAFETY: the library stays loaded, and each pointer is to live memory of the size stated.
        let code = unsafe { ($api.$function)($($argument),*) };
        $api.cupti.check(stringify!($function), code)
    }};
}

/// CUPTI's parameter structs begin with their own size and a null pointer.
macro_rules! params {
    ($type:ident { $($fields:tt)* }) => {
        $type { size: size_of::<$type>(), private: ptr::null_mut(), $($fields)* }
    };
}

impl PcSampling {
    pub fn device_of(&self, context: Context) -> Result<u32, CallError> {
        let mut device = 0;
        call!(self.cuptiGetDeviceId(context, &mut device))?;
        Ok(device)
    }

    /// Decides the number by which records name their cubin.
    pub fn use_crc(&self, compute: ComputeCrc) -> Result<(), CallError> {
        call!(self.cuptiRegisterComputeCrcCallback(compute))
    }

    /// Fails, with no other effect, if the counters are in use or forbidden.
    pub fn check_counters(&self, context: Context) -> Result<(), CallError> {
        call!(self.cuptiProfilerInitialize(&mut params!(InitializeParams {})))?;
        let mut question = params!(AvailabilityParams {
            context,
            image_bytes: 0,
            image: ptr::null_mut(),
        });
        call!(self.cuptiProfilerGetCounterAvailability(&mut question))?;
        // Only filling the image touches the hardware.
        let mut image = vec![0; question.image_bytes];
        question.image = image.as_mut_ptr();
        call!(self.cuptiProfilerGetCounterAvailability(&mut question))
    }

    pub fn enable(&self, context: Context) -> Result<(), CallError> {
        call!(self.cuptiPCSamplingEnable(&mut params!(ContextParams { context })))
    }

    /// Takes the counters. If they are in use, CUPTI shuts down.
    pub fn start(&self, context: Context) -> Result<(), CallError> {
        call!(self.cuptiPCSamplingStart(&mut params!(ContextParams { context })))
    }

    /// Leaves the last samples in the buffer that was given to [`Self::configure`].
    pub fn disable(&self, context: Context) -> Result<(), CallError> {
        call!(self.cuptiPCSamplingDisable(&mut params!(ContextParams { context })))
    }

    pub fn reasons(&self, context: Context) -> Result<Vec<Reason>, CallError> {
        let mut count = 0;
        let mut question = params!(ReasonCountParams {
            context,
            count: &mut count,
        });
        call!(self.cuptiPCSamplingGetNumStallReasons(&mut question))?;
        let count = count.min(MAX_REASONS);
        let (mut indices, mut names) = (vec![0; count], vec![[0u8; NAME_BYTES]; count]);
        let places = names.iter_mut().map(|name| name.as_mut_ptr().cast());
        let mut places: Vec<*mut c_char> = places.collect();
        let mut question = params!(ReasonParams {
            context,
            count,
            indices: indices.as_mut_ptr(),
            names: places.as_mut_ptr(),
        });
        call!(self.cuptiPCSamplingGetStallReasons(&mut question))?;
        let reasons = indices.into_iter().zip(&names).map(|(index, name)| Reason {
            index,
            name: CStr::from_bytes_until_nul(name).unwrap_or_default().into(),
        });
        Ok(reasons.collect())
    }

    /// # Safety
    /// `overflow` has room for all the reasons, and is neither read nor dropped until
    /// [`Self::disable`] has succeeded. CUPTI writes to it from any thread.
    pub unsafe fn configure(
        &self,
        context: Context,
        wanted: &Configuration,
        overflow: &Buffer,
    ) -> Result<(), CallError> {
        let mode = match wanted.serial {
            true => layout::KERNEL_SERIALIZED,
            false => layout::CONTINUOUS,
        };
        let reasons = wanted.reasons;
        let reasons = [reasons.len(), reasons.as_ptr().expose_provenance()];
        let mut attributes = vec![
            Attribute::new(attribute::STALL_REASON, reasons),
            Attribute::number(attribute::SAMPLING_DATA_BUFFER, overflow.address()),
            Attribute::number(attribute::COLLECTION_MODE, mode as usize),
            Attribute::number(attribute::SAMPLING_PERIOD, wanted.period_exponent as usize),
            Attribute::number(attribute::SLEEP_SPAN, wanted.decode_period_ms as usize),
        ];
        let size = |bytes| Attribute::number(attribute::HARDWARE_BUFFER_SIZE, bytes);
        attributes.extend(wanted.hardware_buffer_bytes.map(size));
        let control = || Attribute::number(attribute::ENABLE_START_STOP_CONTROL, 1);
        attributes.extend(wanted.awaits_start.then(control));
        let mut params = about(context, &mut attributes);
        call!(self.cuptiPCSamplingSetConfigurationAttribute(&mut params))
    }

    /// The one in force.
    pub fn period_exponent(&self, context: Context) -> Result<u32, CallError> {
        let mut answer = [Attribute::number(attribute::SAMPLING_PERIOD, 0)];
        call!(self.cuptiPCSamplingGetConfigurationAttribute(&mut about(context, &mut answer)))?;
        Ok(answer[0].value[0] as u32)
    }

    /// Replaces what `into` holds with the oldest samples that CUPTI has decoded.
    ///
    /// # Safety
    /// `into` has room for all the reasons that are configured.
    pub unsafe fn read(&self, context: Context, into: &mut Buffer) -> Result<(), CallError> {
        into.clear();
        let data = into.data;
        call!(self.cuptiPCSamplingGetData(&mut params!(DataParams { context, data })))
    }
}

fn about(context: Context, attributes: &mut [Attribute]) -> ConfigurationParams {
    params!(ConfigurationParams {
        context,
        count: attributes.len(),
        attributes: attributes.as_mut_ptr(),
    })
}
