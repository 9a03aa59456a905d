//! The SQL that the Postgres faults are tried on.

use idemlab::history::Fate::{self, Failed, Refused};

use crate::postgres::client::{Flight, text};

pub const SCHEMA: &str = "
    CREATE TABLE keys (id int PRIMARY KEY, state text);
    CREATE TABLE watched (id int);
    CREATE FUNCTION act(verb text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
        IF verb <> 'look' THEN UPDATE keys SET state = verb; END IF;
        IF verb = 'announce' THEN PERFORM pg_notify('c', 'p'); END IF;
        RETURN 1;
    END $$;
    CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NOTIFY c; RETURN NULL;
    END $$;
    CREATE TRIGGER announce AFTER INSERT ON watched EXECUTE FUNCTION announce()";
pub const AFRESH: &str =
    "DELETE FROM keys; DELETE FROM watched; INSERT INTO keys VALUES (1, 'new')";
pub const CONTENTS: &str = "SELECT *, (SELECT count(*) FROM watched) FROM keys";

const WRITE: &str = "UPDATE keys SET state = 'done'";
const NOTIFY: &str = "SELECT pg_notify('c', 'p')";

/// Round trips, each of some statements.
pub type Case = &'static [&'static [&'static str]];

/// A read-only server refuses a statement in each of these.
pub const WRITING: &[Case] = &[
    &[&[WRITE]],
    &[&["-- name: End\n/* a /* b */ */ DELETE FROM keys"]],
    &[&["WITH w AS (UPDATE keys SET state = 'done' RETURNING id) SELECT * FROM w"]],
    &[&["SELECT id FROM keys FOR UPDATE"]],
    &[&["SELECT act('write')"], &["SELECT act('look')"]],
    &[&["DO $$ BEGIN DELETE FROM keys; END $$"]],
    &[&["BEGIN"], &["SELECT 1", WRITE], &["SELECT 2"], &["COMMIT"]],
    &[&["BEGIN", "SELECT act('write')"], &["ROLLBACK"]],
    &[&["BEGIN", "SAVEPOINT s", WRITE], &["ROLLBACK TO s", "SELECT 1", "COMMIT"]],
];

/// And none in these.
pub const READING: &[Case] = &[
    &[&["SELECT state AS update, 'DELETE FROM keys' FROM keys -- FOR UPDATE"]],
    &[&["SELECT set_config('application_name', 'insert', false)"]],
    &[&["SELECT pg_try_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"]],
    &[&["BEGIN"], &["SELECT act('look')"], &["COMMIT"]],
    &[&["SELECT * FROM act('look')", "SET work_mem = '1MB'"]],
    &[&["EXPLAIN (COSTS off) DELETE FROM keys"]],
    &[&[NOTIFY]],
];

/// Each with how the store call ends, if any, that a failed announcement takes with it.
pub const ANNOUNCING: &[(Case, Option<Fate>)] = &[
    (&[&[NOTIFY]], None),
    (&[&["/* app */ -- name: Wake\nNOTIFY c"]], None),
    (&[&["BEGIN"], &[NOTIFY], &["COMMIT"]], None),
    (&[&[WRITE, NOTIFY]], Some(Refused)),
    (&[&["UPDATE keys SET state = 'done' RETURNING pg_notify('c', state)"]], Some(Refused)),
    (
        &[&["WITH w AS (DELETE FROM keys RETURNING state) SELECT pg_notify('c', state) FROM w"]],
        Some(Refused),
    ),
    (&[&["BEGIN"], &[NOTIFY], &[WRITE], &["COMMIT"], &["SELECT 1"]], Some(Refused)),
    (&[&["BEGIN", WRITE, "NOTIFY c", "COMMIT"]], Some(Refused)),
    (&[&["BEGIN", WRITE, "COMMIT", NOTIFY]], Some(Failed)),
    (&[&["SELECT act('announce')"]], Some(Refused)),
    (&[&["SET client_min_messages = error"], &["INSERT INTO watched VALUES (1)"]], Some(Refused)),
];

/// These could announce, and do not.
pub const SILENT: &[Case] = &[
    &[&["SELECT act('write')"]],
    &[&["UPDATE keys SET state = 'pg_notify(' WHERE id = 2 RETURNING pg_notify('c', state)"]],
    &[&["BEGIN"], &[NOTIFY], &["ROLLBACK"], &[WRITE]],
    &[&[WRITE, NOTIFY, "SELECT 1 / 0"], &[WRITE]],
];

/// How a client sends the statements of one round trip.
#[derive(Clone, Copy, Debug)]
pub enum Style {
    Simple,
    Pipelined,
    /// Prepared under names in one round trip, and run in the next.
    Named,
}

pub const STYLES: [Style; 3] = [Style::Simple, Style::Pipelined, Style::Named];

pub fn flights(case: Case, style: Style) -> Vec<Flight> {
    let round_trip = |statements: &[&str]| {
        let each = |add: fn(Flight, &str, &str) -> Flight| {
            let named = statements.iter().enumerate();
            named.fold(Flight::default(), |flight, (name, sql)| add(flight, &name.to_string(), sql))
        };
        match style {
            Style::Simple => vec![Flight::query(&statements.join(";\n"))],
            Style::Pipelined => {
                vec![each(|flight, _, sql| flight.parse("", sql, &[]).run("", &[], false)).sync()]
            }
            Style::Named => vec![
                each(|flight, name, sql| flight.close(name).parse(name, sql, &[])).sync(),
                each(|flight, name, _| flight.run(name, &[], false)).flush().sync(),
            ],
        }
    };
    case.iter().flat_map(|statements| round_trip(statements)).collect()
}

/// Calls the function `act`, with a parameter.
pub fn act(verb: &str) -> Flight {
    Flight::unnamed("SELECT act($1)", &[text(verb)])
}
