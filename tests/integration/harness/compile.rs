//! Compiles the tests' C against NVIDIA's headers, once in each run of the tests.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::{Arc, Mutex, OnceLock};

use tempfile::TempDir;

use super::Arch;
pub use super::cuda::Cuda;
use crate::tools::{in_repository, nvtx_headers};

impl Cuda {
    /// The simulated CUPTI.
    pub fn cupti(self) -> PathBuf {
        self.build_cupti("full", &sources_in("tests/sim/cupti"))
    }

    /// The simulated CUPTI with only the functions that the agent requires.
    pub fn core_cupti(self) -> PathBuf {
        let mut sources = sources_in("tests/sim/cupti");
        sources.retain(|source| !source.ends_with("optional.c"));
        self.build_cupti("core", &sources)
    }

    fn build_cupti(self, variant: &str, sources: &[PathBuf]) -> PathBuf {
        let output = format!("{self:?}-{variant}/{}", self.cupti_soname());
        build_library(self, &output, sources)
    }
}

/// The simulated `libcuda.so.1`.
pub fn driver() -> PathBuf {
    let sources = sources_in("tests/sim/driver");
    build_library(Cuda::V13_0, "driver/libcuda.so.1", &sources)
}

/// A folder for `LD_LIBRARY_PATH`, where its file is named for a release as a real driver's is.
pub fn driver_of_release(release: &str) -> TempDir {
    let (folder, file) = (TempDir::new().unwrap(), format!("libcuda.so.{release}"));
    fs::copy(driver(), folder.path().join(&file)).unwrap();
    symlink(file, folder.path().join("libcuda.so.1")).unwrap();
    folder
}

/// `tests/programs/NAME.c`. It maps the simulated driver only if it calls it.
pub fn program(name: &str) -> PathBuf {
    build_program(Cuda::V13_0, name, name, &[])
}

/// A program that is itself a client of the simulated CUPTI.
pub fn cupti_program(name: &str, cuda: Cuda) -> PathBuf {
    build_program(cuda, &format!("{name}-{cuda:?}"), name, &[cuda.cupti()])
}

/// A shared library from one file of the repository, which sees its name as the macro `LIBRARY`.
pub fn library(source: &str, name: &str) -> PathBuf {
    build(Cuda::V13_0, &format!("lib{name}.so"), |compiler| {
        compiler.args(["-shared", "-fPIC", &format!("-DLIBRARY=\"{name}\"")]);
        compiler.arg(in_repository(source));
    })
}

fn build_program(cuda: Cuda, output: &str, name: &str, libraries: &[PathBuf]) -> PathBuf {
    build(cuda, output, |compiler| {
        compiler.arg(in_repository(&format!("tests/programs/{name}.c")));
        compiler.arg("-Wl,--as-needed");
        for library in libraries.iter().chain([&driver()]) {
            let folder = library.parent().unwrap().display();
            compiler.arg(library).arg(format!("-Wl,-rpath,{folder}"));
        }
    })
}

fn build_library(cuda: Cuda, output: &str, sources: &[PathBuf]) -> PathBuf {
    let soname = output.rsplit('/').next().unwrap();
    build(cuda, output, |compiler| {
        compiler.args(["-shared", "-fPIC", "-fvisibility=hidden"]);
        // NVIDIA's libraries do not call themselves through a preloaded stand-in either.
        compiler.args(["-Wl,-z,defs", "-Wl,-Bsymbolic"]);
        compiler.arg(format!("-Wl,-soname,{soname}")).args(sources);
    })
}

/// Runs the C compiler with the release's headers and whatever `configure` adds, unless this run of
/// the tests has already made `output`. Returns its path.
pub fn build(cuda: Cuda, output: &str, configure: impl FnOnce(&mut Command)) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(Arch::chosen().map_or("c", Arch::name))
        .join(output);
    let once = Arc::clone(BUILT.lock().unwrap().entry(output.into()).or_default());
    once.get_or_init(|| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Another run of the tests may be using the file, so it is replaced and not rewritten.
        let unfinished = format!("{}.{}", path.display(), process::id());
        let mut compiler = compiler(cuda, Arch::chosen());
        configure(&mut compiler);
        let result = compiler.args(["-ldl", "-o", &unfinished]).output();
        let result = result.expect("a C compiler named cc");
        let errors = String::from_utf8_lossy(&result.stderr);
        assert!(result.status.success(), "{output}:\n{errors}");
        fs::rename(unfinished, &path).unwrap();
    });
    path
}

/// For a release's glibc, or with `None` for this machine's.
pub fn compiler(cuda: Cuda, arch: Option<Arch>) -> Command {
    let mut compiler = arch.map_or(Command::new("cc"), Arch::compiler);
    compiler.args(["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-pthread"]);
    compiler.args(["-Wall", "-Wextra", "-Werror"]);
    compiler.arg("-I").arg(in_repository("tests/sim"));
    compiler.arg("-isystem").arg(nvtx_headers());
    for headers in cuda.headers(arch.unwrap_or(Arch::X86_64)) {
        compiler.arg("-isystem").arg(headers);
    }
    compiler
}

fn sources_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(in_repository(folder)).unwrap();
    let mut sources: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    sources
}
