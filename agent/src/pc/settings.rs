//! The variables of PC sampling.

use std::time::Duration;

use warplight_proto::v1::PcSampling;

use crate::settings::{self, IGNORED, Mode, Reader};

const RATE_VARIABLE: &str = "PARCAGPU_PC_SAMPLING_RATE";
const MIB: f64 = (1 << 20) as f64;

pub struct Settings {
    pub serial: bool,
    /// The period to ask for is 2 to this power, in cycles.
    pub period_exponent: u32,
    /// `None` unless the user has chosen.
    pub hardware_buffer_bytes: Option<usize>,
    /// Pairs of instruction and stall reason that a `parcagpu` consumer is shown in a second.
    pub probe_rate: f64,
    pub max_cubin_bytes: usize,
    /// The length of a window. `None` if sampling is never to stop.
    pub window: Option<Duration>,
}

impl Settings {
    pub fn read(reader: &mut Reader, mode: Mode) -> Option<Self> {
        let choices = [
            ("continuous", PcSampling::Continuous),
            ("serial", PcSampling::Serial),
            ("1", PcSampling::Continuous),
            ("0", PcSampling::Off),
            ("true", PcSampling::Continuous),
            ("false", PcSampling::Off),
        ];
        let implied = settings::text(RATE_VARIABLE).map(|_| PcSampling::Continuous);
        let chosen = reader.choice("WARPLIGHT_PC_SAMPLING", &choices, IGNORED);
        let serial = chosen.or(implied).filter(|&it| it != PcSampling::Off)? == PcSampling::Serial;
        let usual_exponent = match mode {
            // It is for looking at single launches, which may be short.
            _ if serial => 12.0,
            Mode::Trace => 16.0,
            Mode::Sample | Mode::Off => 20.0,
        };
        let exponent = reader.number("PARCAGPU_SAMPLING_FACTOR", 5.0..=31.0);
        // parcagpu takes 0 and less for the default, in both of these.
        let mut positive =
            |name, most: f64| reader.number(name, -most..=most).filter(|&it| it > 0.0);
        let buffer_mib = positive("PARCAGPU_PC_HW_BUFFER_MB", 4095.0);
        let probe_rate = positive(RATE_VARIABLE, 1e9).unwrap_or(100.0);
        let cubin_mib = reader.number("WARPLIGHT_PC_CUBIN_MIB", 0.0..=4095.0);
        let window_seconds = reader.number("WARPLIGHT_PC_WINDOW_SECONDS", 0.0..=3600.0);
        let window = Duration::from_secs_f64(window_seconds.unwrap_or(0.5));
        Some(Self {
            window: Some(window).filter(|it| !it.is_zero()),
            serial,
            period_exponent: exponent.unwrap_or(usual_exponent) as u32,
            hardware_buffer_bytes: buffer_mib.map(|mib| (mib.ceil() * MIB) as usize),
            probe_rate,
            max_cubin_bytes: (cubin_mib.unwrap_or(256.0) * MIB) as usize,
        })
    }

    pub fn mode(&self) -> PcSampling {
        match self.serial {
            true => PcSampling::Serial,
            false => PcSampling::Continuous,
        }
    }
}
