//! What few NVTX events have: a category, a colour, a payload, or a name that was not interned.
//! They travel as tagged bytes after the event.

use crate::anomaly;

pub const MAX_EXTRAS_BYTES: usize = 3072;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extra<'a> {
    Category(u32),
    Color(u32),
    RawName(&'a [u8]),
    /// The id of the field's name, or 0, and its value.
    Field(u32, Value<'a>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Real(f64),
    Text(&'a [u8]),
}

// Zero is padding.
const CATEGORY: u8 = 1;
const COLOR: u8 = 2;
const RAW_NAME: u8 = 3;
const UNSIGNED: u8 = 4;
const SIGNED: u8 = 5;
const REAL: u8 = 6;
const TEXT: u8 = 7;
/// A tag, a 32-bit number and a 16-bit length.
const HEAD_BYTES: usize = 7;

#[derive(Default)]
pub struct Extras(Vec<u8>);

impl Extras {
    pub fn add(&mut self, extra: Extra) {
        match extra {
            Extra::Category(category) => self.append(CATEGORY, category, &[]),
            Extra::Color(color) => self.append(COLOR, color, &[]),
            Extra::RawName(text) => self.append(RAW_NAME, 0, text),
            Extra::Field(name, Value::Unsigned(it)) => {
                self.append(UNSIGNED, name, &it.to_le_bytes())
            }
            Extra::Field(name, Value::Signed(it)) => self.append(SIGNED, name, &it.to_le_bytes()),
            Extra::Field(name, Value::Real(it)) => self.append(REAL, name, &it.to_le_bytes()),
            Extra::Field(name, Value::Text(text)) => self.append(TEXT, name, text),
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Extra<'_>> {
        std::iter::from_fn(move || {
            let (&[tag, a, b, c, d, low, high], rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
            let number = u32::from_le_bytes([a, b, c, d]);
            let (body, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
            bytes = rest;
            let word = || body.try_into().ok();
            Some(match tag {
                CATEGORY => Extra::Category(number),
                COLOR => Extra::Color(number),
                RAW_NAME => Extra::RawName(body),
                UNSIGNED => Extra::Field(number, Value::Unsigned(u64::from_le_bytes(word()?))),
                SIGNED => Extra::Field(number, Value::Signed(i64::from_le_bytes(word()?))),
                REAL => Extra::Field(number, Value::Real(f64::from_le_bytes(word()?))),
                TEXT => Extra::Field(number, Value::Text(body)),
                _ => return None,
            })
        })
    }

    fn append(&mut self, tag: u8, number: u32, body: &[u8]) {
        if self.0.len() + HEAD_BYTES + body.len() > MAX_EXTRAS_BYTES {
            return anomaly::UNDECODED_PAYLOAD.count();
        }
        self.0.push(tag);
        self.0.extend(number.to_le_bytes());
        self.0.extend((body.len() as u16).to_le_bytes());
        self.0.extend_from_slice(body);
    }
}
