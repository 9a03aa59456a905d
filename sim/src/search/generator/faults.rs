//! The faults of a generated scenario: a few kinds, each a few times.

use std::time::Duration;

use super::workload::Timed;
use super::{Draw, Millis, Plan};
use crate::terms::{Database, Fault, FaultKind, Site};

/// No faults, faults on the notifier alone, or faults of any kind.
pub fn any(draw: &mut Draw, plan: &Plan, requests: &[Timed]) -> Vec<(Millis, Fault)> {
    match draw.within(0..=9) {
        0 => Vec::new(),
        1..=3 => on_notifier(draw, plan, requests),
        4..=6 => of_kinds(draw, plan, requests, |kind| !kind.is_notifier_fault()),
        _ => of_kinds(draw, plan, requests, |_| true),
    }
}

pub fn on_notifier(draw: &mut Draw, plan: &Plan, requests: &[Timed]) -> Vec<(Millis, Fault)> {
    of_kinds(draw, plan, requests, FaultKind::is_notifier_fault)
}

fn of_kinds(
    draw: &mut Draw,
    plan: &Plan,
    requests: &[Timed],
    is_allowed: fn(FaultKind) -> bool,
) -> Vec<(Millis, Fault)> {
    let allowed: Vec<FaultKind> =
        FaultKind::ALL.iter().copied().filter(|&kind| is_allowed(kind)).collect();
    let mut faults = Vec::new();
    for _ in 0..draw.within(1..=4) {
        let kind = *draw.one_of(&allowed);
        for _ in 0..draw.within(1..=3) {
            faults.push(aimed(draw, plan, requests, kind));
        }
    }
    faults
}

/// A fault that begins as some request arrives, runs or ends, and mostly on its server.
fn aimed(draw: &mut Draw, plan: &Plan, requests: &[Timed], kind: FaultKind) -> (Millis, Fault) {
    // In a long run the faults come early, to leave time for recovery to be seen.
    let early = |request: &&Timed| request.at <= 4_000;
    let request = (0..8).map(|_| draw.one_of(requests)).find(early).unwrap_or(&requests[0]);
    let during = draw.within(request.at..=request.end());
    let just_after = request.end() + draw.within(0..=6 * plan.tick);
    let at = draw.pick(&[(2, request.at), (3, during), (2, request.end()), (2, just_after)]);

    let mut fault = Fault::new(kind);
    let anywhere = Some(plan.server(draw));
    match kind.site() {
        _ if kind == FaultKind::WipeDatabase => {}
        Site::Database => fault.database = Some(*draw.one_of(Database::ALL)),
        Site::Server => fault.on = draw.pick(&[(2, request.send.to), (1, anywhere)]),
        _ => fault.on = draw.pick(&[(2, request.send.to), (1, anywhere), (1, None)]),
    }
    if !kind.is_momentary() {
        let range =
            draw.pick(&[(3, 20..=300), (5, 300..=1_500), (3, 1_500..=3_000), (1, 5_000..=7_000)]);
        fault.lasts = Some(Duration::from_millis(draw.within(range)));
    }
    if matches!(kind.site(), Site::Notifications | Site::Publisher | Site::Store)
        && !kind.is_momentary()
    {
        fault.times = draw.percent(35).then(|| draw.within(1..=3) as u32);
        fault.nth = draw.percent(15).then(|| draw.within(2..=4) as u32);
    }
    use FaultKind::*;
    match kind {
        ForgeEarly | FloodNotifications => fault.key_of = Some(request.send.name.clone()),
        SlowStore | FlapListener => fault.by = Some(Duration::from_millis(draw.within(10..=400))),
        DelayNotifications | ReorderNotifications => {
            fault.by = Some(Duration::from_millis(draw.within(20..=1_500)))
        }
        _ => {}
    }
    (at, fault)
}
