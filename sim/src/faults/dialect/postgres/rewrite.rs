//! Turns a request into the messages that the database gets under some [`Conditions`].

use bytes::Bytes;

use super::requests::{Message, Messages, Statement};
use crate::faults::dialect::{Conditions, WriteError};
use crate::wire::postgres::{Report, encode};
use crate::wire::sql::Kind;

pub const FULL_QUEUE: Report = Report::error("54000", "too many notifications in the NOTIFY queue");
pub const READ_ONLY: Report =
    Report::error("25006", "cannot execute INSERT in a read-only transaction");
const STANDBY: Report = Report::error("25006", "cannot execute LISTEN during recovery");
const NO_NOTIFY: Report = Report::error("25006", "cannot execute NOTIFY during recovery");
const CONFLICT: Report =
    Report::error("40001", "could not serialize access due to concurrent update");

/// With these, which any user may set, Postgres tells a client of each notification that it makes.
const TRACING: [(&str, &str); 2] = [("trace_notify", "on"), ("client_min_messages", "debug1")];
/// The proxy's own statement, portal and savepoint. The client's unnamed ones must survive.
const OWN: &str = "idemlab";

pub enum Step {
    Send(Bytes, Handling),
    /// A commit follows. Wait for every reply so far, to learn whether it would announce.
    BeforeCommit,
}

