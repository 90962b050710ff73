//! `warplight collect`: one process per machine that takes the agents' streams.
//!
//! Each connection has a thread, which owns all that is known of its agent. It copies frames to the
//! [`store`], sums them in a [`ledger`], and at intervals hands named results to the shared
//! [`metrics`] and to the [`push`] spools. So a client can stall or spoil nothing but itself.

mod client;
mod incoming;
mod labels;
mod ledger;
mod listen;
mod metrics;
mod push;
mod recent;
mod socket;
pub mod status;
mod store;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::error::{Error, Result};
use crate::terminal;
use metrics::Metrics;
use push::Pushers;
use socket::Socket;
use store::Store;

const MAX_CLIENTS: usize = 1024;
/// How often a waiting thread looks whether the collector is stopping.
const POLL: Duration = Duration::from_millis(200);

static STOPPING: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Args {
    /// The Unix socket to create; give agents the same path in WARPLIGHT_COLLECTOR
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// The socket's permissions in octal; 660 or 666 lets other users' programs connect
    #[arg(long, value_name = "MODE", default_value = "600", value_parser = socket::parse_mode)]
    socket_mode: u32,
    /// Keep rotating recordings in this directory
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Delete the oldest recordings beyond this size
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    max_mib: u32,
    /// Serve metrics, health, pprof and a report on this port of loopback, or on IP:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = listen::parse_address)]
    listen: Option<std::net::SocketAddr>,
    #[command(flatten)]
    push: push::Args,
}

/// What the threads share.
struct Node {
    store: Option<Store>,
    pushers: Pushers,
    metrics: Mutex<Metrics>,
    /// Held to decode a large frame, which can swell fifty times in memory.
    large_frame: Mutex<()>,
    /// Held to build a push. The ranks of a job start together, so theirs fall due together.
    building_push: Mutex<()>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    prepare_process();
    // This sets the umask for a moment, so it comes before any thread.
    let socket = Socket::bind(&args.socket, args.socket_mode)?;
    let max_bytes = u64::from(args.max_mib) << 20;
    let store = match &args.output {
        Some(directory) => Some(Store::open(directory, max_bytes)?),
        None if args.listen.is_some() => Some(Store::temporary(max_bytes, listen::MAX_LOOK_BACK)?),
        None => None,
    };
    let node = Arc::new(Node {
        store,
        pushers: Pushers::start(&args.push)?,
        metrics: Mutex::default(),
        large_frame: Mutex::default(),
        building_push: Mutex::default(),
    });
    if let Some(address) = args.listen {
        let address = listen::start(address, Arc::clone(&node))?;
        terminal::note(format_args!("serving http://{address}"));
    }
    terminal::note(format_args!("collecting on {}", args.socket.display()));

    serve_clients(socket, &node);
    let all_pushed = node.pushers.drain();
    if let Some(store) = &node.store {
        store.close();
    }
    terminal::note(lock(&node.metrics).farewell());
    Ok(ExitCode::from(u8::from(!all_pushed)))
}

/// Returns once a signal has come and all that clients had sent is read.
fn serve_clients(socket: Socket, node: &Node) {
    let clients = Slots::new(MAX_CLIENTS);
    thread::scope(|scope| {
        socket.accept_until_stopped(|stream| {
            let started = clients.take().and_then(|slot| {
                let serve = move || {
                    client::serve(stream, node);
                    drop(slot);
                };
                thread::Builder::new().spawn_scoped(scope, serve).ok()
            });
            if started.is_none() {
                let cause =
                    format!("there is no thread for it; the limit is {MAX_CLIENTS} clients");
                lock(&node.metrics).reject(&cause);
            }
        });
    });
}

fn prepare_process() {
    extern "C" fn stop(_: libc::c_int) {
        STOPPING.store(true, SeqCst);
    }
    // SAFETY: zeros are valid for both structures, and the handler only stores to an atomic.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = stop as *const () as usize;
        // A second signal ends the process at once.
        action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
        for signal in [libc::SIGTERM, libc::SIGINT] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        // Each client takes a socket and a file.
        let mut files: libc::rlimit = std::mem::zeroed();
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut files) == 0 {
            files.rlim_cur = files.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &files);
        }
    }
}

fn is_stopping() -> bool {
    STOPPING.load(SeqCst)
}

/// One client's panic must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unix_ns(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_nanos() as u64
}

fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<thread::JoinHandle<T>> {
    let started = thread::Builder::new().spawn(work);
    started.map_err(|cause| Error::Refused(format!("cannot start a thread: {cause}")))
}

/// A limit on how many of something run at once.
struct Slots(Arc<AtomicUsize>);
struct Slot(Arc<AtomicUsize>);

impl Slots {
    fn new(count: usize) -> Self {
        Self(Arc::new(count.into()))
    }

    fn take(&self) -> Option<Slot> {
        let taken = self
            .0
            .fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1));
        taken.ok().map(|_| Slot(Arc::clone(&self.0)))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}
