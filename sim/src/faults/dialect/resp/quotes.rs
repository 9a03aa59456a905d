//! What the transcript shows of Valkey's commands and replies.

use bytes::{Bytes, BytesMut};

use crate::faults::quote::{Quote, Quoted};
use crate::wire::resp::{Splitter, Value};

/// `name` is in lower case. `script` is the text of the script that it runs.
pub fn command(name: &str, words: &[Bytes], script: Option<Bytes>) -> Quote {
    let mut values = Vec::from_iter(words.iter().cloned().map(Quoted::Text));
    match (name, &mut values[..]) {
        ("eval" | "eval_ro", [_, text, ..]) => *text = Quoted::Message("<script>".to_owned()),
        // These take a password in a place of their own.
        ("acl" | "migrate" | "sentinel", _) => {
            values.splice(1.., [Quoted::Message("***".to_owned())]);
        }
        _ => {}
    }
    Quote { sources: Vec::from_iter(script), values }
}

pub fn reply(raw: &Bytes) -> Option<Quoted> {
    let frame = Splitter::replies().split(&mut BytesMut::from(&raw[..])).ok()??;
    frame.value().ok().map(quoted)
}

fn quoted(value: Value) -> Quoted {
    match value {
        Value::Null => Quoted::Message("nil".to_owned()),
        Value::Integer(number) => Quoted::Message(number.to_string()),
        Value::Boolean(truth) => Quoted::Message(truth.to_string()),
        Value::Simple(text) | Value::Error(text) => {
            Quoted::Message(String::from_utf8_lossy(&text).into_owned())
        }
        Value::Bulk(text)
        | Value::Double(text)
        | Value::BigNumber(text)
        | Value::Verbatim(text) => Quoted::Text(text),
        Value::Array(items) | Value::Set(items) | Value::Push(items) => {
            Quoted::List(items.into_iter().map(quoted).collect())
        }
        Value::Map(pairs) => {
            Quoted::List(pairs.into_iter().flat_map(<[Value; 2]>::from).map(quoted).collect())
        }
    }
}
