//! Classifies an SQL statement by what it does.
//!
//! Where the text leaves that open the statement is a [`Kind::Call`], and the database decides.

use std::cell::RefCell;

use super::lexer::{self, Token};

/// Keywords that a parenthesis can follow, and built-in functions that neither write nor notify.
const HARMLESS: &str = "all and any array as by cast coalesce else except exists extract filter \
    from greatest in intersect join lateral least limit materialized not nullif on or over row \
    select then union using values when where char decimal numeric timestamp varchar \
    clock_timestamp concat count current_database current_schema current_schemas current_setting \
    current_user decode encode format json_build_object jsonb_build_object length make_interval \
    max min now pg_advisory_unlock_all pg_backend_pid pg_is_in_recovery pg_notify set_config sum \
    to_regclass to_regtype to_timestamp unnest version";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A setting, a heartbeat, or a driver's question about the catalogue.
    Housekeeping,
    /// On this channel.
    Listen(String),
    Unlisten,
    /// It notifies, whatever the data, and does nothing else.
    Notify,
    Begin,
    /// With `AND CHAIN`, another transaction begins at once.
    Commit {
        chains: bool,
    },
    Rollback {
        chains: bool,
    },
    /// Makes, releases or goes back to a savepoint.
    Savepoint,
    /// Reads a table or takes a lock, as a read-only server allows.
    Read,
    /// Runs code that is not in its text, which may write or notify.
    Call,
    Write,
}

impl Kind {
    /// Whether its transaction may have something to commit.
    pub fn may_write(&self) -> bool {
        matches!(self, Self::Notify | Self::Call | Self::Write)
    }
}

/// The text and kind of each statement in `sql`.
pub fn classify(sql: &str) -> impl Iterator<Item = (&str, Kind)> {
    lexer::statements(sql).into_iter().map(|(text, tokens)| (text, kind_of(&tokens)))
}

/// The kind of the one statement that a `Parse` message holds.
pub fn kind_of_prepared(sql: &str) -> Kind {
    /// Every connection prepares the same few. SQL with its values in its text is new each time.
    const MOST_KEPT: usize = 64;
    thread_local!(static SEEN: RefCell<Vec<(String, Kind)>> = RefCell::default());
    SEEN.with_borrow_mut(|seen| {
        if let Some((_, kind)) = seen.iter().find(|(text, _)| text == sql) {
            return kind.clone();
        }
        let kind = classify(sql).next().map_or(Kind::Housekeeping, |(_, kind)| kind);
        seen.extend((seen.len() < MOST_KEPT).then(|| (sql.to_owned(), kind.clone())));
        kind
    })
}

fn kind_of(tokens: &[Token]) -> Kind {
    let has = |word: &str| tokens.iter().any(|token| token.word() == word);
    let chains = || has("chain") && !has("no");
    match tokens.iter().find(|token| **token != Token::Symbol('(')).map_or("", Token::word) {
        "listen" => Kind::Listen(tokens.get(1).and_then(Token::name).unwrap_or("").to_owned()),
        "unlisten" => Kind::Unlisten,
        "notify" => Kind::Notify,
        "begin" | "start" => Kind::Begin,
        "commit" | "end" => Kind::Commit { chains: chains() },
        "rollback" if has("to") => Kind::Savepoint,
        "rollback" | "abort" => Kind::Rollback { chains: chains() },
        "savepoint" | "release" => Kind::Savepoint,
        "set" | "show" | "reset" | "discard" | "prepare" | "deallocate" | "close" => {
            Kind::Housekeeping
        }
        // `COPY` has a protocol of its own, which is best left alone.
        "copy" | "lock" => Kind::Read,
        "insert" | "update" | "delete" | "merge" | "truncate" | "create" | "alter" | "drop" => {
            Kind::Write
        }
        "select" | "with" | "values" | "table" => kind_of_query(tokens),
        _ => Kind::Call,
    }
}

fn kind_of_query(tokens: &[Token]) -> Kind {
    if (0..tokens.len()).any(|at| starts_write(&tokens[at..])) {
        return Kind::Write;
    }
    let functions = Vec::from_iter(functions(tokens));
    let tables = Vec::from_iter(tables(tokens));
    let is_catalogue = |table: &&str| table.starts_with("pg_") || *table == "information_schema";
    let is_lock = |name: &str| name.starts_with("pg_") && name.contains("_advisory_");
    let is_harmless = |name: &&str| HARMLESS.split(' ').any(|harmless| harmless == *name);
    let notifies = functions.contains(&"pg_notify");
    let is_conditional = tokens.iter().any(|token| matches!(token.word(), "where" | "case"));
    if tables.iter().any(is_catalogue) && !notifies {
        Kind::Housekeeping
    } else if !functions.iter().all(|name| is_harmless(name) || is_lock(name)) {
        Kind::Call
    } else if !tables.is_empty() || !functions.iter().all(is_harmless) || notifies && is_conditional
    {
        Kind::Read
    } else if notifies {
        Kind::Notify
    } else {
        Kind::Housekeeping
    }
}

