//! Walks a trace's JSON, holding one event at a time.

use std::fmt;
use std::io::{BufReader, ErrorKind, Read};

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::error::Category;

use super::event::{Event, number};
use super::limits::Limited;
use crate::model::Device;

/// The keys beside `traceEvents`, which may come before or after it.
#[derive(Default)]
pub struct Header {
    pub has_events: bool,
    /// A key that only Kineto writes was there.
    pub from_kineto: bool,
    /// The Unix time that events count from.
    pub base_ns: u64,
    pub host: String,
    pub rank: Option<u32>,
    pub devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceProperties {
    id: u32,
    name: String,
    total_global_mem: u64,
    compute_major: u32,
    compute_minor: u32,
    num_sms: u32,
}

type Consumer<'a> = &'a mut dyn FnMut(Event) -> Result<(), String>;

/// `source` is UTF-8. An error is its cause, in words.
pub fn parse(source: impl Read, consume: Consumer) -> Result<Header, String> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Limited::new(source)));
    let header = json.deserialize_any(Document(consume));
    header
        .and_then(|header| json.end().map(|()| header))
        .map_err(|error| match error.classify() {
            Category::Io if error.io_error_kind() == Some(ErrorKind::UnexpectedEof) => {
                "it is cut off: its gzip stream has no end".to_owned()
            }
            Category::Io => std::io::Error::from(error).to_string(),
            Category::Eof => format!("it is cut off at line {}", error.line()),
            Category::Syntax => format!("it is not valid JSON: {error}"),
            Category::Data => format!("it is not a sound Kineto trace: {error}"),
        })
}

struct Document<'a>(Consumer<'a>);
struct Events<'a>(Consumer<'a>);

impl<'de> Visitor<'de> for Document<'_> {
    type Value = Header;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object with `traceEvents`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Header, A::Error> {
        let mut header = Header::default();
        while let Some(key) = map.next_key::<String>()? {
            header.from_kineto |= key == "schemaVersion";
            match key.as_str() {
                "traceEvents" => {
                    header.has_events = true;
                    map.next_value_seed(Events(self.0))?;
                }
                "baseTimeNanoseconds" => header.base_ns = number(&map.next_value()?).unwrap_or(0),
                "host_name" => header.host = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "distributedInfo" => {
                    let rank = map.next_value::<Value>()?["rank"].as_u64();
                    header.rank = rank.and_then(|rank| rank.try_into().ok());
                }
                "deviceProperties" => {
                    let devices: Vec<DeviceProperties> = map.next_value()?;
                    header.devices = devices.into_iter().map(Device::from).collect();
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(header)
    }

    /// Chrome's format also allows the bare list.
    fn visit_seq<A: SeqAccess<'de>>(self, events: A) -> Result<Header, A::Error> {
        Events(self.0).visit_seq(events)?;
        Ok(Header {
            has_events: true,
            ..Header::default()
        })
    }
}

impl<'de> DeserializeSeed<'de> for Events<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Events<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of trace events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            self.0(event).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

impl From<DeviceProperties> for Device {
    fn from(properties: DeviceProperties) -> Self {
        Self {
            id: properties.id,
            name: properties.name,
            uuid: Vec::new(),
            multiprocessors: properties.num_sms,
            memory_bytes: properties.total_global_mem,
            compute_major: properties.compute_major,
            compute_minor: properties.compute_minor,
        }
    }
}
