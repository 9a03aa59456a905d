//! One connection's side of the simple and extended protocols.
//!
//! Anybody is let in with no password. A portal runs once, to its end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use bytes::BytesMut;

use super::SqlError;
use super::database::{Database, StatementResult};
use super::statement::Statement;
use super::values::{self, Datum};
use crate::simulated::switchboard::{Line, Session};
use crate::wire::WireError;
use crate::wire::postgres::{
    Backend, Bind, Column, DECLINE_ENCRYPTION, Format, Frontend, FrontendFrame, FrontendSplitter,
    Report, Target, TransactionStatus,
};

const SETTINGS: [(&str, &str); 5] = [
    ("server_version", "18.0"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Opening,
    /// The only phase in which notifications are delivered.
    Idle,
    /// Between an extended-protocol message and its `Sync`.
    Busy,
    /// After an error, everything up to `Sync` is ignored.
    Failed,
}

struct Portal {
    statement: Rc<Statement>,
    parameters: Vec<Datum>,
    formats: Vec<Format>,
}

pub(super) struct PostgresSession<'a> {
    line: &'a Line,
    database: &'a RefCell<Database>,
    splitter: FrontendSplitter,
    phase: Phase,
    /// The message that waits for the table's lock.
    blocked: Option<FrontendFrame>,
    statements: BTreeMap<String, Rc<Statement>>,
    portals: BTreeMap<String, Portal>,
}

impl Session for PostgresSession<'_> {
    fn answer(&mut self, input: &mut BytesMut, out: &mut BytesMut) -> ControlFlow<()> {
        self.answer_frames(input, out).unwrap_or_else(|error| {
            let violation =
                Report { severity: "FATAL", code: "08P01", message: &error.to_string() };
            Backend::Error(violation).encode(out);
            ControlFlow::Break(())
        })
    }

    fn deliver(&mut self, out: &mut BytesMut) {
        if self.phase != Phase::Idle {
            return;
        }
        for message in self.line.take_messages() {
            let notification = Backend::Notification {
                process_id: message.sender,
                channel: &String::from_utf8_lossy(&message.channel),
                payload: &String::from_utf8_lossy(&message.payload),
            };
            notification.encode(out);
        }
    }

    fn is_blocked(&self) -> bool {
        self.blocked.is_some()
    }

    fn farewell(&self, out: &mut BytesMut) {
        if self.phase != Phase::Opening {
            Backend::Error(Report::TERMINATED).encode(out);
        }
    }
}

impl<'a> PostgresSession<'a> {
    pub(super) fn new(line: &'a Line, database: &'a RefCell<Database>) -> Self {
        Self {
            line,
            database,
            splitter: FrontendSplitter::default(),
            phase: Phase::Opening,
            blocked: None,
            statements: BTreeMap::new(),
            portals: BTreeMap::new(),
        }
    }

