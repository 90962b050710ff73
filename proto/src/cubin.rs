//! The number by which samples refer to a cubin.
//!
//! CUPTI's own CRC reads about 30 bytes of the file, so two builds of one kernel can share it.

/// `None` if the image is 4 GiB or more.
pub fn crc_of(image: &[u8]) -> Option<u64> {
    let bytes = u32::try_from(image.len()).ok()?;
    Some(u64::from(bytes) << 32 | u64::from(crc32fast::hash(image)))
}

pub fn size_of(crc: u64) -> u64 {
    crc >> 32
}
