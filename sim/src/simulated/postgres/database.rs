//! Carries out a known statement: from its parameters to its rows, command tag and notifications.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::statement::{Action, MAX_NAME, Statement};
use super::table::{Ends, Response, Row, Table, Timestamp};
use super::values::Datum::{self, Array, Bool, Bytea, Int2, Int4, Int8, Null, Text, Void};
use super::{SqlError, batches, jsonb};
use crate::simulated::switchboard::{Line, Message};

const MAX_PAYLOAD: usize = 7999;

/// What a statement gave.
#[derive(Debug, Default)]
pub(super) struct StatementResult {
    pub(super) rows: Vec<Vec<Datum>>,
    /// One command tag for each SQL command in the text.
    pub(super) tags: Vec<String>,
}

impl StatementResult {
    fn tagged(tag: impl Into<String>, rows: Vec<Vec<Datum>>) -> Self {
        let tags = vec![tag.into()];
        Self { rows, tags }
    }

    fn selected(rows: Vec<Vec<Datum>>) -> Self {
        Self::tagged(format!("SELECT {}", rows.len()), rows)
    }

    fn changed(verb: &str, did: bool) -> Self {
        Self::tagged(format!("{verb} {}", u8::from(did)), Vec::new())
    }
}

#[derive(Debug)]
pub(super) struct Database {
    tables: BTreeMap<String, Table>,
    /// What a replica has that gets no more writes.
    copy: BTreeMap<String, Table>,
    /// Whether somebody holds an exclusive lock on every table.
    pub(super) is_locked: bool,
}

impl Database {
    pub(super) fn with_table(name: &str) -> Self {
        let tables = BTreeMap::from([(name.to_owned(), Table::default())]);
        Self { tables, copy: BTreeMap::new(), is_locked: false }
    }

    pub(super) fn keep_copy(&mut self) {
        self.copy = self.tables.clone();
    }

    pub(super) fn go_back_to_copy(&mut self) {
        self.tables.append(&mut self.copy);
    }

    /// Fails as preparing `statement` would.
    pub(super) fn check(&mut self, statement: &Statement) -> Result<(), SqlError> {
        if statement.uses_table() {
            self.table(&statement.name)?;
        }
        Ok(())
    }

    pub(super) fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Datum],
        line: &Line,
    ) -> Result<StatementResult, SqlError> {
        let name = &statement.name;
        Ok(match (statement.known.action, parameters) {
            (Action::Nothing, _) => StatementResult::default(),
            (Action::Ping, _) => StatementResult::selected(vec![vec![Int4(1)]]),
            (Action::Listen, _) => {
                line.channels().borrow_mut().insert(name.clone().into());
                StatementResult::tagged("LISTEN", Vec::new())
            }
            (Action::Unlisten, _) => {
                line.channels().borrow_mut().remove(name.as_bytes());
                StatementResult::tagged("UNLISTEN", Vec::new())
            }
            (Action::Notify, [Text(channel), Array(payloads)]) => notify(line, channel, payloads)?,
            (Action::Notify, [Text(channel), payload @ ..]) => notify(line, channel, payload)?,
            (Action::CreateTable, _) => {
                self.tables.entry(name.clone()).or_default();
                let mut outcome = StatementResult::selected(vec![vec![Void]]);
                outcome.tags.push("CREATE TABLE".into());
                outcome
            }
            (action, _) => {
                let now = line.switchboard.now().as_micros() as Timestamp;
                act_on_table(self.table(name)?, action, parameters, now)?
            }
        })
    }

    fn table(&mut self, name: &str) -> Result<&mut Table, SqlError> {
        let missing = || SqlError::new("42P01", format!("relation \"{name}\" does not exist"));
        self.tables.get_mut(name).ok_or_else(missing)
    }
}

