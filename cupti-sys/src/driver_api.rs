//! The driver functions that put work on a GPU or wait for it, by CUPTI callback id.
//! Every runtime call goes through one of them and shares its correlation id.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApiKind {
    KernelLaunch,
    GraphLaunch,
    Copy,
    Memset,
    Synchronize,
    GraphUpdate,
}

impl ApiKind {
    /// As [`DriverApi::by_id`] would give, from a smaller table.
    #[inline]
    pub fn by_id(id: u32) -> Option<Self> {
        *KINDS.get(id as usize)?
    }

    #[inline]
    pub fn runs_kernels(self) -> bool {
        matches!(self, Self::KernelLaunch | Self::GraphLaunch)
    }
}

#[derive(Debug)]
pub struct DriverApi {
    pub id: u32,
    pub name: &'static str,
    pub kind: ApiKind,
}

impl DriverApi {
    pub fn by_id(id: u32) -> Option<&'static Self> {
        ALL.get(usize::from(*POSITIONS.get(id as usize)?))
    }

    /// Which pointer-sized field of the call's parameters holds its `CUfunction` or `CUgraphExec`.
    pub fn handle_field(&self) -> Option<usize> {
        handle_field(self.id, self.kind)
    }
}

/// As [`DriverApi::handle_field`].
#[inline]
pub fn handle_field(id: u32, kind: ApiKind) -> Option<usize> {
    // cuLaunchKernelEx takes its configuration first.
    kind.runs_kernels()
        .then_some(matches!(id, 652 | 653).into())
}

static KINDS: [Option<ApiKind>; 1024] = {
    let mut kinds = [None; 1024];
    let mut position = 0;
    while position < ALL.len() {
        kinds[ALL[position].id as usize] = Some(ALL[position].kind);
        position += 1;
    }
    kinds
};

static POSITIONS: [u8; 1024] = {
    let mut positions = [u8::MAX; 1024];
    let mut position = 0;
    while position < ALL.len() {
        positions[ALL[position].id as usize] = position as u8;
        position += 1;
    }
    positions
};

macro_rules! driver_apis {
    ($($kind:ident { $($name:ident = $id:literal,)* })*) => {
        /// An older CUPTI refuses the ids that are newer than it.
        pub const ALL: &[DriverApi] =
            &[$($(DriverApi { id: $id, name: stringify!($name), kind: ApiKind::$kind },)*)*];
    };
}

