//! The faults of a generated scenario: a few kinds, each a few times.

use std::time::Duration;

use super::workload::Timed;
use super::{Draw, LATE_POLLS, Millis, Plan, millis};
use crate::terms::{Database, Fault, FaultKind, Site};

/// No kind, a few of the notifier's, a few of the others, or a few of any.
pub fn any_kinds(draw: &mut Draw) -> Vec<FaultKind> {
    match draw.within(0..=9) {
        0 => Vec::new(),
        1..=3 => notifier_kinds(draw),
        4..=6 => kinds(draw, |kind| !kind.is_notifier_fault()),
        _ => kinds(draw, |_| true),
    }
}

pub fn notifier_kinds(draw: &mut Draw) -> Vec<FaultKind> {
    kinds(draw, FaultKind::is_notifier_fault)
}

fn kinds(draw: &mut Draw, is_allowed: fn(FaultKind) -> bool) -> Vec<FaultKind> {
    // The seeds with bursts have those, since only there does one record have neighbours.
    let is_allowed = |&kind: &FaultKind| is_allowed(kind) && !kind.acts_on_a_record();
    let allowed = Vec::from_iter(FaultKind::ALL.iter().copied().filter(is_allowed));
    (0..draw.within(1..=4)).map(|_| *draw.one_of(&allowed)).collect()
}

/// A few faults of each of `kinds`.
pub fn place(
    draw: &mut Draw,
    plan: &Plan,
    requests: &[Timed],
    kinds: &[FaultKind],
) -> Vec<(Millis, Fault)> {
    let waits = waits(requests);
    let mut faults = Vec::new();
    for &kind in kinds {
        for _ in 0..draw.within(1..=4) {
            let acts_on_waiter = matches!(kind.site(), Site::Notifications | Site::Store);
            let aim = if acts_on_waiter && !waits.is_empty() && draw.percent(50) {
                at_a_waiter(draw, plan, &waits)
            } else {
                at_a_request(draw, plan, requests, kind.site())
            };
            faults.push((aim.at, fault(draw, plan, kind, &aim)));
        }
    }
    faults
}

/// When a fault begins, and whom it is meant for.
pub struct Aim<'a> {
    pub at: Millis,
    pub request: &'a Timed,
    /// How long it lasts, if that is part of the aim.
    pub length: Option<Millis>,
}

/// The first request of a key, and a later one on another server that arrives while it runs.
fn waits(requests: &[Timed]) -> Vec<(&Timed, &Timed)> {
    let stories = requests.chunk_by(|one, next| one.send.key == next.send.key);
    let pairs = stories.flat_map(|story| story[1..].iter().map(|later| (&story[0], later)));
    pairs
        .filter(|(first, later)| first.send.to != later.send.to)
        .filter(|(first, later)| (first.at..first.end()).contains(&later.at))
        .collect()
}

/// Across a waiter's last poll and the run's end, where they are close; or else during a long wait.
fn at_a_waiter<'a>(draw: &mut Draw, plan: &Plan, waits: &[(&Timed, &'a Timed)]) -> Aim<'a> {
    let patience = millis(plan.settings.wait.min(plan.settings.lease));
    let close = Vec::from_iter(waits.iter().filter_map(|&(holder, waiter)| {
        let mut polls = LATE_POLLS.iter().map(|poll| waiter.at + poll);
        let poll = polls.find(|poll| (poll + 100..poll + 340).contains(&holder.end()))?;
        (holder.end() < holder.at + patience).then_some((poll, holder.end(), waiter))
    }));
    if !close.is_empty() && draw.percent(60) {
        let &(at, end, request) = draw.one_of(&close);
        return Aim { at, request, length: Some(end - at + draw.within(70..=100)) };
    }
    let some = (0..4).map(|_| *draw.one_of(waits));
    let (holder, waiter) =
        some.max_by_key(|(holder, waiter)| holder.end() - waiter.at).expect("four were drawn");
    Aim { at: draw.within(waiter.at..=holder.end()), request: waiter, length: None }
}

/// As some request arrives, runs or ends.
pub fn at_a_request<'a>(
    draw: &mut Draw,
    plan: &Plan,
    requests: &'a [Timed],
    site: Site,
) -> Aim<'a> {
    // In a long run the faults come early, to leave time for recovery to be seen.
    let latest = if site == Site::Listener { 2_000 } else { 4_000 };
    let mut some = (0..16).map(|_| draw.one_of(requests));
    let request = some.find(|request| request.at <= latest).unwrap_or(&requests[0]);
    let during = draw.within(request.at..=request.end());
    let just_after = request.end() + draw.within(0..=6 * plan.tick);
    let at = draw.pick(&[(2, request.at), (3, during), (2, request.end()), (2, just_after)]);
    Aim { at, request, length: None }
}

/// A fault that is mostly on the server of the request that it is aimed at.
pub fn fault(draw: &mut Draw, plan: &Plan, kind: FaultKind, aim: &Aim<'_>) -> Fault {
    use FaultKind::*;
    let request = aim.request;
    let mut fault = Fault::new(kind);
    let anywhere = Some(plan.server(draw));
    match kind.site() {
        Site::Database if !kind.takes_a_database() => {}
        Site::Database => fault.database = Some(*draw.one_of(Database::BUILT_IN)),
        Site::Server if kind == RollingRestart => {}
        Site::Server | Site::Clock => fault.on = draw.pick(&[(2, request.send.to), (1, anywhere)]),
        _ => fault.on = draw.pick(&[(4, request.send.to), (1, anywhere), (1, None)]),
    }
    if !kind.is_momentary() {
        // Only a hang can outlast a wait and two of the store's deadlines.
        let hangs = u32::from(matches!(kind, HoldCalls | HoldReplies | LockTable));
        let range = draw.pick(&[
            (3, 20..=300),
            (5, 300..=1_500),
            (3, 1_500..=3_000),
            (1, 5_000..=7_000),
            (3 * hangs, 13_000..=16_000),
        ]);
        fault.lasts = Some(Duration::from_millis(aim.length.unwrap_or(draw.within(range))));
    }
    if matches!(kind.site(), Site::Notifications | Site::Publisher | Site::Store)
        && !kind.is_momentary()
        && aim.length.is_none()
    {
        fault.times = draw.percent(50).then(|| draw.pick(&[(2, 1), (1, 2), (1, 3)]));
        fault.nth = draw.percent(15).then(|| draw.within(2..=4) as u32);
    }
    match kind {
        ForgeEarly | FloodNotifications => fault.key_of = Some(request.send.name.clone()),
        SlowStore | FlapListener => fault.by = Some(Duration::from_millis(draw.within(10..=400))),
        RollingRestart => fault.by = Some(Duration::from_millis(draw.within(20..=1_500))),
        ClockAhead | ClockBehind => {
            let range = draw.pick(&[(1, 20..=3_000), (2, 61_000..=3_600_000)]);
            fault.by = Some(Duration::from_millis(draw.within(range)));
        }
        LimitCapacity => fault.by = Some(Duration::from_millis(draw.within(5..=100))),
        DelayNotifications | ReorderNotifications => {
            fault.by = Some(Duration::from_millis(draw.within(20..=1_500)))
        }
        _ => {}
    }
    fault
}