fn act_on_table(
    table: &mut Table,
    action: Action,
    parameters: &[Datum],
    now: Timestamp,
) -> Result<StatementResult, SqlError> {
    Ok(match (action, parameters) {
        (Action::Claim, [Bytea(id), Bytea(fingerprint), Text(token), Int8(lease), Int8(ttl)]) => {
            let obstacle = table.claim(id, fingerprint, token, ends(now, *lease, *ttl)?, now);
            StatementResult::selected(vec![claim_row(obstacle)])
        }
        (Action::Complete, [Bytea(id), Text(token), Int2(status), Text(headers), Bytea(body)]) => {
            let response = Response {
                status: *status,
                headers: jsonb::round_trip(headers)?,
                body: body.clone(),
            };
            StatementResult::changed("UPDATE", table.complete(id, token, response, now))
        }
        (Action::Release, [Bytea(id), Text(token)]) => {
            StatementResult::changed("DELETE", table.release(id, token, now))
        }
        (Action::Renew, [Bytea(id), Text(token), Int8(lease), Int8(ttl)]) => {
            StatementResult::changed(
                "UPDATE",
                table.renew(id, token, ends(now, *lease, *ttl)?, now),
            )
        }
        (Action::ClaimBatch, [columns @ .., Int8(lease), Int8(ttl)]) => StatementResult::selected(
            batches::claim(table, columns, ends(now, *lease, *ttl)?, now)?,
        ),
        (Action::UpdateBatch, [columns @ .., Int8(lease), Int8(ttl)]) => StatementResult::selected(
            batches::update(table, columns, ends(now, *lease, *ttl)?, now)?,
        ),
        (Action::DeleteExpired, [Bytea(after), Int8(limit)]) => {
            // Whether real Postgres objects to one depends on the query plan.
            let negative = |_| SqlError::unsupported("a negative limit");
            let deleted = table.delete_expired(after, (*limit).try_into().map_err(negative)?, now);
            let rows: Vec<_> = deleted.into_iter().map(|id| vec![Bytea(id)]).collect();
            StatementResult::tagged(format!("DELETE {}", rows.len()), rows)
        }
        _ => return Err(SqlError::new("42P02", "there is no parameter $1")),
    })
}

pub(super) fn claim_row(obstacle: Option<&Row>) -> Vec<Datum> {
    let Some(row) = obstacle else {
        return vec![Bool(true), Null, Null, Null, Null];
    };
    let [status, headers, body] = row.response.as_ref().map_or([Null, Null, Null], |response| {
        let (headers, body) = (response.headers.clone(), response.body.clone());
        [Int2(response.status), Text(headers), Bytea(body)]
    });
    vec![Bool(false), Bytea(row.fingerprint.clone()), status, headers, body]
}

fn ends(now: Timestamp, lease_ms: i64, ttl_ms: i64) -> Result<Ends, SqlError> {
    let after = |millis: i64| {
        let end = millis.checked_mul(1000).and_then(|micros| now.checked_add(micros));
        end.ok_or_else(|| SqlError::new("22008", "interval out of range"))
    };
    Ok(Ends { lease: after(lease_ms)?, key: after(ttl_ms)? })
}

/// One bad payload sends none, and equal payloads in one statement are sent once.
fn notify(line: &Line, channel: &Bytes, payloads: &[Datum]) -> Result<StatementResult, SqlError> {
    let mut seen = BTreeSet::new();
    let mut messages = Vec::new();
    for payload in payloads {
        let Text(payload) = payload else { continue };
        check_notification(channel, payload)?;
        if seen.insert(payload) {
            messages.push(Message {
                sender: line.id,
                channel: channel.clone(),
                payload: payload.clone(),
            });
        }
    }
    for message in &messages {
        line.switchboard.publish(message);
    }
    Ok(StatementResult::selected(vec![vec![Void]; payloads.len()]))
}

fn check_notification(channel: &[u8], payload: &[u8]) -> Result<(), SqlError> {
    let problem = if channel.is_empty() {
        "channel name cannot be empty"
    } else if channel.len() > MAX_NAME {
        "channel name too long"
    } else if payload.len() > MAX_PAYLOAD {
        "payload string too long"
    } else {
        return Ok(());
    };
    Err(SqlError::new("22023", problem))
}
