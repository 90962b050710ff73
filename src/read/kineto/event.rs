//! One entry of `traceEvents`. Categories disagree on the types of their fields, so each field is
//! judged only when it is used.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Interval, MemoryCopy};
use crate::nsys_schema::{MEMORY_KINDS, memory_to_cupti};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a trace event")]
pub struct Event {
    pub ph: Option<String>,
    pub cat: Option<String>,
    pub name: Option<String>,
    pub pid: Value,
    pub tid: Value,
    ts: Option<Box<RawValue>>,
    dur: Option<Box<RawValue>>,
    args: Option<Arguments>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
pub enum Argument {
    Name,
    Device,
    Context,
    Stream,
    Correlation,
    Grid,
    Block,
    Bytes,
    FromDevice,
    ToDevice,
    InDevice,
    InContext,
    #[serde(rename = "registers per thread")]
    Registers,
    #[serde(rename = "shared memory")]
    SharedMemory,
    #[serde(rename = "graph id")]
    Graph,
    #[serde(rename = "graph node id")]
    GraphNode,
    #[serde(other)]
    Other,
}

/// Kineto pastes users' metadata in, so keys can repeat.
struct Arguments(Vec<(Argument, Value)>);

impl Event {
    pub fn argument(&self, key: Argument) -> &Value {
        let mut arguments = self.args.iter().flat_map(|arguments| &arguments.0);
        let found = arguments.find(|(name, _)| *name == key);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    pub fn number(&self, key: Argument) -> Option<u64> {
        number(self.argument(key))
    }

    pub fn small(&self, key: Argument) -> u32 {
        self.number(key).unwrap_or(0) as u32
    }

    pub fn dimensions(&self, key: Argument) -> [u32; 3] {
        [0, 1, 2].map(|axis| number(&self.argument(key)[axis]).unwrap_or(0) as u32)
    }

    /// `None` for times that are negative, or both zero as Kineto writes those that it lacks.
    pub fn time(&self) -> Result<Option<Interval>, String> {
        let field = |key, value: &Option<Box<RawValue>>| {
            let text = value.as_ref().map(|value| value.get().trim_matches('"'));
            text.and_then(nanoseconds)
                .ok_or_else(|| format!("an event has no number in `{key}`"))
        };
        let (start, duration) = (field("ts", &self.ts)?, field("dur", &self.dur)?);
        Ok(match (start.try_into(), duration.try_into()) {
            (Ok(0), Ok(0)) | (Err(_), _) | (_, Err(_)) => None,
            (Ok(start_ns), Ok(duration_ns)) => Some(Interval {
                start_ns,
                duration_ns,
            }),
        })
    }
}

/// An id, which early versions wrote as `"4711"` or `"stream 7"`.
pub fn number(value: &Value) -> Option<u64> {
    match value {
        Value::Number(number) => (number.as_u64())
            .or_else(|| number.as_i64().map(i64::unsigned_abs))
            .or_else(|| number.as_f64().map(|real| real as u64)),
        Value::String(text) => text.split_whitespace().next_back()?.parse().ok(),
        _ => None,
    }
}

/// Reads the digits themselves: a float cannot hold a Unix time to the nanosecond.
fn nanoseconds(microseconds: &str) -> Option<i128> {
    if microseconds.contains(['e', 'E', '-']) {
        let real: f64 = microseconds.parse().ok()?;
        return Some((real * 1e3).round() as i128);
    }
    let (whole, fraction) = microseconds.split_once('.').unwrap_or((microseconds, ""));
    let ten_thousandths: u16 = format!("{fraction:0<4.4}").parse().ok()?;
    Some(i128::from(whole.parse::<u64>().ok()?) * 1000 + i128::from(ten_thousandths + 5) / 10)
}

/// Reads `Memcpy HtoD (Pinned -> Device)` or `Memset (Device)`.
pub fn describe_transfer(name: &str) -> MemoryCopy {
    let (title, memories) = name.split_once('(').unwrap_or((name, ""));
    let mut memories = memories.trim_end_matches(')').split("->").map(|label| {
        let kind = MEMORY_KINDS.iter().position(|&kind| kind == label.trim());
        memory_to_cupti(kind.map(|kind| kind as i64))
    });
    let direction = title.split_whitespace().nth(1).unwrap_or_default();
    let kind = (MemoryCopy::ABBREVIATIONS.iter()).position(|&kind| kind == direction);
    MemoryCopy {
        kind: kind.unwrap_or(0) as u32,
        source_memory: memories.next().unwrap_or(0),
        destination_memory: memories.next().unwrap_or(0),
        ..MemoryCopy::default()
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Arguments {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of arguments")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key()? {
            if key == Argument::Other {
                map.next_value::<IgnoredAny>()?;
            } else {
                self.0.push((key, map.next_value()?));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::nanoseconds;

    #[test]
    fn microseconds_keep_every_digit() {
        let unix_time = "1798195664007078.447";
        assert_eq!(nanoseconds(unix_time), Some(1_798_195_664_007_078_447));
        assert_eq!(nanoseconds("12"), Some(12_000));
        assert_eq!(nanoseconds("6.88"), Some(6_880));
        assert_eq!(nanoseconds("2.0999999"), Some(2_100));
        assert_eq!(nanoseconds("1.5e3"), Some(1_500_000));
        assert_eq!(nanoseconds("-0.5"), Some(-500));
        assert_eq!(nanoseconds("soon"), None);
    }
}
