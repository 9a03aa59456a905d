//! Gathers a client's messages into requests, and follows its statements and its transaction.

use std::collections::HashMap;

use bytes::{Bytes, BytesMut};

use crate::faults::dialect::{Announces, Request, Role};
use crate::faults::keys::Keys;
use crate::history::{About, RequestId};
use crate::wire::WireError;
use crate::wire::postgres::{DECLINE_ENCRYPTION, Frontend, FrontendSplitter, array_elements};
use crate::wire::sql::{Kind, classify, kind_of_prepared};

/// The messages of one request.
#[derive(Default)]
pub struct Messages {
    pub list: Vec<Message>,
    /// What a notification is about, if the database reports one. `None` if the request commits
    /// nothing, or is a plain announcement and so on record already.
    pub notifies_about: Option<About>,
    /// Whether a transaction is still open after it, so that its `Sync` commits nothing.
    pub ends_in_block: bool,
}

pub enum Message {
    Startup(Bytes),
    Query(Bytes, Vec<(String, Statement)>),
    Bind(Bytes, Statement),
    Other(Bytes),
}

#[derive(Clone)]
pub struct Statement {
    pub kind: Kind,
    pub sql: Bytes,
    /// It may switch off the messages in which the database reports notifications.
    pub silences_tracing: bool,
    /// It asks for the setting `transaction_read_only`, as a pool's check of a connection may.
    pub asks_if_read_only: bool,
    /// It calls `pg_is_in_recovery`, for the same purpose.
    pub asks_if_standby: bool,
    /// Whether it comes between `BEGIN` and the end of that transaction.
    pub is_in_block: bool,
}

impl Statement {
    fn new(sql: &str, kind: Kind) -> Self {
        let text = (kind == Kind::Housekeeping).then(|| sql.to_ascii_lowercase());
        let names = |name| text.as_ref().is_some_and(|text| text.contains(name));
        Self {
            kind,
            sql: Bytes::copy_from_slice(sql.as_bytes()),
            silences_tracing: names("client_min_messages"),
            asks_if_read_only: names("transaction_read_only"),
            asks_if_standby: names("pg_is_in_recovery"),
            is_in_block: false,
        }
    }
}

fn role_of(kind: &Kind) -> Role {
    match kind {
        Kind::Housekeeping => Role::Housekeeping,
        Kind::Listen(_) => Role::Subscribe,
        Kind::Unlisten => Role::Unsubscribe,
        Kind::Notify => Role::Announce,
        Kind::Call => Role::Call,
        Kind::Write => Role::Write,
        _ => Role::Read,
    }
}

#[derive(Default)]
struct Transaction {
    is_block: bool,
    /// The keys of its latest statement that had any. Its `COMMIT` names none.
    about: Vec<RequestId>,
    uses_store: bool,
    may_have_notified: bool,
}

#[derive(Default)]
pub struct RequestReader {
    /// The one that was last listened to.
    pub channel: String,
    splitter: FrontendSplitter,
    /// By name; never iterated.
    prepared: HashMap<String, Statement>,
    transaction: Transaction,
    /// What has come so far of the next request.
    request: Request,
    messages: Messages,
}

