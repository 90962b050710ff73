//! The kernel's list of what is mapped in this process.

use std::fs;
use std::ops::Range;

pub struct Mapping {
    pub addresses: Range<u64>,
    pub readable: bool,
    pub executable: bool,
    pub file_offset: u64,
    /// 0 where no file is mapped.
    pub inode: u64,
    pub path: String,
}

impl Mapping {
    /// Where the byte at this offset of the file is, if this mapping shows it.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let distance = file_offset.checked_sub(self.file_offset)?;
        let address = self.addresses.start.checked_add(distance)?;
        (self.readable && self.addresses.contains(&address)).then_some(address)
    }
}

/// In order of address.
pub fn read() -> Option<Vec<Mapping>> {
    // The process's own list is empty once its main thread has ended.
    let text = fs::read("/proc/thread-self/maps").or_else(|_| fs::read("/proc/self/maps"));
    let text = text.ok()?;
    let text = String::from_utf8_lossy(&text);
    Some(text.lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let permissions = fields.next()?;
    let file_offset = hex(fields.next()?)?;
    let inode = fields.nth(1)?.parse().ok()?;
    let path = fields.next().unwrap_or_default().trim_start();
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        readable: permissions.contains('r'),
        executable: permissions.contains('x'),
        file_offset,
        inode,
        path: path.strip_suffix(" (deleted)").unwrap_or(path).to_owned(),
    })
}
