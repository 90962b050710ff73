//! What `report` and the page say of PC samples. Fields may be added, never changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::lines::SourceLine;
use super::ranges::{self, RangeSamples};
use super::reasons::meaning;
use super::{Inside, Place, add, total};
use crate::model::{Catalog, PcSampling, Profile, TextId, demangle};
use crate::units::{count, counted};

#[derive(Serialize)]
pub struct Outcome {
    /// `continuous` or `serial`.
    pub mode: &'static str,
    /// Each period that was in force.
    pub period_cycles: BTreeSet<u64>,
    /// Those in `kernels`.
    pub samples: u64,
    /// Those in code that CUPTI does not describe, such as the driver's own.
    pub undescribed_samples: u64,
    /// Most samples first, as in every list here.
    pub kernels: Vec<KernelSamples>,
    pub ranges: Vec<RangeSamples>,
    pub remarks: Vec<String>,
}

#[derive(Serialize)]
pub struct KernelSamples {
    pub kernel: String,
    pub samples: u64,
    pub stalls: Vec<Stall>,
    /// The hottest only.
    pub places: Vec<PlaceSamples>,
}

#[derive(Serialize)]
pub struct Stall {
    pub reason: String,
    pub meaning: String,
    pub samples: u64,
}

#[derive(Serialize)]
pub struct PlaceSamples {
    /// For people.
    pub place: String,
    /// The line, and then each call that it was inlined into. Empty without line information.
    pub lines: Vec<SourceLine>,
    /// Only without line information.
    pub offset: Option<u64>,
    pub samples: u64,
    pub stalls: Vec<Stall>,
}

pub(super) type Reasons = BTreeMap<TextId, u64>;

impl Outcome {
    /// `None` unless PC sampling was asked for.
    pub fn new(inside: &Inside, profile: &Profile, most_places: usize) -> Option<Self> {
        let catalog = &profile.catalog;
        let modes = catalog.processes().map(|(_, process)| process.pc_sampling);
        let mode = match modes.filter(|&mode| mode != PcSampling::Off).min()? {
            PcSampling::Serial => "serial",
            _ => "continuous",
        };
        let kernels = kernels(inside, catalog, most_places);
        let mut outcome = Self {
            mode,
            period_cycles: inside.periods.clone(),
            samples: total(kernels.iter().map(|it| it.samples)),
            undescribed_samples: inside.undescribed,
            kernels,
            ranges: ranges::split(inside, profile),
            remarks: Vec::new(),
        };
        outcome.remarks = outcome.remarks(inside);
        Some(outcome)
    }

    pub fn headline(&self) -> String {
        let periods: Vec<_> = self.period_cycles.iter().copied().map(count).collect();
        let samples = counted(self.samples, "PC sample", "PC samples");
        match periods.join(" or ").as_str() {
            "" => samples,
            periods => format!("{samples}, one from each busy SM every {periods} cycles"),
        }
    }

    fn remarks(&self, inside: &Inside) -> Vec<String> {
        let mut places = self.kernels.iter().flat_map(|kernel| &kernel.places);
        let has_offsets = places.any(|place| place.offset.is_some());
        let is_by_function = inside.samples.keys().any(|(_, path)| path.is_none());
        let undescribed = format!(
            "Samples in code that CUPTI does not describe, such as the driver's own: {}",
            count(self.undescribed_samples)
        );
        let remarks = [
            (
                has_offsets,
                "Offsets stand for lines where the recording has no line information; build with -lineinfo",
            ),
            (self.undescribed_samples > 0, &undescribed),
            (
                inside.is_narrowed && is_by_function,
                "The samples are from all launches of these kernels, in any range",
            ),
            (
                self.mode == "serial",
                "Kernels ran one at a time, so the run's times are not its usual ones",
            ),
        ];
        let remarks = remarks.into_iter().filter(|&(applies, _)| applies);
        remarks.map(|(_, text)| text.to_owned()).collect()
    }
}

fn kernels(inside: &Inside, catalog: &Catalog, most_places: usize) -> Vec<KernelSamples> {
    let mut functions = BTreeMap::<TextId, BTreeMap<&Place, Reasons>>::new();
    for (&(function, _), samples) in &inside.samples {
        let places = functions.entry(function).or_default();
        for (&(place, reason), &count) in samples {
            let reasons = places.entry(&inside.places[place]).or_default();
            add(reasons.entry(reason).or_default(), count);
        }
    }
    let kernels = functions.into_iter().map(|(function, places)| {
        let mut all = Reasons::new();
        for (&reason, &count) in places.values().flatten() {
            add(all.entry(reason).or_default(), count);
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_cached_key(|(_, reasons)| Reverse(total(reasons.values().copied())));
        let places = places.iter().take(most_places);
        KernelSamples {
            kernel: demangle(catalog.text(function)).into_owned(),
            samples: total(all.values().copied()),
            stalls: stalls(&all, catalog),
            places: places.map(|it| describe(it.0, &it.1, catalog)).collect(),
        }
    });
    let mut kernels: Vec<_> = kernels.collect();
    kernels.sort_by(|a, b| b.samples.cmp(&a.samples).then(a.kernel.cmp(&b.kernel)));
    kernels
}

fn describe(place: &Place, reasons: &Reasons, catalog: &Catalog) -> PlaceSamples {
    let (text, lines, offset) = match place {
        Place::Offset(offset) => (format!("+{offset:#x}"), Vec::new(), Some(*offset)),
        Place::Source(lines) => {
            let short: Vec<_> = lines.iter().map(SourceLine::short).collect();
            (short.join(" in "), lines.clone(), None)
        }
    };
    PlaceSamples {
        place: text,
        lines,
        offset,
        samples: total(reasons.values().copied()),
        stalls: stalls(reasons, catalog),
    }
}

pub(super) fn stalls(reasons: &Reasons, catalog: &Catalog) -> Vec<Stall> {
    let stalls = reasons.iter().map(|(&reason, &samples)| Stall {
        reason: catalog.text(reason).to_owned(),
        meaning: meaning(catalog.text(reason)).to_owned(),
        samples,
    });
    let mut stalls: Vec<_> = stalls.filter(|stall| stall.samples > 0).collect();
    stalls.sort_by(|a, b| b.samples.cmp(&a.samples).then(a.reason.cmp(&b.reason)));
    stalls
}
