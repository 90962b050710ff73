//! OTLP profiles as opentelemetry-proto 1.10 and 1.11 number them, made from a pprof profile.
//!
//! Entry 0 of every table is empty, so pprof's ids, which count from 1, serve as positions.

use indexmap::IndexSet;
use prost::Message;

use super::protocol::random_id;
use crate::collect::labels::{Labels, is_container_id};
use crate::export::pprof::wire::{self as pprof, Line, ValueType};

pub fn request(labels: &Labels, source: &pprof::Profile) -> Request {
    let mut stacks = IndexSet::from([&[][..]]);
    let mut attributes = IndexSet::from([(0, 0)]);
    // An OTLP profile has one type of value.
    let profiles = source
        .sample_type
        .iter()
        .enumerate()
        .map(|(column, &sample_type)| {
            let samples = source.sample.iter().map(|sample| {
                let labels = sample.label.iter().map(|label| (label.key, label.text));
                Sample {
                    stack: stacks.insert_full(&sample.location_id[..]).0 as u64,
                    attributes: labels
                        .map(|it| attributes.insert_full(it).0 as u64)
                        .collect(),
                    values: vec![sample.value[column]],
                }
            });
            Profile {
                sample_type: Some(sample_type),
                samples: samples.collect(),
                time_ns: source.time_nanos as u64,
                duration_ns: source.duration_nanos as u64,
                period_type: source.period_type,
                period: source.period,
                id: random_id().to_be_bytes().into(),
            }
        });
    let scope = ScopeProfiles {
        scope: Some(Scope {
            name: "warplight".into(),
            version: env!("CARGO_PKG_VERSION").into(),
        }),
        profiles: profiles.collect(),
    };
    let locations = source.location.iter().map(|it| Location {
        lines: it.line.clone(),
    });
    let functions = source.function.iter().map(|it| Function {
        name: it.name,
        file: it.filename,
    });
    let attributes = attributes
        .into_iter()
        .skip(1)
        .map(|(key, value)| Attribute {
            key,
            value: text(&source.string_table[value as usize]),
        });
    let stacks = stacks.into_iter().map(|it| Stack {
        locations: it.into(),
    });
    Request {
        resource_profiles: vec![ResourceProfiles {
            resource: Some(resource(labels)),
            scope_profiles: vec![scope],
        }],
        dictionary: Some(Dictionary {
            mappings: vec![()],
            locations: table(locations),
            functions: table(functions),
            links: vec![()],
            strings: source.string_table.clone(),
            attributes: table(attributes),
            stacks: stacks.collect(),
        }),
    }
}

pub fn rejection(reply: &[u8]) -> Option<String> {
    let partial = Reply::decode(reply).ok()?.partial_success?;
    (partial.rejected > 0).then_some(partial.message)
}

fn resource(labels: &Labels) -> Resource {
    let attributes = labels.iter().map(|(name, value)| KeyValue {
        key: conventional_name(name, value).to_owned(),
        value: text(value),
    });
    Resource {
        attributes: attributes.collect(),
    }
}

fn conventional_name<'a>(label: &'a str, value: &str) -> &'a str {
    match label {
        "service_name" => "service.name",
        "host" => "host.name",
        "pod" => "k8s.pod.name",
        "pod_uid" => "k8s.pod.uid",
        "namespace" => "k8s.namespace.name",
        "container" if is_container_id(value) => "container.id",
        "container" => "k8s.container.name",
        _ => label,
    }
}

fn table<T: Default>(entries: impl Iterator<Item = T>) -> Vec<T> {
    [T::default()].into_iter().chain(entries).collect()
}

fn text(text: &str) -> Option<AnyValue> {
    Some(AnyValue { text: text.into() })
}

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(message, repeated, tag = "1")]
    resource_profiles: Vec<ResourceProfiles>,
    #[prost(message, optional, tag = "2")]
    dictionary: Option<Dictionary>,
}

#[derive(Clone, PartialEq, Message)]
struct Reply {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Clone, PartialEq, Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    message: String,
}

#[derive(Clone, PartialEq, Message)]
struct ResourceProfiles {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_profiles: Vec<ScopeProfiles>,
}

#[derive(Clone, PartialEq, Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct AnyValue {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Clone, PartialEq, Message)]
struct ScopeProfiles {
    #[prost(message, optional, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    profiles: Vec<Profile>,
}

#[derive(Clone, PartialEq, Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Clone, PartialEq, Message)]
struct Profile {
    #[prost(message, optional, tag = "1")]
    sample_type: Option<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(fixed64, tag = "3")]
    time_ns: u64,
    #[prost(uint64, tag = "4")]
    duration_ns: u64,
    #[prost(message, optional, tag = "5")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "6")]
    period: i64,
    #[prost(bytes, tag = "7")]
    id: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Sample {
    #[prost(uint64, tag = "1")]
    stack: u64,
    #[prost(uint64, repeated, tag = "2")]
    attributes: Vec<u64>,
    #[prost(int64, repeated, tag = "4")]
    values: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
struct Dictionary {
    #[prost(message, repeated, tag = "1")]
    mappings: Vec<()>,
    #[prost(message, repeated, tag = "2")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "3")]
    functions: Vec<Function>,
    #[prost(message, repeated, tag = "4")]
    links: Vec<()>,
    #[prost(string, repeated, tag = "5")]
    strings: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    attributes: Vec<Attribute>,
    #[prost(message, repeated, tag = "7")]
    stacks: Vec<Stack>,
}

#[derive(Clone, PartialEq, Message)]
struct Location {
    #[prost(message, repeated, tag = "3")]
    lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Message)]
struct Function {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "3")]
    file: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Attribute {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct Stack {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
}
