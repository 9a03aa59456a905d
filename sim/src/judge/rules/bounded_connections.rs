//! `bounded-connections`: a server has at most `max_connections` to one database. They are counted
//! at the database, so a backend that its client has given up on counts until it ends.
//!
//! A check is a server whose store was slow or overloaded, which is when connections pile up.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::Case;
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Moment, Ms, SECOND, Time, span};
use crate::terms::{Database, Rule, ServerId};

/// A cancel request has a connection of its own, and an old connection may overlap its successor.
const BRIEFLY: Time = SECOND;

/// A stretch in which a server had too many connections.
struct Excess {
    from: Moment,
    to: Moment,
    peak: i64,
}

pub(super) fn check<'c>(case: &'c Case<'c>, _: &[KeyHistory<'c>], log: &mut Log) {
    for server in case.servers() {
        let Some(limit) = case.load_limits(server).max_connections else { continue };
        let (allowed, whole) = (case.allowed(server), span(0, case.end.at));
        if allowed.lasting(&[Kind::Slow, Kind::Overloaded], whole).next().is_some() {
            log.count(allowed.find(&[Kind::Stranded], whole));
        }
        for &database in Database::ALL {
            let is_unexcused = |excess: &Excess| {
                let during = span(excess.from.at, excess.to.at);
                let paused = allowed.total(Kind::Paused, during);
                during.length() > BRIEFLY + paused + 8 * case.hop
                    && allowed.find(&[Kind::Stranded], during).is_none()
            };
            let excess =
                excesses(case, server, database, limit.into()).into_iter().find(is_unexcused);
            log.report(excess.map(|Excess { from, to, peak }| {
                let message = format!(
                    "server {server} had more than {limit} connections at {database} from {} to {}, and {peak} \
                     at most",
                    Ms(from.at),
                    Ms(to.at),
                );
                Finding::of_server(Rule::BoundedConnections, server, from, message).because(Cause::ConnectionsPileUp).timed().beyond_if(true)
            }));
        }
    }
}

fn excesses(case: &Case<'_>, server: ServerId, database: Database, limit: i64) -> Vec<Excess> {
    let (mut count, mut excesses) = (0, Vec::<Excess>::new());
    for &(at, _, change) in case.traffic(server).connections.iter().filter(|it| it.1 == database) {
        let was_above = count > limit;
        count += change;
        match (excesses.last_mut().filter(|_| was_above), count > limit) {
            (Some(excess), true) => excess.peak = excess.peak.max(count),
            (Some(excess), false) => excess.to = at,
            (None, true) => excesses.push(Excess { from: at, to: case.end, peak: count }),
            (None, false) => {}
        }
    }
    excesses
}