    fn answer_frames(
        &mut self,
        input: &mut BytesMut,
        out: &mut BytesMut,
    ) -> Result<ControlFlow<()>, WireError> {
        // A cancel request that finds nothing waiting is forgotten.
        if self.line.take_cancellation()
            && let Some(frame) = self.blocked.take()
        {
            let cancelled = SqlError::new("57014", "canceling statement due to user request");
            self.conclude(&frame.message()?, Err(cancelled), out);
        }
        while let Some(frame) =
            self.blocked.take().map_or_else(|| self.splitter.split(input), |it| Ok(Some(it)))?
        {
            match frame.message()? {
                Frontend::Terminate => return Ok(ControlFlow::Break(())),
                Frontend::Cancel(process) => {
                    self.line.switchboard.cancel(process);
                    return Ok(ControlFlow::Break(()));
                }
                Frontend::Other(_) => return Err(WireError::Malformed("unknown message type")),
                Frontend::SslRequest | Frontend::GssEncRequest => {
                    out.extend_from_slice(DECLINE_ENCRYPTION);
                }
                Frontend::Startup(_) => self.greet(out),
                Frontend::Sync => self.become_ready(out),
                _ if self.phase == Phase::Failed => {}
                message if self.must_wait(&message) => {
                    (self.phase, self.blocked) = (Phase::Busy, Some(frame));
                    break;
                }
                message => self.answer_request(&message, out),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Postgres takes a statement's locks as it parses it, and again as it binds it.
    fn must_wait(&self, message: &Frontend<'_>) -> bool {
        self.database.borrow().is_locked
            && match message {
                Frontend::Query(sql) | Frontend::Parse { sql, .. } => {
                    Statement::recognise(sql).is_ok_and(|it| it.uses_table())
                }
                Frontend::Bind(bind) => {
                    self.statement(bind.statement).is_ok_and(|it| it.uses_table())
                }
                _ => false,
            }
    }

    fn answer_request(&mut self, message: &Frontend<'_>, out: &mut BytesMut) {
        self.phase = Phase::Busy;
        let answered = match *message {
            Frontend::Query(sql) => self.query(sql, out),
            Frontend::Parse { name, sql, ref parameter_types } => {
                self.parse(name, sql, parameter_types, out)
            }
            Frontend::Bind(ref bind) => self.bind(bind, out),
            Frontend::Describe(target) => self.describe(target, out),
            Frontend::Execute { portal, max_rows: 0 } => self.execute(portal, out),
            Frontend::Execute { .. } => Err(SqlError::unsupported("a row limit")),
            Frontend::Close(target) => self.close(target, out),
            _ => Ok(()),
        };
        self.conclude(message, answered, out);
    }

    fn conclude(
        &mut self,
        message: &Frontend<'_>,
        answered: Result<(), SqlError>,
        out: &mut BytesMut,
    ) {
        if let Err(error) = answered {
            Backend::Error(Report::error(error.code, &error.message)).encode(out);
            self.phase = Phase::Failed;
        }
        if let Frontend::Query(_) = message {
            self.become_ready(out);
        }
    }

    fn greet(&mut self, out: &mut BytesMut) {
        Backend::AuthenticationOk.encode(out);
        for (name, value) in SETTINGS {
            Backend::ParameterStatus(name, value).encode(out);
        }
        let (process_id, secret) = (self.line.id, &[0; 4]);
        Backend::BackendKeyData { process_id, secret }.encode(out);
        self.become_ready(out);
    }

    fn become_ready(&mut self, out: &mut BytesMut) {
        self.phase = Phase::Idle;
        self.portals.clear();
        self.deliver(out);
        Backend::ReadyForQuery(TransactionStatus::Idle).encode(out);
    }

    fn query(&mut self, sql: &str, out: &mut BytesMut) -> Result<(), SqlError> {
        self.statements.remove("");
        let statement = Statement::recognise(sql)?;
        let outcome = self.database.borrow_mut().execute(&statement, &[], self.line)?;
        if !statement.known.columns.is_empty() {
            describe_rows(&statement, &[], out);
        }
        send_outcome(&outcome, &[], out);
        Ok(())
    }

    fn parse(
        &mut self,
        name: &str,
        sql: &str,
        types: &[u32],
        out: &mut BytesMut,
    ) -> Result<(), SqlError> {
        if name.is_empty() {
            self.statements.remove(name);
        }
        let statement = Statement::recognise(sql)?;
        // Real Postgres would infer other types, or none, and the model would be of something else.
        if types != parameter_oids(&statement) {
            return Err(SqlError::unsupported("parameter types other than the library's"));
        }
        self.database.borrow_mut().check(&statement)?;
        if self.statements.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(SqlError::new("42P05", message));
        }
        self.statements.insert(name.to_owned(), Rc::new(statement));
        Backend::ParseComplete.encode(out);
        Ok(())
    }

    fn bind(&mut self, bind: &Bind<'_>, out: &mut BytesMut) -> Result<(), SqlError> {
        let statement = self.statement(bind.statement)?.clone();
        let portal = Portal {
            parameters: values::parameters(bind, statement.known.parameters)?,
            formats: bind.result_formats.clone(),
            statement,
        };
        self.portals.insert(bind.portal.to_owned(), portal);
        Backend::BindComplete.encode(out);
        Ok(())
    }

    fn describe(&self, target: Target<'_>, out: &mut BytesMut) -> Result<(), SqlError> {
        match target {
            Target::Statement(name) => {
                let statement = self.statement(name)?;
                Backend::ParameterDescription(parameter_oids(statement)).encode(out);
                describe_rows(statement, &[], out);
            }
            Target::Portal(name) => {
                let portal = self.portals.get(name).ok_or_else(|| no_portal(name))?;
                describe_rows(&portal.statement, &portal.formats, out);
            }
        }
        Ok(())
    }

    fn execute(&mut self, name: &str, out: &mut BytesMut) -> Result<(), SqlError> {
        let portal = self.portals.remove(name).ok_or_else(|| no_portal(name))?;
        let mut database = self.database.borrow_mut();
        let outcome = database.execute(&portal.statement, &portal.parameters, self.line)?;
        send_outcome(&outcome, &portal.formats, out);
        Ok(())
    }

    fn close(&mut self, target: Target<'_>, out: &mut BytesMut) -> Result<(), SqlError> {
        match target {
            Target::Statement(name) => drop(self.statements.remove(name)),
            Target::Portal(name) => drop(self.portals.remove(name)),
        }
        Backend::CloseComplete.encode(out);
        Ok(())
    }

    fn statement(&self, name: &str) -> Result<&Rc<Statement>, SqlError> {
        self.statements.get(name).ok_or_else(|| {
            let message = match name {
                "" => "unnamed prepared statement does not exist".to_owned(),
                _ => format!("prepared statement \"{name}\" does not exist"),
            };
            SqlError::new("26000", message)
        })
    }
}

fn no_portal(name: &str) -> SqlError {
    SqlError::new("34000", format!("portal \"{name}\" does not exist"))
}

fn parameter_oids(statement: &Statement) -> Vec<u32> {
    let types = statement.known.parameters;
    types.iter().map(|&kind| kind as u32).collect()
}

fn describe_rows(statement: &Statement, formats: &[Format], out: &mut BytesMut) {
    let column = |(index, &(name, kind))| Column {
        name,
        type_oid: kind as u32,
        format: Format::of(formats, index),
    };
    match statement.known.columns {
        [] => Backend::NoData,
        columns => Backend::RowDescription(columns.iter().enumerate().map(column).collect()),
    }
    .encode(out);
}

fn send_outcome(outcome: &StatementResult, formats: &[Format], out: &mut BytesMut) {
    for row in &outcome.rows {
        let encode = |(index, datum): (usize, &Datum)| datum.encode(Format::of(formats, index));
        let values: Vec<_> = row.iter().enumerate().map(encode).collect();
        Backend::DataRow(values.iter().map(Option::as_deref).collect()).encode(out);
    }
    for tag in &outcome.tags {
        Backend::CommandComplete(tag).encode(out);
    }
    if outcome.tags.is_empty() {
        Backend::EmptyQuery.encode(out);
    }
}