driver_apis! {
    KernelLaunch {
        cuLaunch = 115,
        cuLaunchGrid = 116,
        cuLaunchGridAsync = 117,
        cuLaunchKernel = 307,
        cuLaunchKernel_ptsz = 442,
        cuLaunchCooperativeKernel = 477,
        cuLaunchCooperativeKernel_ptsz = 478,
        cuLaunchCooperativeKernelMultiDevice = 480,
        cuLaunchKernelEx = 652,
        cuLaunchKernelEx_ptsz = 653,
    }
    GraphLaunch {
        cuGraphLaunch = 514,
        cuGraphLaunch_ptsz = 515,
    }
    GraphUpdate {
        cuGraphExecUpdate = 561,
        cuGraphExecUpdate_v2 = 696,
    }
    Synchronize {
        cuCtxSynchronize = 17,
        cuEventSynchronize = 121,
        cuStreamSynchronize = 126,
        cuStreamSynchronize_ptsz = 440,
        cuCtxSynchronize_v2 = 800,
    }
    Copy {
        cuMemcpyHtoD_v2 = 276,
        cuMemcpyHtoDAsync_v2 = 277,
        cuMemcpyDtoH_v2 = 278,
        cuMemcpyDtoHAsync_v2 = 279,
        cuMemcpyDtoD_v2 = 280,
        cuMemcpyDtoDAsync_v2 = 281,
        cuMemcpyAtoH_v2 = 282,
        cuMemcpyAtoHAsync_v2 = 283,
        cuMemcpyAtoD_v2 = 284,
        cuMemcpyDtoA_v2 = 285,
        cuMemcpyAtoA_v2 = 286,
        cuMemcpy2D_v2 = 287,
        cuMemcpy2DUnaligned_v2 = 288,
        cuMemcpy2DAsync_v2 = 289,
        cuMemcpy3D_v2 = 290,
        cuMemcpy3DAsync_v2 = 291,
        cuMemcpyHtoA_v2 = 292,
        cuMemcpyHtoAAsync_v2 = 293,
        cuMemcpy = 305,
        cuMemcpyAsync = 306,
        cuMemcpyPeer = 318,
        cuMemcpyPeerAsync = 319,
        cuMemcpy3DPeer = 320,
        cuMemcpy3DPeerAsync = 321,
        cuMemcpyHtoD_v2_ptds = 397,
        cuMemcpyDtoH_v2_ptds = 398,
        cuMemcpyDtoD_v2_ptds = 399,
        cuMemcpyDtoA_v2_ptds = 400,
        cuMemcpyAtoD_v2_ptds = 401,
        cuMemcpyHtoA_v2_ptds = 402,
        cuMemcpyAtoH_v2_ptds = 403,
        cuMemcpyAtoA_v2_ptds = 404,
        cuMemcpy2D_v2_ptds = 405,
        cuMemcpy2DUnaligned_v2_ptds = 406,
        cuMemcpy3D_v2_ptds = 407,
        cuMemcpy_ptds = 408,
        cuMemcpyPeer_ptds = 409,
        cuMemcpy3DPeer_ptds = 410,
        cuMemcpyAsync_ptsz = 418,
        cuMemcpyHtoAAsync_v2_ptsz = 419,
        cuMemcpyAtoHAsync_v2_ptsz = 420,
        cuMemcpyHtoDAsync_v2_ptsz = 421,
        cuMemcpyDtoHAsync_v2_ptsz = 422,
        cuMemcpyDtoDAsync_v2_ptsz = 423,
        cuMemcpy2DAsync_v2_ptsz = 424,
        cuMemcpy3DAsync_v2_ptsz = 425,
        cuMemcpyPeerAsync_ptsz = 426,
        cuMemcpy3DPeerAsync_ptsz = 427,
        cuMemcpyBatchAsync = 776,
        cuMemcpyBatchAsync_ptsz = 777,
        cuMemcpy3DBatchAsync = 778,
        cuMemcpy3DBatchAsync_ptsz = 779,
        cuMemcpyBatchAsync_v2 = 796,
        cuMemcpyBatchAsync_v2_ptsz = 797,
        cuMemcpy3DBatchAsync_v2 = 798,
        cuMemcpy3DBatchAsync_v2_ptsz = 799,
        cuMemcpyWithAttributesAsync = 837,
        cuMemcpyWithAttributesAsync_ptsz = 838,
        cuMemcpy3DWithAttributesAsync = 839,
        cuMemcpy3DWithAttributesAsync_ptsz = 840,
    }
    Memset {
        cuMemsetD8Async = 216,
        cuMemsetD16Async = 218,
        cuMemsetD32Async = 220,
        cuMemsetD2D8Async = 222,
        cuMemsetD2D16Async = 224,
        cuMemsetD2D32Async = 226,
        cuMemsetD8_v2 = 249,
        cuMemsetD16_v2 = 250,
        cuMemsetD32_v2 = 251,
        cuMemsetD2D8_v2 = 252,
        cuMemsetD2D16_v2 = 253,
        cuMemsetD2D32_v2 = 254,
        cuMemsetD8_v2_ptds = 411,
        cuMemsetD16_v2_ptds = 412,
        cuMemsetD32_v2_ptds = 413,
        cuMemsetD2D8_v2_ptds = 414,
        cuMemsetD2D16_v2_ptds = 415,
        cuMemsetD2D32_v2_ptds = 416,
        cuMemsetD8Async_ptsz = 428,
        cuMemsetD16Async_ptsz = 429,
        cuMemsetD32Async_ptsz = 430,
        cuMemsetD2D8Async_ptsz = 431,
        cuMemsetD2D16Async_ptsz = 432,
        cuMemsetD2D32Async_ptsz = 433,
    }
}
