//! The rule that groups ever-changing range names, such as `step 81234` under `step #`.
//! The agent applies it to bound its tables, and reports apply it to bound their rows.

/// Names with one pattern stay apart until there are more than this many.
pub const MAX_NAMES_PER_PATTERN: u32 = 256;

/// A word of hexadecimal digits this long is an address or an id, and not prose.
const MIN_HEX_ID_LENGTH: usize = 4;

/// Writes `name` to `pattern` with each number as `#`. Returns whether there was a number.
pub fn write_pattern(name: &[u8], pattern: &mut Vec<u8>) -> bool {
    pattern.clear();
    for word in name.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
        if is_hex_id(word) {
            pattern.push(b'#');
            continue;
        }
        for run in word.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            if run.first().is_some_and(u8::is_ascii_digit) {
                pattern.push(b'#');
            } else {
                pattern.extend_from_slice(run);
            }
        }
    }
    pattern != name
}

fn is_hex_id(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    digits.len() >= MIN_HEX_ID_LENGTH
        && digits.iter().all(u8::is_ascii_hexdigit)
        && word.iter().any(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_hex_ids_become_placeholders() {
        let mut pattern = Vec::new();
        for (name, expected) in [
            ("step 81234", "step #"),
            (
                "aten::mm, seq = 12, op_id = 907",
                "aten::mm, seq = #, op_id = #",
            ),
            ("layer7.fc1", "layer#.fc#"),
            ("request 9f86d081-0x7fa2bc", "request #-#"),
            ("décodé faded", "décodé faded"),
        ] {
            assert_eq!(
                write_pattern(name.as_bytes(), &mut pattern),
                name != expected
            );
            assert_eq!(pattern, expected.as_bytes());
        }
    }
}
