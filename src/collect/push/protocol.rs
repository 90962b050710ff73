//! How each back end wants a profile wrapped.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use serde_json::json;

use super::otlp;
use crate::collect::labels::{Labels, spell_uuid};
use crate::export::pprof::wire::Profile;

/// The first part of the profile's type, in Pyroscope and Parca.
const PROFILE_NAME: &str = "warplight";

#[derive(Clone, Copy)]
pub enum Protocol {
    /// `push.v1` over Connect, in JSON.
    Pyroscope,
    /// `WriteRaw` through the JSON gateway.
    Parca,
    Otlp,
}

impl Protocol {
    /// As its option spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Parca => "parca",
            Self::Otlp => "otlp",
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Pyroscope => "/push.v1.PusherService/Push",
            Self::Parca => "/api/profiles/writeraw",
            Self::Otlp => "/v1development/profiles",
        }
    }

    pub fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Pyroscope | Self::Parca => &[("Content-Type", "application/json")],
            Self::Otlp => &[
                ("Content-Type", "application/x-protobuf"),
                ("Content-Encoding", "gzip"),
            ],
        }
    }

    pub fn body(self, labels: &Labels, profile: &Profile) -> Vec<u8> {
        let pairs = labels
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let pairs = [("__name__", PROFILE_NAME)].into_iter().chain(pairs);
        let pairs: Vec<_> = pairs
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let raw = || BASE64_STANDARD.encode(gzip(profile));
        let series = match self {
            Self::Pyroscope => {
                let sample = json!({"rawProfile": raw(), "ID": spell_uuid(random_id())});
                json!({"labels": pairs, "samples": [sample]})
            }
            Self::Parca => json!({"labels": {"labels": pairs}, "samples": [{"rawProfile": raw()}]}),
            Self::Otlp => return gzip(&otlp::request(labels, profile)),
        };
        json!({"series": [series]}).to_string().into()
    }

    /// The complaint in a reply whose status was success.
    pub fn rejection(self, reply: &[u8]) -> Option<String> {
        match self {
            Self::Pyroscope | Self::Parca => None,
            Self::Otlp => otlp::rejection(reply),
        }
    }
}

pub fn random_id() -> u128 {
    let half = || u128::from(RandomState::new().hash_one(()));
    half() << 64 | half()
}

fn gzip(message: &impl Message) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    let written = gzip.write_all(&message.encode_to_vec());
    written
        .and_then(|()| gzip.finish())
        .expect("memory takes every write")
}
