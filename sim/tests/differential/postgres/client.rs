//! Writes requests with `tokio-postgres`'s own encoder, and reads answers as comparable lines.

use bytes::BytesMut;
use idemlab::simulated::postgres::Server;
use idemlab::wire::postgres::{Backend, BackendFrame};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use tokio_postgres::types::{ToSql, Type};

use crate::link::Link;

/// The text of a modelled statement. The simulation shows that the library sends the same.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!("../../../src/simulated/postgres/sql/", $name, ".sql"))
    };
}
pub(crate) use sql;

/// The table or channel in those texts.
pub const NAME: &str = "name";

#[derive(Clone, Debug)]
pub struct Parameter(Type, BytesMut);

fn parameter(kind: Type, value: impl ToSql) -> Parameter {
    let mut bytes = BytesMut::new();
    value.to_sql(&kind, &mut bytes).unwrap();
    Parameter(kind, bytes)
}

pub fn bytea(value: impl AsRef<[u8]>) -> Parameter {
    parameter(Type::BYTEA, value.as_ref())
}

pub fn text(value: &str) -> Parameter {
    parameter(Type::TEXT, value)
}

pub fn texts(values: &[&str]) -> Parameter {
    parameter(Type::TEXT_ARRAY, values)
}

pub fn byteas(values: &[Vec<u8>]) -> Parameter {
    parameter(Type::BYTEA_ARRAY, values)
}

pub fn int2s(values: &[i16]) -> Parameter {
    parameter(Type::INT2_ARRAY, values)
}

pub fn int2(value: i16) -> Parameter {
    parameter(Type::INT2, value)
}

pub fn int8(value: i64) -> Parameter {
    parameter(Type::INT8, value)
}

/// Messages that are sent together, and whose answer ends with one `ReadyForQuery`.
#[derive(Clone, Debug, Default)]
pub struct Flight(pub BytesMut);

impl Flight {
    pub fn startup() -> Self {
        let mut flight = Self::default();
        frontend::startup_message([("user", "postgres")], &mut flight.0).unwrap();
        flight
    }

    pub fn query(sql: &str) -> Self {
        let mut flight = Self::default();
        frontend::query(sql, &mut flight.0).unwrap();
        flight
    }

    /// Prepares and runs the unnamed statement, as a client behind a pooler does.
    pub fn unnamed(sql: &str, parameters: &[Parameter]) -> Self {
        Self::default().parse("", sql, parameters).run("", parameters, true).sync()
    }

    pub fn parse(mut self, name: &str, sql: &str, parameters: &[Parameter]) -> Self {
        let types = parameters.iter().map(|parameter| parameter.0.oid());
        frontend::parse(name, sql, types, &mut self.0).unwrap();
        frontend::describe(b'S', name, &mut self.0).unwrap();
        self
    }

    pub fn run(mut self, name: &str, parameters: &[Parameter], binary_rows: bool) -> Self {
        let write = |parameter: &Parameter, out: &mut BytesMut| {
            out.extend_from_slice(&parameter.1);
            Ok(IsNull::No)
        };
        let formats = [binary_rows.into()];
        assert!(frontend::bind("", name, [1], parameters, write, formats, &mut self.0).is_ok());
        frontend::describe(b'P', "", &mut self.0).unwrap();
        frontend::execute("", 0, &mut self.0).unwrap();
        self
    }

    pub fn close(mut self, name: &str) -> Self {
        frontend::close(b'S', name, &mut self.0).unwrap();
        self
    }

    pub fn flush(mut self) -> Self {
        frontend::flush(&mut self.0);
        self
    }

    pub fn sync(mut self) -> Self {
        frontend::sync(&mut self.0);
        self
    }
}

pub struct Client(pub Link);

impl Client {
    pub async fn open(link: Link) -> Self {
        let mut client = Self(link);
        let greeting = client.exchange(&Flight::startup()).await;
        assert_eq!(greeting, ["AuthenticationOk", "ReadyForQuery(Idle)"]);
        client
    }

    pub fn link_to(server: &Server) -> Link {
        let server = server.clone();
        Link::simulated(async move |stream| server.serve(stream).await)
    }

    pub async fn exchange(&mut self, flight: &Flight) -> Vec<String> {
        self.0.send(&flight.0).await;
        self.answer().await
    }

    /// What arrives up to `ReadyForQuery` or the end of the connection.
    pub async fn answer(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while let Some(frame) = self.0.receive(BackendFrame::split).await {
            lines.extend(describe(&frame.message().unwrap()));
            if frame.tag() == b'Z' {
                return settle(lines);
            }
        }
        lines.push("closed".into());
        lines
    }
}

/// Leaves out process IDs, settings and notices, which the model does not imitate.
fn describe(message: &Backend<'_>) -> Option<String> {
    match message {
        Backend::ParameterStatus(..) | Backend::BackendKeyData { .. } | Backend::Notice(_) => None,
        Backend::Notification { channel, payload, .. } => {
            Some(format!("Heard {channel} {payload}"))
        }
        Backend::DataRow(values) => {
            let show = |value: &Option<&[u8]>| {
                value.map_or("NULL".into(), |bytes| bytes.escape_ascii().to_string())
            };
            Some(format!("Row {}", values.iter().map(show).collect::<Vec<_>>().join("|")))
        }
        other => Some(format!("{other:?}")),
    }
}

/// Removes what depends on the query plan: the order of rows, and how far a failing statement got.
fn settle(mut lines: Vec<String>) -> Vec<String> {
    let is_row = |line: &String| line.starts_with("Row ");
    for rows in lines.chunk_by_mut(|one, next| is_row(one) && is_row(next)) {
        rows.sort();
    }
    if let Some(error) = lines.iter().position(|line| line.starts_with("Error"))
        && let Some(bound) = lines[..error].iter().rposition(|line| line == "BindComplete")
    {
        lines.drain(bound..error);
    }
    lines
}
