//! Finds an instruction's line in `co_linetable`.
//!
//! `PyCode_Addr2Line` would do it, but may consult caches that the holder of the GIL is changing.

#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    /// 0 if the instruction has none.
    pub number: u32,
    /// How much of the table decides it.
    pub bytes_read: usize,
}

impl Line {
    fn new(number: Option<i64>, bytes_read: usize) -> Self {
        let number = number.and_then(|number| number.try_into().ok());
        let number = number.unwrap_or(0);
        Self { number, bytes_read }
    }
}

/// 3.10: pairs of a length in bytes and a change of line. A frame begins at instruction -1.
pub fn find_in_pairs(table: &[u8], first_line: i32, instruction: i32) -> Line {
    const NO_LINE: i8 = -128;
    let (mut line, mut end) = (i64::from(first_line), 0);
    if instruction < 0 {
        return Line::new(Some(line), 0);
    }
    for (index, &[length, change]) in table.as_chunks().0.iter().enumerate() {
        let change = Some(change as i8).filter(|&change| change != NO_LINE);
        line += i64::from(change.unwrap_or(0));
        end += i64::from(length);
        if i64::from(instruction) * 2 < end {
            return Line::new(change.map(|_| line), 2 * (index + 1));
        }
    }
    Line::new(None, table.len())
}

/// From 3.11: entries that each begin with the only byte of theirs that has its top bit set.
pub fn find_in_locations(table: &[u8], first_line: i32, instruction: i32) -> Line {
    let (mut line, mut end, mut bytes_read) = (i64::from(first_line), 0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let Some((head, rest)) = entry.split_first() else {
            break;
        };
        let change = match (head >> 3) & 15 {
            form @ 10..=12 => Some(i64::from(form - 10)),
            13 | 14 => Some(signed_varint(rest)),
            15 => None,
            _ => Some(0),
        };
        line += change.unwrap_or(0);
        end += i64::from(head & 7) + 1;
        bytes_read += entry.len();
        if i64::from(instruction) < end {
            return Line::new(change.map(|_| line), bytes_read);
        }
    }
    Line::new(None, table.len())
}

/// Six bits a byte, lowest first; the lowest of all is the sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut value = 0;
    for (shift, byte) in (0..36).step_by(6).zip(bytes) {
        value |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 0 {
        value >> 1
    } else {
        -(value >> 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        // `code.replace` accepts any bytes, and call sites are told apart by the part read.
        #[test]
        fn the_part_read_of_any_table_decides_the_line(
            table: Vec<u8>, first_line: i32, instruction in -1..200,
        ) {
            for find in [find_in_pairs, find_in_locations] {
                let line = find(&table, first_line, instruction);
                prop_assert_eq!(find(&table[..line.bytes_read], first_line, instruction), line);
            }
        }
    }
}