impl RequestReader {
    pub fn read(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
    ) -> Result<Option<(Request, Messages)>, WireError> {
        while let Some(frame) = self.splitter.split(buffer)? {
            let raw = frame.raw().clone();
            // A message that cannot be read is for the database to refuse.
            let parsed = frame.message().unwrap_or(Frontend::Other(0));
            let message = match &parsed {
                Frontend::SslRequest | Frontend::GssEncRequest => {
                    self.request.answer = Some(DECLINE_ENCRYPTION);
                    return Ok(Some(self.finish(false)));
                }
                Frontend::Startup(_) => Message::Startup(raw),
                Frontend::Query(sql) => {
                    let run = |(text, kind): (&str, Kind)| {
                        (
                            text.to_owned(),
                            self.run(Statement::new(text, kind), [text.as_bytes()], keys),
                        )
                    };
                    Message::Query(raw, classify(sql).map(run).collect())
                }
                Frontend::Parse { name, sql, .. } => {
                    let statement = Statement::new(sql, kind_of_prepared(sql));
                    self.prepared.insert((*name).to_owned(), statement);
                    if name.is_empty() {
                        self.request.about.extend(keys.all_in(sql.as_bytes()));
                    }
                    Message::Other(raw)
                }
                Frontend::Bind(bind) => {
                    // SQL's own `PREPARE` can have made it.
                    let statement = self.prepared.get(bind.statement).cloned();
                    let statement = statement.unwrap_or_else(|| Statement::new("", Kind::Call));
                    let values = bind.parameters.iter().flatten().flat_map(|&value| {
                        let elements = array_elements(value);
                        let whole = elements.is_none().then_some(value);
                        elements.into_iter().flatten().flatten().chain(whole)
                    });
                    Message::Bind(raw, self.run(statement, values, keys))
                }
                _ => Message::Other(raw),
            };
            self.messages.list.push(message);
            let is_closed = match parsed {
                Frontend::Startup(_) | Frontend::Query(_) | Frontend::Sync => true,
                Frontend::Parse { .. }
                | Frontend::Bind(_)
                | Frontend::Describe(_)
                | Frontend::Execute { .. }
                | Frontend::Close(_) => continue,
                Frontend::Flush if !buffer.is_empty() => continue,
                Frontend::Terminate if self.messages.list.len() == 1 => {
                    self.request.role = Role::Goodbye;
                    false
                }
                _ => false,
            };
            return Ok(Some(self.finish(is_closed)));
        }
        Ok(None)
    }

    /// Notes that the request runs a statement with these values.
    fn run<'a>(
        &mut self,
        statement: Statement,
        values: impl IntoIterator<Item = &'a [u8]>,
        keys: &mut Keys,
    ) -> Statement {
        let (request, transaction) = (&mut self.request, &mut self.transaction);
        let (kind, is_in_block) = (&statement.kind, transaction.is_block);
        let role = match kind {
            // Nothing is announced until the commit, and only a store's transaction is a store call.
            Kind::Notify if is_in_block || transaction.uses_store => Role::Housekeeping,
            Kind::Commit { .. } if !transaction.uses_store => Role::Housekeeping,
            _ => role_of(kind),
        };
        request.role = request.role.max(role);
        let mut named = Vec::new();
        match role_of(kind) {
            Role::Announce => {
                named.extend(values.into_iter().flat_map(|value| keys.all_in(value)));
            }
            Role::Read | Role::Call | Role::Write => keys.add_all_in(values, &mut named),
            _ => {}
        }
        request.about.extend(&named);
        if !request.about.is_empty() {
            transaction.about = if named.is_empty() { request.about.clone() } else { named };
        }
        match kind {
            Kind::Listen(channel) => self.channel.clone_from(channel),
            Kind::Begin => transaction.is_block = true,
            Kind::Commit { chains } => self.end_transaction(true, *chains),
            Kind::Rollback { chains } => self.end_transaction(false, *chains),
            Kind::Notify => transaction.may_have_notified = true,
            // A trigger can notify for any of these.
            Kind::Read | Kind::Call | Kind::Write => {
                (transaction.uses_store, transaction.may_have_notified) = (true, true);
            }
            _ => {}
        }
        Statement { is_in_block, ..statement }
    }

    fn end_transaction(&mut self, commits: bool, chains: bool) {
        let next = Transaction { is_block: chains, ..Transaction::default() };
        let ended = std::mem::replace(&mut self.transaction, next);
        if self.request.about.is_empty() {
            self.request.about.extend(ended.about);
        }
        if commits && ended.may_have_notified {
            self.request.announces = Announces::AtCommit;
        }
    }

    fn finish(&mut self, is_closed: bool) -> (Request, Messages) {
        let is_plain_announcement = self.request.role == Role::Announce;
        if is_plain_announcement {
            self.transaction.may_have_notified = false;
        }
        if is_closed && !self.transaction.is_block {
            self.end_transaction(true, false);
        }
        let mut request = Request { is_closed, ..std::mem::take(&mut self.request) };
        let ends_in_block = self.transaction.is_block;
        let mut messages = Messages { ends_in_block, ..std::mem::take(&mut self.messages) };
        if request.about.is_empty() {
            request.about.extend(&self.transaction.about);
        }
        if is_plain_announcement {
            request.announces = Announces::Always;
        } else {
            request.name_each_key_once();
            messages.notifies_about =
                (request.announces == Announces::AtCommit).then(|| request.key());
        }
        (request, messages)
    }
}