/// Whether a write in a `WITH`, or a row lock, starts here. A column may be named `update` or
/// `delete`, so each word counts only with those around it.
fn starts_write(tokens: &[Token]) -> bool {
    let word = |at: usize| tokens.get(at).map_or("", Token::word);
    let is_parenthesis = matches!(tokens[0], Token::Symbol('(' | ')'));
    match (word(0), word(1), word(2)) {
        ("for", "update" | "share" | "no" | "key", _) => true,
        (_, "insert" | "merge", "into") | (_, "delete", "from") => is_parenthesis,
        (_, "update", _) => is_parenthesis && (3..9).any(|at| word(at) == "set"),
        _ => false,
    }
}

/// The names that a parenthesis follows.
fn functions(tokens: &[Token]) -> impl Iterator<Item = &str> {
    tokens.windows(2).filter(|pair| pair[1] == Token::Symbol('(')).filter_map(|pair| pair[0].name())
}

/// The first part of the name of each table that is read.
fn tables(tokens: &[Token]) -> impl Iterator<Item = &str> {
    let sources = (1..tokens.len())
        .filter(|&at| matches!(tokens[at - 1].word(), "from" | "join" | "table"))
        .map(|at| &tokens[at..]);
    sources.filter_map(|source| match source {
        [_, Token::Symbol('('), ..] | [_, Token::Symbol('.'), _, Token::Symbol('('), ..] => None,
        _ => source[0].name(),
    })
}

#[test]
fn a_statement_is_classified_by_what_it_does() {
    use Kind::*;
    let cases: &[(&str, &[Kind])] = &[
        ("select status from keys where id = $1", &[Read]),
        ("SELECT * FROM (SELECT id FROM keys) AS k", &[Read]),
        ("SELECT updated_at, delete, \"update\" FROM keys WHERE op = 'INSERT INTO t'", &[Read]),
        ("SELECT delete FROM keys", &[Read]),
        ("SELECT pg_try_advisory_xact_lock($1)", &[Read]),
        ("select * from claim_key($1, $2)", &[Call]),
        ("SELECT app.\"Claim\"($1), pg_notify('a', 'b')", &[Call]),
        ("DO $x$ BEGIN DELETE FROM t; END $x$; EXECUTE claim(1)", &[Call, Call]),
        ("SELECT 1 FROM keys FOR NO KEY UPDATE", &[Write]),
        ("WITH d AS (DELETE FROM t RETURNING id) SELECT pg_notify('c', id) FROM d", &[Write]),
        ("WITH n AS (SELECT 1) UPDATE ONLY app.keys AS k SET a = 1", &[Write]),
        ("WITH n AS (SELECT 1) DELETE FROM keys", &[Write]),
        ("-- name: Claim :one\nINSERT INTO pg_types VALUES (1)", &[Write]),
        ("SELECT pg_notify($1, id) FROM unnest($2) AS id", &[Notify]),
        ("/* a /* DELETE; */ b */\n select\n pg_catalog . pg_notify ($1, $2) -- ;", &[Notify]),
        ("NOTIFY c, E'it\\'s; UPDATE t SET'; NOTIFY c, 'a\\'; ;", &[Notify, Notify]),
        ("SELECT pg_notify('c', $$;$a$ DELETE FROM t$$)", &[Notify]),
        ("SELECT pg_notify($1, $2) WHERE $3", &[Read]),
        ("/**/LISTEN \"Their \"\"own\"\"\"", &[Listen("Their \"own\"".into())]),
        ("SELECT 1; SELECT 'pg_notify(', extract(epoch FROM now())", &[Housekeeping, Housekeeping]),
        ("SELECT set_config('a', $1, false)", &[Housekeeping]),
        ("SELECT format_type(t.oid, NULL) FROM pg_catalog.pg_type t", &[Housekeeping]),
        ("BEGIN; ROLLBACK TO s; END", &[Begin, Savepoint, Commit { chains: false }]),
        (
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; SHOW a",
            &[Write, Housekeeping],
        ),
        ("-- ping", &[]),
        ("SELECT 'é", &[Housekeeping]),
    ];
    for (sql, kinds) in cases {
        assert_eq!(Vec::from_iter(classify(sql).map(|(_, kind)| kind)), *kinds, "{sql}");
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn no_text_panics(sql in r#"[-/*'"$\\;()eé\n a1]{0,24}"#) {
        classify(&sql).count();
    }
}
