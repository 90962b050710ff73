//! A profile of the last minutes, made by `warplight export` from the recent recordings.
//!
//! It runs as a process of its own, so its memory goes back when it ends and it can be timed out.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::MAX_LOOK_BACK;
use super::http::{Request, Response};
use crate::collect::store::private_directory;
use crate::collect::{Node, Slots, lock, unix_ns};

const DEFAULT_SECONDS: u64 = 300;
const TIMEOUT: Duration = Duration::from_secs(60);
const WAIT_STEP: Duration = Duration::from_millis(20);
/// More could take every thread of the server, and leave none for metrics and health.
const MAX_QUEUED: usize = 4;

static QUEUE: LazyLock<Slots> = LazyLock::new(|| Slots::new(MAX_QUEUED));
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub fn export(
    request: &Request,
    node: &Node,
    format: &str,
    content_type: &'static str,
) -> Response {
    let most = MAX_LOOK_BACK.as_secs();
    let seconds = request
        .parameter("seconds")
        .map_or(Ok(DEFAULT_SECONDS), str::parse);
    let Some(seconds) = seconds.ok().filter(|it| (1..=most).contains(it)) else {
        return Response::text(400, &format!("seconds must be from 1 to {most}"));
    };
    let Some(_place) = QUEUE.take() else {
        return Response::text(503, "other profiles are being made; try again shortly");
    };
    let _turn = lock(&ONE_AT_A_TIME);
    let since = SystemTime::now() - Duration::from_secs(seconds);
    let files: Vec<_> = node
        .store
        .iter()
        .flat_map(|it| it.files_since(since))
        .collect();
    let Some(origin_ns) = files.iter().map(|&(_, start_ns)| start_ns).min() else {
        return Response::text(
            404,
            &format!("no agent sent anything in the last {seconds} s"),
        );
    };
    let from_ns = unix_ns(since).saturating_sub(origin_ns);
    let marker = node.store.as_ref().and_then(|it| it.marker_since(since));
    let paths = files.into_iter().map(|(path, _)| path).chain(marker);
    match run(paths, &format!("last {seconds} s"), from_ns, format) {
        Ok(body) => Response::ok(content_type, body),
        Err(cause) => Response::text(500, &cause.to_string()),
    }
}

fn run(
    files: impl Iterator<Item = PathBuf>,
    title: &str,
    from_ns: u64,
    format: &str,
) -> io::Result<Vec<u8>> {
    let scratch = private_directory().map_err(io::Error::other)?;
    let [input, output, log] = [title, "output", "log"].map(|name| scratch.path().join(name));
    fs::create_dir(&input)?;
    for file in files {
        let link = input.join(file.file_name().unwrap_or_default());
        std::os::unix::fs::symlink(std::path::absolute(file)?, link)?;
    }
    // This path holds even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg("export")
        .arg(input)
        .args(["--format", format, "-o"])
        .arg(&output);
    if from_ns > 0 {
        command.args(["--from", &format!("{from_ns}ns")]);
    }
    finish(&mut command, &log)?;
    fs::read(output)
}

fn finish(command: &mut Command, log: &Path) -> io::Result<()> {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = command.stderr(File::create(log)?).spawn()?;
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(_) => return Err(io::Error::other(fs::read_to_string(log)?)),
            None => std::thread::sleep(WAIT_STEP),
        }
    }
    child.kill()?;
    child.wait()?;
    Err(io::Error::other(format!(
        "it took over {TIMEOUT:?}; ask for fewer seconds"
    )))
}
