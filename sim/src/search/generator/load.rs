//! The seeds that apply a sustained load: a calm start, a fault or two, time to recover, and then
//! the keys of the bad stretch once more.

use std::time::Duration;

use super::{Draw, Millis, with_waits};
use crate::scenario::{Load, Options, Scenario, Step};
use crate::terms::{Fault, FaultKind, Pair, ServerId, Site};

/// Such a seed costs as much as ten others.
const PERCENT_OF_SEEDS: u32 = 4;
const CALM: Millis = 2_000;
/// Enough for a back-off, for the time to resume, and for a sample after both.
const AFTERMATH: Millis = 8_000;
/// Enough for the last retries to end, and for endings that were left over to be made up.
const REST: Millis = 12_000;
const REPEAT_RATE: u32 = 100;

/// The scenario of `seed`, if it is one of those that apply a load.
pub fn draw(seed: u64, pair: Pair) -> Option<Scenario> {
    let draw = &mut Draw::new(seed, 4);
    draw.percent(PERCENT_OF_SEEDS).then(|| scenario(draw, seed, pair))
}

fn scenario(draw: &mut Draw, seed: u64, pair: Pair) -> Scenario {
    let ms = Duration::from_millis;
    let servers = draw.pick(&[(1, 1), (1, 2)]);
    let rate = draw.pick(&[(1, 3..=6), (4, 24..=40)]);
    let rate = draw.within(rate) as u32;
    let mut faults = vec![(CALM, fault(draw, pair, servers, rate))];
    if draw.percent(25) {
        faults.push((CALM + draw.within(0..=6_000), fault(draw, pair, servers, rate)));
    }
    let ends = faults.iter().map(|(at, fault)| at + fault.lasts.map_or(0, super::millis));
    let healed = ends.max().unwrap_or(CALM);
    let load = Load {
        name: "clients".to_owned(),
        rate,
        lasts: ms(healed + AFTERMATH),
        takes: draw.percent(50).then(|| ms(draw.within(10..=400))),
        retries: draw.percent(30).then(|| draw.within(1..=2) as u32),
        hangs_up: draw.percent(20).then(|| ms(draw.within(1_000..=6_000))),
        ..Load::default()
    };
    let again = Load {
        name: "again".to_owned(),
        rate: REPEAT_RATE,
        lasts: ms(healed * u64::from(rate) / u64::from(REPEAT_RATE)),
        keys_of: Some(load.name.clone()),
        ..Load::default()
    };
    let mut timed = vec![(0, Step::Load(Box::new(load)))];
    timed.extend(faults.into_iter().map(|(at, fault)| (at, Step::Fault(fault))));
    timed.push((healed + AFTERMATH + REST, Step::Load(Box::new(again))));
    let (lease, wait) =
        (draw.pick(&[(4, 60_000), (1, 3_000)]), draw.pick(&[(1, 0), (2, 400), (1, 1_200)]));
    Scenario {
        name: format!("seed {seed}"),
        about: format!("Drawn from seed {seed}"),
        servers: Some(servers),
        settings: Options { lease: ms(lease), wait: ms(wait), ..Options::default() },
        latency: draw.pick(&[(3, None), (1, Some(ms(40))), (3, Some(ms(150)))]),
        seed: Some(seed),
        tick: Some(ms(10)),
        steps: with_waits(timed),
        ..Scenario::default()
    }
}

fn fault(draw: &mut Draw, pair: Pair, servers: ServerId, rate: u32) -> Fault {
    use FaultKind::*;
    let kinds = [
        (5, LimitCapacity),
        (4, HoldCalls),
        (3, LockTable),
        (3, FillStore),
        (2, StopDatabase),
        (1, HoldReplies),
        (1, RefuseWrites),
        (1, FailOver),
        (1, LoseWrites),
        (1, KillServer),
        (1, RollingRestart),
        (1, PauseServer),
    ];
    let kind = draw.pick(&kinds.map(|(weight, it)| (weight * u32::from(it.applies_to(pair)), it)));
    let mut fault = Fault::new(kind);
    let lasts = draw.pick(&[(1, 500..=5_000), (4, 6_000..=10_000)]);
    fault.lasts = (!kind.is_momentary()).then(|| Duration::from_millis(draw.within(lasts)));
    if kind.site() == Site::Server && kind != RollingRestart {
        fault.on = Some(draw.within(1..=servers.into()) as ServerId);
    }
    if kind == LimitCapacity {
        // A key takes two calls, so this is two or three times what the store can take.
        fault.by = Some(Duration::from_millis(draw.within(1_000..=1_500) / u64::from(rate)));
        // Servers have some seconds to notice an overload, and are judged on the rest.
        fault.lasts = fault.lasts.map(|lasts| lasts + Duration::from_secs(10));
    }
    fault
}