/// What to do with the replies to a message.
#[derive(Clone, Copy)]
pub enum Handling {
    PassOn,
    /// The message is the proxy's own, so the client gets nothing of it but an error.
    Hide,
    /// It stands for part of a simple query, whose reply has no acknowledgements.
    HideAcknowledgements,
    /// It must fail, and this is the error that the client gets.
    FailWith(Report<'static>),
    /// It runs a function. If that is made read-only, this is the error for a write.
    Call(Option<Report<'static>>),
    /// It asks a primary whether it is a standby, and the client gets the opposite answer.
    InvertAnswer,
}

pub fn steps(messages: Messages, conditions: &Conditions) -> Vec<Step> {
    let ends_in_block = messages.ends_in_block;
    let mut rewriter = Rewriter {
        conditions,
        ends_in_block,
        steps: Vec::new(),
        execution: Handling::PassOn,
        epilogue: Vec::new(),
    };
    for message in messages.list {
        match message {
            Message::Startup(raw) => rewriter.pass_on(encode::with_settings(&raw, &TRACING)),
            Message::Bind(raw, statement) => rewriter.bind(raw, &statement, Handling::PassOn),
            Message::Query(_, statements)
                if statements.iter().any(|(_, statement)| rewriter.affects(statement)) =>
            {
                rewriter.query(&statements);
            }
            Message::Query(raw, _) => rewriter.pass_on(raw),
            Message::Other(raw) => rewriter.other(raw),
        }
    }
    rewriter.steps.extend(rewriter.epilogue);
    rewriter.steps
}

/// Rolls the transaction back and fails, as a commit does that finds the queue full. After an
/// error Postgres skips all up to `Sync`, and so the commit itself.
pub fn failing_commit() -> impl DoubleEndedIterator<Item = Step> {
    own("ROLLBACK").chain([failure(FULL_QUEUE)])
}

fn failure(error: Report<'static>) -> Step {
    Step::Send(encode::bind("", "never prepared"), Handling::FailWith(error))
}

fn own(sql: &str) -> impl DoubleEndedIterator<Item = Step> + use<> {
    let messages = [
        encode::close_statement(OWN),
        encode::parse(OWN, sql),
        encode::bind(OWN, OWN),
        encode::execute(OWN),
        encode::close_portal(OWN),
    ];
    messages.into_iter().map(|message| Step::Send(message, Handling::Hide))
}

struct Rewriter<'a> {
    conditions: &'a Conditions,
    ends_in_block: bool,
    steps: Vec<Step>,
    /// For the `Execute` of the latest `Bind`.
    execution: Handling,
    /// The proxy's own statements that are to follow its `Execute`.
    epilogue: Vec<Step>,
}

impl Rewriter<'_> {
    fn write_error(&self) -> Option<Report<'static>> {
        self.conditions.write_error.map(|error| match error {
            WriteError::ReadOnly => READ_ONLY,
            WriteError::Serialization => CONFLICT,
        })
    }

    fn refusal(&self, kind: &Kind) -> Option<Report<'static>> {
        match kind {
            Kind::Write => self.write_error(),
            Kind::Notify if self.conditions.is_standby => Some(NO_NOTIFY),
            Kind::Notify => self.conditions.refuses_announcements.then_some(FULL_QUEUE),
            Kind::Listen(_) => self.conditions.refuses_subscriptions.then_some(STANDBY),
            _ => None,
        }
    }

    fn affects(&self, statement: &Statement) -> bool {
        self.conditions.pauses_announcing_commits
            || statement.silences_tracing
            || self.conditions.is_standby
                && (statement.asks_if_read_only || statement.asks_if_standby)
            || self.refusal(&statement.kind).is_some()
            || (statement.kind == Kind::Call && self.conditions.write_error.is_some())
    }

    fn pass_on(&mut self, raw: Bytes) {
        self.steps.push(Step::Send(raw, Handling::PassOn));
    }

    /// Runs a simple query by the extended protocol. Its statements still share a transaction, and
    /// the proxy can come between them, and between the last and the commit.
    fn query(&mut self, statements: &[(String, Statement)]) {
        let handling = Handling::HideAcknowledgements;
        for (sql, statement) in statements {
            self.steps.push(Step::Send(encode::parse("", sql), handling));
            self.bind(encode::bind("", ""), statement, handling);
            self.steps.push(Step::Send(encode::describe_portal(""), handling));
            self.other(encode::execute(""));
        }
        self.other(encode::sync());
    }

    /// The `Parse` before it is left alone, as the client counts on its statement being prepared.
    fn bind(&mut self, raw: Bytes, statement: &Statement, handling: Handling) {
        let is_standby = self.conditions.is_standby;
        self.execution = match statement.kind {
            Kind::Call => Handling::Call(self.write_error()),
            _ if is_standby && statement.asks_if_standby => Handling::InvertAnswer,
            _ => Handling::PassOn,
        };
        if let Some(error) = self.refusal(&statement.kind) {
            return self.steps.push(failure(error));
        }
        match statement.kind {
            Kind::Commit { .. } => self.before_commit(),
            Kind::Call if self.write_error().is_some() => self.forbid_writes(statement.is_in_block),
            _ if is_standby && statement.asks_if_read_only => {
                self.forbid_writes(statement.is_in_block)
            }
            _ => {}
        }
        if statement.silences_tracing {
            self.epilogue.extend(own("SET client_min_messages = debug1"));
        }
        self.steps.push(Step::Send(raw, handling));
    }

    fn other(&mut self, raw: Bytes) {
        let tag = raw[0];
        if tag == b'S' {
            self.steps.append(&mut self.epilogue);
            if !self.ends_in_block {
                self.before_commit();
            }
        }
        let handling = if tag == b'E' { self.execution } else { Handling::PassOn };
        self.steps.push(Step::Send(raw, handling));
        if tag == b'E' {
            self.steps.append(&mut self.epilogue);
        }
    }

    fn before_commit(&mut self) {
        self.steps.extend(self.conditions.pauses_announcing_commits.then_some(Step::BeforeCommit));
    }

    /// Makes the transaction read-only. A block may outlast the fault, and only the end of a
    /// savepoint lets it write again.
    fn forbid_writes(&mut self, is_in_block: bool) {
        if is_in_block {
            self.steps.extend(own(&format!("SAVEPOINT {OWN}")));
            self.epilogue.extend(own(&format!("RELEASE {OWN}")));
        }
        self.steps.extend(own("SET transaction_read_only = on"));
    }
}
