//! Sends profiles to back ends. Each has a spool and a thread, so none waits for another.

mod endpoint;
mod otlp;
mod protocol;
mod spool;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;

use super::labels::Labels;
use super::metrics::Exposition;
use super::recent::Sum;
use super::spawn;
use crate::error::Result;
use crate::export::pprof::{Builder, wire};
use crate::model::{Catalog, Interval};
use crate::report::{Group, Key};
use endpoint::Endpoint;
use protocol::Protocol;
use spool::{Counts, Spool};

/// Pyroscope's limits are the tightest of the three.
const MAX_SAMPLES: usize = 16_000;
/// Its stated limit is 4 MiB, but its rate limiter never passes more than 2 MiB, labels included.
const MAX_PROFILE_BYTES: usize = 3 << 19;
/// Bounds the memory that building one profile takes.
const MAX_FRAMES: usize = 1 << 20;
/// Back ends keep milliseconds, and may take two profiles of one series and time for copies.
const PART_OFFSET_NS: u64 = 1_000_000;

#[derive(clap::Args)]
#[group(id = "push")]
#[command(next_help_heading = "Pushing")]
pub struct Args {
    /// Push to Pyroscope, such as http://localhost:4040
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// Push to Parca, such as http://localhost:7070
    #[arg(long, value_name = "URL")]
    parca: Option<String>,
    /// Push OTLP profiles over HTTP, such as http://localhost:4318
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// A file with Pyroscope's bearer token, or with USER:PASSWORD
    #[arg(long, value_name = "FILE", requires = "pyroscope")]
    pyroscope_token_file: Option<PathBuf>,
    /// The same for Parca
    #[arg(long, value_name = "FILE", requires = "parca")]
    parca_token_file: Option<PathBuf>,
    /// The same for OTLP
    #[arg(long, value_name = "FILE", requires = "otlp")]
    otlp_token_file: Option<PathBuf>,
    /// Sent as X-Scope-OrgID
    #[arg(long, value_name = "NAME")]
    tenant: Option<ureq::http::HeaderValue>,
    /// Trust the certificates in this PEM file, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// How much time each profile covers
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    push_interval: Duration,
    /// How long one request may take, and how long to go on trying after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    push_timeout: Duration,
    /// Memory for the profiles that wait for each back end; beyond it the oldest are dropped
    #[arg(long, value_name = "MIB", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    spool_mib: u16,
}

fn parse_duration(text: &str) -> std::result::Result<Duration, String> {
    match crate::filter::parse_time(text)? {
        nanoseconds @ 100_000_000..=1_800_000_000_000 => Ok(Duration::from_nanos(nanoseconds)),
        _ => Err("give from 100ms to 30min".into()),
    }
}

pub struct Pushers {
    spools: Vec<(Protocol, Arc<Spool>)>,
    interval: Duration,
    timeout: Duration,
}

impl Pushers {
    pub fn start(args: &Args) -> Result<Self> {
        let back_ends = [
            (
                Protocol::Pyroscope,
                &args.pyroscope,
                &args.pyroscope_token_file,
            ),
            (Protocol::Parca, &args.parca, &args.parca_token_file),
            (Protocol::Otlp, &args.otlp, &args.otlp_token_file),
        ];
        let mut spools = Vec::new();
        for (protocol, url, token_file) in back_ends {
            let Some(url) = url else { continue };
            let endpoint = Endpoint::new(protocol, url, token_file.clone(), args)?;
            let spool = Arc::new(Spool::new(
                protocol.name(),
                usize::from(args.spool_mib) << 20,
            ));
            spools.push((protocol, Arc::clone(&spool)));
            spawn(move || spool.deliver(|body| endpoint.post(body)))?;
        }
        Ok(Self {
            spools,
            interval: args.push_interval,
            timeout: args.push_timeout,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.spools.is_empty()
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    /// Spools `sums` as one profile, or as several if one would be too large.
    pub fn push(
        &self,
        labels: &Labels,
        sums: &[(Group, Sum)],
        catalog: &Catalog,
        mut period: Interval,
    ) {
        let mut parts = vec![sums];
        while let Some(part) = parts.pop() {
            let Some(profile) = build(part, catalog, period) else {
                parts.extend(<[_; 2]>::from(part.split_at(part.len() / 2)));
                continue;
            };
            for (protocol, spool) in &self.spools {
                spool.add(protocol.body(labels, &profile));
            }
            period.start_ns += PART_OFFSET_NS;
        }
    }

    /// Waits a bounded time for the spools to empty. Returns whether every profile was delivered.
    pub fn drain(&self) -> bool {
        let deadline = Instant::now() + self.timeout;
        self.spools.iter().for_each(|(_, spool)| spool.hurry());
        let undelivered = self.spools.iter().filter(|(_, it)| !it.drain(deadline));
        undelivered.count() == 0
    }

    pub fn expose(&self, out: &mut Exposition) {
        let mut metric = |name, help, value: fn(Counts) -> u64| {
            out.metric(name, help);
            for (protocol, spool) in &self.spools {
                out.sample(&[("backend", protocol.name())], value(spool.counts()));
            }
        };
        metric("pushed_profiles_total", "Profiles accepted.", |it| {
            it.delivered
        });
        metric(
            "lost_profiles_total",
            "Profiles refused, or dropped from a full spool.",
            |it| it.lost,
        );
        metric("push_failures_total", "Requests that failed.", |it| {
            it.failures
        });
        metric("spool_bytes", "Bytes that wait to be pushed.", |it| {
            it.bytes as u64
        });
    }
}

/// `None` if it is too large and can be split.
fn build(sums: &[(Group, Sum)], catalog: &Catalog, period: Interval) -> Option<wire::Profile> {
    let depth = |it: &Group| catalog.stack(it.stack).len() + catalog.path(it.path).depth as usize;
    let frames: usize = sums.iter().map(|(group, _)| depth(group)).sum();
    if sums.len() > MAX_SAMPLES || frames > MAX_FRAMES {
        return None;
    }
    let mut builder = Builder::default();
    let values = sums
        .iter()
        .map(|&(group, sum)| (group, [sum.count, sum.total_ns]));
    builder.add_sums(values, &[Key::Span], catalog);
    let profile = builder.finish(period);
    (sums.len() == 1 || profile.encoded_len() <= MAX_PROFILE_BYTES).then_some(profile)
}
