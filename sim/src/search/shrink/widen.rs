//! Makes a failure that needs luck into one that does not: a random walk over changes that stretch
//! time or hold messages, which keeps whatever has the greatest margin.

use std::time::Duration;

use super::{Draft, Margin, Shrinker};
use crate::scenario::{Options, Plain, Step};
use crate::search::generator::{Draw, Millis, millis};
use crate::simulated::Breakdown;
use crate::terms::{Fault, FaultKind};

/// The search ends after this many changes in a row that gained nothing.
const PATIENCE: u32 = 240;
/// Some gains take several changes, so the walk goes on from one that lost nothing. After this many
/// it returns to the best, since what it has piled up only makes runs dearer.
const WALK_LENGTH: u32 = 16;
/// Well within any store's or heartbeat's deadline, so that a held message fails nothing.
const LONGEST_HOLD: Millis = 1_500;
const HOLDS: [Millis; 4] = [200, 400, 800, LONGEST_HOLD];
/// A case may grow this much longer. A live run has to sit all of it out.
const MAX_GROWTH: Millis = 6_000;
const SHIFTS: [Millis; 8] = [50, 100, 200, 300, 400, 600, 900, 1_600];

impl Shrinker<'_> {
    pub(super) fn widen(&mut self) -> Result<(), Breakdown> {
        let mut draw = Draw::new(self.best.frame.seed.unwrap_or(0), 3);
        let limit = self.best.length() + MAX_GROWTH;
        let (mut walker, mut fruitless) = (self.best.clone(), 0);
        while self.margin < Margin::FULL && fruitless < PATIENCE {
            fruitless += 1;
            if fruitless % WALK_LENGTH == 0 {
                walker = self.best.clone();
            }
            let mut draft = walker.clone();
            for _ in 0..draw.pick(&[(2, 1), (1, 2)]) {
                draft = draft.changed(|draft| any_change(&mut draw, draft));
            }
            let obstacle = self.target.obstacle(&draft.to_scenario(), self.pair);
            if draft == walker || draft.length() > limit || obstacle.is_some() {
                continue;
            }
            let margin = self.measure(&draft)?;
            if margin > self.margin {
                (self.best, self.margin, fruitless) = (draft.clone(), margin, 0);
            }
            if margin == self.margin {
                walker = draft;
            }
        }
        Ok(())
    }
}

fn any_change(draw: &mut Draw, draft: &mut Draft) {
    let index = draw.within(1..=draft.steps.len() as u64) as usize - 1;
    let (by, is_later) = (*draw.one_of(&SHIFTS), draw.percent(65));
    let shifted = |time: Millis| if is_later { time + by } else { time.saturating_sub(by) };
    let resized = |length| Duration::from_millis(shifted(millis(length)));
    match draw.within(0..=15) {
        0 => draft.scale(|time| time * 2),
        1..=2 => draft.resize_gap(index, |gap| gap + by),
        // Nothing can come before the first step, so the others move instead.
        3..=5 => {
            draft.steps.iter_mut().for_each(|(at, _)| *at += by);
            draft.steps[index].0 = shifted(draft.steps[index].0);
        }
        6..=10 => match &mut draft.steps[index].1 {
            Step::Send(send) => send.takes = Some(resized(send.takes.unwrap_or_default())),
            Step::Fault(fault) if fault.by.is_some() && draw.percent(50) => {
                fault.by = fault.by.map(resized)
            }
            Step::Fault(fault) => {
                fault.lasts = fault.lasts.map(resized).filter(|_| draw.percent(70))
            }
            _ => {}
        },
        11 => draft.frame.settings.wait = Options::default().wait,
        12 => {
            let settings = &mut draft.frame.settings;
            let length = if draw.percent(50) { &mut settings.lease } else { &mut settings.ttl };
            *length = resized(*length);
        }
        _ => hold_messages(draw, draft, index),
    }
}

/// Adds a fault that only delays, before the step at `index`. Two messages that had to cross within
/// a millisecond then have hundreds.
fn hold_messages(draw: &mut Draw, draft: &mut Draft, index: usize) {
    use FaultKind::*;
    let kind = draw.pick(&[(3, SlowStore), (1, DelayNotifications), (2, RaceHeartbeat)]);
    let on = draw.one_of(&draft.steps).1.server().filter(|_| draw.percent(75));
    // A heartbeat's reply holds nothing else up, so the longest hold is the best.
    let by = if kind == RaceHeartbeat { LONGEST_HOLD } else { *draw.one_of(&HOLDS) };
    let by = Some(Duration::from_millis(by));
    let mut steps = vec![Step::Fault(Fault { on, by, ..Fault::new(kind) })];
    // A heartbeat comes on the server's own timer, so the later steps have to wait for one.
    steps.extend((kind == RaceHeartbeat).then_some(Step::Plain(Plain::Hit(kind))));
    let at = draft.steps[index].0;
    draft.steps.splice(index..index, steps.into_iter().map(|step| (at, step)));
}
