//! Arrays in Postgres's binary format.

use super::reader::Reader;

/// The elements of `value`, if it is a whole array of one dimension or none. `None` among them is NULL.
pub fn array_elements(value: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let mut reader = Reader(value);
    let (dimensions, has_nulls, _kind) =
        (reader.u32().ok()?, reader.u32().ok()?, reader.u32().ok()?);
    let length = match (dimensions, has_nulls) {
        (0, 0 | 1) => 0,
        (1, 0 | 1) => {
            let (length, _lower_bound) = (reader.u32().ok()?, reader.u32().ok()?);
            length
        }
        _ => return None,
    };
    let elements = (0..length).map(|_| reader.value().ok()).collect::<Option<_>>()?;
    reader.0.is_empty().then_some(elements)
}
