//! Points out the ranks of a job that run on other libraries or GPUs than the rest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Catalog, Process};

/// Of versions in a sentence, and of runs of ranks with one version.
const MOST_LISTED: usize = 6;

type Ranks = BTreeSet<u32>;
/// `None` if the process did not record it, which is no difference.
type Version = fn(&Process) -> Option<String>;

const SUBJECTS: [(&str, Version); 5] = [
    ("GPU", gpus),
    ("driver", |it| {
        Some(it.driver_version.clone()).filter(|it| !it.is_empty())
    }),
    ("CUDA runtime", |it| number(it.cuda_runtime_major)),
    ("CUPTI API version", |it| number(it.cupti_version)),
    ("NCCL", nccl),
];

/// Such as `The ranks of job 7 differ in NCCL: 2.21.5 on ranks 0-2, 4; 2.27.3 on rank 3`.
pub fn differences(catalog: &Catalog) -> Vec<String> {
    let mut found = BTreeMap::<_, BTreeMap<String, Ranks>>::new();
    for (_, process) in catalog.processes() {
        for (subject, version_of) in SUBJECTS {
            if let Some((rank, version)) = process.rank.zip(version_of(process)) {
                let versions = found.entry((process.labels.get("job"), subject));
                let ranks = versions.or_default().entry(version).or_default();
                ranks.insert(rank);
            }
        }
    }
    let sentences = found.into_iter().filter_map(|((job, subject), versions)| {
        // Each rank may have several processes, which need not be like each other.
        let groups: BTreeSet<_> = versions.values().collect();
        (groups.len() > 1).then(|| {
            let of_job = job.map_or(String::new(), |job| format!(" of job {job}"));
            let versions = list_versions(&versions);
            format!("The ranks{of_job} differ in {subject}: {versions}")
        })
    });
    sentences.collect()
}

fn number(version: u32) -> Option<String> {
    (version > 0).then(|| version.to_string())
}

fn gpus(process: &Process) -> Option<String> {
    let names = process.devices.iter().map(|device| device.name.as_str());
    let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(" and "))
}

fn nccl(process: &Process) -> Option<String> {
    let code = process.nccl_version;
    // Up to 2.8, the minor version had one digit.
    let unit = if code < 10_000 { 1_000 } else { 10_000 };
    (code > 0).then(|| format!("{}.{}.{}", code / unit, code % unit / 100, code % 100))
}

/// The commonest first.
fn list_versions(versions: &BTreeMap<String, Ranks>) -> String {
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|(_, ranks)| (Reverse(ranks.len()), ranks.first()));
    let parts = versions.iter().map(|(version, ranks)| {
        let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
        format!("{version} on {noun} {}", list_ranks(ranks))
    });
    join_first(parts.collect(), "; ")
}

fn list_ranks(ranks: &Ranks) -> String {
    let ranks = Vec::from_iter(ranks);
    let runs = ranks.chunk_by(|a, b| **a + 1 == **b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        alone => alone[0].to_string(),
    });
    join_first(runs.collect(), ", ")
}

fn join_first(mut parts: Vec<String>, separator: &str) -> String {
    if parts.len() > MOST_LISTED {
        parts.splice(MOST_LISTED.., ["and more".to_owned()]);
    }
    parts.join(separator)
}
