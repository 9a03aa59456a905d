//! A cursor over the fields of one message. Reading past the end is an error, never a panic.

use crate::wire::WireError;

const ENDS_EARLY: WireError = WireError::Malformed("a message ends in the middle of a field");

pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let (array, rest) = self.0.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.0 = rest;
        Ok(*array)
    }

    fn bytes(&mut self, length: usize) -> Result<&'a [u8], WireError> {
        self.0.split_off(..length).ok_or(ENDS_EARLY)
    }

    pub(super) fn u8(&mut self) -> Result<u8, WireError> {
        self.array().map(u8::from_be_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<u16, WireError> {
        self.array().map(u16::from_be_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32, WireError> {
        self.array().map(u32::from_be_bytes)
    }

    /// Text that ends with a zero byte.
    pub(super) fn text(&mut self) -> Result<&'a str, WireError> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).map_err(|_| ENDS_EARLY)?;
        self.bytes(text.count_bytes() + 1)?;
        text.to_str().map_err(|_| WireError::Malformed("text is not UTF-8"))
    }

    /// Bytes after their length, or NULL.
    pub(super) fn value(&mut self) -> Result<Option<&'a [u8]>, WireError> {
        match self.u32()? {
            u32::MAX => Ok(None),
            length => self.bytes(length as usize).map(Some),
        }
    }

    /// Items after their count.
    pub(super) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, WireError>,
    ) -> Result<Vec<T>, WireError> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }
}
