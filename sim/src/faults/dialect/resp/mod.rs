//! Valkey and Redis, in RESP2 and RESP3.

mod commands;
mod quotes;
mod requests;
mod scripts;
mod subscriptions;

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use self::requests::{Command, RequestReader, Rewritten};
pub use self::scripts::Scripts;
use self::subscriptions::Subscriptions;
use super::{Conditions, Dialect, Effects, Frame, Keys, Meaning, Quote, Quoted, Request, Role};
use crate::history::About;
use crate::wire::WireError;
use crate::wire::resp::{self, Protocol, Splitter, Value};

const READ_ONLY: &str = "READONLY You can't write against a read only replica.";
const NO_CHANNEL: &str = "NOPERM No permissions to access a channel";

pub struct Resp {
    reader: RequestReader,
    replies: Splitter,
    scripts: Scripts,
    /// Read, and not yet forwarded.
    commands: VecDeque<Command>,
    unsent: BytesMut,
    awaited: VecDeque<Awaited>,
    /// What was sent for each command of the open `MULTI`, as far as they have been answered.
    transaction: Option<Vec<Rewritten>>,
    subscriptions: Subscriptions,
    protocol: Protocol,
}

/// A command whose reply is not yet whole.
struct Awaited {
    name: String,
    rewritten: Rewritten,
    /// One for each channel that it subscribes to or leaves.
    confirmations: usize,
}

impl Resp {
    pub fn new(scripts: Scripts) -> Self {
        Self {
            reader: RequestReader::new(),
            replies: Splitter::replies(),
            scripts,
            commands: VecDeque::new(),
            unsent: BytesMut::new(),
            awaited: VecDeque::new(),
            transaction: None,
            subscriptions: Subscriptions::default(),
            protocol: Protocol::Resp2,
        }
    }

    fn push(&mut self, frame: &resp::Frame) -> Option<Meaning> {
        let confirmations = self.awaited.front_mut().map(|awaited| &mut awaited.confirmations);
        let is_possible = frame.raw().starts_with(b">")
            || self.subscriptions.is_listening
            || confirmations.as_ref().is_some_and(|count| **count > 0);
        let value = is_possible.then(|| frame.value().ok())??;
        self.subscriptions.read(&value, confirmations)
    }

    /// The reply to `command`, with what the proxy added taken out.
    fn reply(&mut self, frame: &resp::Frame, command: &Awaited, keys: &mut Keys) -> Frame {
        let (mut bytes, mut effects) = (frame.raw().clone(), Effects::default());
        let mut has_failed_script = false;
        let is_queued = self.transaction.is_some() && bytes.starts_with(b"+QUEUED");
        match (command.name.as_str(), command.rewritten) {
            _ if is_queued => {
                self.transaction.iter_mut().for_each(|queued| queued.push(command.rewritten));
                return Frame { bytes, meaning: Meaning::Queued, effects };
            }
            (_, Rewritten::ToFail(error)) => {
                self.transaction.iter_mut().for_each(|queued| queued.push(command.rewritten));
                bytes = Value::error(error).to_bytes(self.protocol);
                effects.was_refused = true;
            }
            (_, Rewritten::Wrapped) => {
                if let Ok(mut reply) = frame.value() {
                    scripts::unwrap(&mut reply, &mut effects, keys);
                    bytes = reply.to_bytes(self.protocol);
                }
            }
            ("exec", _) => {
                let queued = self.transaction.take().unwrap_or_default();
                effects.was_refused = queued.iter().any(|it| matches!(it, Rewritten::ToFail(_)));
                if queued.contains(&Rewritten::Wrapped)
                    && let Ok(Value::Array(mut replies)) = frame.value()
                {
                    let each = replies.iter_mut().zip(&queued);
                    for (reply, _) in each.filter(|(_, it)| **it == Rewritten::Wrapped) {
                        scripts::unwrap(reply, &mut effects, keys);
                        has_failed_script |= matches!(reply, Value::Error(_));
                    }
                    // The other commands ran regardless.
                    effects.may_have_written |= queued.len() > 1;
                    bytes = Value::Array(replies).to_bytes(self.protocol);
                }
            }
            ("multi", _) if bytes.starts_with(b"+") => self.transaction = Some(Vec::new()),
            ("discard", _) => self.transaction = None,
            ("reset", _) => (self.transaction, self.protocol) = (None, Protocol::Resp2),
            ("hello", _) if bytes.starts_with(b"%") => self.protocol = Protocol::Resp3,
            ("hello", _) if bytes.starts_with(b"*") => self.protocol = Protocol::Resp2,
            _ => {}
        }
        let is_error = has_failed_script || matches!(bytes.first(), Some(b'-' | b'!'));
        effects.met_replica =
            is_error && !effects.was_refused && bytes.windows(8).any(|word| word == b"READONLY");
        Frame { bytes, meaning: Meaning::Reply { is_error, is_last: true }, effects }
    }
}

impl Dialect for Resp {
    fn read_request(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
    ) -> Result<Option<Request>, WireError> {
        let read = self.reader.read(buffer, keys, &self.scripts)?;
        Ok(read.map(|(request, command)| {
            self.commands.push_back(command);
            request
        }))
    }

    fn forward(&mut self, conditions: Conditions) {
        let command = self.commands.pop_front().expect("only what was read is forwarded");
        let (name, arguments) = (command.name.clone(), command.words.len().checked_sub(1));
        let is_confirmed = matches!(command.role, Role::Subscribe | Role::Unsubscribe);
        let (bytes, rewritten) = command.rewrite(&conditions, &self.scripts);
        self.unsent.extend_from_slice(&bytes);
        // An empty command gets no reply.
        if let Some(arguments) = arguments {
            let confirmations = if is_confirmed { arguments.max(1) } else { 0 };
            self.awaited.push_back(Awaited { name, rewritten, confirmations });
        }
    }

    fn write(&mut self, out: &mut BytesMut) -> Option<About> {
        out.extend_from_slice(&self.unsent);
        self.unsent.clear();
        None
    }

    fn has_more_to_write(&self) -> bool {
        !self.unsent.is_empty()
    }

    fn read_frame(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
    ) -> Result<Option<Frame>, WireError> {
        let Some(frame) = self.replies.split(buffer)? else { return Ok(None) };
        let meaning = match self.push(&frame) {
            Some(meaning @ Meaning::Reply { is_last: true, .. }) => {
                self.awaited.pop_front();
                meaning
            }
            Some(meaning) => meaning,
            None => match self.awaited.pop_front() {
                Some(command) => return Ok(Some(self.reply(&frame, &command, keys))),
                None => Meaning::Unsolicited,
            },
        };
        Ok(Some(Frame { bytes: frame.raw().clone(), meaning, effects: Effects::default() }))
    }

    fn quote_request(&self) -> Quote {
        self.commands.back().map(|command| command.quote(&self.scripts)).unwrap_or_default()
    }

    fn quote_reply(&self, frame: &Bytes) -> Option<Quoted> {
        quotes::reply(frame)
    }

    fn notification(&self, payload: &str) -> Bytes {
        self.subscriptions.notification(payload, self.protocol)
    }

    fn termination(&self) -> Bytes {
        Bytes::new()
    }

    fn is_listening(&self) -> bool {
        self.subscriptions.is_listening
    }
}
