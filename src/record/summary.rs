//! The few lines that `record` ends with.

use std::path::Path;

use console::truncate_str;

use crate::error::Result;
use crate::filter::Filter;
use crate::model::Profile;
use crate::read;
use crate::report::remarks::{self, headline, remarks};
use crate::report::{Aggregator, Key};
use crate::terminal::note;
use crate::units::{counted, percent};

const HEAVIEST_SHOWN: usize = 3;
const NAME_WIDTH: usize = 60;

pub const NOTHING_RECORDED: &str = "nothing was recorded: no process used CUDA or NVTX with the \
    agent loaded. A program that clears its environment or starts a container loses the agent; \
    `warplight doctor` checks the rest";

pub fn print(directory: &Path) -> Result<()> {
    let mut aggregator = Aggregator::new(&[Key::Kernel]);
    let profile = read::read(directory, &mut aggregator)?;
    let summary = aggregator.finish(&profile.catalog);

    if summary.rows.is_empty() {
        note(why_empty(&profile));
    } else {
        let processes = profile.catalog.processes().count() as u64;
        let processes = counted(processes, "process", "processes");
        let headline = headline(&profile, &summary.total);
        note(format_args!("{headline}, in {processes}"));
    }
    for row in summary.rows.iter().take(HEAVIEST_SHOWN) {
        let share = percent(row.stats.share_of(&summary.total));
        let name = Key::Kernel.text(&row.values[0]);
        let name = truncate_str(&name, NAME_WIDTH, "…");
        note(format_args!("  {share:>6}  {name}"));
    }
    remarks(&profile, &summary.total).iter().for_each(note);

    let here = std::env::current_dir().unwrap_or_default();
    let nearby = directory.strip_prefix(here).ok();
    let shown = nearby.filter(|path| *path != Path::new(""));
    note(format_args!(
        "recorded into {}; read it with `warplight report`",
        shown.unwrap_or(directory).display()
    ));
    Ok(())
}

fn why_empty(profile: &Profile) -> &'static str {
    let mut processes = profile.catalog.processes();
    if let Some(cause) = remarks::why_empty(profile, &Filter::default()) {
        cause
    } else if processes.all(|(_, process)| process.cupti_path.is_empty()) {
        "no GPU operations were recorded: CUDA never started, or CUPTI could not be used; \
         `warplight doctor` tells which"
    } else if profile.sampled() {
        "no GPU operations fell in a sampling window; for a short program use --mode trace"
    } else {
        "no GPU operations were recorded, although CUDA started"
    }
}
