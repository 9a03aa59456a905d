//! The seeds whose requests come in bursts, so that a server has many store calls at one moment.
//!
//! Each burst has new keys, some of them twice or on several servers in another order, and one key
//! that was used just before. A fault may fall on that key's record, or on the burst's messages.

use std::time::Duration;

use super::workload::Timed;
use super::{Draw, Millis, Plan};
use crate::scenario::{Answer, Options, Send};
use crate::terms::{Fault, FaultKind, ServerId};

const PERCENT_OF_SEEDS: u32 = 6;
const BURSTS: u64 = 6;
const SPACING: Millis = 500;
/// How long before a burst its used key comes.
const LEAD: Millis = 250;

type Faults = Vec<(Millis, Fault)>;

/// The plan, requests and faults of `seed`, if it is one of those with bursts.
pub fn draw(seed: u64) -> Option<(Plan, Vec<Timed>, Faults)> {
    let draw = &mut Draw::new(seed, 31);
    if !draw.percent(PERCENT_OF_SEEDS) {
        return None;
    }
    let ms = Duration::from_millis;
    let (lease, wait) = (draw.pick(&[(1, 700), (3, 60_000)]), draw.pick(&[(1, 0), (4, 1_200)]));
    let plan = Plan {
        servers: draw.pick(&[(2, 2), (1, 3)]),
        // Whether two calls share a batch is settled within a millisecond or two.
        tick: draw.pick(&[(2, 1), (2, 2), (1, 5)]),
        span: BURSTS * SPACING,
        settings: Options { lease: ms(lease), wait: ms(wait), ..Options::default() },
    };
    let (mut requests, mut faults) = (Vec::new(), Vec::new());
    for burst in 0..BURSTS {
        add_burst(draw, &plan, burst, &mut requests, &mut faults);
    }
    Some((plan, requests, faults))
}

fn add_burst(
    draw: &mut Draw,
    plan: &Plan,
    burst: u64,
    requests: &mut Vec<Timed>,
    faults: &mut Faults,
) {
    let (at, used) = (LEAD + burst * SPACING, format!("u{burst}"));
    let answer = draw.pick(&[(3, None), (3, Some(Answer::Release)), (1, Some(Answer::Large))]);
    let first = Send { answer, ..send(used.clone(), used.clone(), plan.server(draw)) };
    requests.push(Timed { at: at - LEAD, send: first });
    let takes = Some(Duration::from_millis(draw.pick(&[(2, 0), (2, 100), (1, 800)])));
    for server in 1..=plan.servers {
        let mut keys = Vec::from_iter((0..4).map(|key| format!("b{burst}-{key}")));
        keys.extend((0..3).map(|key| format!("b{burst}-{key}-on-{server}")));
        let twice = draw.one_of(&keys).clone();
        keys.extend([used.clone(), twice]);
        draw.shuffle(&mut keys);
        for (place, key) in keys.into_iter().enumerate() {
            let mut send =
                Send { takes, ..send(format!("b{burst}s{server}n{place}"), key, server) };
            match draw.within(0..=29) {
                0 => send.body = Some("other".to_owned()),
                1 => send.answer = Some(Answer::Release),
                2 | 3 => {
                    send.hangs_up = Some(Duration::from_millis(draw.within(1..=12) * plan.tick))
                }
                _ => {}
            }
            requests.push(Timed { at, send });
        }
    }
    faults.extend(fault(draw, plan, used).map(|fault| (at - 2 * plan.tick, fault)));
}

fn send(name: String, key: String, server: ServerId) -> Send {
    Send { name, key: Some(key), to: Some(server), ..Send::default() }
}

fn fault(draw: &mut Draw, plan: &Plan, used: String) -> Option<Fault> {
    use FaultKind::*;
    let kinds = [
        (4, LockRow),
        (2, CorruptRecord),
        (2, CutAfterWrite),
        (1, CutBeforeWrite),
        (1, HoldReplies),
    ];
    let kind = draw.percent(50).then(|| draw.pick(&kinds))?;
    let lasts = draw.pick(&[(2, 50..=200), (1, 800..=1_500)]);
    let fault =
        Fault { lasts: Some(Duration::from_millis(draw.within(lasts))), ..Fault::new(kind) };
    Some(match kind.acts_on_a_record() {
        true => Fault { key_of: Some(used), ..fault },
        false => {
            let (on, nth) = (Some(plan.server(draw)), Some(draw.within(1..=3) as u32));
            Fault { on, nth, times: Some(1), ..fault }
        }
    })
}
