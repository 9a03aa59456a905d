//! Writes the few client messages that the harness sends on its own account.

use bytes::{BufMut, Bytes, BytesMut};

use super::{Bind, Format};

/// Opens a session of protocol 3.0.
pub fn startup(settings: &[(&str, &str)]) -> Bytes {
    with_settings(&[0, 0, 0, 0, 0, 3, 0, 0, 0], settings)
}

/// Runs `sql` by the simple protocol.
pub fn query(sql: &str) -> Bytes {
    message(b'Q', format!("{sql}\0"))
}

/// Prepares `sql`, which has no parameters.
pub fn parse(statement: &str, sql: &str) -> Bytes {
    parse_typed(statement, sql, &[])
}

/// Prepares `sql`, with the OIDs of its parameters.
pub fn parse_typed(statement: &str, sql: &str, types: &[u32]) -> Bytes {
    let mut body = format!("{statement}\0{sql}\0").into_bytes();
    body.put_u16(types.len() as u16);
    types.iter().for_each(|&oid| body.put_u32(oid));
    message(b'P', body)
}

/// Makes a portal.
pub fn bind_with(bind: &Bind<'_>) -> Bytes {
    let put_formats = |body: &mut Vec<u8>, formats: &[Format]| {
        body.put_u16(formats.len() as u16);
        formats.iter().for_each(|&format| body.put_u16(format as u16));
    };
    let mut body = format!("{}\0{}\0", bind.portal, bind.statement).into_bytes();
    put_formats(&mut body, &bind.parameter_formats);
    body.put_u16(bind.parameters.len() as u16);
    for value in &bind.parameters {
        body.put_i32(value.map_or(-1, |bytes| bytes.len() as i32));
        body.put_slice(value.unwrap_or_default());
    }
    put_formats(&mut body, &bind.result_formats);
    message(b'B', body)
}

/// Makes a portal of a statement with no parameters, whose rows will be text.
pub fn bind(portal: &str, statement: &str) -> Bytes {
    message(b'B', format!("{portal}\0{statement}\0\0\0\0\0\0\0"))
}

/// Asks for a portal's columns.
pub fn describe_portal(portal: &str) -> Bytes {
    message(b'D', format!("P{portal}\0"))
}

/// Runs a portal to its end.
pub fn execute(portal: &str) -> Bytes {
    message(b'E', format!("{portal}\0\0\0\0\0"))
}

/// Forgets a statement, if there is one of that name.
pub fn close_statement(statement: &str) -> Bytes {
    message(b'C', format!("S{statement}\0"))
}

/// Forgets a portal, if there is one of that name.
pub fn close_portal(portal: &str) -> Bytes {
    message(b'C', format!("P{portal}\0"))
}

/// Asks for the answers so far.
pub fn flush() -> Bytes {
    message(b'H', String::new())
}

/// Ends an exchange, and commits unless a transaction block is open.
pub fn sync() -> Bytes {
    message(b'S', String::new())
}

/// A whole `Startup` frame with more settings, which override any that it has.
pub fn with_settings(startup: &[u8], settings: &[(&str, &str)]) -> Bytes {
    let mut out = BytesMut::from(startup.strip_suffix(b"\0").unwrap_or(startup));
    for (name, value) in settings {
        out.put_slice(format!("{name}\0{value}\0").as_bytes());
    }
    out.put_u8(0);
    let length = out.len() as u32;
    out[..size_of::<u32>()].copy_from_slice(&length.to_be_bytes());
    out.freeze()
}

fn message(tag: u8, body: impl AsRef<[u8]>) -> Bytes {
    let body = body.as_ref();
    let length = (size_of::<u32>() + body.len()) as u32;
    [&[tag][..], &length.to_be_bytes(), body].concat().into()
}
