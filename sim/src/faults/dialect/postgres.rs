//! Postgres, by the simple and the extended protocol. SQL is told apart by its leading words.

use std::collections::HashMap;

use bytes::{Bytes, BytesMut};

use super::{Ask, Dialect, Keys, Meaning, Refusal, Role, Told};
use crate::history::RequestId;
use crate::wire::WireError;
use crate::wire::postgres::{
    Backend, BackendFrame, DECLINE_ENCRYPTION, Frontend, FrontendSplitter, Report,
};

const BAD_QUERY: &[u8] = b"Q\0\0\0\x0crefused\0";
/// Binds the unnamed portal to a statement that was never prepared.
const BAD_BIND: &[u8] = b"B\0\0\0\x13\0refused\0\0\0\0\0\0\0";
const HOUSEKEEPING: [&str; 7] =
    ["SET ", "SHOW ", "RESET ", "DISCARD ", "DEALLOCATE ", "CLOSE ", "--"];
/// What drivers ask about the server, and heartbeats.
const INTROSPECTION: [&str; 4] =
    ["PG_CATALOG", "PG_TYPE", "PG_ADVISORY_UNLOCK_ALL", "CURRENT_SETTING"];
const WRITES: [&str; 5] = ["INSERT", "UPDATE", "DELETE", "MERGE", "CALL "];

#[derive(Default)]
pub struct Postgres {
    splitter: FrontendSplitter,
    /// The frames of the ask so far, and what is known of it.
    frames: BytesMut,
    ask: Ask,
    /// Never iterated.
    statements: HashMap<String, Role>,
    /// The key that the open transaction is about, which its `COMMIT` does not name.
    transaction: Option<Option<RequestId>>,
    channel: String,
    subscriptions: u32,
    /// A `LISTEN` or `UNLISTEN` is in force only once the server is ready again.
    confirmed: u32,
}

impl Postgres {
    fn role_of(&mut self, sql: &str) -> Role {
        // A semicolon in a literal makes a statement of its tail, which then counts as a store call.
        let statements = sql.split(';').map(str::trim).filter(|statement| !statement.is_empty());
        statements.map(|statement| self.role_of_one(statement)).max().unwrap_or_default()
    }

    fn role_of_one(&mut self, statement: &str) -> Role {
        let upper = statement.to_ascii_uppercase();
        let begins = |words: &[&str]| words.iter().any(|word| upper.starts_with(word));
        let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
        if begins(&["LISTEN"]) {
            self.channel = unquoted(statement["LISTEN".len()..].trim());
            Role::Subscribe
        } else if begins(&["UNLISTEN"]) {
            Role::Unsubscribe
        } else if begins(&["NOTIFY", "SELECT PG_NOTIFY", "SELECT PG_CATALOG.PG_NOTIFY"]) {
            Role::Announce
        } else if begins(&HOUSEKEEPING) && !upper.contains('\n')
            || has(&INTROSPECTION) && !has(&WRITES)
        {
            Role::Housekeeping
        } else if has(&WRITES) || selects_from_function(&upper) {
            Role::Write
        } else if begins(&["SELECT"]) && !has(&["FROM"]) {
            // With no table it is a heartbeat, unless it calls a function, which could do anything.
            if has(&["$", "('"]) { Role::Write } else { Role::Housekeeping }
        } else {
            Role::Read
        }
    }

    fn note<'a>(
        &mut self,
        role: Role,
        values: impl IntoIterator<Item = &'a [u8]>,
        keys: &mut Keys,
    ) {
        self.ask.role = self.ask.role.max(role);
        match role {
            Role::Announce => {
                self.ask.about.extend(values.into_iter().flat_map(|value| keys.all_in(value)))
            }
            Role::Read | Role::Write => self.ask.about.extend(keys.first_in(values)),
            _ => {}
        }
    }

    fn finish_ask(&mut self, is_closed: bool) -> Ask {
        let mut ask =
            Ask { bytes: self.frames.split().freeze(), is_closed, ..std::mem::take(&mut self.ask) };
        if let Some(about) = &mut self.transaction {
            *about = ask.about.first().copied().or(*about);
            ask.about = Vec::from_iter(*about);
            // Inside a transaction, an announcement that fails takes the store's writes with it.
            if ask.role == Role::Announce {
                ask.role = Role::Read;
            }
        }
        ask
    }
}

/// A function can do anything, and `SELECT * FROM claim($1)` is a usual way to call one.
fn selects_from_function(upper: &str) -> bool {
    let source = upper.split_once("FROM").and_then(|(_, rest)| rest.split_whitespace().next());
    source.is_some_and(|source| source.find('(').is_some_and(|at| at > 0))
}

fn unquoted(name: &str) -> String {
    match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => name.to_ascii_lowercase(),
    }
}

