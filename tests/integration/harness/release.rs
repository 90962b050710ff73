//! The agent as it is released, and the glibc 2.17 that it is built for.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::tools::{in_repository, output_of, tool};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    /// What `scripts/test --arch` chose. Programs are then built for its glibc 2.17, and load its
    /// released agent.
    pub fn chosen() -> Option<Self> {
        let name = env::var("TEST_ARCH").ok()?;
        let found = Self::ALL.into_iter().find(|it| it.name() == name);
        Some(found.unwrap_or_else(|| panic!("--arch is x86_64 or aarch64, and not {name}")))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// Built once in each run of the tests.
    pub fn released_agent(self) -> &'static Path {
        static BUILT: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        BUILT[self as usize].get_or_init(|| {
            let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dist");
            let mut release = Command::new(in_repository("scripts/release"));
            release.args(["--only", "agent", self.name(), "--output"]);
            output_of(release.arg(&output));
            output.join(self.name()).join("libwarplight.so")
        })
    }

    /// The folder of glibc 2.17.
    pub fn libraries(self) -> PathBuf {
        tool(&format!(
            "release/{}-conda-linux-gnu/sysroot/lib64",
            self.name()
        ))
    }

    pub fn loader(self) -> PathBuf {
        self.libraries().join("ld-2.17.so")
    }

    /// A C compiler whose programs use glibc 2.17 wherever they are run.
    pub fn compiler(self) -> Command {
        let name = format!("release/bin/{}-conda-linux-gnu-gcc", self.name());
        let mut compiler = Command::new(tool(&name));
        compiler.arg(format!("-Wl,--dynamic-linker={}", self.loader().display()));
        compiler
            .arg("-include")
            .arg(in_repository("tests/sim/old_glibc.h"));
        // The older kind of run-time path holds for every library of the program.
        compiler.arg("-Wl,--disable-new-dtags");
        compiler.arg(format!("-Wl,-rpath,{}", self.libraries().display()));
        compiler
    }

    /// The same command, for a program of this architecture.
    pub fn emulate(self, command: Command) -> Command {
        if self == Self::X86_64 {
            return command;
        }
        let mut emulator = Command::new("qemu-aarch64");
        emulator.env_clear();
        for (name, value) in command.get_envs() {
            match value {
                // The emulator itself must not load it.
                Some(value) if name == "LD_PRELOAD" => {
                    emulator.arg("-E").arg([name, value].join(OsStr::new("=")))
                }
                _ => emulator.envs(value.map(|value| (name, value))),
            };
        }
        emulator.arg(command.get_program()).args(command.get_args());
        emulator
    }
}
