//! Starts a program under the agent, in a folder and an environment of its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

use super::Arch;
use super::compile::{self, Cuda};
use super::outcome::{Outcome, RECORDING, TRUTH};
use super::stream::{self, Stream};

/// Long enough for a busy machine: it only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// The command under test.
pub fn warplight() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warplight"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// The command's own agent, unless `TEST_AGENT` or `--arch` names another build.
pub fn agent_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(path) = env::var_os("TEST_AGENT") {
            return fs::canonicalize(path).unwrap();
        }
        if let Some(arch) = Arch::chosen() {
            return arch.released_agent().into();
        }
        let output = warplight().arg("agent-path").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    });
    &PATH
}

/// How the agent gets into the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loading {
    Injection,
    Preload,
    Record,
    /// It does not.
    Bare,
}

impl Loading {
    pub const ALL: [Self; 3] = [Self::Injection, Self::Preload, Self::Record];
}

/// By default: the injection variables, trace mode, and the simulated CUPTI of [`Cuda::chosen`].
pub struct Launch {
    command_line: Vec<OsString>,
    cuda: Cuda,
    loading: Loading,
    record_options: Vec<OsString>,
    patience: Duration,
    /// Applied last. `None` unsets a variable.
    overrides: BTreeMap<String, Option<OsString>>,
}

impl Launch {
    /// `tests/programs/NAME.c`.
    pub fn program(name: &str) -> Self {
        Self::executable(compile::program(name))
    }

    pub fn executable(path: impl AsRef<OsStr>) -> Self {
        Self {
            command_line: vec![path.as_ref().into()],
            cuda: Cuda::chosen(),
            loading: Loading::Injection,
            record_options: Vec::new(),
            patience: PATIENCE,
            overrides: BTreeMap::new(),
        }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command_line.push(argument.as_ref().into());
        self
    }

    pub fn cuda(self, cuda: Cuda) -> Self {
        Self { cuda, ..self }
    }

    pub fn loading(self, loading: Loading) -> Self {
        Self { loading, ..self }
    }

    /// How long to wait before taking the program to have hung.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs under `warplight record` with this among its options.
    pub fn record_option(mut self, option: &str) -> Self {
        self.record_options.push(option.into());
        self.loading(Loading::Record)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.overrides
            .insert(name.into(), Some(value.as_ref().into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.overrides.insert(name.into(), None);
        self
    }

    /// Injects another tool, which traces and prints how many bytes of records it received.
    pub fn inject_empty_client(self) -> Self {
        let client = compile::library("tests/bench/empty_client.c", "empty_client");
        let cupti = self.cuda.cupti();
        self.env("CUDA_INJECTION64_PATH", client)
            .env("EMPTY_CLIENT_CUPTI", cupti)
            .env("EMPTY_CLIENT_MODE", "trace")
    }

    /// Runs to the end, whatever the status.
    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    /// Runs to the end, which must be a success of which the agent said nothing.
    #[track_caller]
    pub fn run_cleanly(self) -> Outcome {
        let quiet = self.loading != Loading::Record;
        let outcome = self.run();
        assert!(outcome.status.success(), "{outcome:?}");
        assert!(!quiet || outcome.stderr.is_empty(), "{outcome:?}");
        outcome
    }

    pub fn start(self) -> Running {
        let folder = TempDir::new().unwrap();
        let child = self
            .command(folder.path())
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(File::create(folder.path().join("stdout")).unwrap())
            .stderr(File::create(folder.path().join("stderr")).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        Running {
            child,
            folder,
            patience: self.patience,
        }
    }

    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.command_line[0]);
        // The command under test holds this machine's agent, and no other.
        let by_command = self.loading == Loading::Record && Arch::chosen().is_none();
        if by_command {
            command = warplight();
            command.args(["record", "-o"]).arg(folder.join(RECORDING));
            command.args(&self.record_options).arg("--");
            command.arg(&self.command_line[0]);
        }
        command.args(&self.command_line[1..]).env_clear();
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", folder).env("TMPDIR", folder);
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env("SIM_TRUTH", folder.join(TRUTH));
        command.env("SIM_DRIVER_VERSION", self.cuda.driver_version().to_string());
        command.env("WARPLIGHT_CUPTI", self.cuda.cupti());

        let agent_variables: &[&str] = match self.loading {
            Loading::Injection => &["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"],
            Loading::Preload => &["LD_PRELOAD"],
            Loading::Record if !by_command => &[
                "CUDA_INJECTION64_PATH",
                "NVTX_INJECTION64_PATH",
                "LD_PRELOAD",
            ],
            Loading::Record | Loading::Bare => &[],
        };
        for name in agent_variables {
            command.env(name, agent_path());
            command.env("WARPLIGHT_OUTPUT", folder.join(RECORDING));
            command.env("WARPLIGHT_MODE", "trace");
        }
        for (name, value) in &self.overrides {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        match Arch::chosen() {
            Some(arch) => arch.emulate(command),
            None => command,
        }
    }
}

/// A program that has been started. Its standard input stays open until [`Running::finish`].
pub struct Running {
    pub child: Child,
    folder: TempDir,
    patience: Duration,
}

impl Running {
    pub fn recording(&self) -> PathBuf {
        self.folder.path().join(RECORDING)
    }

    /// What the program has written so far to "stdout" or "stderr".
    pub fn printed(&self, stream: &str) -> String {
        let bytes = fs::read(self.folder.path().join(stream)).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    /// Waits for the condition, and ends the program and the test if it never comes.
    #[track_caller]
    pub fn wait_until(&mut self, mut condition: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + self.patience;
        while !condition(self) {
            if Instant::now() > deadline {
                self.signal(libc::SIGKILL);
                panic!("waited in vain; stderr: {}", self.printed("stderr"));
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for a line from `meet_test` in the program.
    #[track_caller]
    pub fn wait_for_line(&mut self, line: &str) {
        self.wait_until(|running| running.printed("stdout").lines().any(|it| it == line));
    }

    /// Lets the program go on from `meet_test`.
    pub fn answer(&mut self) {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
    }

    /// Waits until what has been recorded so far meets the condition.
    #[track_caller]
    pub fn wait_for_streams(&mut self, condition: impl Fn(&[Stream]) -> bool) {
        self.wait_until(|running| {
            thread::sleep(Duration::from_millis(50));
            condition(&stream::read_all(&running.recording()))
        });
    }

    /// Waits until the recording holds this many operations under the range path.
    #[track_caller]
    pub fn wait_for_operations(&mut self, path: &str, count: usize) {
        self.wait_for_streams(|streams| {
            let operations = streams.iter().flat_map(|stream| &stream.operations);
            operations.filter(|it| it.owner.path == path).count() >= count
        });
    }

    /// Waits until the recording holds a notice with these words.
    #[track_caller]
    pub fn wait_for_notice(&mut self, words: &str) {
        self.wait_for_streams(|streams| {
            let mut notices = streams.iter().flat_map(|stream| &stream.notices);
            notices.any(|it| it.contains(words))
        });
    }

    /// Signals the program and its children.
    pub fn signal(&self, signal: i32) {
        // SAFETY: the group is the one that `start` made for this child.
        unsafe { libc::killpg(self.child.id() as i32, signal) };
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        self.wait_until(|running| running.child.try_wait().unwrap().is_some());
        Outcome {
            status: self.child.wait().unwrap(),
            stdout: self.printed("stdout"),
            stderr: self.printed("stderr"),
            folder: self.folder,
        }
    }
}
