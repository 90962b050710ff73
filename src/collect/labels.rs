//! A client's names, cut to what back ends accept.

use std::collections::BTreeMap;

use crate::model::{Device, Process};
use crate::terminal;

/// Pyroscope takes 30, and adds some of its own.
const MAX_LABELS: usize = 25;
const MAX_NAME_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 256;
/// The agent finds these, and they are kept before the user's own.
const FOUND: [&str; 5] = ["job", "pod", "pod_uid", "namespace", "container"];
const CONTAINER_ID_DIGITS: usize = 64;
/// As `docker ps` shows them.
const SHORT_ID_DIGITS: usize = 12;

pub type Labels = BTreeMap<String, String>;

/// What tells one process's work on one GPU from all others.
pub fn of_series(process: &Process, instance: u64, device: u32) -> Labels {
    let gpu_name = describe(process, device).map_or("", |it| &it.name);
    let rank = process.rank.map(|rank| rank.to_string());
    let ours = [
        ("service_name", service(process)),
        ("host", process.host.clone()),
        ("pid", process.pid.to_string()),
        // Pids repeat across containers.
        ("process_instance", format!("{instance:016x}")),
        ("rank", rank.unwrap_or_default()),
        ("gpu", gpu(process, device)),
        ("gpu_name", gpu_name.to_owned()),
    ];
    let found = FOUND
        .iter()
        .filter_map(|&it| process.labels.get_key_value(it));
    let theirs = found.chain(&process.labels).filter(|it| it.0 != "service");
    let all = (ours.iter().map(|(name, value)| (*name, value)))
        .chain(theirs.map(|(name, value)| (name.as_str(), value)));
    let mut labels = Labels::new();
    for (name, value) in all.filter(|(_, value)| !value.is_empty()) {
        if labels.len() == MAX_LABELS {
            break;
        }
        labels.entry(legal_name(name)).or_insert(shorten(value));
    }
    labels
}

pub fn service(process: &Process) -> String {
    let names = process.labels.get("service").into_iter();
    let name = names.chain([&process.name]).find(|name| !name.is_empty());
    shorten(name.map_or("unknown", |name| name))
}

/// The pod, or else the container.
pub fn place(process: &Process) -> Option<String> {
    let name = (process.labels.get("pod")).or(process.labels.get("container"))?;
    Some(match is_container_id(name) {
        true => name[..SHORT_ID_DIGITS].to_owned(),
        false => shorten(name),
    })
}

/// Where Kubernetes hides a container's id, its label is its name.
pub fn is_container_id(label: &str) -> bool {
    label.len() == CONTAINER_ID_DIGITS && label.bytes().all(|it| it.is_ascii_hexdigit())
}

/// The UUID as `nvidia-smi` prints it, or failing that the process's number for the device.
pub fn gpu(process: &Process, device: u32) -> String {
    let uuid = describe(process, device).and_then(|it| it.uuid[..].try_into().ok());
    match uuid.map_or(0, u128::from_be_bytes) {
        0 => device.to_string(),
        uuid => format!("GPU-{}", spell_uuid(uuid)),
    }
}

pub fn spell_uuid(uuid: u128) -> String {
    let digits = format!("{uuid:032x}");
    let parts = [0..8, 8..12, 12..16, 16..20, 20..32];
    parts.map(|part| &digits[part]).join("-")
}

fn describe(process: &Process, device: u32) -> Option<&Device> {
    process.devices.iter().find(|it| it.id == device)
}

/// Letters, digits and `_`. Back ends take a leading `__` as a command.
fn legal_name(name: &str) -> String {
    let name = prefix(name, MAX_NAME_BYTES).replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    match name.starts_with(|it: char| it.is_ascii_alphabetic()) {
        true => name,
        false => format!("label_{name}"),
    }
}

/// Of bounded length, and with no control characters.
pub fn shorten(text: &str) -> String {
    let text = terminal::safe(text);
    match prefix(&text, MAX_VALUE_BYTES) {
        kept if kept.len() < text.len() => format!("{kept}…"),
        whole => whole.to_owned(),
    }
}

pub fn prefix(text: &str, max_bytes: usize) -> &str {
    let mut ends = (0..=max_bytes.min(text.len())).rev();
    ends.find_map(|end| text.get(..end)).unwrap_or_default()
}
