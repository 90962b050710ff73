//! The labels of a process: what schedulers and container runtimes say of it, and the user's own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use crate::settings::text;
use crate::{log, os};

const MAX_USER_LABELS: usize = 16;
const MAX_LABEL_BYTES: usize = 256;
const MAX_PROC_FILE_BYTES: u64 = 256 << 10;
const CONTAINER_ID_DIGITS: usize = 64;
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
    let container = container_id(&read("/proc/self/cgroup"), || read("/proc/self/mountinfo"));
    let found = [
        ("service", text("OTEL_SERVICE_NAME")),
        ("job", job),
        ("pod", pod),
        ("namespace", text("POD_NAMESPACE")),
        ("container", container),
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

/// A cgroup namespace hides the id from the cgroup's path. Docker and Podman then still show it in
/// the source of the files that they mount.
fn container_id(cgroups: &str, mounts: impl FnOnce() -> String) -> Option<String> {
    let last_id = |line: &str| {
        let mut words = line.rsplit(|it: char| !it.is_ascii_hexdigit());
        let id = words.find(|word| word.len() == CONTAINER_ID_DIGITS);
        id.map(str::to_owned)
    };
    cgroups.lines().find_map(last_id).or_else(|| {
        let is_ours =
            |line: &&str| line.contains("containers/") && line.contains(" /etc/hostname ");
        mounts().lines().filter(is_ours).find_map(last_id)
    })
}

fn read(path: &str) -> String {
    let mut bytes = Vec::new();
    // Without the file there is no label, and nothing else is lost.
    let _ = File::open(path).and_then(|it| it.take(MAX_PROC_FILE_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::container_id;

    #[test]
    fn the_container_is_found_in_cgroups_or_in_its_own_mounts() {
        let id = "0123456789abcdef".repeat(4);
        let cgroup = format!("0::/kubepods.slice/pod1.slice/cri-containerd-{id}.scope\n");
        assert_eq!(container_id(&cgroup, String::new), Some(id.clone()));
        let mount = |at| format!("9 8 8:1 /var/lib/docker/containers/{id}/hostname {at} rw\n");
        let found = |at| container_id("0::/\n", || mount(at));
        assert_eq!(found("/etc/hostname"), Some(id.clone()));
        assert_eq!(found("/mnt/another"), None);
    }
}
