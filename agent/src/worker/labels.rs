//! The labels of a process: what schedulers and container runtimes say of it, and the user's own.

use std::collections::BTreeMap;

use crate::container::Container;
use crate::settings::text;
use crate::{log, os};

const MAX_USER_LABELS: usize = 16;
const MAX_LABEL_BYTES: usize = 256;
const JOB_VARIABLES: [&str; 4] = [
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "LSB_JOBID",
    "TORCHELASTIC_RUN_ID",
];

pub fn find() -> BTreeMap<String, String> {
    // torchrun's run id is "none" unless one was given.
    let job = JOB_VARIABLES
        .into_iter()
        .filter_map(text)
        .find(|it| it != "none");
    let pod = text("POD_NAME").or_else(|| text("KUBERNETES_SERVICE_HOST").map(|_| os::host_name()));
    let container = Container::find();
    let found = [
        ("service", text("OTEL_SERVICE_NAME")),
        ("job", job),
        ("pod", pod),
        ("pod_uid", container.pod_uid),
        ("namespace", text("POD_NAMESPACE")),
        ("container", container.id_or_name),
    ];
    let found = found.into_iter().filter_map(|(name, value)| {
        let value = value.filter(|it| it.len() <= MAX_LABEL_BYTES)?;
        Some((name.to_owned(), value))
    });
    found.chain(users_own()).collect()
}

fn users_own() -> Vec<(String, String)> {
    let list = text("WARPLIGHT_LABELS").unwrap_or_default();
    let mut labels = Vec::new();
    for entry in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let fits = labels.len() < MAX_USER_LABELS && entry.len() <= MAX_LABEL_BYTES;
        match entry.split_once('=') {
            Some((name, value)) if fits && !name.is_empty() => {
                labels.push((name.trim().to_owned(), value.trim().to_owned()));
            }
            _ => log::problem(format!(
                "WARPLIGHT_LABELS has {entry:?}, which is ignored; give up to {MAX_USER_LABELS} \
                 of name=value, each within {MAX_LABEL_BYTES} bytes, with commas between"
            )),
        }
    }
    labels
}
