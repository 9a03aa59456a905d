//! A long scenario for real servers: steady clients, and a fault every few seconds.

use std::time::Duration;

use super::{Draw, Millis, millis, with_waits};
use crate::scenario::{Answer, Options, Scenario, Send, Step};
use crate::terms::{Database, Fault, FaultKind, Pair, ServerId, Site};

const SERVERS: ServerId = 3;
/// They come in twos: one sends a request, and the other a duplicate of it.
const CLIENTS: u64 = 64;
/// Steps fall on multiples of this, as every wait between two of them runs a little over.
const BEAT: Millis = 50;
/// This many slow handlers are running at any time, for a periodic job to go wrong on.
const SLOW_HANDLERS: u64 = 4;
const SHORTEST_LEASE: Millis = 3_000;

/// The soak of `seed`. Server 1 is never killed, so that a leak in it has time to show.
pub fn generate_soak(seed: u64, pair: Pair, length: Duration) -> Scenario {
    let (mut draw, end) = (Draw::new(seed, 2), millis(length));
    // The longer the lease, the more surely a second run is wrong. Keys expire within the first
    // fifth, by when a cache of them has stopped growing.
    let lease = SHORTEST_LEASE.max(end / 8);
    let ttl = lease * 4 / 3;
    let mut timed = Vec::new();
    for couple in 0..CLIENTS / 2 {
        let mut at = draw.within(0..=1_000);
        while at < end {
            at += one_key(&mut draw, format!("k{couple}-{at}"), at, ttl, &mut timed);
        }
    }
    for handler in 0..SLOW_HANDLERS {
        let mut at = draw.within(0..=1_000);
        while at < end {
            let takes = draw.within(lease / 3..=lease * 9 / 10).min(end - at);
            slow_key(&mut draw, format!("slow{handler}-{at}"), at, takes, &mut timed);
            at += takes + BEAT;
        }
    }
    timed.retain(|(at, _)| *at <= end);
    let mut at = draw.within(2_000..=5_000);
    while at < end {
        timed.extend(any_fault(&mut draw, pair).map(|fault| (at, Step::Fault(fault))));
        at += draw.within(2_000..=8_000);
    }
    timed.iter_mut().for_each(|(at, _)| *at -= *at % BEAT);
    timed.sort_by_key(|(at, _)| *at);
    let [lease, wait, ttl] = [lease, 4_000, ttl].map(Duration::from_millis);
    Scenario {
        name: format!("soak {seed}"),
        about: format!("{CLIENTS} clients on {SERVERS} servers, under random faults"),
        servers: Some(SERVERS),
        settings: Options { lease, wait, ttl, ..Options::default() },
        seed: Some(seed),
        steps: with_waits(timed),
        ..Scenario::default()
    }
}

/// Adds a request, its duplicate and perhaps a retry much later, and says how long their clients
/// should be busy.
fn one_key(
    draw: &mut Draw,
    key: String,
    at: Millis,
    ttl: Millis,
    timed: &mut Vec<(Millis, Step)>,
) -> Millis {
    let takes = draw.within(0..=1_200);
    let at_once = [("first", 0), ("duplicate", draw.within(0..=takes + 100))];
    let retry = draw.percent(10).then(|| ("retry", draw.within(0..=ttl * 5 / 4)));
    for (role, after) in at_once.into_iter().chain(retry) {
        let send = Send {
            name: format!("{key}-{role}"),
            to: Some(draw.within(1..=SERVERS.into()) as ServerId),
            key: Some(key.clone()),
            body: draw.percent(3).then(|| "b".to_owned()),
            takes: Some(Duration::from_millis(takes)),
            answer: draw.pick(&[(90, None), (8, Some(Answer::Release)), (2, Some(Answer::Throw))]),
            hangs_up: draw.percent(3).then(|| Duration::from_millis(draw.within(1..=600))),
            ..Send::default()
        };
        timed.push((at + after, Step::Send(Box::new(send))));
    }
    takes + 2 * BEAT
}

/// Adds a request that runs for long on the server that is never killed, and duplicates of it.
fn slow_key(
    draw: &mut Draw,
    key: String,
    at: Millis,
    takes: Millis,
    timed: &mut Vec<(Millis, Step)>,
) {
    for quarter in 0..=4 {
        let send = Send {
            name: format!("{key}-{quarter}"),
            to: Some(if quarter == 0 { 1 } else { draw.within(1..=SERVERS.into()) as ServerId }),
            key: Some(key.clone()),
            takes: (quarter == 0).then(|| Duration::from_millis(takes)),
            ..Send::default()
        };
        timed.push((at + takes * quarter / 4, Step::Send(Box::new(send))));
    }
}

fn any_fault(draw: &mut Draw, pair: Pair) -> Option<Fault> {
    use FaultKind::*;
    let kinds = [
        TerminateListener,
        ResetListener,
        HalfOpenListener,
        LimitCapacity,
        LockTable,
        FillStore,
        FailOver,
        StopDatabase,
        RestartDatabase,
        KillServer,
        RestartServer,
    ];
    let mut fault = Fault::new(*draw.one_of(&kinds));
    let databases = Vec::from_iter(Database::ALL.iter().copied().filter(|&it| pair.uses(it)));
    match fault.kind.site() {
        Site::Store => fault.by = Some(Duration::from_millis(draw.within(5..=20))),
        Site::Database if !fault.kind.takes_a_database() => {}
        Site::Database => fault.database = Some(*draw.one_of(&databases)),
        Site::Server => fault.on = Some(draw.within(2..=SERVERS.into()) as ServerId),
        _ => fault.on = Some(draw.within(1..=SERVERS.into()) as ServerId),
    }
    fault.lasts =
        (!fault.kind.is_momentary()).then(|| Duration::from_millis(draw.within(200..=1_500)));
    fault.kind.applies_to(pair).then_some(fault)
}
