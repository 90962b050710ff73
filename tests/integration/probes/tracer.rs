//! Real bpftrace, attached to a private copy of the agent, so that it sees one test's programs alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::harness::{Launch, Loading, Running, agent_path};
use crate::tools::in_repository;

/// bpftrace prints this once its probes are in place, if a variable of the same name is set.
const ATTACHED: &str = "__BPFTRACE_NOTIFY_PROBES_ATTACHED";

pub struct PrivateAgent(TempDir);

impl PrivateAgent {
    pub fn new() -> Self {
        Self::copy_of(agent_path())
    }

    pub fn copy_of(library: &Path) -> Self {
        let agent = Self(TempDir::new().unwrap());
        fs::copy(library, agent.path()).unwrap();
        agent
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("libwarplight.so")
    }

    pub fn load_into(&self, launch: Launch) -> Launch {
        let launch = launch.env("CUDA_INJECTION64_PATH", self.path());
        launch.env("NVTX_INJECTION64_PATH", self.path())
    }

    /// In `program`, `$1` is the library.
    pub fn trace(&self, program: &str) -> Tracer {
        Tracer::attach(
            Launch::executable("bpftrace")
                .arg("-e")
                .arg(program)
                .arg(self.path()),
        )
    }

    /// One of the scripts that we ship.
    pub fn trace_with(&self, script: &str, arguments: &[&str]) -> Tracer {
        let launch = Launch::executable("bpftrace").arg(in_repository("bpftrace").join(script));
        Tracer::attach(arguments.iter().fold(launch.arg(self.path()), Launch::arg))
    }
}

pub struct Tracer(Option<Running>);

impl Tracer {
    fn attach(launch: Launch) -> Self {
        let mut running = launch.loading(Loading::Bare).env(ATTACHED, "1").start();
        running.wait_until(|it| {
            let (out, errors) = (it.printed("stdout"), it.printed("stderr"));
            let ended = it.child.try_wait().unwrap().is_some();
            assert!(
                !ended,
                "bpftrace needs root, and a kernel with uprobes: {out}{errors}"
            );
            out.contains(ATTACHED) || errors.contains(ATTACHED)
        });
        Self(Some(running))
    }

    pub fn wait_for(&mut self, text: &str) {
        let running = self.0.as_mut().unwrap();
        running.wait_until(|it| it.printed("stdout").contains(text));
    }

    pub fn detach(mut self) -> Printed {
        let mut running = self.0.take().unwrap();
        // bpftrace can miss a signal. A second SIGINT would cut its output short.
        let mut next_signal = Instant::now();
        running.wait_until(|it| {
            if Instant::now() >= next_signal {
                it.signal(libc::SIGTERM);
                next_signal += Duration::from_secs(2);
            }
            it.child.try_wait().unwrap().is_some()
        });
        let outcome = running.finish();
        assert!(outcome.status.success(), "{outcome:?}");
        Printed(outcome.stdout)
    }
}

/// A failed test leaves no tracer behind.
impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some(running) = &self.0 {
            running.signal(libc::SIGKILL);
        }
    }
}

#[derive(Debug)]
pub struct Printed(pub String);

impl Printed {
    /// The entries of `@name`.
    pub fn map(&self, name: &str) -> BTreeMap<String, u64> {
        let lines = self.lines(&format!("@{name}["));
        let entries = lines.iter().map(|line| line.rsplit_once("]: ").unwrap());
        entries
            .map(|(key, value)| (key.into(), value.parse().unwrap()))
            .collect()
    }

    /// What follows `prefix` on the lines that start with it, sorted.
    pub fn lines(&self, prefix: &str) -> Vec<String> {
        let lines = self.0.lines().filter_map(|line| line.strip_prefix(prefix));
        sorted(lines.map(String::from))
    }
}

pub fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort();
    lines
}
