//! The few SQL types that the known statements take and give, and their wire formats.

use bytes::Bytes;

use super::SqlError;
use crate::wire::postgres::{Bind, Format, array_elements};

/// A type, numbered by its OID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Bool = 16,
    Bytea = 17,
    Int8 = 20,
    Int2 = 21,
    Int4 = 23,
    Text = 25,
    ByteaArray = 1001,
    Int2Array = 1005,
    TextArray = 1009,
    Void = 2278,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Datum {
    Null,
    Bool(bool),
    Bytea(Bytes),
    Int8(i64),
    Int2(i16),
    Int4(i32),
    /// Always UTF-8, with no zero byte.
    Text(Bytes),
    Array(Vec<Datum>),
    Void,
}

impl Datum {
    /// `None` is NULL.
    pub(super) fn encode(&self, format: Format) -> Option<Bytes> {
        Some(match (self, format) {
            (Self::Null, _) => return None,
            (Self::Void, _) => Bytes::new(),
            (Self::Text(bytes), _) | (Self::Bytea(bytes), Format::Binary) => bytes.clone(),
            (Self::Bytea(bytes), Format::Text) => format!("\\x{}", hex::encode(bytes)).into(),
            (Self::Bool(truth), Format::Binary) => vec![u8::from(*truth)].into(),
            (Self::Bool(truth), Format::Text) => if *truth { "t" } else { "f" }.into(),
            (Self::Int2(number), Format::Binary) => number.to_be_bytes().to_vec().into(),
            (Self::Int2(number), Format::Text) => number.to_string().into(),
            (Self::Int4(number), Format::Binary) => number.to_be_bytes().to_vec().into(),
            (Self::Int4(number), Format::Text) => number.to_string().into(),
            (Self::Int8(_) | Self::Array(_), _) => unreachable!("no known column has this type"),
        })
    }
}

/// The parameters of `bind`, for a statement that takes `types`.
pub(super) fn parameters(bind: &Bind<'_>, types: &[Type]) -> Result<Vec<Datum>, SqlError> {
    let (given, wanted, name) = (bind.parameters.len(), types.len(), bind.statement);
    if given != wanted {
        let message = format!(
            "bind message supplies {given} parameters, \
             but prepared statement \"{name}\" requires {wanted}"
        );
        return Err(SqlError::new("08P01", message));
    }
    let decode_at = |(index, &kind)| match Format::of(&bind.parameter_formats, index) {
        Format::Text if kind != Type::Text => Err(SqlError::unsupported("text-format parameters")),
        _ => decode(kind, bind.parameters[index]),
    };
    types.iter().enumerate().map(decode_at).collect()
}

fn decode(kind: Type, bytes: Option<&[u8]>) -> Result<Datum, SqlError> {
    let bytes = bytes.ok_or_else(|| SqlError::unsupported("NULL parameters"))?;
    let datum = match kind {
        Type::Bytea => Some(Datum::Bytea(Bytes::copy_from_slice(bytes))),
        Type::Int2 => bytes.try_into().ok().map(i16::from_be_bytes).map(Datum::Int2),
        Type::Int8 => bytes.try_into().ok().map(i64::from_be_bytes).map(Datum::Int8),
        Type::Text => return text(bytes),
        Type::ByteaArray => array(Type::Bytea, bytes)?,
        Type::Int2Array => array(Type::Int2, bytes)?,
        Type::TextArray => array(Type::Text, bytes)?,
        Type::Bool | Type::Int4 | Type::Void => None,
    };
    datum.ok_or_else(|| SqlError::new("22P03", "incorrect binary data format in bind parameter"))
}

fn text(bytes: &[u8]) -> Result<Datum, SqlError> {
    let invalid = |&byte: &u8| {
        let message = format!("invalid byte sequence for encoding \"UTF8\": {byte:#04x}");
        Err(SqlError::new("22021", message))
    };
    match str::from_utf8(bytes) {
        Err(error) => invalid(&bytes[error.valid_up_to()]),
        Ok(_) if bytes.contains(&0) => invalid(&0),
        Ok(_) => Ok(Datum::Text(Bytes::copy_from_slice(bytes))),
    }
}

fn array(kind: Type, bytes: &[u8]) -> Result<Option<Datum>, SqlError> {
    let Some(elements) = array_elements(bytes) else { return Ok(None) };
    let elements = elements.into_iter().map(|element| decode(kind, element));
    Ok(Some(Datum::Array(elements.collect::<Result<_, _>>()?)))
}
