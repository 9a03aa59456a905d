//! Every SQL text that the store and the notifier send, with the types of its parameters.
//!
//! Values travel as parameters. A table or channel that SQL needs as a name is quoted, and must
//! already have been checked for length and NUL bytes.

use tokio_postgres::types::Type;

/// A statement for the extended protocol.
pub struct Statement {
    pub text: String,
    /// The types of `$1`, `$2` and so on.
    pub parameters: &'static [Type],
}

/// The listener's heartbeat, a simple query.
pub const PING: &str = "SELECT 1";

/// A simple query, sent on connecting only if the address has `target_session_attrs=read-write`.
pub const READ_ONLY: &str = "SHOW transaction_read_only";

/// Takes identity, fingerprint, token, lease and ttl (both in milliseconds), and gives the columns
/// `claimed`, `fingerprint`, `status`, `headers` and `body`.
///
/// It reads first, and offers the upsert a row only if the read found no obstacle, because an
/// upsert whose `WHERE` is false still locks the row and writes WAL. The upsert checks the
/// condition again on the newest version of the row. If that fails, **no row** comes back: the
/// read is stale, and the statement has to be sent again.
pub fn claim(table: &str) -> Statement {
    let table = quoted(table);
    let free = "r.expires_at <= clock_timestamp() OR (r.token IS NOT NULL AND r.fingerprint = $2 \
                AND (r.token = $3 OR r.lease_expires_at <= clock_timestamp()))";
    let (lease_end, key_end) = (millis_from_now("$4"), millis_from_now("$5"));
    // A CTE hides a table of the same name only from what follows it, and never as a write's
    // target, so the one read of the table comes first.
    Statement {
        text: format!(
            "WITH obstacle AS (\
               SELECT fingerprint, status, headers, body FROM {table} AS r \
               WHERE identity = $1 AND NOT ({free})\
             ), won AS (\
               INSERT INTO {table} AS r (identity, fingerprint, token, lease_expires_at, expires_at) \
               SELECT $1, $2, $3, {lease_end}, {key_end} WHERE NOT EXISTS (SELECT FROM obstacle) \
               ON CONFLICT (identity) DO UPDATE SET fingerprint = $2, token = $3, \
               lease_expires_at = {lease_end}, expires_at = {key_end}, \
               status = NULL, headers = NULL, body = NULL WHERE {free} RETURNING 1\
             ) \
             SELECT false AS claimed, fingerprint, status, headers::text, body FROM obstacle \
             UNION ALL SELECT true, NULL, NULL, NULL, NULL FROM won"
        ),
        parameters: &[Type::BYTEA, Type::BYTEA, Type::TEXT, Type::INT8, Type::INT8],
    }
}

/// Takes identity, token, status, headers (JSON) and body. Updates one row or none.
pub fn complete(table: &str) -> Statement {
    Statement {
        text: format!(
            "UPDATE {} SET token = NULL, lease_expires_at = NULL, \
             status = $3, headers = $4::jsonb, body = $5 WHERE {HELD}",
            quoted(table)
        ),
        parameters: &[Type::BYTEA, Type::TEXT, Type::INT2, Type::TEXT, Type::BYTEA],
    }
}

/// Takes identity and token. Deletes one row or none.
pub fn release(table: &str) -> Statement {
    Statement {
        text: format!("DELETE FROM {} WHERE {HELD}", quoted(table)),
        parameters: &[Type::BYTEA, Type::TEXT],
    }
}

/// Takes identity, token, lease and ttl (both in milliseconds). Updates one row or none.
pub fn renew(table: &str) -> Statement {
    Statement {
        text: format!(
            "UPDATE {} SET lease_expires_at = {}, expires_at = {} WHERE {HELD}",
            quoted(table),
            millis_from_now("$3"),
            millis_from_now("$4"),
        ),
        parameters: &[Type::BYTEA, Type::TEXT, Type::INT8, Type::INT8],
    }
}

/// Takes an identity to start after and a batch size, and gives the identities that it deleted.
///
/// Batches walk the primary key, so a sweep reads the table once and needs no second index.
pub fn delete_expired(table: &str) -> Statement {
    let table = quoted(table);
    Statement {
        text: format!(
            "DELETE FROM {table} WHERE identity = ANY (ARRAY (\
               SELECT identity FROM {table} WHERE identity > $1 AND expires_at <= clock_timestamp() \
               ORDER BY identity LIMIT $2 FOR UPDATE SKIP LOCKED\
             )) RETURNING identity"
        ),
        parameters: &[Type::BYTEA, Type::INT8],
    }
}

/// Takes a channel and an array of payloads, and sends one notification for each.
pub fn notify() -> Statement {
    Statement {
        text: "SELECT pg_notify($1, payload) FROM unnest($2) AS payload".to_owned(),
        parameters: &[Type::TEXT, Type::TEXT_ARRAY],
    }
}

/// A simple query that fails unless the table is there.
pub fn find_table(table: &str) -> String {
    format!("SELECT FROM {} LIMIT 0", quoted(table))
}

/// A simple query of two statements, which therefore share a transaction.
///
/// `IF NOT EXISTS` alone fails with a unique violation when two sessions race, hence the lock. Its
/// number is "idemkeys" in ASCII.
pub fn create_table(table: &str) -> String {
    format!(
        "SELECT pg_advisory_xact_lock(7594306392281151859); \
         CREATE TABLE IF NOT EXISTS {} (\
           identity bytea PRIMARY KEY, fingerprint bytea NOT NULL, token text, \
           lease_expires_at timestamptz, expires_at timestamptz NOT NULL, \
           status smallint, headers jsonb, body bytea\
         )",
        quoted(table)
    )
}

/// A simple query that subscribes.
pub fn listen(channel: &str) -> String {
    format!("LISTEN {}", quoted(channel))
}

/// A simple query that unsubscribes.
pub fn unlisten(channel: &str) -> String {
    format!("UNLISTEN {}", quoted(channel))
}

const HELD: &str = "identity = $1 AND token = $2 AND expires_at > clock_timestamp()";

fn millis_from_now(parameter: &str) -> String {
    format!("clock_timestamp() + {parameter} * interval '1 millisecond'")
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
