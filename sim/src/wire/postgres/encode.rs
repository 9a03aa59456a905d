//! Writes the few client messages that the fault layer sends on its own account.

use bytes::{BufMut, Bytes, BytesMut};

/// Prepares `sql`, which has no parameters.
pub fn parse(statement: &str, sql: &str) -> Bytes {
    message(b'P', format!("{statement}\0{sql}\0\0\0"))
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

fn message(tag: u8, body: String) -> Bytes {
    let length = (size_of::<u32>() + body.len()) as u32;
    [&[tag][..], &length.to_be_bytes(), body.as_bytes()].concat().into()
}
