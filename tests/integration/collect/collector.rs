//! A running collector, and streams to send it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;
use warplight_proto::v1::Device;

use crate::harness::synthetic::{START_NS, Work, Writer, kernel};
use crate::harness::warplight;

pub const GPU: &str = "GPU-abababab-abab-abab-abab-abababababab";

/// Killed when dropped.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Collector {
    server: Server,
    pub folder: Arc<TempDir>,
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Collector {
    /// It records, and listens on a free port.
    pub fn start(options: &[&str]) -> Self {
        Self::start_in(Arc::new(TempDir::new().unwrap()), options)
    }

    pub fn start_in(folder: Arc<TempDir>, options: &[&str]) -> Self {
        let usual = ["--output", "recording", "--listen", "0"];
        Self::start_with_only(folder, &[&usual, options].concat())
    }

    pub fn start_with_only(folder: Arc<TempDir>, options: &[&str]) -> Self {
        let command = command(&folder, options);
        Self::run(folder, command)
    }

    pub fn run(folder: Arc<TempDir>, mut command: Command) -> Self {
        let log = File::create(folder.path().join("log")).unwrap();
        let server = Server(command.stderr(log).spawn().unwrap());
        let mut collector = Self { server, folder };
        eventually(|| {
            let exit = collector.server.0.try_wait().unwrap();
            assert_eq!(exit, None, "{}", collector.log());
            collector.log().contains("collecting on").then_some(())
        });
        collector
    }

    pub fn pid(&self) -> u32 {
        self.server.0.id()
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn recording(&self) -> PathBuf {
        self.folder.path().join("recording")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(|| self.log().contains(text).then_some(()));
    }

    pub fn address(&self) -> String {
        let log = self.log();
        let line = log.lines().find_map(|it| it.split_once("serving http://"));
        line.unwrap().1.to_owned()
    }

    /// Sends these bytes and stays connected. The collector may hang up before the last.
    pub fn connect(&self, bytes: &[u8]) -> UnixStream {
        let mut stream = UnixStream::connect(self.socket()).unwrap();
        let _ = stream.write_all(bytes);
        stream
    }

    /// Returns when the collector has dealt with all of it.
    pub fn send(&self, bytes: &[u8]) {
        let mut stream = self.connect(bytes);
        let _ = stream.shutdown(Shutdown::Write);
        let _ = stream.read(&mut [0]);
    }

    pub fn get(&self, path: &str) -> (u16, Vec<u8>) {
        get(&self.address(), path).unwrap()
    }

    pub fn metrics(&self) -> String {
        String::from_utf8(self.get("/metrics").1).unwrap()
    }

    /// The sum of the series whose line begins so.
    pub fn metric(&self, start: &str) -> f64 {
        let metrics = self.metrics();
        let lines = metrics.lines().filter(|it| it.starts_with(start));
        lines
            .map(|it| it.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the child is ours and has not been reaped.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    /// The exit code after SIGTERM.
    pub fn stop(&mut self) -> Option<i32> {
        self.signal(libc::SIGTERM);
        self.signal(libc::SIGCONT);
        eventually(|| self.server.0.try_wait().unwrap()).code()
    }
}

pub fn command(folder: &TempDir, options: &[&str]) -> Command {
    let mut command = warplight();
    command
        .current_dir(folder.path())
        .env("TMPDIR", folder.path());
    command
        .args(["collect", "--socket", "socket"])
        .args(options);
    command
}

pub fn get(address: &str, path: &str) -> Option<(u16, Vec<u8>)> {
    exchange(
        address,
        &format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n"),
    )
}

pub fn exchange(address: &str, request: &str) -> Option<(u16, Vec<u8>)> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.write_all(request.as_bytes()).ok()?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).ok()?;
    let body = reply.windows(4).position(|it| it == b"\r\n\r\n")? + 4;
    Some((
        str::from_utf8(&reply[9..12]).ok()?.parse().ok()?,
        reply[body..].into(),
    ))
}

/// Rank 3 of `trainer`, just now: an estimated 30 operations and 70 ms, of which `gemm` has 60.
pub fn training(instance: u32) -> Writer {
    let mut writer = Writer::new(instance);
    // As in containers, every process has the same pid.
    writer.process.pid = 1;
    writer.process.rank = Some(3);
    writer
        .process
        .labels
        .insert("service".into(), "trainer".into());
    writer.process.devices.push(Device {
        name: "H100".into(),
        uuid: vec![0xab; 16],
        ..Device::default()
    });
    let now_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    for (range, name, duration_ns) in [
        ("step 1/forward", "gemm", 2_000_000),
        ("step 2/forward", "gemm", 4_000_000),
        ("", "norm", 1_000_000),
    ] {
        writer.add(Work {
            at_ns: Some(now_ns - START_NS),
            sampled: Some((10, 0)),
            ..kernel(range, name, duration_ns)
        });
    }
    writer
}

pub fn bytes(mut writer: Writer) -> Vec<u8> {
    writer.flush();
    writer.bytes
}

/// That many kernels of 1 µs, each with a name of its own that does not compress.
pub fn many_kernels(count: u64, name_bytes: usize) -> Writer {
    let mut writer = Writer::new(9);
    let mut random = count;
    for number in 0..count {
        let mut name = format!("k{number}_");
        while name.len() < name_bytes {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            name += &format!("{:08x}", random >> 32);
        }
        writer.add(Work {
            at_ns: Some(number),
            ..kernel("", &name, 1000)
        });
        if number % 200 == 199 {
            writer.flush();
        }
    }
    writer
}
