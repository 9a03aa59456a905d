//! The requests of a generated scenario: a short story for each of many keys.

use std::time::Duration;

use super::{Draw, LATE_POLLS, Millis, Plan, millis};
use crate::scenario::{Answer, Send};

/// Odd requests, which a profile may rule out, come on top of these.
const REQUESTS: usize = 100;
/// No request is aimed at an edge that lies further off than this, as the time between is idle.
const HORIZON: Millis = 5_500;
const MALFORMED_KEYS: [&[&str]; 5] =
    [&[""], &["{key},x"], &["{key}", "{key}"], &["\"{key}"], &["\"{key}\"x"]];

/// A request, and when it is sent.
pub struct Timed {
    pub at: Millis,
    pub send: Send,
}

impl Timed {
    /// When its handler would end, if it ran at once.
    pub fn end(&self) -> Millis {
        self.at + self.send.takes.map_or(0, millis)
    }
}

/// Stories with releases, throws, mismatches, hang-ups, and handlers that outlive their leases.
pub fn any(draw: &mut Draw, plan: &Plan) -> Vec<Timed> {
    let (mut requests, mut ordinary) = (Vec::new(), 0);
    for key in 1.. {
        let start = requests.len();
        for index in 0..draw.within(2..=6) {
            let at = match &requests[start..] {
                [] => draw.within(0..=plan.span),
                earlier => {
                    let previous = draw.one_of(earlier);
                    near_an_edge(draw, plan, previous)
                }
            };
            let mut send = plain(draw, plan, key, index);
            send.takes = handler_time(draw, plan);
            ordinary += usize::from(vary(draw, &mut send));
            requests.push(Timed { at, send });
        }
        if ordinary >= REQUESTS {
            break;
        }
    }
    requests
}

/// Stories in which one request clearly comes first, and ends long before any duplicate gives up.
/// One key in eight is freed instead, to keep the notifier's other path busy.
pub fn calm(draw: &mut Draw, plan: &Plan) -> Vec<Timed> {
    let mut requests = Vec::new();
    for key in 1.. {
        let (at, takes) = (draw.within(0..=plan.span), draw.within(200..=2_200));
        let answer = (key % 8 == 0).then_some(Answer::Release);
        let send =
            Send { takes: Some(Duration::from_millis(takes)), answer, ..plain(draw, plan, key, 0) };
        requests.push(Timed { at, send });
        for index in 1..draw.within(3..=6) {
            // Late enough that the first has its claim, even if it had to connect.
            let at = at + 20 * plan.tick + draw.within(0..=takes);
            requests.push(Timed { at, send: plain(draw, plan, key, index) });
        }
        if requests.len() >= REQUESTS {
            break;
        }
    }
    requests
}

fn plain(draw: &mut Draw, plan: &Plan, key: u32, index: u64) -> Send {
    Send {
        name: format!("k{key}{}", char::from(b'a' + index as u8)),
        to: Some(plan.server(draw)),
        key: Some(format!("k{key}")),
        ..Send::default()
    }
}

fn near_an_edge(draw: &mut Draw, plan: &Plan, previous: &Timed) -> Millis {
    let (at, end) = (previous.at, previous.end());
    let [lease, wait, ttl] =
        [plan.settings.lease, plan.settings.wait, plan.settings.ttl].map(millis);
    let during = draw.within(at..=end);
    let (soon, later) = (draw.within(0..=4 * plan.tick), draw.within(100..=900));
    let poll = draw.one_of(&LATE_POLLS) + draw.within(100..=330);
    let edges = [
        (3, at),
        (8, during),
        (2, (end + soon).saturating_sub(2 * plan.tick)),
        (3, end + later),
        // It polls shortly before the run ends.
        (if end > at + poll { 12 } else { 0 }, end.saturating_sub(poll)),
        // Its wait runs out just as the run ends.
        (1, (end + soon).saturating_sub(wait + 2 * plan.tick).max(at)),
        (1, (at + lease + soon).saturating_sub(2 * plan.tick)),
        (2, at + lease + later),
        (1, (at + ttl + soon).saturating_sub(2 * plan.tick)),
        (2, at + ttl + later),
    ];
    let limit = (at + HORIZON).min(plan.span + HORIZON);
    draw.pick(&edges.map(|(weight, edge)| (if edge <= limit { weight } else { 0 }, edge)))
}

fn handler_time(draw: &mut Draw, plan: &Plan) -> Option<Duration> {
    let lease = millis(plan.settings.lease).min(2_000);
    let range = draw.pick(&[
        (4, 0..=0),
        (6, 5..=200),
        (6, 200..=1_000),
        (2, 1_000..=2_200),
        (2, lease..=lease + 1_200),
    ]);
    Some(Duration::from_millis(draw.within(range))).filter(|takes| !takes.is_zero())
}

/// Makes some requests odd. Says whether it is still one that any subject can be sent.
fn vary(draw: &mut Draw, send: &mut Send) -> bool {
    use Answer::*;
    (send.status, send.answer) = draw.pick(&[
        (62, (None, None)),
        (16, (Some(429), None)),
        (3, (Some(500), None)),
        (1, (Some(404), None)),
        (5, (None, Some(Throw))),
        (5, (None, Some(RepeatedHeaders))),
        (4, (None, Some(Binary))),
        (2, (None, Some(Empty))),
        (2, (None, Some(OddHeaders))),
    ]);
    if draw.percent(6) {
        send.hangs_up = Some(Duration::from_millis(draw.within(1..=600)));
    }
    let is_ordinary = !matches!(send.answer, Some(Binary | Empty | OddHeaders));
    match draw.within(0..=99) {
        0..=9 => send.body = Some("b".to_owned()),
        10..=11 => send.path = Some("/refunds".to_owned()),
        12 => send.key = None,
        odd @ 13..=23 => {
            match odd {
                13..=16 => send.scope = Some("bob".to_owned()),
                17..=19 => send.quoted = true,
                20 => send.path = Some("/orders?page=2".to_owned()),
                21 => send.key_length = Some(draw.pick(&[(1, 255), (1, 256)])),
                _ => {
                    send.header = Some(
                        draw.one_of(&MALFORMED_KEYS)
                            .iter()
                            .map(|&value| value.to_owned())
                            .collect(),
                    )
                }
            }
            return false;
        }
        _ => {}
    }
    is_ordinary
}
