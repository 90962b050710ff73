//! A small CUDA program shaped like a training loop. It needs the driver and nothing else.

use std::ffi::CStr;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaModule, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use super::nvtx::Nvtx;
use super::probe;
use crate::error::{Error, Result};

/// The driver compiles this for any later GPU.
const PTX_HEADER: &str = ".version 6.0\n.target sm_50\n.address_size 64\n";
const PTX_ENTRY: &str = include_str!("kernel.ptx");
/// A whole number of blocks, since the kernel checks no bounds.
const VALUES: u32 = 1 << 18;

/// A mangled name, and how many rounds it computes.
type Kernel = (&'static str, u32);
const NORMALIZE: Kernel = ("_Z9normalizePfj", 300);
const ATTENTION: Kernel = ("_Z9attentionPfj", 4000);
const MATMUL: Kernel = ("_Z6matmulPfj", 2500);
const UPDATE: Kernel = ("_Z14update_weightsPfj", 1000);

const LAYERS: [&CStr; 2] = [c"layer 0", c"layer 1"];
const LAYER: [Kernel; 4] = [NORMALIZE, ATTENTION, MATMUL, MATMUL];
/// The layers, and a copy, a memset and the update.
pub const OPERATIONS_PER_STEP: u64 = (LAYERS.len() * LAYER.len() + 3) as u64;

#[derive(clap::Args)]
pub struct Args {
    steps: u32,
}

/// This program again, to run the workload.
pub fn command(steps: u32) -> Result<Command> {
    let mut command = probe::own_command()?;
    command.args(["demo-workload", &steps.to_string()]);
    Ok(command)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    probe::load_driver().map_err(Error::Refused)?;
    train(args.steps)
        .map_err(|cause| Error::Refused(format!("the built-in workload failed: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}

fn train(steps: u32) -> std::result::Result<(), DriverError> {
    let nvtx = Nvtx::attach();
    let context = CudaContext::new(0)?;
    let entries = [NORMALIZE, ATTENTION, MATMUL, UPDATE]
        .map(|(name, _)| PTX_ENTRY.replace("KERNEL_NAME", name));
    let module = context.load_module(Ptx::from_src(PTX_HEADER.to_owned() + &entries.concat()))?;
    let stream = context.default_stream();
    let batch = vec![1.0_f32; VALUES as usize];
    // SAFETY: each step fills the memory before it reads it.
    let mut values = unsafe { stream.alloc::<f32>(batch.len()) }?;

    for _ in 0..steps {
        let _step = nvtx.range(c"step");
        {
            let _load = nvtx.range(c"load batch");
            stream.memcpy_htod(&batch, &mut values)?;
        }
        {
            let _forward = nvtx.range(c"forward");
            for layer in LAYERS {
                let _layer = nvtx.range(layer);
                for kernel in LAYER {
                    launch(&stream, &module, kernel, &mut values)?;
                }
            }
        }
        {
            let _optimizer = nvtx.range(c"optimizer");
            launch(&stream, &module, UPDATE, &mut values)?;
            stream.memset_zeros(&mut values)?;
        }
        stream.synchronize()?;
    }
    Ok(())
}

fn launch(
    stream: &Arc<CudaStream>,
    module: &Arc<CudaModule>,
    (name, rounds): Kernel,
    values: &mut CudaSlice<f32>,
) -> std::result::Result<(), DriverError> {
    let function = module.load_function(name)?;
    let mut launch = stream.launch_builder(&function);
    launch.arg(values).arg(&rounds);
    // SAFETY: the arguments are the kernel's parameters, and there is one thread to each value.
    unsafe { launch.launch(LaunchConfig::for_num_elems(VALUES)) }.map(drop)
}
