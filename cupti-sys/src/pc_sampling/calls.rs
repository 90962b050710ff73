//! What the driver's functions mean to a start or a stop of PC sampling, by CUPTI callback id.

/// The functions of CUDA 13.5 have ids below this.
pub const KNOWN_IDS: u32 = 877;

/// A function without a role may queue work or load code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It does neither, and programs call it often enough that watching it would cost.
    Harmless,
    BeginsCapture,
    EndsCapture,
    Instantiates,
    DestroysContext,
}

/// For a function that is newer than our list. A capture that we missed could be invalidated.
pub fn role_by_name(name: &[u8]) -> Option<Role> {
    let is_capture = name.windows(6).any(|it| it == b"apture");
    let begins = name.starts_with(b"cuStreamBegin");
    let ends = name.starts_with(b"cuStreamEnd");
    let role = if begins {
        Role::BeginsCapture
    } else {
        Role::EndsCapture
    };
    (is_capture && (begins || ends)).then_some(role)
}

macro_rules! roles {
    ($($role:ident { $($name:ident = $id:literal,)* })*) => {
        /// Each function's name and id.
        pub const WITH_ROLES: &[(&str, u32)] = &[$($((stringify!($name), $id),)*)*];

        #[inline]
        pub fn role_of(id: u32) -> Option<Role> {
            match id {
                $($($id)|* => Some(Role::$role),)*
                _ => None,
            }
        }
    };
}

roles! {
    Harmless {
        cuDriverGetVersion = 2,
        cuDeviceGet = 3,
        cuDeviceGetCount = 4,
        cuDeviceGetAttribute = 9,
        cuCtxGetDevice = 16,
        cuEventRecord = 119,
        cuEventQuery = 120,
        cuEventElapsedTime = 123,
        cuStreamQuery = 125,
        cuCtxGetLimit = 137,
        cuStreamWaitEvent = 295,
        cuCtxSetCurrent = 303,
        cuCtxGetCurrent = 304,
        cuPointerGetAttribute = 310,
        cuCtxPushCurrent_v2 = 323,
        cuCtxPopCurrent_v2 = 324,
        cuGetErrorString = 372,
        cuGetErrorName = 373,
        cuDevicePrimaryCtxGetState = 392,
        cuStreamWaitEvent_ptsz = 436,
        cuStreamQuery_ptsz = 439,
        cuEventRecord_ptsz = 441,
        cuPointerGetAttributes = 450,
        cuStreamGetCtx = 483,
        cuStreamGetCtx_ptsz = 484,
        cuStreamIsCapturing = 499,
        cuStreamIsCapturing_ptsz = 500,
        cuStreamGetCaptureInfo = 536,
        cuStreamGetCaptureInfo_ptsz = 537,
        cuThreadExchangeStreamCaptureMode = 541,
        cuEventRecordWithFlags = 587,
        cuEventRecordWithFlags_ptsz = 588,
        cuStreamGetCaptureInfo_v2 = 629,
        cuStreamGetCaptureInfo_v2_ptsz = 630,
        cuStreamGetId = 693,
        cuStreamGetId_ptsz = 694,
        cuCtxGetId = 695,
        cuStreamGetCaptureInfo_v3 = 729,
        cuStreamGetCaptureInfo_v3_ptsz = 730,
        cuEventElapsedTime_v2 = 780,
        cuCtxGetDevice_v2 = 795,
    }
    BeginsCapture {
        cuStreamBeginCapture = 495,
        cuStreamBeginCapture_ptsz = 496,
        cuStreamBeginCapture_v2 = 539,
        cuStreamBeginCapture_v2_ptsz = 540,
        cuStreamBeginCaptureToGraph = 720,
        cuStreamBeginCaptureToGraph_ptsz = 721,
        cuStreamBeginCaptureToCig = 783,
        cuStreamBeginCaptureToCig_ptsz = 814,
        cuStreamBeginRecaptureToGraph = 846,
        cuStreamBeginRecaptureToGraph_ptsz = 847,
    }
    EndsCapture {
        cuStreamEndCapture = 497,
        cuStreamEndCapture_ptsz = 498,
        cuStreamEndCaptureToCig = 815,
        cuStreamEndCaptureToCig_ptsz = 816,
    }
    Instantiates {
        cuGraphInstantiate = 513,
        cuGraphInstantiate_v2 = 578,
        cuGraphInstantiateWithFlags = 643,
        cuGraphInstantiateWithParams = 656,
        cuGraphInstantiateWithParams_ptsz = 657,
    }
    DestroysContext {
        cuCtxDestroy = 11,
        cuCtxDetach = 13,
        cuCtxDestroy_v2 = 322,
        cuDevicePrimaryCtxRelease = 387,
        cuDevicePrimaryCtxReset = 389,
        cuDevicePrimaryCtxRelease_v2 = 544,
        cuDevicePrimaryCtxReset_v2 = 545,
        cuGreenCtxDestroy = 744,
    }
}

/// `CUresult`.
pub mod error {
    pub const NOT_READY: u32 = 600;
    pub const STREAM_CAPTURE_INVALIDATED: u32 = 901;
    pub const STREAM_CAPTURE_UNJOINED: u32 = 904;
}
