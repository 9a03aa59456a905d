//! Valkey and Redis, in RESP2 and RESP3. Commands are told apart by their names.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use super::{Ask, Dialect, Keys, Meaning, Refusal, Role, Script, Told};
use crate::history::RequestId;
use crate::wire::WireError;
use crate::wire::resp::{Protocol, Splitter, Value};

const BAD_COMMAND: &[u8] = b"*1\r\n$7\r\nREFUSED\r\n";

pub struct Resp {
    commands: Splitter,
    replies: Splitter,
    /// For each open ask, the confirmations that it awaits: one for each channel that it names.
    confirmations: VecDeque<usize>,
    /// The key that the open `MULTI` is about, which its `EXEC` does not name.
    transaction: Option<Option<RequestId>>,
    /// How a message on the latest subscription begins, and in which protocol.
    envelope: (Vec<Value>, Protocol),
    is_listening: bool,
}

impl Default for Resp {
    fn default() -> Self {
        Self {
            commands: Splitter::commands(),
            replies: Splitter::replies(),
            confirmations: VecDeque::new(),
            transaction: None,
            envelope: Default::default(),
            is_listening: false,
        }
    }
}

fn role_of(command: &str) -> Role {
    match command {
        "quit" => Role::Goodbye,
        "subscribe" | "psubscribe" | "ssubscribe" => Role::Subscribe,
        "unsubscribe" | "punsubscribe" | "sunsubscribe" => Role::Unsubscribe,
        "publish" | "spublish" => Role::Announce,
        "hello" | "auth" | "client" | "select" | "ping" | "echo" | "info" | "command"
        | "config" | "cluster" | "script" | "function" | "reset" | "role" | "time" => {
            Role::Housekeeping
        }
        "get" | "mget" | "hget" | "hmget" | "hgetall" | "hexists" | "exists" | "ttl" | "pttl"
        | "type" | "watch" | "unwatch" | "multi" | "exec" | "discard" | "eval_ro"
        | "evalsha_ro" => Role::Read,
        _ => Role::Write,
    }
}

impl Resp {
    /// Reads what a subscriber is sent. In RESP2 only the connection's state tells it from a reply.
    fn pushed(&mut self, value: &Value) -> Option<Meaning> {
        let is_push = matches!(value, Value::Push(_));
        let awaited = self.confirmations.front_mut().filter(|awaited| **awaited > 0);
        if !is_push && !self.is_listening && awaited.is_none() {
            return None;
        }
        let items = value.as_items()?;
        let kind = items.first()?.as_bytes()?;
        match (&kind[..], items) {
            (b"message" | b"pmessage" | b"smessage", [.., payload]) => {
                Some(Meaning::Notification { payload: payload.as_bytes()?.clone() })
            }
            (kind, [_, channel, Value::Integer(count)]) if kind.ends_with(b"subscribe") => {
                let meaning = awaited.map_or(Meaning::Aside, |awaited| {
                    *awaited -= 1;
                    Meaning::Reply { is_error: false, is_last: *awaited == 0 }
                });
                self.is_listening = *count > 0;
                if let Some(envelope) = envelope(kind, channel) {
                    self.envelope =
                        (envelope, if is_push { Protocol::Resp3 } else { Protocol::Resp2 });
                }
                Some(meaning)
            }
            _ => is_push.then_some(Meaning::Aside),
        }
    }
}

fn envelope(confirmation: &[u8], channel: &Value) -> Option<Vec<Value>> {
    Some(match confirmation {
        b"subscribe" => vec![Value::bulk("message"), channel.clone()],
        b"ssubscribe" => vec![Value::bulk("smessage"), channel.clone()],
        b"psubscribe" => vec![Value::bulk("pmessage"), channel.clone(), channel.clone()],
        _ => return None,
    })
}

impl Dialect for Resp {
    fn ask(&mut self, buffer: &mut BytesMut, keys: &mut Keys) -> Result<Option<Ask>, WireError> {
        let Some(frame) = self.commands.split(buffer)? else { return Ok(None) };
        let bytes = frame.raw().clone();
        let arguments = frame.arguments().unwrap_or_default();
        let Some((name, rest)) = arguments.split_first() else {
            return Ok(Some(Ask { bytes, ..Ask::default() }));
        };
        let lower = |word: &Bytes| String::from_utf8_lossy(word).to_ascii_lowercase();
        let command = lower(name);
        let mut role = role_of(&command);
        let mut about = match role {
            Role::Announce | Role::Read | Role::Write => {
                keys.first_in(rest.iter().map(|argument| &argument[..]))
            }
            _ => None,
        };
        if let Some(of_transaction) = &mut self.transaction {
            *of_transaction = about.or(*of_transaction);
            about = *of_transaction;
            // Inside a transaction, an announcement that fails takes the store's writes with it.
            role = if role == Role::Announce { Role::Read } else { role };
        }
        match command.as_str() {
            "multi" => self.transaction = Some(None),
            "exec" | "discard" => self.transaction = None,
            _ => {}
        }
        let script = match (command.as_str(), rest) {
            ("evalsha", [hash, ..]) => Some(Script::Hash(lower(hash))),
            ("eval", [text, ..]) | ("script", [_, text]) => Some(Script::Text(text.clone())),
            _ => None,
        };
        let is_confirmed = matches!(role, Role::Subscribe | Role::Unsubscribe);
        self.confirmations.push_back(if is_confirmed { rest.len().max(1) } else { 0 });
        Ok(Some(Ask {
            bytes,
            role,
            about: Vec::from_iter(about),
            is_closed: true,
            answer: None,
            script,
        }))
    }

    fn told(&mut self, buffer: &mut BytesMut) -> Result<Option<Told>, WireError> {
        let Some(frame) = self.replies.split(buffer)? else { return Ok(None) };
        let bytes = frame.raw().clone();
        let could_be_pushed =
            bytes.starts_with(b">") || self.is_listening || self.confirmations.front() > Some(&0);
        let pushed = could_be_pushed.then(|| self.pushed(&frame.value().ok()?)).flatten();
        let is_error = matches!(bytes.first(), Some(b'-' | b'!'));
        let meaning = pushed.unwrap_or(Meaning::Reply { is_error, is_last: true });
        if matches!(meaning, Meaning::Reply { is_last: true, .. }) {
            self.confirmations.pop_front();
        }
        Ok(Some(Told { bytes, meaning }))
    }

    fn spoil(&self, _: &Bytes) -> Bytes {
        Bytes::from_static(BAD_COMMAND)
    }

    fn error(&self, refusal: Refusal) -> Bytes {
        let message = match refusal {
            Refusal::NoScript => "NOSCRIPT No matching script. Please use EVAL.",
            Refusal::Subscribe | Refusal::Announce => "NOPERM No permissions to access a channel",
            Refusal::ReadOnly | Refusal::Serialization => {
                "READONLY You can't write against a read only replica."
            }
        };
        Value::error(message).to_bytes(Protocol::Resp2)
    }

    fn notification(&self, payload: &str) -> Bytes {
        let (envelope, protocol) = &self.envelope;
        Value::Push([envelope.as_slice(), &[Value::bulk(payload.to_owned())]].concat())
            .to_bytes(*protocol)
    }

    fn last_words(&self) -> Bytes {
        Bytes::new()
    }

    fn is_listening(&self) -> bool {
        self.is_listening
    }
}
