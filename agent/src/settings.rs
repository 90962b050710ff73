//! The environment variables, read once.

use std::env;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::log::Level;
use crate::pc;

const PARCAGPU_VARIABLES: [&str; 6] = [
    "PARCAGPU_DEBUG",
    "PARCAGPU_RATE_LIMIT",
    "PARCAGPU_GRAPH_RATE_LIMIT",
    "PARCAGPU_PC_SAMPLING_RATE",
    "PARCAGPU_SAMPLING_FACTOR",
    "PARCAGPU_PC_HW_BUFFER_MB",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Off,
    Sample,
    Trace,
}

pub struct Settings {
    pub mode: Mode,
    pub log_level: Level,
    pub output: Option<PathBuf>,
    pub collector: Option<PathBuf>,
    pub stacks: bool,
    pub domains: DomainFilter,
    /// The share of the program's time that sampling windows may cost.
    pub budget: f64,
    /// About how many operations a window holds, if not as many as the budget suggests.
    pub window_operations: Option<f64>,
    /// How much one process's files may hold before the oldest is deleted.
    pub max_output_bytes: Option<u64>,
    /// How long CUPTI may hold back a buffer before we take it.
    pub stall_limit: Duration,
    /// Launches a second that one thread may show to a `parcagpu` consumer.
    pub eager_probe_rate: f64,
    pub graph_probe_rate: f64,
    pub scale_probe_durations: bool,
    /// `None` unless PC sampling is asked for.
    pub pc: Option<pc::Settings>,
}

impl Settings {
    /// The settings, and a line for each variable that is wrong.
    pub fn from_environment() -> (Self, Vec<String>) {
        let mut reader = Reader::default();
        let modes = [
            ("sample", Mode::Sample),
            ("trace", Mode::Trace),
            ("off", Mode::Off),
        ];
        // A misspelt "off" must not leave us on.
        let mode = match reader.choice("WARPLIGHT_MODE", &modes, "nothing is profiled") {
            None if reader.problems.is_empty() => Mode::Sample,
            mode => mode.unwrap_or(Mode::Off),
        };
        let levels = [
            ("off", Level::Off),
            ("error", Level::Error),
            ("warn", Level::Error),
            ("info", Level::Info),
            ("debug", Level::Info),
            ("trace", Level::Info),
        ];
        let default_level = env::var_os("PARCAGPU_DEBUG").map_or(Level::Error, |_| Level::Info);
        let max_mib = reader.number("WARPLIGHT_MAX_MIB", 0.1..=1e9);
        let settings = Self {
            mode,
            log_level: reader
                .choice("WARPLIGHT_LOG", &levels, IGNORED)
                .unwrap_or(default_level),
            output: absolute_path("WARPLIGHT_OUTPUT"),
            collector: absolute_path("WARPLIGHT_COLLECTOR"),
            stacks: reader.switch("WARPLIGHT_STACKS"),
            domains: DomainFilter::parse(&text("WARPLIGHT_DOMAINS").unwrap_or_default()),
            budget: reader
                .number("WARPLIGHT_BUDGET", 0.01..=100.0)
                .unwrap_or(1.0)
                / 100.0,
            window_operations: reader.number("WARPLIGHT_WINDOW", 1.0..=1e6),
            max_output_bytes: max_mib
                .or((mode == Mode::Sample).then_some(1024.0))
                .map(|mib| (mib * f64::from(1 << 20)) as u64),
            stall_limit: Duration::from_secs_f64(
                reader
                    .number("WARPLIGHT_STALL_SECONDS", 0.1..=1e6)
                    .unwrap_or(60.0),
            ),
            eager_probe_rate: reader
                .number("PARCAGPU_RATE_LIMIT", 0.001..=1e12)
                .unwrap_or(100.0),
            graph_probe_rate: reader
                .number("PARCAGPU_GRAPH_RATE_LIMIT", 0.001..=1e12)
                .unwrap_or(20.0),
            scale_probe_durations: reader.switch("WARPLIGHT_SCALE_PROBES"),
            pc: pc::Settings::read(&mut reader, mode),
        };
        (settings, reader.problems)
    }
}

/// Names that look like parcagpu's settings and are not.
pub fn unknown_parcagpu_variables() -> impl Iterator<Item = String> {
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| {
            name.starts_with("PARCAGPU_") && !PARCAGPU_VARIABLES.contains(&name.as_str())
        })
}

/// An empty variable counts as unset.
pub fn text(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

// The program may change directory later.
fn absolute_path(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

pub const IGNORED: &str = "it is ignored";

#[derive(Default)]
pub struct Reader {
    problems: Vec<String>,
}

impl Reader {
    pub fn choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
        effect: &str,
    ) -> Option<T> {
        let value = text(name)?;
        let chosen = choices
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&value));
        if chosen.is_none() {
            let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
            self.refuse(
                name,
                &value,
                effect,
                &format!("one of {}", words.join(", ")),
            );
        }
        chosen.map(|&(_, meaning)| meaning)
    }

    fn switch(&mut self, name: &str) -> bool {
        let words = [("1", true), ("0", false), ("true", true), ("false", false)];
        self.choice(name, &words, IGNORED).unwrap_or(false)
    }

    pub fn number(&mut self, name: &str, allowed: RangeInclusive<f64>) -> Option<f64> {
        let value = text(name)?;
        let number = value.parse().ok().filter(|number| allowed.contains(number));
        if number.is_none() {
            let remedy = format!("a number from {} to {}", allowed.start(), allowed.end());
            self.refuse(name, &value, IGNORED, &remedy);
        }
        number
    }

    fn refuse(&mut self, name: &str, value: &str, effect: &str, remedy: &str) {
        self.problems.push(format!(
            "{name}={value:?} is not valid, so {effect}; set it to {remedy}"
        ));
    }
}

/// `a,b` keeps only those NVTX domains, and `-a,-b` keeps all others.
pub struct DomainFilter {
    included: Vec<String>,
    excluded: Vec<String>,
}

impl DomainFilter {
    pub const DEFAULT_DOMAIN: &str = "default";

    fn parse(list: &str) -> Self {
        let names = || {
            list.split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
        };
        Self {
            included: names()
                .filter(|name| !name.starts_with('-'))
                .map(String::from)
                .collect(),
            excluded: names()
                .filter_map(|name| name.strip_prefix('-'))
                .map(String::from)
                .collect(),
        }
    }

    pub fn keeps(&self, domain: &[u8]) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| name.as_bytes() == domain);
        (self.included.is_empty() || lists(&self.included)) && !lists(&self.excluded)
    }
}
