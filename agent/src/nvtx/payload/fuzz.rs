//! Random schemas, nested in each other, over random bytes. `PROPTEST_CASES` makes a longer search.

use std::ptr;

use nvtx_sys::payload::{SchemaAttributes, SchemaEntry, entry_type, schema_field};
use proptest::prelude::*;
use proptest::sample::select;

use super::{decode, register, schema};
use crate::tables::domains::DomainId;
use crate::tables::names::MAX_NAME_BYTES;
use crate::timeline::{Extra, Extras, Value};

/// Stands for the schema that was registered before this one.
const NESTED: u64 = u64::MAX;

/// Flags, type, detail and offset.
type Entry = (u64, u64, u64, u64);

fn size() -> impl Strategy<Value = u64> {
    prop_oneof![
        8 => Just(0),
        8 => 0..12u64,
        1 => select(&[1 << 20, 1 << 32, 1 << 63, u64::MAX - 7, u64::MAX]),
    ]
}

fn entry() -> impl Strategy<Value = Entry> {
    let flags =
        prop_oneof![4 => Just(0), 3 => (0..4u64).prop_map(|array| array << 4), 1 => 0..2048u64];
    let entry_type = prop_oneof![
        8 => 1..28u64,
        3 => select(&[entry_type::CSTRING, entry_type::NVTX_REGISTERED_STRING_HANDLE, NESTED]),
        1 => 0..90u64,
    ];
    (flags, entry_type, size(), size())
}

fn layouts() -> impl Strategy<Value = Vec<(Vec<Entry>, u64, u64)>> {
    let entries = prop_oneof![9 => prop::collection::vec(entry(), 0..8), 1 => prop::collection::vec(entry(), 60..70)];
    prop::collection::vec((entries, size(), size()), 1..4)
}

fn register(entries: &[Entry], size: u64, pack: u64, nested: u64) -> u64 {
    let entry = |&(flags, entry_type, detail, offset): &_| SchemaEntry {
        flags,
        entry_type: if entry_type == NESTED {
            nested
        } else {
            entry_type
        },
        name: c"field".as_ptr(),
        description: ptr::null(),
        detail,
        offset,
        semantics: ptr::null(),
        reserved: ptr::null(),
    };
    let entries: Vec<_> = entries.iter().map(entry).collect();
    let attributes = SchemaAttributes {
        field_mask: schema_field::ENTRIES | schema_field::STATIC_SIZE | schema_field::ALIGNMENT,
        name: ptr::null(),
        schema_type: 1 + size % 2,
        flags: 0,
        entries: entries.as_ptr(),
        entry_count: entries.len(),
        static_size: size as usize,
        pack_align: pack as usize,
        schema_id: 0,
    };
    register::register_schema(DomainId::DEFAULT.handle(), Some(&attributes))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        max_shrink_iters: 200,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_schema_over_any_bytes_gives_bounded_fields(
        layouts in layouts(),
        payloads in prop::collection::vec(prop::collection::vec(prop_oneof![0..3u8, any::<u8>()], 0..200), 20),
    ) {
        crate::tables::reserve().and(schema::TABLE.reserve()).unwrap();
        let mut id = entry_type::INT;
        for (entries, size, pack) in layouts {
            id = register(&entries, size, pack, id);
            // It is 0 after a panic.
            prop_assert_ne!(id, 0);
        }
        for bytes in payloads {
            let (mut extras, mut fields) = (Extras::default(), 0);
            let mut each = |field: &schema::Field, value: Value| {
                assert!(!matches!(value, Value::Text(text) if text.len() > MAX_NAME_BYTES));
                extras.add(Extra::Field(field.name, value));
                fields += 1;
            };
            let string_at = |address: usize, _| bytes.get(address..).map(Into::into);
            schema::with_layout(DomainId::DEFAULT, id, |layout| {
                decode::fields(layout, &bytes, string_at, &mut each)
            });
            prop_assert!(fields <= 2 * schema::MAX_FIELDS);
            prop_assert_eq!(Extras::parse(extras.bytes()).next().is_some(), fields > 0);
        }
    }
}