impl Dialect for Postgres {
    fn ask(&mut self, buffer: &mut BytesMut, keys: &mut Keys) -> Result<Option<Ask>, WireError> {
        while let Some(frame) = self.splitter.split(buffer)? {
            // A message that cannot be read is for the database to refuse.
            let message = frame.message().unwrap_or(Frontend::Other(0));
            if matches!(message, Frontend::SslRequest | Frontend::GssEncRequest) {
                return Ok(Some(Ask { answer: Some(DECLINE_ENCRYPTION), ..Ask::default() }));
            }
            self.frames.extend_from_slice(frame.raw());
            match message {
                Frontend::Parse { name, sql, .. } => {
                    let role = self.role_of(sql);
                    self.statements.insert(name.to_owned(), role);
                    if name.is_empty() {
                        self.ask.about.extend(keys.all_in(sql.as_bytes()));
                    }
                }
                Frontend::Bind(bind) => {
                    let role = self.statements.get(bind.statement).copied().unwrap_or(Role::Write);
                    self.note(role, bind.parameters.into_iter().flatten(), keys);
                }
                Frontend::Query(sql) => {
                    let role = self.role_of(sql);
                    self.note(role, [sql.as_bytes()], keys);
                    return Ok(Some(self.finish_ask(true)));
                }
                Frontend::Sync | Frontend::Startup(_) => return Ok(Some(self.finish_ask(true))),
                Frontend::Terminate => {
                    return Ok(Some(Ask { role: Role::Goodbye, ..self.finish_ask(false) }));
                }
                Frontend::Describe(_) | Frontend::Execute { .. } | Frontend::Close(_) => {}
                Frontend::Flush if !buffer.is_empty() => {}
                _ => return Ok(Some(self.finish_ask(false))),
            }
        }
        Ok(None)
    }

    fn told(&mut self, buffer: &mut BytesMut) -> Result<Option<Told>, WireError> {
        let Some(frame) = BackendFrame::split(buffer)? else { return Ok(None) };
        let bytes = frame.raw().clone();
        let reply = |is_error, is_last| Meaning::Reply { is_error, is_last };
        let is_telling = matches!(frame.tag(), b'A' | b'C' | b'Z');
        let meaning = match is_telling.then(|| frame.message().ok()).flatten() {
            Some(Backend::Notification { payload, .. }) => {
                Meaning::Notification { payload: bytes.slice_ref(payload.as_bytes()) }
            }
            Some(Backend::CommandComplete(tag)) => {
                match tag {
                    "LISTEN" => self.subscriptions += 1,
                    "UNLISTEN" => self.subscriptions = self.subscriptions.saturating_sub(1),
                    _ => {}
                }
                reply(false, false)
            }
            Some(Backend::ReadyForQuery(status)) => {
                let is_open = status != crate::wire::postgres::TransactionStatus::Idle;
                self.transaction = is_open.then(|| self.transaction.flatten());
                self.confirmed = if is_open { self.confirmed } else { self.subscriptions };
                reply(false, true)
            }
            _ => reply(frame.tag() == b'E', false),
        };
        Ok(Some(Told { bytes, meaning }))
    }

    /// Keeps what comes before the first `Bind`, as the client counts on its statement being prepared.
    fn spoil(&self, ask: &Bytes) -> Bytes {
        let mut start = 0;
        while let Some(&[tag, a, b, c, d]) = ask.get(start..).and_then(|rest| rest.first_chunk()) {
            match tag {
                b'Q' => return [&ask[..start], BAD_QUERY].concat().into(),
                b'B' => {
                    return [
                        &ask[..start],
                        BAD_BIND,
                        &ask[start..][(ask.len() - start).saturating_sub(5)..],
                    ]
                    .concat()
                    .into();
                }
                _ => start += 1 + u32::from_be_bytes([a, b, c, d]) as usize,
            }
        }
        ask.clone()
    }

    fn error(&self, refusal: Refusal) -> Bytes {
        let (code, message) = match refusal {
            Refusal::Serialization => {
                ("40001", "could not serialize access due to concurrent update")
            }
            Refusal::Subscribe => ("25006", "cannot execute LISTEN during recovery"),
            Refusal::Announce => ("54000", "too many notifications in the NOTIFY queue"),
            Refusal::ReadOnly | Refusal::NoScript => {
                ("25006", "cannot execute INSERT in a read-only transaction")
            }
        };
        Backend::Error(Report::error(code, message)).to_bytes()
    }

    fn notification(&self, payload: &str) -> Bytes {
        Backend::Notification { process_id: 1, channel: &self.channel, payload }.to_bytes()
    }

    fn last_words(&self) -> Bytes {
        Backend::Error(Report::TERMINATED).to_bytes()
    }

    fn is_listening(&self) -> bool {
        self.confirmed > 0
    }
}

#[test]
fn a_statement_has_the_role_of_what_it_can_do() {
    for (sql, role) in [
        ("select status from keys where id = $1", Role::Read),
        ("SELECT * FROM (SELECT id FROM keys) AS k", Role::Read),
        ("select * from claim_key($1, $2)", Role::Write),
        ("SELECT claim_key($1)", Role::Write),
        ("SELECT pg_notify($1, id) FROM unnest($2) AS id", Role::Announce),
        ("SELECT 1", Role::Housekeeping),
    ] {
        assert_eq!(Postgres::default().role_of(sql), role, "{sql}");
    }
}
