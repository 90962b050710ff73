//! `warplight top`: a collector's processes, ranges and kernels, redrawn each second.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use console::{Term, truncate_str};

use crate::collect::status::{Load, ProcessStatus, REQUEST, Status};
use crate::error::{Error, Result};
use crate::terminal::{self, safe};
use crate::units::{count, counted, duration, percent};

const PERIOD: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STATUS_BYTES: u64 = 128 << 20;
const ROWS_WITHOUT_TERMINAL: usize = 20;
/// The title, a blank line and a heading for each table, and the cursor's line.
const OTHER_LINES: usize = 8;
const HOME: &str = "\x1b[H";
const ERASE_LINE: &str = "\x1b[K";
const ERASE_BELOW: &str = "\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    /// The collector's socket [default: $WARPLIGHT_COLLECTOR]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Print once and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let from_environment = || std::env::var_os("WARPLIGHT_COLLECTOR").map(PathBuf::from);
    let socket = args.socket.clone().or_else(from_environment);
    let socket =
        socket.ok_or_else(|| Error::Refused("give --socket, or set WARPLIGHT_COLLECTOR".into()))?;
    let first = ask(&socket)?;
    if args.once || !io::stdout().is_terminal() {
        let lines = lines(&first, ROWS_WITHOUT_TERMINAL);
        terminal::print(|out| {
            lines
                .iter()
                .try_for_each(|it| writeln!(out, "{}", safe(it)))
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    // No mode of the terminal is changed, so Ctrl-C leaves nothing to restore.
    let mut status = Ok(first);
    loop {
        let (height, width) = Term::stdout().size();
        let rows = (usize::from(height).saturating_sub(OTHER_LINES) / 3).max(1);
        let lines = status.map_or_else(|it: Error| vec![it.to_string()], |it| lines(&it, rows));
        terminal::print(|out| {
            write!(out, "{HOME}")?;
            for line in lines {
                let line = safe(&line);
                let line = truncate_str(&line, usize::from(width).max(2) - 1, "…");
                writeln!(out, "{line}{ERASE_LINE}")?;
            }
            write!(out, "{ERASE_BELOW}")
        })?;
        std::thread::sleep(PERIOD);
        status = ask(&socket);
    }
}

fn ask(socket: &Path) -> Result<Status> {
    let exchange = || -> io::Result<Status> {
        let mut stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(REQUEST)?;
        let mut answer = Vec::new();
        if stream.take(MAX_STATUS_BYTES).read_to_end(&mut answer)? == 0 {
            return Err(io::Error::other("it answers only its own user and root"));
        }
        Ok(serde_json::from_slice(&answer)?)
    };
    exchange().map_err(|cause| {
        Error::Refused(format!(
            "cannot watch the collector at {}: {cause}",
            socket.display()
        ))
    })
}

/// Each table has at most `rows`.
fn lines(status: &Status, rows: usize) -> Vec<String> {
    let busy = |process: &ProcessStatus| process.gpus.iter().fold(0.0, |sum, it| sum + it.busy);
    let mut processes: Vec<&ProcessStatus> = status.processes.iter().map(|it| &**it).collect();
    processes.sort_by(|a, b| busy(b).total_cmp(&busy(a)));
    let mut lines = vec![
        format!(
            "{}; GPU time over about the last 10 s, where 100% is one GPU",
            counted(processes.len() as u64, "process", "processes")
        ),
        String::new(),
        "    GPU       ops/s      seen   dropped       pid   rank  service".to_owned(),
    ];
    lines.extend(processes.iter().take(rows).map(|process| {
        let place = process.place.as_ref().map(|it| format!(" in {it}"));
        format!(
            "{:>7}  {:>10}  {:>8}  {:>8}  {:>8}  {:>5}  {}{}",
            percent(busy(process)),
            count(process.operations_per_second.round() as u64),
            process.coverage.map_or("-".to_owned(), percent),
            count(process.dropped),
            process.local_pid.unwrap_or(process.pid),
            process.rank.map_or("-".to_owned(), |rank| rank.to_string()),
            process.service,
            place.unwrap_or_default()
        )
    }));
    lines.extend(table(
        "range",
        processes.iter().flat_map(|it| &it.ranges),
        rows,
    ));
    lines.extend(table(
        "kernel",
        processes.iter().flat_map(|it| &it.kernels),
        rows,
    ));
    lines
}

fn table<'a>(heading: &str, loads: impl Iterator<Item = &'a Load>, rows: usize) -> Vec<String> {
    let mut sums = HashMap::<&str, (f64, f64)>::new();
    for load in loads {
        let (busy, rate) = sums.entry(&load.name).or_default();
        *busy += load.busy;
        *rate += load.operations_per_second;
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.0.total_cmp(&a.1.0).then(a.0.cmp(b.0)));
    let lines = sums.into_iter().take(rows).map(|(name, (busy, rate))| {
        let (share, mean) = (percent(busy), duration(busy / rate * 1e9));
        format!(
            "{share:>7}  {:>10}  {mean:>8}  {name}",
            count(rate.round() as u64)
        )
    });
    let heading = format!("    GPU       ops/s      mean  {heading}");
    [String::new(), heading].into_iter().chain(lines).collect()
}
