//! What the transcript shows of Postgres's messages.

use bytes::{Bytes, BytesMut};

use crate::faults::quote::{Quote, Quoted};
use crate::wire::postgres::{Backend, BackendFrame, Bind};

/// Adds a statement that `bind`, which was read from `raw`, runs.
pub fn add_bind(quote: &mut Quote, sql: &Bytes, bind: &Bind<'_>, raw: &Bytes) {
    quote.sources.push(sql.clone());
    if !bind.parameters.is_empty() {
        quote.values.push(values(&bind.parameters, raw));
    }
}

/// A row, a command's tag or an error.
pub fn reply(raw: &Bytes) -> Option<Quoted> {
    raw.first().filter(|tag| b"DCE".contains(tag))?;
    let frame = BackendFrame::split(&mut BytesMut::from(&raw[..])).ok()??;
    match frame.message().ok()? {
        Backend::DataRow(row) => Some(values(&row, frame.raw())),
        Backend::CommandComplete(tag) => Some(Quoted::Message(tag.to_owned())),
        Backend::Error(it) => {
            Some(Quoted::Message(format!("{} {}: {}", it.severity, it.code, it.message)))
        }
        _ => None,
    }
}

fn values(values: &[Option<&[u8]>], raw: &Bytes) -> Quoted {
    let quoted = |value: &Option<&[u8]>| value.map(|it| Quoted::Untyped(raw.slice_ref(it)));
    Quoted::List(values.iter().map(|value| quoted(value).unwrap_or(Quoted::Null)).collect())
}
