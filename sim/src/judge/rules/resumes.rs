//! `resumes`: a server that carried a load before a fault carries it again within `resumes_within`
//! of the fault's allowances ending. To carry a load is to serve 99 requests for every 100 new
//! clients. Retries come on top of the load that was carried, so they may be refused.
//!
//! A check is a server's share of a load that went on for long enough on both sides of the faults.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::Kind;
use crate::judge::case::{Case, Exchange, Load};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Ms, micros, span};
use crate::terms::{Rule, ServerId};

/// Fewer requests than this say nothing of a rate.
const LEAST_SAMPLE: usize = 20;

pub(super) fn check<'c>(case: &'c Case<'c>, _: &[KeyHistory<'c>], log: &mut Log) {
    for load in &case.facts.loads {
        case.servers().for_each(|server| _ = check_share(case, load, server, log));
    }
}

fn check_share(case: &Case<'_>, load: &Load<'_>, server: ServerId, log: &mut Log) -> Option<()> {
    let within = micros(case.load_limits(server).resumes_within?);
    // One server's fault sends its clients' retries to the others.
    let faults =
        || case.servers().flat_map(|it| case.allowed(it).lasting(Kind::FAULTS, load.during));
    let began = faults().map(|it| it.during.from).min()?;
    let last = faults().max_by_key(|it| it.during.to)?;
    let due = last.during.to + within;

    let is_another = |other: &Load<'_>| {
        other.name != load.name && other.during.meets(span(began, load.during.to))
    };
    if case.facts.loads.iter().any(is_another) {
        return None;
    }

    let share = load.requests(&case.facts).filter(|request| request.server == server);
    let before = Vec::from_iter(share.clone().filter(|request| request.closed.at < began));
    let after = Vec::from_iter(share.filter(|request| request.sent.at > due));
    let clients =
        |requests: &[&Exchange<'_>]| requests.iter().filter(|it| case.is_first_of_key(it)).count();
    let is_carried = |requests: &[&Exchange<'_>]| 100 * served(requests) >= 99 * clients(requests);
    if clients(&before).min(clients(&after)) < LEAST_SAMPLE || !is_carried(&before) {
        return None;
    }
    log.count(None);
    let failed =
        after.iter().rfind(|request| !request.is_served()).filter(|_| !is_carried(&after))?;
    let message = format!(
        "server {server} served {} requests for the {} clients of `{}` that came after {}, though it had carried \
         that load until `{}`; the last to fail was {failed}, which {}",
        served(&after),
        clients(&after),
        load.name,
        Ms(due),
        last.cause,
        case.answer(failed),
    );
    log.report([Finding::of_server(Rule::Resumes, server, failed.closed, message)
        .because(Cause::Backlog)
        .timed()
        .beyond_if(true)]);
    Some(())
}

fn served(requests: &[&Exchange<'_>]) -> usize {
    requests.iter().filter(|request| request.is_served()).count()
}
