//! Reads and writes the messages that a server sends.
//!
//! Of an error's fields only severity, code and message are kept, and of a column's only name,
//! type and format. To pass a message on unchanged, forward its frame.

use bytes::{BufMut, Bytes, BytesMut};

use super::Format;
use super::reader::Reader;
use crate::wire::WireError;

/// A message from a server, borrowed from its frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend<'a> {
    /// The client is let in.
    AuthenticationOk,
    /// The name and value of a setting.
    ParameterStatus(&'a str, &'a str),
    /// What a client needs in order to cancel.
    BackendKeyData {
        /// The session's server process.
        process_id: u32,
        /// Four bytes in protocol 3.0.
        secret: &'a [u8],
    },
    /// Ends the answer to a `Startup`, `Query` or `Sync`.
    ReadyForQuery(TransactionStatus),
    /// Answers `Parse`.
    ParseComplete,
    /// Answers `Bind`.
    BindComplete,
    /// Answers `Close`.
    CloseComplete,
    /// The OIDs of a statement's parameters.
    ParameterDescription(Vec<u32>),
    /// The columns of a result.
    RowDescription(Vec<Column<'a>>),
    /// Describes a statement that returns no rows.
    NoData,
    /// One row; `None` is NULL.
    DataRow(Vec<Option<&'a [u8]>>),
    /// A statement ended, with a tag such as `UPDATE 1`.
    CommandComplete(&'a str),
    /// The statement was empty.
    EmptyQuery,
    /// A statement or the session failed.
    Error(Report<'a>),
    /// A warning or remark.
    Notice(Report<'a>),
    /// Somebody notified a channel that this session listens on.
    Notification {
        /// The notifying session's server process.
        process_id: u32,
        /// The channel.
        channel: &'a str,
        /// The payload.
        payload: &'a str,
    },
    /// Any other message, by its tag and body.
    Other(u8, &'a [u8]),
}

/// Where a session stands between statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TransactionStatus {
    /// Outside a transaction.
    Idle = b'I',
    /// In a transaction.
    Open = b'T',
    /// In a transaction that can only be rolled back.
    Failed = b'E',
}

/// One column of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type's OID.
    pub type_oid: u32,
    /// How its values are written.
    pub format: Format,
}

/// An error or a notice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report<'a> {
    /// Such as `ERROR`, or `FATAL` when the session ends.
    pub severity: &'a str,
    /// The SQLSTATE.
    pub code: &'a str,
    /// The sentence for people.
    pub message: &'a str,
}

impl<'a> Report<'a> {
    /// What a session is told on `pg_terminate_backend` or a fast shutdown.
    pub const TERMINATED: Report<'static> = Report {
        severity: "FATAL",
        code: "57P01",
        message: "terminating connection due to administrator command",
    };

    /// An error that fails a statement and leaves the session open.
    pub const fn error(code: &'a str, message: &'a str) -> Self {
        Self { severity: "ERROR", code, message }
    }

    fn read(fields: &mut Reader<'a>) -> Result<Self, WireError> {
        let mut report = Self::default();
        loop {
            match fields.u8()? {
                0 => return Ok(report),
                // `V` comes after `S`, and is the one that is never translated.
                b'S' | b'V' => report.severity = fields.text()?,
                b'C' => report.code = fields.text()?,
                b'M' => report.message = fields.text()?,
                _ => _ = fields.text()?,
            }
        }
    }

    fn write(&self, out: &mut BytesMut) {
        for (field, text) in
            [(b'S', self.severity), (b'V', self.severity), (b'C', self.code), (b'M', self.message)]
        {
            out.put_u8(field);
            put_text(out, text);
        }
        out.put_u8(0);
    }
}

impl TransactionStatus {
    fn read(fields: &mut Reader<'_>) -> Result<Self, WireError> {
        match fields.u8()? {
            b'I' => Ok(Self::Idle),
            b'T' => Ok(Self::Open),
            b'E' => Ok(Self::Failed),
            _ => Err(WireError::Malformed("unknown transaction status")),
        }
    }
}

impl<'a> Column<'a> {
    fn read(fields: &mut Reader<'a>) -> Result<Self, WireError> {
        let name = fields.text()?;
        let (_table, _attribute) = (fields.u32()?, fields.u16()?);
        let type_oid = fields.u32()?;
        let (_size, _modifier) = (fields.u16()?, fields.u32()?);
        Ok(Self { name, type_oid, format: Format::read(fields)? })
    }

    fn write(&self, out: &mut BytesMut) {
        let (no_table, no_attribute, any_size, no_modifier) = (0, 0, -1, -1);
        put_text(out, self.name);
        out.put_u32(no_table);
        out.put_u16(no_attribute);
        out.put_u32(self.type_oid);
        out.put_i16(any_size);
        out.put_i32(no_modifier);
        out.put_u16(self.format as u16);
    }
}

impl<'a> Backend<'a> {
    pub(super) fn read(tag: u8, body: &'a [u8]) -> Result<Self, WireError> {
        let fields = &mut Reader(body);
        Ok(match tag {
            b'R' if body == [0; 4] => Self::AuthenticationOk,
            b'S' => Self::ParameterStatus(fields.text()?, fields.text()?),
            b'K' => Self::BackendKeyData { process_id: fields.u32()?, secret: fields.0 },
            b'Z' => Self::ReadyForQuery(TransactionStatus::read(fields)?),
            b'1' => Self::ParseComplete,
            b'2' => Self::BindComplete,
            b'3' => Self::CloseComplete,
            b't' => Self::ParameterDescription(fields.list(Reader::u32)?),
            b'T' => Self::RowDescription(fields.list(Column::read)?),
            b'n' => Self::NoData,
            b'D' => Self::DataRow(fields.list(Reader::value)?),
            b'C' => Self::CommandComplete(fields.text()?),
            b'I' => Self::EmptyQuery,
            b'E' => Self::Error(Report::read(fields)?),
            b'N' => Self::Notice(Report::read(fields)?),
            b'A' => Self::Notification {
                process_id: fields.u32()?,
                channel: fields.text()?,
                payload: fields.text()?,
            },
            other => Self::Other(other, body),
        })
    }

    /// The message as one frame.
    pub fn to_bytes(&self) -> Bytes {
        let mut out = BytesMut::new();
        self.encode(&mut out);
        out.freeze()
    }

    /// Appends the message to `out` as one frame. Text is cut at its first zero byte, if any.
    pub fn encode(&self, out: &mut BytesMut) {
        out.put_u8(self.tag());
        let start = out.len();
        out.put_u32(0);
        self.write_body(out);
        let length = (out.len() - start) as u32;
        out[start..][..size_of::<u32>()].copy_from_slice(&length.to_be_bytes());
    }

    fn tag(&self) -> u8 {
        match self {
            Self::AuthenticationOk => b'R',
            Self::ParameterStatus(..) => b'S',
            Self::BackendKeyData { .. } => b'K',
            Self::ReadyForQuery(_) => b'Z',
            Self::ParseComplete => b'1',
            Self::BindComplete => b'2',
            Self::CloseComplete => b'3',
            Self::ParameterDescription(_) => b't',
            Self::RowDescription(_) => b'T',
            Self::NoData => b'n',
            Self::DataRow(_) => b'D',
            Self::CommandComplete(_) => b'C',
            Self::EmptyQuery => b'I',
            Self::Error(_) => b'E',
            Self::Notice(_) => b'N',
            Self::Notification { .. } => b'A',
            Self::Other(tag, _) => *tag,
        }
    }

    fn write_body(&self, out: &mut BytesMut) {
        match self {
            Self::AuthenticationOk => out.put_u32(0),
            Self::ParameterStatus(name, value) => {
                put_text(out, name);
                put_text(out, value);
            }
            Self::BackendKeyData { process_id, secret } => {
                out.put_u32(*process_id);
                out.put_slice(secret);
            }
            Self::ReadyForQuery(status) => out.put_u8(*status as u8),
            Self::ParameterDescription(types) => put_list(out, types, |oid, out| out.put_u32(*oid)),
            Self::RowDescription(columns) => put_list(out, columns, Column::write),
            Self::DataRow(values) => put_list(out, values, put_value),
            Self::CommandComplete(tag) => put_text(out, tag),
            Self::Error(report) | Self::Notice(report) => report.write(out),
            Self::Notification { process_id, channel, payload } => {
                out.put_u32(*process_id);
                put_text(out, channel);
                put_text(out, payload);
            }
            Self::Other(_, body) => out.put_slice(body),
            Self::ParseComplete
            | Self::BindComplete
            | Self::CloseComplete
            | Self::NoData
            | Self::EmptyQuery => {}
        }
    }
}

fn put_text(out: &mut BytesMut, text: &str) {
    let text = text.split_once('\0').map_or(text, |(before, _)| before);
    out.put_slice(text.as_bytes());
    out.put_u8(0);
}

fn put_value(value: &Option<&[u8]>, out: &mut BytesMut) {
    out.put_i32(value.map_or(-1, |bytes| bytes.len() as i32));
    out.put_slice(value.unwrap_or_default());
}

fn put_list<T>(out: &mut BytesMut, items: &[T], put_item: impl Fn(&T, &mut BytesMut)) {
    out.put_u16(items.len() as u16);
    for item in items {
        put_item(item, out);
    }
}
