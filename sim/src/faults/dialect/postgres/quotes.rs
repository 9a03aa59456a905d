//! What the transcript shows of Postgres's messages.

use bytes::{Bytes, BytesMut};

use super::requests::Message;
use crate::faults::quote::{Quote, Quoted};
use crate::wire::postgres::{Backend, BackendFrame, Frontend, FrontendFrame, array_elements};

/// The statements that `messages` run, and their parameters.
pub fn request(messages: &[Message]) -> Quote {
    let mut quote = Quote::default();
    for message in messages {
        let (Message::Query(raw, _) | Message::Bind(raw, _)) = message else { continue };
        let frame = FrontendFrame::tagged(raw.clone());
        match (frame.message(), message) {
            (Ok(Frontend::Query(sql)), _) => quote.sources.push(raw.slice_ref(sql.as_bytes())),
            (Ok(Frontend::Bind(bind)), Message::Bind(_, statement)) => {
                quote.sources.push(statement.sql.clone());
                if !bind.parameters.is_empty() {
                    quote.values.push(values(&bind.parameters, raw));
                }
            }
            _ => {}
        }
    }
    quote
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
    let untyped =
        |value: Option<&[u8]>| value.map_or(Quoted::Null, |it| Quoted::Untyped(raw.slice_ref(it)));
    let quoted = |&value: &Option<&[u8]>| match value.and_then(array_elements) {
        Some(elements) => Quoted::List(elements.into_iter().map(untyped).collect()),
        None => untyped(value),
    };
    Quoted::List(values.iter().map(quoted).collect())
}
