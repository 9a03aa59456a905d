//! Postgres, by the simple and the extended protocol.
//!
//! Postgres is asked to trace notifications, so the proxy sees each one before it is committed,
//! even one from a function or a trigger. The client never gets those messages.

mod pipeline;
mod quotes;
mod requests;
mod rewrite;

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use self::pipeline::Pipeline;
use self::requests::{Messages, RequestReader};
use self::rewrite::{Handling, READ_ONLY};
use super::{Conditions, Dialect, Effects, Frame, Keys, Meaning, Quote, Quoted, Request};
use crate::history::About;
use crate::wire::WireError;
use crate::wire::postgres::{Backend, BackendFrame, Report, TransactionStatus};

#[derive(Default)]
pub struct Postgres {
    reader: RequestReader,
    /// Read, and not yet forwarded.
    unsent: VecDeque<Messages>,
    pipeline: Pipeline,
    subscriptions: u32,
    /// A `LISTEN` or `UNLISTEN` is in force only once the server is ready again.
    confirmed: u32,
}

impl Postgres {
    fn command_completed(&mut self, tag: &str, effects: &mut Effects) {
        match tag {
            "LISTEN" => self.subscriptions += 1,
            "UNLISTEN" => self.subscriptions = self.subscriptions.saturating_sub(1),
            "ROLLBACK" => self.pipeline.has_notified = false,
            "COMMIT" => effects.may_have_written = true,
            _ => {}
        }
    }

    /// Reads a message of `trace_notify`, and gives what is being announced.
    fn traced(&mut self, message: &str, notifies_about: Option<About>) -> Option<About> {
        self.pipeline.has_notified |= message.starts_with("Async_Notify(");
        let commits = message == "PreCommit_Notify";
        (commits && std::mem::take(&mut self.pipeline.has_notified)).then_some(notifies_about)?
    }
}

/// The error that the client gets in place of `real`, if the proxy caused it.
fn caused_error(handling: Handling, real: &Report<'_>) -> Option<Report<'static>> {
    match handling {
        Handling::FailWith(error) if real.severity == "ERROR" => Some(error),
        Handling::Call(error) if real.code == READ_ONLY.code => error,
        _ => None,
    }
}

/// The opposite of a row that is one boolean, in text or in binary.
fn inverted(row: &[Option<&[u8]>]) -> Option<Bytes> {
    let opposite = match row {
        [Some(b"t")] => b'f',
        [Some(b"f")] => b't',
        [Some([bit @ (0 | 1)])] => 1 - bit,
        _ => return None,
    };
    Some(Backend::DataRow(vec![Some(&[opposite])]).to_bytes())
}

impl Dialect for Postgres {
    fn read_request(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
    ) -> Result<Option<Request>, WireError> {
        let Some((request, messages)) = self.reader.read(buffer, keys)? else { return Ok(None) };
        if request.answer.is_none() {
            self.unsent.push_back(messages);
        }
        Ok(Some(request))
    }

    fn forward(&mut self, conditions: Conditions) {
        let messages = self.unsent.pop_front().expect("only what was read is forwarded");
        let notifies_about = messages.notifies_about;
        self.pipeline.push(rewrite::steps(messages, &conditions), notifies_about);
    }

    fn write(&mut self, out: &mut BytesMut) -> Option<About> {
        self.pipeline.write(out)
    }

    fn resume(&mut self, fails: bool) {
        self.pipeline.resume(fails);
    }

    fn has_more_to_write(&self) -> bool {
        !self.pipeline.is_all_sent()
    }

    fn read_frame(
        &mut self,
        buffer: &mut BytesMut,
        _: &mut Keys,
    ) -> Result<Option<Frame>, WireError> {
        let Some(frame) = BackendFrame::split(buffer)? else { return Ok(None) };
        let (tag, mut bytes, mut effects) = (frame.tag(), frame.raw().clone(), Effects::default());
        let awaited = self.pipeline.answered_by(tag);
        let handling = awaited.map_or(Handling::PassOn, |awaited| awaited.handling);
        let mut meaning = match (handling, tag) {
            (Handling::Hide, b'1' | b'2' | b'3' | b'C' | b'N')
            | (Handling::HideAcknowledgements, b'1' | b'2' | b'n') => Meaning::Internal,
            _ => Meaning::Reply { is_error: tag == b'E', is_last: tag == b'Z' },
        };
        let is_telling = matches!(tag, b'A' | b'C' | b'E' | b'N' | b'Z')
            || matches!((handling, tag), (Handling::InvertAnswer, b'D'));
        match is_telling.then(|| frame.message().ok()).flatten() {
            Some(Backend::Notification { payload, .. }) => {
                meaning = Meaning::Notification { payload: bytes.slice_ref(payload.as_bytes()) };
            }
            Some(Backend::Notice(Report { severity: "DEBUG" | "LOG", message, .. })) => {
                let notifies_about = awaited.and_then(|awaited| awaited.notifies_about);
                effects.announced.extend(self.traced(message, notifies_about));
                meaning = Meaning::Internal;
            }
            Some(Backend::Error(real)) => {
                // An error dooms what was notified, unless a savepoint saves it.
                self.pipeline.has_notified = false;
                if let Some(error) = caused_error(handling, &real) {
                    bytes = Backend::Error(error).to_bytes();
                    effects.was_refused = true;
                    effects.tried_to_write = matches!(handling, Handling::Call(_));
                }
            }
            Some(Backend::DataRow(row)) => bytes = inverted(&row).unwrap_or(bytes),
            Some(Backend::CommandComplete(command)) => {
                self.command_completed(command, &mut effects);
                // Unless it is stopped, nothing shows whether a function wrote.
                effects.tried_to_write = matches!(handling, Handling::Call(None));
            }
            Some(Backend::ReadyForQuery(TransactionStatus::Idle)) => {
                self.confirmed = self.subscriptions;
            }
            _ => {}
        }
        Ok(Some(Frame { bytes, meaning, effects }))
    }

    fn quote_request(&self) -> Quote {
        self.unsent.back().map(|messages| quotes::request(&messages.list)).unwrap_or_default()
    }

    fn quote_reply(&self, frame: &Bytes) -> Option<Quoted> {
        quotes::reply(frame)
    }

    fn notification(&self, payload: &str) -> Bytes {
        Backend::Notification { process_id: 1, channel: &self.reader.channel, payload }.to_bytes()
    }

    fn termination(&self) -> Bytes {
        Backend::Error(Report::TERMINATED).to_bytes()
    }

    fn is_listening(&self) -> bool {
        self.confirmed > 0
    }
}
