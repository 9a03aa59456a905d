//! The SQL that the Postgres stores and notifiers send, with either driver.
//!
//! Values travel as parameters. A table or channel that SQL needs as a name is quoted, and must
//! already have been checked for length and NUL bytes.

use super::Table;
use super::table::HELD;

/// The listener's heartbeat, a simple query.
pub const PING: &str = "SELECT 1";

/// Takes a channel and an array of payloads, and sends one notification for each.
pub const NOTIFY: &str = "SELECT pg_notify($1, payload) FROM unnest($2) AS payload";

/// Takes a table's quoted name, and gives a [`Column`](super::check::Column) for each that it has.
pub const DESCRIBE: &str = "\
    SELECT attname::text, format_type(atttypid, atttypmod), attnotnull, \
      atthasdef OR attidentity <> '', \
      EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND indimmediate \
        AND indisvalid AND indpred IS NULL AND indnkeyatts = 1 AND indkey[0] = attnum) \
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";

/// Takes identity, fingerprint, token, lease and ttl (both in milliseconds), and gives the columns
/// `claimed`, `fingerprint`, `status`, `headers` and `body`.
///
/// It reads first, and offers the upsert a row only if the read found no obstacle, because an
/// upsert whose `WHERE` is false still locks the row and writes WAL. The upsert checks the
/// condition again on the newest version of the row. If that fails, **no row** comes back: the
/// read is stale, and the statement has to be sent again.
pub fn claim(Table { quoted: table }: &Table) -> String {
    let free = is_free("$2", "$3");
    let (lease_end, key_end) = (millis_from_now("$4"), millis_from_now("$5"));
    // A CTE hides a table of the same name only from what follows it, and never as a write's
    // target, so the one read of the table comes first.
    format!(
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
    )
}

/// Takes identity and token. Deletes one row or none.
pub fn release(Table { quoted: table }: &Table) -> String {
    format!("DELETE FROM {table} WHERE {HELD}")
}

/// Takes identity, token, lease and ttl (both in milliseconds). Updates one row or none.
pub fn renew(Table { quoted: table }: &Table) -> String {
    let (lease_end, key_end) = (millis_from_now("$3"), millis_from_now("$4"));
    format!(
        "UPDATE {table} SET lease_expires_at = {lease_end}, expires_at = {key_end} WHERE {HELD}"
    )
}

/// Takes an identity to start after and a batch size, and gives the identities that it deleted.
///
/// Batches walk the primary key, so a sweep reads the table once and needs no second index.
pub fn delete_expired(Table { quoted: table }: &Table) -> String {
    format!(
        "DELETE FROM {table} WHERE identity = ANY (ARRAY (\
           SELECT identity FROM {table} WHERE identity > $1 AND expires_at <= clock_timestamp() \
           ORDER BY identity LIMIT $2 FOR UPDATE SKIP LOCKED\
         )) RETURNING identity"
    )
}

/// A simple query that fails unless the table is there.
pub fn find_table(Table { quoted: table }: &Table) -> String {
    format!("SELECT FROM {table} LIMIT 0")
}

/// A simple query of two statements, which therefore share a transaction.
///
/// `IF NOT EXISTS` alone fails with a unique violation when two sessions race, hence the lock. Its
/// number is "idemkeys" in ASCII.
pub fn create_table(table: &Table) -> String {
    format!("SELECT pg_advisory_xact_lock(7594306392281151859); {}", table.create_sql())
}

/// True of a record `r` that a claim with this fingerprint and token may write over.
pub(super) fn is_free(fingerprint: &str, token: &str) -> String {
    format!(
        "r.expires_at <= clock_timestamp() OR (r.token IS NOT NULL AND r.fingerprint = {fingerprint} \
         AND (r.token = {token} OR r.lease_expires_at <= clock_timestamp()))"
    )
}

pub(super) fn millis_from_now(parameter: &str) -> String {
    format!("clock_timestamp() + {parameter} * interval '1 millisecond'")
}
