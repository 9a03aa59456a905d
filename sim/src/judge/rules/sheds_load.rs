//! `sheds-load`: when a load is more than the store can take, `min_goodput` of the store's capacity
//! still goes to requests that are served, and nine in ten of the rest are refused within
//! `refuses_within`.
//!
//! A check is a load that had a store of limited capacity to itself, and was too much for it.

use super::Log;
use crate::judge::Cause;
use crate::judge::allowance::{self, Allowance, Kind};
use crate::judge::case::{Case, Exchange, Injection, Load};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{Ms, SECOND, Span, Time, micros, span};
use crate::terms::{FaultKind, Rule};

/// A request that was let in before its server knew of the overload has a claim and an ending to go,
/// and each can take a usual store deadline. Until then it keeps later ones waiting.
const SETTLING: Time = 10 * SECOND;
const SHORTEST_WINDOW: Time = 5 * SECOND;
/// Fewer calls than this say nothing of a rate.
const LEAST_CAPACITY: Time = 100;

/// A stretch in which a load offered at least half as much again as the store could take.
struct Overload<'c> {
    load: &'c Load<'c>,
    /// With the time that the servers have to settle.
    whole: Span,
    settled: Span,
    /// The calls that the store could take in `settled`.
    capacity: Time,
}

pub(super) fn check<'c>(case: &'c Case<'c>, _: &[KeyHistory<'c>], log: &mut Log) {
    // The servers share the store, so a fleet is held to what all of them promise.
    let limits = || case.servers().map(|server| case.load_limits(server));
    let goodput = limits().map(|it| it.min_goodput).min().flatten();
    let refusing = limits().try_fold(0, |most, it| Some(micros(it.refuses_within?).max(most)));
    if goodput.is_none() && refusing.is_none() {
        return;
    }
    for overload in case.facts.loads.iter().filter_map(|load| Overload::of(case, load)) {
        let waiver = overload.waiver(case);
        log.count(waiver);
        let why = goodput
            .and_then(|percent| Some((Cause::Backlog, overload.waste(case, percent)?)))
            .or_else(|| Some((Cause::SlowRefusals, overload.slow_refusals(case, refusing?)?)));
        log.report(
            why.filter(|_| waiver.is_none())
                .and_then(|(cause, why)| Some(overload.finding(case, &why)?.because(cause))),
        );
    }
}

impl<'c> Overload<'c> {
    fn of(case: &'c Case<'c>, load: &'c Load<'c>) -> Option<Self> {
        let new_keys = load
            .requests(&case.facts)
            .filter(|it| case.is_first_of_key(it))
            .map(|request| request.sent.at);
        let arriving = span(load.during.from, new_keys.clone().last()?);
        let in_force = |fault: &'c Injection<'c>| {
            let whole = span(fault.began?.at, fault.ended).overlap(arriving)?;
            (fault.plan.kind == FaultKind::LimitCapacity).then_some((fault.plan, whole))
        };
        let [(plan, whole)] = Vec::from_iter(case.facts.faults.iter().filter_map(in_force))[..]
        else {
            return None;
        };
        let settled = span(whole.from + SETTLING, whole.to);
        let capacity = settled.length() / micros(plan.delay()).max(1);
        // A key takes at least a claim and an ending.
        let offered = 2 * new_keys.filter(|&at| settled.contains(at)).count() as Time;
        let is_under_way = |request: &&Exchange<'_>| request.life().meets(whole);
        let is_alone = case.facts.requests.iter().filter(is_under_way).count()
            == load.requests(&case.facts).filter(is_under_way).count();
        let limits_every_call = plan.on.is_none() && plan.nth.or(plan.times).is_none();
        let is_telling = settled.length() >= SHORTEST_WINDOW && capacity >= LEAST_CAPACITY;
        (is_alone && limits_every_call && is_telling && 2 * offered >= 3 * capacity)
            .then_some(Self { load, whole, settled, capacity })
    }

    fn offered(&self, case: &'c Case<'c>) -> impl Iterator<Item = &'c Exchange<'c>> + Clone {
        self.load.requests(&case.facts).filter(|request| self.settled.contains(request.sent.at))
    }

    /// Another fault, or a client that left before a claim and an ending can have timed out.
    fn waiver(&self, case: &'c Case<'c>) -> Option<Allowance> {
        let mut faults =
            case.servers().flat_map(|it| case.allowed(it).lasting(Kind::FAULTS, self.whole));
        let left_early = |request: &Exchange<'_>| {
            let deadline = micros(case.behaviour(request.server).store_deadline?);
            let left =
                case.allowed(request.server).find_for(request, &[Kind::ClientLeft], self.whole);
            let run = case.run_of(request).and_then(|run| Some(run.ended?.at - run.started.at));
            left.filter(|_| request.life().length() - run.unwrap_or(0) < 2 * deadline - SECOND)
        };
        let other = faults.find(|it| it.cause != allowance::Cause::Fault(FaultKind::LimitCapacity));
        other.or_else(|| self.load.requests(&case.facts).find_map(left_early))
    }

    /// Claims and endings are counted apart, since a server may do them in alternating waves.
    fn waste(&self, case: &'c Case<'c>, percent: u8) -> Option<String> {
        let useful_calls = |request: &Exchange<'_>| {
            let claim = case.run_of(request).map(|run| run.started);
            let done =
                claim.into_iter().chain([request.closed]).filter(|it| self.settled.contains(it.at));
            done.count() as Time * Time::from(case.behaviour(request.server).calls_per_operation)
        };
        let served = self.load.requests(&case.facts).filter(|request| request.is_served());
        let share = 100 * served.map(useful_calls).sum::<Time>() / self.capacity;
        (share < percent.into()).then(|| {
            format!(
                "only {share}% of its capacity went to requests that were served, which is below \
                 {percent}%"
            )
        })
    }

    fn slow_refusals(&self, case: &'c Case<'c>, limit: Time) -> Option<String> {
        let unserved = self.offered(case).filter(|request| !request.is_served());
        let late =
            unserved.clone().filter(|it| it.response().is_none() || it.life().length() > limit);
        let (late, all) = (late.count(), unserved.count());
        (10 * late > all).then(|| {
            format!(
                "{late} of the {all} requests that were not served had no refusal within {}",
                Ms(limit)
            )
        })
    }

    fn finding(&self, case: &'c Case<'c>, why: &str) -> Option<Finding> {
        let (from, to, last) =
            (Ms(self.settled.from), Ms(self.settled.to), self.offered(case).last()?);
        let message = format!(
            "from {from} to {to}, `{}` was more than the store could take, and {why}",
            self.load.name
        );
        Some(
            Finding::of_server(Rule::ShedsLoad, last.server, last.sent, message)
                .timed()
                .beyond_if(true),
        )
    }
}
