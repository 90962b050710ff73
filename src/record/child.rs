//! Stands between a program and its caller, so that neither can tell.
//!
//! The program stays in our process group, where it keeps the terminal and job control. The terminal
//! therefore signals it directly, and only signals from other processes need forwarding.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use libc::{c_int, pid_t, siginfo_t, sigset_t};

const FORWARDED: [c_int; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
];

/// Runs `command` to its end. The calling thread must be the only one.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let awaited = set_of(&[&FORWARDED[..], &[libc::SIGCHLD]].concat());
    let mut mask = set_of(&[]);
    // SAFETY: both sets are initialised. If SIGCHLD stayed ignored, the status would be lost.
    let on_child = unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut mask);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL)
    };
    let restore = move || {
        // SAFETY: these are the values from before, and both calls are safe after a fork.
        unsafe {
            libc::signal(libc::SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
        }
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            restore();
            Ok(())
        })
    };
    let status = command.spawn().and_then(|child| supervise(child, &awaited));

    // A signal that was meant for the program must not end us before we pass on its status.
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the set and the timeout are valid, and the information is optional.
    while unsafe { libc::sigtimedwait(&awaited, null_mut(), &at_once) } > 0 {}
    restore();
    status
}

fn supervise(mut child: Child, awaited: &sigset_t) -> io::Result<ExitStatus> {
    let pid = child.id() as pid_t;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let mut information = MaybeUninit::uninit();
        // SAFETY: the information is read only once it is filled. The child has not been reaped,
        // so the pid is still its own.
        unsafe {
            let signal = libc::sigwaitinfo(awaited, information.as_mut_ptr());
            if FORWARDED.contains(&signal) && missed(information.assume_init_ref(), pid) {
                libc::kill(pid, signal);
            }
        }
    }
}

/// Whether the child would have had this signal if we were not in between, and has not.
fn missed(signal: &siginfo_t, child: pid_t) -> bool {
    // SAFETY: these calls have no preconditions, and a signal from a process carries its pid.
    unsafe {
        if signal.si_code != libc::SI_KERNEL {
            return signal.si_pid() != child;
        }
        // A hang-up goes to the session's leader alone.
        let hung_up = signal.si_signo == libc::SIGHUP && libc::getsid(0) == libc::getpid();
        hung_up || libc::getpgid(child) != libc::getpgrp()
    }
}

/// The program's exit code. If a signal ended it, this ends us by the same one, since a shell
/// stops a script after Ctrl-C only then.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or_default() as u8);
    };
    // SAFETY: the arguments are valid. A core dump of ours could overwrite the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(&[signal]), null_mut());
        libc::raise(signal);
    }
    // The first process of a container survives that.
    ExitCode::from(128 + signal as u8)
}

fn set_of(signals: &[c_int]) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: sigemptyset initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}
