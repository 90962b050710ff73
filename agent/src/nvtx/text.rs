//! Reads the program's strings, never further than a name may be long.

use std::borrow::Cow;
use std::ffi::c_char;

use libc::wchar_t;

use crate::anomaly;
use crate::tables::names::MAX_NAME_BYTES;

/// The character type of NVTX's `A` or `W` functions.
pub trait Character: Sized {
    /// # Safety
    /// `text` is a terminated string that outlives `'a`.
    unsafe fn read_non_null<'a>(text: *const Self) -> Cow<'a, [u8]>;

    /// # Safety
    /// `text` is null, or a terminated string that outlives `'a`.
    #[inline]
    unsafe fn read<'a>(text: *const Self) -> Option<Cow<'a, [u8]>> {
        // SAFETY: as the caller promised.
        (!text.is_null()).then(|| unsafe { Self::read_non_null(text) })
    }
}

impl Character for c_char {
    #[inline]
    unsafe fn read_non_null<'a>(text: *const Self) -> Cow<'a, [u8]> {
        // SAFETY: strnlen stops at the terminator, and the bytes before it are readable.
        let bytes = unsafe {
            std::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_NAME_BYTES + 1))
        };
        Cow::Borrowed(within_limit(bytes))
    }
}

impl Character for wchar_t {
    unsafe fn read_non_null<'a>(text: *const Self) -> Cow<'a, [u8]> {
        let decoded: String = (0..=MAX_NAME_BYTES)
            // SAFETY: reading stops at the terminator.
            .map(|index| unsafe { text.cast::<u32>().add(index).read_unaligned() })
            .take_while(|&unit| unit != 0)
            .map(|unit| {
                char::from_u32(unit).unwrap_or_else(|| {
                    anomaly::INVALID_TEXT.count();
                    char::REPLACEMENT_CHARACTER
                })
            })
            .collect();
        Cow::Owned(within_limit(decoded.as_bytes()).to_vec())
    }
}

/// Cuts between characters.
#[inline]
pub fn within_limit(text: &[u8]) -> &[u8] {
    if text.len() <= MAX_NAME_BYTES {
        return text;
    }
    anomaly::CUT_MESSAGE.count();
    let starts_character = |&at: &usize| text.get(at).is_some_and(|byte| byte & 0xC0 != 0x80);
    let end = (MAX_NAME_BYTES - 3..=MAX_NAME_BYTES).rfind(starts_character);
    text.get(..end.unwrap_or(MAX_NAME_BYTES)).unwrap_or(text)
}
