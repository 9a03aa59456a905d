//! Puts the subject's own statements and commands into words. Every string that leaves here is inert.

use std::time::Duration;

use super::story::Story;
use super::text::{clip, moment, plain, plain_lines};
use crate::history::{CallId, Fate, RequestId, Statement, What};

/// A reply that took longer than this is worth a remark.
const PROMPT: Duration = Duration::from_millis(100);
/// How errors begin that a correct subject meets with no fault at all: a script's first use, and a
/// claim that loses to a unique index or to a lock.
const ROUTINE_ERRORS: [&str; 3] = ["NOSCRIPT", "ERROR 23505", "ERROR 55P03"];

/// What a server said to a database.
pub(super) struct Said {
    /// The SQL on one line, or the Valkey command.
    pub line: String,
    /// The SQL's parameters.
    pub parameters: Option<String>,
    /// The SQL or the Lua script, in its own lines.
    pub source: Option<String>,
    pub is_script: bool,
    /// What came back, or why nothing did.
    pub reply: String,
}

impl Said {
    /// The source on one line, without the comments that have lines of their own.
    pub fn code(&self) -> Option<String> {
        self.source.as_deref().map(one_line)
    }
}

fn one_line(source: &str) -> String {
    let lines = source.lines().filter(|line| !line.trim_start().starts_with("--"));
    Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ")
}

impl Story<'_> {
    fn statement(&self, event: usize) -> Option<&Statement> {
        let quoted_at = match self.history.events[event].what {
            What::CallSent { call, .. } => self.call(call).quoted_at,
            _ => event,
        };
        self.history.transcript.statements.get(&quoted_at)
    }

    /// What was sent at the event with this index, if the history has it.
    pub fn said(&self, event: usize) -> Option<Said> {
        let statement = self.statement(event)?;
        let source = self.history.transcript.source_of(statement).map(plain_lines);
        let values = plain(&statement.values);
        let is_script = values.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("eval"));
        let (line, parameters) = match &source {
            Some(sql) if !is_script => (one_line(sql), Some(values).filter(|it| !it.is_empty())),
            _ => (values, None),
        };
        Some(Said { line, parameters, source, is_script, reply: self.reply(event, statement) })
    }

    fn reply(&self, event: usize, statement: &Statement) -> String {
        let reply = plain(&statement.reply);
        let sent = &self.history.events[event];
        let What::CallSent { call, .. } = sent.what else {
            return if reply.is_empty() { "no reply".to_owned() } else { reply };
        };
        match self.call(call).ended {
            Some((_, Fate::Discarded)) => "lost before it reached the database".to_owned(),
            Some((_, Fate::ReplyLost)) if reply.is_empty() => "the reply was lost".to_owned(),
            Some((_, Fate::ReplyLost)) => format!("lost on the way back: {reply}"),
            Some((at, _)) if at > sent.at + PROMPT => format!("(only at {}) {reply}", moment(at)),
            Some(_) if reply.is_empty() => "answered with the next statement".to_owned(),
            Some(_) => reply,
            None => "no reply".to_owned(),
        }
    }

    /// Whether `call` failed or got no reply, in a way that is no part of ordinary traffic.
    pub fn is_trouble(&self, call: CallId) -> bool {
        let call = self.call(call);
        let is_routine =
            |it: &Statement| ROUTINE_ERRORS.iter().any(|code| it.reply.starts_with(code));
        match call.ended {
            None | Some((_, Fate::Replied)) => false,
            Some((_, Fate::Failed)) => !self.statement(call.event).is_some_and(is_routine),
            Some(_) => true,
        }
    }

    /// The request that a call was for, if only one with its key was under way on its server.
    pub fn caller(&self, event: usize) -> Option<RequestId> {
        let (server, about) = self.wire(&self.history.events[event].what)?;
        let about = about?;
        let mut open = self.request_ids().filter(|&id| {
            let asked = self.asked(id);
            (asked.server == server && asked.event < event)
                && asked.closed.is_none_or(|closed| event < closed)
                && self.same_key(id, about)
        });
        open.next().filter(|_| open.next().is_none())
    }

    /// Who sent the statement of this event, and for what.
    pub fn speaker(&self, event: usize) -> String {
        let sent = &self.history.events[event];
        match (&sent.what, self.caller(event)) {
            (What::CallSent { server, .. }, Some(request)) => {
                format!("server {server}, for `{}`", self.name(request))
            }
            (What::CallSent { server, .. }, None) => format!("server {server}"),
            _ => self.tell(sent),
        }
    }

    /// The event as one line, with its statement and reply cut to about `room` characters.
    pub fn tell_with_statement(&self, event: usize, room: usize) -> String {
        let Some(Said { line, reply, .. }) = self.said(event) else {
            return self.tell(&self.history.events[event]);
        };
        let reply = clip(&reply, (room / 2).max(room.saturating_sub(line.chars().count())));
        let line = clip(&line, (room / 2).max(room - reply.chars().count()));
        format!("{}: {line} → {reply}", self.speaker(event))
    }
}
