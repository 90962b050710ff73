//! The functions that `cupti-sys` looks up, against those that NVIDIA's libraries export.

use cupti_sys::Cupti;
use cupti_sys::pc_sampling::{FIRST_VERSION, PcSampling};

use crate::harness::{Cuda, elf};

/// The oldest release of the matrix that has the function.
fn since(function: &str) -> Cuda {
    match function {
        "cuptiGetGraphExecId" => Cuda::V12_4,
        _ => Cuda::V11_8,
    }
}

#[test]
fn every_library_has_the_functions_that_we_need_and_the_optional_ones_of_its_time() {
    for (cuda, arch) in Cuda::shipped() {
        let exports = elf::exports(&cuda.real_cupti(arch));
        let mut needed = Cupti::CORE_FUNCTIONS.to_vec();
        if cuda.cupti_version() >= FIRST_VERSION {
            needed.extend(PcSampling::FUNCTIONS);
        }
        for function in needed {
            assert!(
                exports.contains(function),
                "{function} in {cuda:?} on {arch:?}"
            );
        }
        for &function in Cupti::OPTIONAL_FUNCTIONS {
            let (found, expected) = (exports.contains(function), cuda >= since(function));
            assert_eq!(found, expected, "{function} in {cuda:?} on {arch:?}");
        }
    }
}
