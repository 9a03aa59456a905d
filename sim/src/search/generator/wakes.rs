//! Waits that only a notification can end promptly, in circumstances that chance seldom brings about.

use std::time::Duration;

use super::workload::Timed;
use super::{Draw, LATE_POLLS, Millis, Plan};
use crate::scenario::Send;
use crate::terms::{Fault, FaultKind};

const TAKES: Millis = 1_200;
/// Long enough for a back-off that doubles without a limit to outgrow any listener's allowance.
const LONG_OUTAGE: Millis = 27_000;
/// The usual time that a listener gets to come back, and a little more.
const RELISTEN: Millis = 10_500;

/// Adds them to some seeds. A stream of its own leaves the rest of the scenario as it is.
pub fn add(seed: u64, plan: &Plan, requests: &mut Vec<Timed>, faults: &mut Vec<(Millis, Fault)>) {
    let draw = &mut Draw::new(seed, 21);
    match draw.within(0..=99) {
        // Runs that end in the same instant: their announcements queue, and may go as one batch.
        0..20 => {
            let at = draw.within(0..=plan.span);
            requests.extend((0..3).flat_map(|key| holder_and_waiter(key, at)));
        }
        20..23 => {
            let lasts = Some(Duration::from_millis(LONG_OUTAGE));
            faults
                .push((0, Fault { on: Some(2), lasts, ..Fault::new(FaultKind::RefuseSubscribe) }));
            requests.extend(holder_and_waiter(0, LONG_OUTAGE + RELISTEN));
        }
        _ => {}
    }
}

/// A run on server 1, and a duplicate on server 2 that polls shortly before the run ends.
fn holder_and_waiter(key: u32, at: Millis) -> [Timed; 2] {
    let send = |role: &str, to| Send {
        name: format!("w{key}{role}"),
        to: Some(to),
        key: Some(format!("w{key}")),
        ..Send::default()
    };
    let holder = Send { takes: Some(Duration::from_millis(TAKES)), ..send("a", 1) };
    let joins = at + TAKES - LATE_POLLS[1] - 150;
    [Timed { at, send: holder }, Timed { at: joins, send: send("b", 2) }]
}
