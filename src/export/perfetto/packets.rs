//! Writes Perfetto packets, each text only once.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::wire::{self, Annotation, AnnotationValue, InternedData, InternedText, Packet};

const PACKET_FIELD: u32 = 1;

#[derive(Default)]
pub struct Texts {
    ids: FxHashMap<String, u64>,
    /// They go with the next packet.
    new: Vec<InternedText>,
}

impl Texts {
    pub fn id(&mut self, text: &str) -> u64 {
        if let Some(&iid) = self.ids.get(text) {
            return iid;
        }
        let (iid, text) = (self.ids.len() as u64 + 1, text.to_owned());
        self.ids.insert(text.clone(), iid);
        self.new.push(InternedText { iid, text });
        iid
    }
}

pub struct Packets<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    sequence_flags: u32,
    tracks: u64,
    pub categories: Texts,
    pub names: Texts,
    keys: Texts,
    values: Texts,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            buffer: Vec::new(),
            sequence_flags: wire::SEQUENCE_BEGINS,
            tracks: 0,
            categories: Texts::default(),
            names: Texts::default(),
            keys: Texts::default(),
            values: Texts::default(),
        }
    }

    pub fn annotation(&mut self, key: &str, value: &Json) -> Annotation {
        let number = || {
            let unsigned = value.as_u64().map(AnnotationValue::Unsigned);
            let signed = value.as_i64().map(AnnotationValue::Signed);
            let real = value.as_f64().map(AnnotationValue::Real);
            signed.or(unsigned).or(real)
        };
        Annotation {
            name_iid: self.keys.id(key),
            value: match value {
                Json::Bool(truth) => Some(AnnotationValue::Bool(*truth)),
                Json::Number(_) => number(),
                Json::String(text) => Some(AnnotationValue::TextIid(self.values.id(text))),
                other => Some(AnnotationValue::TextIid(self.values.id(&other.to_string()))),
            },
        }
    }

    /// Declares a track, to be shown after those declared before it, and returns its id.
    pub fn track(&mut self, track: wire::TrackDescriptor) -> io::Result<u64> {
        self.tracks += 1;
        self.write(Packet {
            track_descriptor: Some(wire::TrackDescriptor {
                uuid: self.tracks,
                sibling_order_rank: self.tracks as i32,
                ..track
            }),
            ..Packet::default()
        })?;
        Ok(self.tracks)
    }

    pub fn event(&mut self, time_ns: u64, event: wire::TrackEvent) -> io::Result<()> {
        let interned = InternedData {
            event_categories: std::mem::take(&mut self.categories.new),
            event_names: std::mem::take(&mut self.names.new),
            debug_annotation_names: std::mem::take(&mut self.keys.new),
            debug_annotation_string_values: std::mem::take(&mut self.values.new),
        };
        self.write(Packet {
            timestamp: Some(time_ns),
            track_event: Some(event),
            interned_data: Some(interned).filter(|it| *it != InternedData::default()),
            ..Packet::default()
        })
    }

    fn write(&mut self, mut packet: Packet) -> io::Result<()> {
        packet.trusted_packet_sequence_id = 1;
        packet.sequence_flags =
            std::mem::replace(&mut self.sequence_flags, wire::SEQUENCE_CONTINUES);
        self.buffer.clear();
        prost::encoding::message::encode(PACKET_FIELD, &packet, &mut self.buffer);
        self.out.write_all(&self.buffer)
    }
}
