//! What the machine has. A child process finds out, because a broken driver can crash or hang.

use std::env;
use std::ffi::{OsStr, c_char, c_int};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{DriverError, result, sys};
use libloading::Library;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::terminal;

/// Starting CUDA on a machine with eight GPUs can take most of a minute.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub struct Machine {
    /// The newest CUDA that the driver supports, such as 13000.
    pub cuda_version: Option<i32>,
    /// At least one description, or why there is none.
    pub gpus: std::result::Result<Vec<String>, String>,
    /// What the agent would choose for a program that brings no CUPTI of its own.
    pub cupti: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Args {
    agent: PathBuf,
}

pub fn examine(agent: &Path) -> Result<Machine> {
    let mut command = own_command()?;
    command.arg("doctor-probe").arg(agent);
    // Looking must not start a recording, or wake another profiler.
    command.env_remove("CUDA_INJECTION64_PATH");
    command.env_remove("LD_PRELOAD");
    crate::record::environment::name_own_prefix(&mut command);
    let output = output_of(&mut command, "the check of the driver")?;
    // A library may have printed something first.
    serde_json::from_str(output.lines().last().unwrap_or_default())
        .map_err(|cause| Error::Refused(format!("the check of the driver gave no answer: {cause}")))
}

/// This program.
pub fn own_command() -> Result<Command> {
    let path = env::current_exe()
        .map_err(|cause| Error::Refused(format!("cannot find this program's file: {cause}")))?;
    Ok(Command::new(path))
}

/// The standard output of `command`, if it succeeds in time.
pub fn output_of(command: &mut Command, what: &str) -> Result<String> {
    try_output_of(command).map_err(|cause| Error::Refused(format!("{what} failed: {cause}")))
}

fn try_output_of(command: &mut Command) -> io::Result<String> {
    // Unlike a pipe, a file need not be read while we wait.
    let mut file = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(file.try_clone()?);
    let mut child = command.spawn()?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() < PATIENCE => std::thread::sleep(POLL),
            None => {
                // A process that is stuck in the driver may never be reaped, so we do not wait.
                child.kill()?;
                return Err(io::Error::other(format!("it hung for {PATIENCE:?}")));
            }
        }
    };
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// The child's side of [`examine`].
pub fn run(args: &Args) -> Result<ExitCode> {
    let driver = load_driver();
    let cuda_version = driver.is_ok().then(cuda_version).flatten();
    let machine = Machine {
        cuda_version,
        gpus: driver.and_then(|()| match gpus() {
            Ok(gpus) if gpus.is_empty() => Err("the driver sees no GPU".into()),
            outcome => outcome.map_err(explain),
        }),
        cupti: find_cupti(&args.agent, cuda_version.unwrap_or(0)).map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Error::Refused(format!("cannot load the agent: {cause}"))
        })?,
    };
    terminal::print(|out| {
        writeln!(out)?;
        Ok(serde_json::to_writer(out, &machine)?)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Must succeed before any use of cudarc, which panics without the library.
pub fn load_driver() -> std::result::Result<(), String> {
    // SAFETY: this is the NVIDIA driver, whose initialisers are safe to run. It stays loaded.
    let driver = unsafe { Library::new("libcuda.so.1") };
    driver.map(std::mem::forget).map_err(|_| {
        "the NVIDIA driver (libcuda.so.1) is not installed, or was not passed into this container"
            .to_owned()
    })
}

fn cuda_version() -> Option<i32> {
    let mut version = 0;
    // SAFETY: the driver is loaded, and the pointer is to an int.
    let outcome = unsafe { sys::cuDriverGetVersion(&mut version) };
    outcome.result().ok().map(|()| version)
}

fn gpus() -> std::result::Result<Vec<String>, DriverError> {
    result::init()?;
    let describe = |ordinal| {
        let device = result::device::get(ordinal)?;
        // SAFETY: the device came from the driver.
        let attribute = |which| unsafe { result::device::get_attribute(device, which) };
        Ok(format!(
            "{} (compute capability {}.{})",
            result::device::get_name(device)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ))
    };
    (0..result::device::get_count()?).map(describe).collect()
}

fn explain(error: DriverError) -> String {
    match (error.0, env::var("CUDA_VISIBLE_DEVICES")) {
        (sys::CUresult::CUDA_ERROR_STUB_LIBRARY, _) => {
            "libcuda is the toolkit's stub; take its stubs directory off LD_LIBRARY_PATH".into()
        }
        (sys::CUresult::CUDA_ERROR_NO_DEVICE, Ok(visible)) => {
            format!("the driver sees no GPU with CUDA_VISIBLE_DEVICES={visible:?}")
        }
        (sys::CUresult::CUDA_ERROR_NO_DEVICE, _) => "the driver sees no GPU".into(),
        _ => format!("the driver does not start: {error}"),
    }
}

fn find_cupti(
    agent: &Path,
    cuda_version: c_int,
) -> std::result::Result<Option<PathBuf>, libloading::Error> {
    type FindCupti = unsafe extern "C" fn(c_int, *mut c_char, usize) -> usize;
    let mut path = [0_u8; libc::PATH_MAX as usize];
    // SAFETY: this is our own agent, whose function has this type and keeps within the capacity.
    let length = unsafe {
        let agent = Library::new(agent)?;
        let find = agent.get::<FindCupti>("warplight_find_cupti")?;
        find(cuda_version, path.as_mut_ptr().cast(), path.len())
    };
    let found = path.get(..length).filter(|path| !path.is_empty());
    Ok(found.map(|path| OsStr::from_bytes(path).into()))
}
