//! The search for CUPTI in NVIDIA's own packages, with only that library swapped for the simulator.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};

use super::cupti_search::{DRIVER_FOR_12, assert_chooses};
use crate::harness::{Arch, Cuda, Launch, compile};
use crate::tools::tool;

const SITE_PACKAGES: &str = "lib/python3.12/site-packages";

/// Keeps a package's folders, links and names.
fn install(package: &Path, destination: &Path, cuda: Cuda) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(package).unwrap().map(Result::unwrap) {
        let (source, copy) = (entry.path(), destination.join(entry.file_name()));
        let name = entry.file_name().into_string().unwrap();
        if let Ok(target) = fs::read_link(&source) {
            symlink(target, copy).unwrap();
        } else if source.is_dir() && name != "include" {
            install(&source, &copy, cuda);
        } else if name.starts_with("libcupti.so") {
            fs::copy(cuda.cupti(), copy).unwrap();
        } else if name.contains(".so") && !copy.exists() {
            symlink(source, copy).unwrap();
        }
    }
}

fn environment_with(releases: &[Cuda]) -> TempDir {
    let prefix = tempdir().unwrap();
    for &cuda in releases {
        install(
            &cuda.wheels(Arch::X86_64),
            &prefix.path().join(SITE_PACKAGES),
            cuda,
        );
    }
    prefix
}

fn in_wheel(prefix: &TempDir, cuda: Cuda, component: &str, library: &str) -> PathBuf {
    let folder = prefix
        .path()
        .join(SITE_PACKAGES)
        .join(cuda.wheel_folder(component));
    folder.join("lib").join(library)
}

fn wheel_cupti(prefix: &TempDir, cuda: Cuda) -> PathBuf {
    in_wheel(prefix, cuda, "cupti", cuda.cupti_soname())
}

fn conda_environment() -> TempDir {
    let prefix = tempdir().unwrap();
    install(&tool("conda-cupti"), prefix.path(), Cuda::V13_0);
    prefix
}

fn searching(cuda: Cuda) -> Launch {
    Launch::program("with_libraries")
        .cuda(cuda)
        .without("WARPLIGHT_CUPTI")
}

#[test]
fn the_wheels_of_every_release_are_found_and_record_exactly() {
    for cuda in Cuda::MATRIX {
        let venv = environment_with(&[cuda]);
        assert_chooses(
            searching(cuda).env("VIRTUAL_ENV", venv.path()),
            &wheel_cupti(&venv, cuda),
        );
    }
}

#[test]
fn among_three_wheels_the_runtime_decides_and_then_the_driver() {
    let venv = environment_with(&Cuda::ALL);
    let runtimes = ["libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13"];
    for (cuda, runtime) in Cuda::ALL.into_iter().zip(runtimes) {
        let launch = searching(Cuda::V13_0).arg(in_wheel(&venv, cuda, "runtime", runtime));
        assert_chooses(launch, &wheel_cupti(&venv, cuda));
    }
    let active = |cuda| searching(cuda).env("VIRTUAL_ENV", venv.path());
    assert_chooses(active(Cuda::V13_0), &wheel_cupti(&venv, Cuda::V13_0));
    let driver = compile::driver_of_release(DRIVER_FOR_12);
    let launch = active(Cuda::V12_9).env("LD_LIBRARY_PATH", driver.path());
    assert_chooses(launch, &wheel_cupti(&venv, Cuda::V12_9));
}

#[test]
fn a_conda_environment_is_found_and_its_wheel_comes_first() {
    let (conda, cuda) = (conda_environment(), Cuda::V13_0);
    let active = || searching(cuda).env("CONDA_PREFIX", conda.path());
    assert_chooses(active(), &conda.path().join("lib/libcupti.so.13"));
    install(
        &cuda.wheels(Arch::X86_64),
        &conda.path().join(SITE_PACKAGES),
        cuda,
    );
    assert_chooses(active(), &wheel_cupti(&conda, cuda));
}

#[test]
fn a_toolkit_too_new_for_the_driver_is_not_reached_by_its_unversioned_link() {
    // conda's `targets` folder is the toolkit's.
    let toolkit = conda_environment();
    symlink("targets/x86_64-linux/lib", toolkit.path().join("lib64")).unwrap();
    let venv = environment_with(&[Cuda::V12_9]);
    let with_both = |cuda| {
        let launch = searching(cuda).env("CUDA_HOME", toolkit.path());
        launch.env("WARPLIGHT_PREFIX", venv.path())
    };
    assert_chooses(
        with_both(Cuda::V13_0),
        &toolkit.path().join("lib64/libcupti.so.13"),
    );
    let driver = compile::driver_of_release(DRIVER_FOR_12);
    let launch = with_both(Cuda::V12_9).env("LD_LIBRARY_PATH", driver.path());
    assert_chooses(launch, &wheel_cupti(&venv, Cuda::V12_9));
}

#[test]
fn a_toolkit_that_no_variable_names_is_found_from_its_runtime() {
    let cuda = Cuda::V11_8;
    let libraries = |component| {
        cuda.wheels(Arch::X86_64)
            .join(cuda.wheel_folder(component))
            .join("lib")
    };
    for runtime_folder in ["lib64", "targets/x86_64-linux/lib"] {
        let toolkit = tempdir().unwrap();
        let [runtime, apart] =
            [runtime_folder, "extras/CUPTI/lib64"].map(|it| toolkit.path().join(it));
        install(&libraries("runtime"), &runtime, cuda);
        install(&libraries("cupti"), &apart, cuda);
        let launch = searching(cuda).arg(runtime.join("libcudart.so.11.0"));
        assert_chooses(launch, &apart.join(cuda.cupti_soname()));
    }
}
