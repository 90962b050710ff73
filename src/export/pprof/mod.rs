//! pprof profiles: the stack, ranges and kernel as frames, and where it ran as labels.

mod builder;
pub mod wire;

use super::extent::Extent;
use super::{Output, Source, note_remarks};
use crate::error::Result;
use crate::pc;
use crate::report::{Aggregator, Stats, remarks};
pub use builder::{Builder, KEYS};

pub fn export(source: &Source, output: &Output) -> Result<()> {
    let (mut sums, mut extent) = (Aggregator::new(&KEYS), Extent::default());
    let mut samples = pc::Analysis::new(source.filter());
    let profile = source.read(&mut (&mut sums, &mut (&mut extent, &mut samples)))?;
    let inside = samples.finish(&profile);
    let mut total = Stats::default();
    sums.groups().for_each(|(_, stats)| total.merge(&stats));
    note_remarks(source, &profile, &total);

    let mut builder = Builder::default();
    builder.add(&sums, &inside, &profile.catalog);
    builder.comment(&remarks::headline(&profile, &total));
    for remark in remarks::remarks(&profile, &total) {
        builder.comment(&remark);
    }
    if !inside.is_empty() {
        builder.comment(pc::leaves::EXPLANATION);
    }
    output.write(|out| builder.finish(extent.interval()).write_gzipped(out))
}
