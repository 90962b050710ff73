//! What one run of a program costs.

use std::fmt;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Cost {
    pub wall_seconds: f64,
    /// User and system time, of its children too.
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub stdout: String,
}

impl Cost {
    #[expect(
        clippy::zombie_processes,
        reason = "wait4 reaps it, and tells its usage"
    )]
    pub fn of(command: &mut Command) -> Self {
        let start = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = String::new();
        let pipe = child.stdout.as_mut().unwrap();
        pipe.read_to_string(&mut stdout).unwrap();
        let mut status = 0;
        // SAFETY: zeros are a valid `rusage`, and both pointers outlive the call.
        let (reaped, usage) = unsafe {
            let mut usage = std::mem::zeroed();
            let reaped = libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
            (reaped, usage)
        };
        assert!(reaped > 0, "{}", io::Error::last_os_error());
        assert_eq!(status, 0, "{command:?} failed");
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Self {
            wall_seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
            stdout,
        }
    }

    /// The run of median CPU time.
    pub fn median_of(runs: usize, command: &mut Command) -> Self {
        let mut costs: Vec<_> = (0..runs).map(|_| Self::of(command)).collect();
        costs.sort_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
        costs.swap_remove(runs / 2)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (wall, cpu, peak) = (self.wall_seconds, self.cpu_seconds, self.peak_mib);
        write!(out, "{wall:.2} s | {cpu:.2} s | {peak:.1} MiB")
    }
}
