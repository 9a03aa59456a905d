//! The statements that take many calls at once, and their parameters, with either driver.
//!
//! Neither waits for a row that another transaction has locked. Such a call gets no row back, and is
//! made alone.
//!
//! Both are written so that the planner has no choice. It would otherwise scan a table that is small
//! when the statement is prepared, or plan each batch afresh for its size:
//! - the arrays are in subqueries, which hide their length;
//! - the table is read one key at a time, in a lateral subquery.

use std::collections::HashMap;

use super::Table;
use super::statements::{is_free, millis_from_now};
use crate::batch::MAX_BATCHED_BYTES;
use crate::{ClaimCall, Update, UpdateCall};

/// Takes [`Claims`], a lease and a ttl (both in milliseconds). Gives the columns of
/// [one claim](super::statements::claim), and then `identity`.
///
/// `SKIP LOCKED` cannot pass a row whose insert is not yet committed, so the wait for one is cut
/// short, which fails the batch. Rows are written in order, so that two batches do not deadlock.
pub fn claim(Table { quoted: table }: &Table) -> String {
    let was_free = is_free("c.fingerprint", "c.token");
    let is_free = is_free("excluded.fingerprint", "excluded.token");
    let (lease_end, key_end) = (millis_from_now("$4"), millis_from_now("$5"));
    format!(
        "WITH calls AS MATERIALIZED (\
           SELECT c.*, r.*, CASE WHEN r.is_free THEN EXISTS (\
             SELECT FROM {table} AS r WHERE identity = c.identity FOR UPDATE SKIP LOCKED\
           ) ELSE r.held_for IS NULL END AS may_write \
           FROM unnest((SELECT $1), (SELECT $2), (SELECT $3)) AS c (identity, fingerprint, token) \
           LEFT JOIN LATERAL (\
             SELECT {was_free} AS is_free, fingerprint AS held_for, status, headers, body \
             FROM {table} AS r WHERE identity = c.identity LIMIT 1\
           ) AS r ON true\
         ), won AS (\
           INSERT INTO {table} AS r (identity, fingerprint, token, lease_expires_at, expires_at) \
           SELECT identity, fingerprint, token, {lease_end}, {key_end} FROM calls \
           WHERE may_write AND (SELECT set_config('lock_timeout', '10ms', true)) IS NOT NULL \
           ORDER BY identity \
           ON CONFLICT (identity) DO UPDATE SET fingerprint = excluded.fingerprint, \
           token = excluded.token, lease_expires_at = {lease_end}, expires_at = {key_end}, \
           status = NULL, headers = NULL, body = NULL WHERE {is_free} RETURNING identity\
         ) \
         SELECT false AS claimed, held_for AS fingerprint, status, headers::text, body, identity \
         FROM calls WHERE NOT is_free AND coalesce(octet_length(body), 0) <= {MAX_BATCHED_BYTES} \
         UNION ALL SELECT true, NULL, NULL, NULL, NULL, identity FROM won"
    )
}

/// Takes [`Updates`], a lease and a ttl (both in milliseconds). Gives the identities that it wrote.
pub fn update(Table { quoted: table }: &Table) -> String {
    let (lease_end, key_end) = (millis_from_now("$7"), millis_from_now("$8"));
    format!(
        "WITH held AS MATERIALIZED (\
           SELECT c.* FROM unnest((SELECT $1), (SELECT $2), (SELECT $3), (SELECT $4), (SELECT $5), \
             (SELECT $6)) AS c (identity, token, action, status, headers, body), \
           LATERAL (\
             SELECT FROM {table} AS r WHERE identity = c.identity AND token = c.token \
             AND expires_at > clock_timestamp() FOR UPDATE SKIP LOCKED\
           ) AS r\
         ), completed AS (\
           UPDATE {table} AS r SET token = NULL, lease_expires_at = NULL, \
           status = c.status, headers = c.headers::jsonb, body = c.body \
           FROM held AS c WHERE c.action = 'complete' AND r.identity = c.identity RETURNING r.identity\
         ), released AS (\
           DELETE FROM {table} AS r \
           USING held AS c WHERE c.action = 'release' AND r.identity = c.identity RETURNING r.identity\
         ), renewed AS (\
           UPDATE {table} AS r SET lease_expires_at = {lease_end}, expires_at = {key_end} \
           FROM held AS c WHERE c.action = 'renew' AND r.identity = c.identity RETURNING r.identity\
         ) \
         TABLE completed UNION ALL TABLE released UNION ALL TABLE renewed"
    )
}

/// The arrays that [`claim`] takes, in order.
pub struct Claims<'a> {
    pub identities: Vec<&'a [u8]>,
    pub fingerprints: Vec<&'a [u8]>,
    pub tokens: Vec<String>,
}

impl<'a> Claims<'a> {
    pub fn new(calls: &'a [ClaimCall]) -> Self {
        Self {
            identities: calls.iter().map(|call| &call.identity.as_bytes()[..]).collect(),
            fingerprints: calls.iter().map(|call| &call.fingerprint.as_bytes()[..]).collect(),
            tokens: calls.iter().map(|call| call.token.to_string()).collect(),
        }
    }
}

/// The arrays that [`update`] takes, in order. Only a complete has a use for the last three.
pub struct Updates<'a> {
    pub identities: Vec<&'a [u8]>,
    pub tokens: Vec<String>,
    pub actions: Vec<&'static str>,
    pub statuses: Vec<i16>,
    pub headers: Vec<String>,
    pub bodies: Vec<&'a [u8]>,
}

impl<'a> Updates<'a> {
    pub fn new(calls: &'a [UpdateCall]) -> Self {
        let responses = calls.iter().map(|call| match &call.update {
            Update::Complete(it) => {
                (it.status().as_u16().cast_signed(), it.headers_json(), &it.body()[..])
            }
            Update::Release | Update::Renew => (0, "[]".to_owned(), &[][..]),
        });
        let (statuses, headers, bodies) = responses.collect();
        Self {
            identities: calls.iter().map(|call| &call.identity.as_bytes()[..]).collect(),
            tokens: calls.iter().map(|call| call.token.to_string()).collect(),
            actions: calls.iter().map(|call| call.update.name()).collect(),
            statuses,
            headers,
            bodies,
        }
    }
}

/// The answer for each of `identities`, from rows that come in any order.
pub fn in_order<'a, T>(
    identities: &[&[u8]],
    rows: impl Iterator<Item = (&'a [u8], T)>,
) -> Vec<Option<T>> {
    let mut rows = HashMap::<_, _>::from_iter(rows);
    identities.iter().map(|identity| rows.remove(identity)).collect()
}
