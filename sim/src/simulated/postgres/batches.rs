//! What the two statements do that take many calls at once.

use std::collections::BTreeSet;

use super::database::claim_row;
use super::table::{Ends, Response, Table, Timestamp};
use super::values::Datum::{self, Array, Bytea, Int2, Text};
use super::{SqlError, jsonb};

/// As in `claim_batch.sql`.
const LONGEST_BODY: usize = 16_384;

type Rows = Vec<Vec<Datum>>;

/// Gives the records that stood in the way, and then the claims that won, by identity.
pub(super) fn claim(
    table: &mut Table,
    columns: &[Datum],
    ends: Ends,
    now: Timestamp,
) -> Result<Rows, SqlError> {
    let (mut rows, mut won) = (Vec::new(), BTreeSet::new());
    for call in unnest(columns)? {
        let [Bytea(identity), Bytea(fingerprint), Text(token)] = call else { continue };
        match table.claim(identity, fingerprint, token, ends, now) {
            None => _ = won.insert(identity),
            Some(row) if row.response.as_ref().is_some_and(|it| it.body.len() > LONGEST_BODY) => {}
            obstacle => rows.push((claim_row(obstacle), identity)),
        }
    }
    rows.extend(won.into_iter().map(|identity| (claim_row(None), identity)));
    let named = rows.into_iter().map(|(mut row, identity)| {
        row.push(Bytea(identity.clone()));
        row
    });
    Ok(named.collect())
}

/// Gives the identities that were completed, then released, then renewed.
pub(super) fn update(
    table: &mut Table,
    columns: &[Datum],
    ends: Ends,
    now: Timestamp,
) -> Result<Rows, SqlError> {
    let mut written = [Vec::new(), Vec::new(), Vec::new()];
    for call in unnest(columns)? {
        let [Bytea(id), Text(token), Text(action), Int2(status), Text(headers), Bytea(body)] = call
        else {
            continue;
        };
        let (part, was_held) = match &action[..] {
            b"complete" => {
                // Real Postgres would also undo the calls before it.
                let invalid = |_| SqlError::unsupported("a batch with headers that are not JSON");
                let headers = jsonb::round_trip(headers).map_err(invalid)?;
                let response = Response { status: *status, headers, body: body.clone() };
                (0, table.complete(id, token, response, now))
            }
            b"release" => (1, table.release(id, token, now)),
            b"renew" => (2, table.renew(id, token, ends, now)),
            _ => continue,
        };
        written[part].extend(was_held.then(|| vec![Bytea(id.clone())]));
    }
    Ok(written.concat())
}

/// The calls of a batch, each with its identity first.
fn unnest<const N: usize>(columns: &[Datum]) -> Result<Vec<[&Datum; N]>, SqlError> {
    let arrays: [&[Datum]; N] = std::array::from_fn(|index| match &columns[index] {
        Array(elements) => &elements[..],
        _ => &[],
    });
    let identities = arrays[0];
    if arrays.iter().any(|array| array.len() != identities.len()) {
        return Err(SqlError::unsupported("arrays of different lengths"));
    }
    if (1..identities.len()).any(|index| identities[..index].contains(&identities[index])) {
        return Err(SqlError::unsupported("a batch that has one identity twice"));
    }
    Ok((0..identities.len()).map(|index| arrays.map(|array| &array[index])).collect())
}
