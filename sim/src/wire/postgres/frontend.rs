//! Reads the messages that a client sends.

use super::reader::Reader;
use crate::wire::WireError;

const CANCEL_CODE: u32 = 80_877_102;
const SSL_CODE: u32 = 80_877_103;
const GSS_ENC_CODE: u32 = 80_877_104;

/// A message from a client, borrowed from its frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frontend<'a> {
    /// Asks for TLS.
    SslRequest,
    /// Asks for GSSAPI encryption.
    GssEncRequest,
    /// Asks to cancel what another connection is running, given that one's process id.
    Cancel(u32),
    /// Opens a session, with settings such as `user` and `database`.
    Startup(Vec<(&'a str, &'a str)>),
    /// Runs SQL by the simple protocol. A `ReadyForQuery` ends the answer.
    Query(&'a str),
    /// Prepares a statement.
    Parse {
        /// Empty for the unnamed statement.
        name: &'a str,
        /// The statement's text.
        sql: &'a str,
        /// The OIDs of the leading parameters; 0 leaves one to the server.
        parameter_types: Vec<u32>,
    },
    /// Gives a prepared statement its parameters.
    Bind(Bind<'a>),
    /// Asks for the types of a statement or portal.
    Describe(Target<'a>),
    /// Runs a portal.
    Execute {
        /// Empty for the unnamed portal.
        portal: &'a str,
        /// 0 for all of them.
        max_rows: u32,
    },
    /// Forgets a statement or portal.
    Close(Target<'a>),
    /// Ends an extended-protocol exchange. A `ReadyForQuery` ends the answer.
    Sync,
    /// Asks for the answers so far.
    Flush,
    /// Ends the session.
    Terminate,
    /// Any other message, by its tag.
    Other(u8),
}

/// The content of a `Bind` message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bind<'a> {
    /// The portal to make.
    pub portal: &'a str,
    /// The prepared statement to make it from.
    pub statement: &'a str,
    /// To be read with [`Format::of`].
    pub parameter_formats: Vec<Format>,
    /// `None` is NULL.
    pub parameters: Vec<Option<&'a [u8]>>,
    /// To be read with [`Format::of`].
    pub result_formats: Vec<Format>,
}

/// What a `Describe` or `Close` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// A prepared statement.
    Statement(&'a str),
    /// A portal.
    Portal(&'a str),
}

/// How a value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As in SQL.
    Text = 0,
    /// In the type's own binary form.
    Binary = 1,
}

impl Format {
    /// The format of the value at `index`: an empty list means text, and a list of one covers all.
    pub fn of(formats: &[Self], index: usize) -> Self {
        match formats {
            [all] => *all,
            each => each.get(index).copied().unwrap_or(Self::Text),
        }
    }

    pub(super) fn read(fields: &mut Reader<'_>) -> Result<Self, WireError> {
        match fields.u16()? {
            0 => Ok(Self::Text),
            1 => Ok(Self::Binary),
            _ => Err(WireError::Malformed("a format is neither text nor binary")),
        }
    }
}

impl<'a> Frontend<'a> {
    pub(super) fn read_opening(body: &'a [u8]) -> Result<Self, WireError> {
        let fields = &mut Reader(body);
        match fields.u32()? {
            CANCEL_CODE => fields.u32().map(Self::Cancel),
            SSL_CODE => Ok(Self::SslRequest),
            GSS_ENC_CODE => Ok(Self::GssEncRequest),
            version if version >> 16 == 3 => read_settings(fields).map(Self::Startup),
            _ => Err(WireError::Malformed("the protocol version is not 3")),
        }
    }

    pub(super) fn read(tag: u8, body: &'a [u8]) -> Result<Self, WireError> {
        let fields = &mut Reader(body);
        Ok(match tag {
            b'Q' => Self::Query(fields.text()?),
            b'P' => Self::Parse {
                name: fields.text()?,
                sql: fields.text()?,
                parameter_types: fields.list(Reader::u32)?,
            },
            b'B' => Self::Bind(Bind {
                portal: fields.text()?,
                statement: fields.text()?,
                parameter_formats: fields.list(Format::read)?,
                parameters: fields.list(Reader::value)?,
                result_formats: fields.list(Format::read)?,
            }),
            b'D' => Self::Describe(read_target(fields)?),
            b'E' => Self::Execute { portal: fields.text()?, max_rows: fields.u32()? },
            b'C' => Self::Close(read_target(fields)?),
            b'S' => Self::Sync,
            b'H' => Self::Flush,
            b'X' => Self::Terminate,
            other => Self::Other(other),
        })
    }
}

fn read_settings<'a>(fields: &mut Reader<'a>) -> Result<Vec<(&'a str, &'a str)>, WireError> {
    let mut settings = Vec::new();
    loop {
        match fields.text()? {
            "" => return Ok(settings),
            name => settings.push((name, fields.text()?)),
        }
    }
}

fn read_target<'a>(fields: &mut Reader<'a>) -> Result<Target<'a>, WireError> {
    match fields.u8()? {
        b'S' => fields.text().map(Target::Statement),
        b'P' => fields.text().map(Target::Portal),
        _ => Err(WireError::Malformed("a target is neither a statement nor a portal")),
    }
}
