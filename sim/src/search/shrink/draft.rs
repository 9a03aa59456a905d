//! A scenario in the form that is easiest to change: each step has a time, so that taking one out
//! moves no other.

use std::time::Duration;

use crate::scenario::{Options, Plain, Scenario, Send, Step};
use crate::search::generator::{Millis, millis, with_waits};

#[derive(Clone, PartialEq)]
pub struct Draft {
    /// The scenario, less its steps.
    pub frame: Scenario,
    /// In order of time, and with no `wait` among them.
    pub steps: Vec<(Millis, Step)>,
}

impl Draft {
    pub fn of(scenario: &Scenario) -> Self {
        let mut now = 0;
        let stamp = |step: &Step| match step {
            Step::Plain(Plain::Wait(length)) => {
                now += millis(*length);
                None
            }
            step => Some((now, step.clone())),
        };
        let steps = scenario.steps.iter().filter_map(stamp).collect();
        Self { frame: Scenario { steps: Vec::new(), ..scenario.clone() }, steps }
    }

    pub fn to_scenario(&self) -> Scenario {
        Scenario { steps: with_waits(self.steps.iter().cloned()), ..self.frame.clone() }
    }

    /// A copy with `change` made to it, and its steps back in order.
    pub fn changed(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut draft = self.clone();
        change(&mut draft);
        draft.steps.sort_by_key(|(at, _)| *at);
        draft
    }

    pub fn sends(&self) -> impl Iterator<Item = &Send> {
        self.steps.iter().filter_map(|(_, step)| match step {
            Step::Send(send) => Some(&**send),
            _ => None,
        })
    }

    /// Also drops the steps that name a request or a load which is gone.
    pub fn retain(&mut self, is_kept: impl Fn(usize, &Step) -> bool) {
        for (index, (at, step)) in std::mem::take(&mut self.steps).into_iter().enumerate() {
            let is_sent =
                |name: &str| self.steps.iter().any(|(_, it)| it.introduces() == Some(name));
            if is_kept(index, &step) && step.mentions().all(is_sent) {
                self.steps.push((at, step));
            }
        }
    }

    /// The time from its first step until its last handler or fault would end.
    pub fn length(&self) -> Millis {
        let end = |(at, mut step): (Millis, Step)| {
            at + lengths(&mut step).map(|length| millis(*length)).max().unwrap_or(0)
        };
        let start = self.steps.first().map_or(0, |(at, _)| *at);
        self.steps.iter().cloned().map(end).max().unwrap_or(0) - start
    }

    /// Changes every time and length, and the settings that are not at their defaults.
    pub fn scale(&mut self, scaled: fn(Millis) -> Millis) {
        let scale =
            |length: &mut Duration| *length = Duration::from_millis(scaled(millis(*length)));
        let (Options { lease, wait, ttl, .. }, defaults) =
            (&mut self.frame.settings, Options::default());
        for (setting, default) in
            [(lease, defaults.lease), (wait, defaults.wait), (ttl, defaults.ttl)]
        {
            if *setting != default {
                scale(setting);
            }
        }
        for (at, step) in &mut self.steps {
            *at = scaled(*at);
            lengths(step).for_each(scale);
        }
    }

    /// Changes the gap before the step at `index`. What was under way at that step still is, and for
    /// as long.
    pub fn resize_gap(&mut self, index: usize, resized: impl Fn(Millis) -> Millis) {
        let (earlier, later) = self.steps.split_at_mut(index);
        let (Some(&(from, _)), Some(&(to, _))) = (earlier.last(), later.first()) else { return };
        let new_to = from + resized(to - from);
        later.iter_mut().for_each(|(at, _)| *at = *at - to + new_to);
        for (at, step) in earlier {
            for length in lengths(step).filter(|length| *at + millis(**length) >= to) {
                *length = Duration::from_millis(millis(*length) + new_to - to);
            }
        }
    }
}

/// How long each thing that `step` starts goes on.
fn lengths(step: &mut Step) -> impl Iterator<Item = &mut Duration> {
    let lengths = match step {
        Step::Send(send) => {
            let Send { takes, hangs_up, uploads_for, streams_for, .. } = &mut **send;
            Vec::from([takes, hangs_up, uploads_for, streams_for].map(Option::as_mut))
        }
        Step::Load(load) => vec![Some(&mut load.lasts)],
        Step::Fault(fault) => vec![fault.lasts.as_mut()],
        _ => Vec::new(),
    };
    lengths.into_iter().flatten()
}
