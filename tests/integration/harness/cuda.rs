//! The CUDA releases that `scripts/nvidia-wheels.txt` pins.

use std::env;
use std::path::PathBuf;

use super::Arch;
use crate::tools::tool;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cuda {
    V11_8,
    V12_0,
    V12_1,
    V12_4,
    V12_9,
    V13_0,
    V13_5,
}

impl Cuda {
    /// All that the simulator gives behaviours of their own.
    pub const ALL: [Self; 3] = [Self::V11_8, Self::V12_9, Self::V13_0];
    pub const MATRIX: [Self; 7] = [
        Self::V11_8,
        Self::V12_0,
        Self::V12_1,
        Self::V12_4,
        Self::V12_9,
        Self::V13_0,
        Self::V13_5,
    ];
    pub const NEWEST: Self = Self::V13_5;

    /// For a test that names none: what `scripts/test --cuda` chose, or else 13.0.
    pub fn chosen() -> Self {
        let Ok(name) = env::var("TEST_CUDA") else {
            return Self::V13_0;
        };
        let found = Self::MATRIX.into_iter().find(|it| it.name() == name);
        let names = Self::MATRIX.map(Self::name).join(", ");
        found.unwrap_or_else(|| panic!("--cuda is one of {names}, and not {name}"))
    }

    /// Each release, with each architecture that NVIDIA has its wheels for.
    pub fn shipped() -> impl Iterator<Item = (Self, Arch)> {
        let all = Self::MATRIX.map(|cuda| Arch::ALL.map(|arch| (cuda, arch)));
        let all = all.into_iter().flatten();
        all.filter(|it| !matches!(it, (Self::V12_0 | Self::V12_1, Arch::Aarch64)))
    }

    fn versions(self) -> (u32, u32) {
        match self {
            Self::V11_8 => (11080, 18),
            Self::V12_0 => (12000, 18),
            Self::V12_1 => (12010, 18),
            Self::V12_4 => (12040, 22),
            Self::V12_9 => (12090, 28),
            Self::V13_0 => (13000, 130001),
            Self::V13_5 => (13050, 130501),
        }
    }

    pub fn driver_version(self) -> u32 {
        self.versions().0
    }

    /// As `cuptiGetVersion` gives it.
    pub fn cupti_version(self) -> u32 {
        self.versions().1
    }

    /// Such as `12.4`.
    pub fn name(self) -> String {
        let version = self.driver_version();
        format!("{}.{}", version / 1000, version % 1000 / 10)
    }

    pub fn cupti_soname(self) -> &'static str {
        match self.driver_version() / 1000 {
            11 => "libcupti.so.11.8",
            12 => "libcupti.so.12",
            _ => "libcupti.so.13",
        }
    }

    /// The release's wheels, as they lie in `site-packages`.
    pub fn wheels(self, arch: Arch) -> PathBuf {
        tool(&format!("nvidia/{}-{}", self.name(), arch.name()))
    }

    /// Where one of them lies among these. From 13.0 they all share one folder.
    pub fn wheel_folder(self, component: &str) -> PathBuf {
        if self < Self::V13_0 {
            format!("nvidia/cuda_{component}").into()
        } else {
            "nvidia/cu13".into()
        }
    }

    pub fn headers(self, arch: Arch) -> [PathBuf; 3] {
        let folders = ["cupti", "runtime", "nvcc"].map(|it| self.wheel_folder(it));
        folders.map(|folder| self.wheels(arch).join(folder).join("include"))
    }

    /// NVIDIA's assembler. The wheels of 13 that are installed have none.
    pub fn ptxas(self) -> PathBuf {
        let folder = self.wheels(Arch::X86_64).join(self.wheel_folder("nvcc"));
        folder.join("bin/ptxas")
    }

    /// NVIDIA's own CUPTI library.
    pub fn real_cupti(self, arch: Arch) -> PathBuf {
        let folder = self.wheels(arch).join(self.wheel_folder("cupti"));
        folder.join("lib").join(self.cupti_soname())
    }
}
