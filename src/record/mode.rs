//! `WARPLIGHT_MODE`, read as the agent reads it.

use std::env;

use clap::ValueEnum;

pub const VARIABLE: &str = "WARPLIGHT_MODE";

#[derive(Default, Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Every operation
    #[default]
    Trace,
    /// Short random windows, weighted to estimate the whole run
    Sample,
}

/// What the command's own environment asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherited {
    Unset,
    On(Mode),
    Off,
    /// The agent takes it for a misspelt `off`.
    Invalid,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Trace => "trace",
            Self::Sample => "sample",
        }
    }
}

impl Inherited {
    pub fn read() -> Self {
        match value().to_ascii_lowercase().as_str() {
            "" => Self::Unset,
            "off" => Self::Off,
            word => Mode::from_str(word, false).map_or(Self::Invalid, Self::On),
        }
    }
}

/// The mode to set, or else a sentence on why the agent stays off.
pub fn choose(option: Option<Mode>) -> Result<Mode, String> {
    let effect = match (option, Inherited::read()) {
        (None, Inherited::Off) => "turns the agent off",
        (None, Inherited::Invalid) => "is not sample, trace or off, so it turns the agent off",
        _ => return Ok(option.unwrap_or_default()),
    };
    Err(format!(
        "{VARIABLE}={} {effect}; --mode overrides it",
        value()
    ))
}

/// A sentence, if the program gets another mode than the environment asks for.
pub fn overridden(option: Option<Mode>) -> Option<String> {
    let mode = choose(option).ok()?;
    let agrees = [Inherited::Unset, Inherited::On(mode)].contains(&Inherited::read());
    let default = if option.is_none() {
        ", the default"
    } else {
        ""
    };
    let (value, mode) = (value(), mode.name());
    (!agrees).then(|| format!("{VARIABLE}={value} is overridden by --mode {mode}{default}"))
}

fn value() -> String {
    let value = env::var_os(VARIABLE).unwrap_or_default();
    value.to_string_lossy().trim().to_owned()
}
