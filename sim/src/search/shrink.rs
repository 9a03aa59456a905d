//! Reduces a failing generated scenario to a short one that breaks the same rule, and that is no
//! less likely to break it on real servers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Target;
use super::generator::with_waits;
use super::margin::{AS_IF_LIVE, Margin, Order, give_lead};
use crate::history::What;
use crate::judge::judge;
use crate::scenario::{Connections, Options, Plain, Scenario, Send, Step};
use crate::simulated::{self, Breakdown};
use crate::terms::{Fault, Pair, Rule};

/// The most simulations that one shrinking may take.
const BUDGET: u32 = 600;

/// Steps with their times in milliseconds, so that taking one out moves no other.
type Timed = Vec<(u64, Step)>;

/// The shortest form of `scenario` that was found to break `rule`. It must break it as given,
/// and have only `send`, `fault` and `wait` steps, as generated ones do.
pub fn shrink(
    target: &Target,
    scenario: &Scenario,
    pair: Pair,
    rule: Rule,
) -> Result<Scenario, Breakdown> {
    let mut shrinker = Shrinker {
        target,
        pair,
        rule,
        frame: Scenario { steps: Vec::new(), ..scenario.clone() },
        steps: timed(&scenario.steps),
        margin: Margin::NONE,
        budget: BUDGET,
    };
    shrinker.keep_one_key()?;
    loop {
        let before = (shrinker.frame.clone(), shrinker.steps.clone());
        shrinker.drop_steps()?;
        shrinker.widen_margins()?;
        shrinker.simplify_steps()?;
        shrinker.simplify_times()?;
        shrinker.simplify_frame()?;
        if (&before.0, &before.1) == (&shrinker.frame, &shrinker.steps) {
            break;
        }
    }
    shrinker.rename()?;
    // Last, because the default tick makes each simulation up to ten times as dear.
    shrinker.attempt(|frame, _| frame.tick = None)?;
    let mut shrunk = assemble(&shrinker.frame, &shrinker.steps);
    shrunk.about = format!("Breaks {rule} on {pair}; shrunk from {}", scenario.name);
    (shrunk.store, shrunk.notifier) = (Some(pair.store), Some(pair.notifier));
    Ok(shrunk)
}

fn timed(steps: &[Step]) -> Timed {
    let mut now = 0;
    let stamp = |step: &Step| match step {
        Step::Plain(Plain::Wait(length)) => {
            now += length.as_millis() as u64;
            None
        }
        step => Some((now, step.clone())),
    };
    steps.iter().filter_map(stamp).collect()
}

fn assemble(frame: &Scenario, steps: &Timed) -> Scenario {
    Scenario { steps: with_waits(steps.iter().cloned()), ..frame.clone() }
}

struct Shrinker<'a> {
    target: &'a Target,
    pair: Pair,
    rule: Rule,
    /// The best scenario so far, less its steps.
    frame: Scenario,
    steps: Timed,
    margin: Margin,
    budget: u32,
}

impl Shrinker<'_> {
    /// `None` if the rule holds.
    fn test(&mut self, frame: &Scenario, steps: &Timed) -> Result<Option<Margin>, Breakdown> {
        let scenario = assemble(frame, steps);
        if self.budget == 0 || scenario.check().is_err() {
            return Ok(None);
        }
        self.budget -= 1;
        let mut history = simulated::play(&scenario, self.pair, &self.target.implementation)?;
        let breaks = |history: &_| judge(history).violations.iter().any(|it| it.rule == self.rule);
        if !breaks(&history) {
            return Ok(None);
        }
        history.setup.precision = AS_IF_LIVE;
        Ok(Some(Margin { is_wide: breaks(&history), order: Order::of(steps) }))
    }

    /// Takes the change if the rule stays broken, by no less a margin.
    fn attempt(
        &mut self,
        change: impl FnOnce(&mut Scenario, &mut Timed),
    ) -> Result<bool, Breakdown> {
        self.attempt_if(Margin::ge, change)
    }

    fn attempt_if(
        &mut self,
        is_enough: fn(&Margin, &Margin) -> bool,
        change: impl FnOnce(&mut Scenario, &mut Timed),
    ) -> Result<bool, Breakdown> {
        let (mut frame, mut steps) = (self.frame.clone(), self.steps.clone());
        change(&mut frame, &mut steps);
        steps.sort_by_key(|(at, _)| *at);
        if (&frame, &steps) == (&self.frame, &self.steps) {
            return Ok(false);
        }
        let kept = self.test(&frame, &steps)?.filter(|margin| is_enough(margin, &self.margin));
        if let Some(margin) = kept {
            (self.frame, self.steps, self.margin) = (frame, steps, margin);
        }
        Ok(kept.is_some())
    }

    /// Most failures are about one key, and the violation says which.
    fn keep_one_key(&mut self) -> Result<(), Breakdown> {
        let mut history = simulated::play(
            &assemble(&self.frame, &self.steps),
            self.pair,
            &self.target.implementation,
        )?;
        let exact = judge(&history).violations;
        history.setup.precision = AS_IF_LIVE;
        let violations = judge(&history).violations.into_iter().chain(exact);
        let names: Vec<&String> = history
            .events
            .iter()
            .filter_map(|event| match &event.what {
                What::Sent { name, .. } => Some(name),
                _ => None,
            })
            .collect();
        for violation in
            violations.filter(|violation| violation.rule == self.rule).take(4).collect::<Vec<_>>()
        {
            let is_involved = |send: &&Send| {
                violation.requests.iter().any(|&id| *names[id as usize] == send.name)
            };
            let keys: Vec<_> =
                sends(&self.steps).filter(is_involved).map(|send| send.key.clone()).collect();
            let is_kept =
                |step: &Step| !matches!(step, Step::Send(send) if !keys.contains(&send.key));
            if self.attempt(|_, steps| retain(steps, |_, step| is_kept(step)))? {
                break;
            }
        }
        Ok(())
    }

    /// Takes out ever smaller runs of steps.
    fn drop_steps(&mut self) -> Result<(), Breakdown> {
        let mut length = self.steps.len().div_ceil(2);
        while length > 0 {
            let mut end = self.steps.len();
            while end > 0 {
                let dropped = end.saturating_sub(length)..end;
                end = dropped.start;
                self.attempt(|_, steps| retain(steps, |index, _| !dropped.contains(&index)))?;
                end = end.min(self.steps.len());
            }
            length /= 2;
        }
        Ok(())
    }

    /// Tries to widen the margin by giving a request a clear lead, or by putting later steps off.
    fn widen_margins(&mut self) -> Result<(), Breakdown> {
        for index in 0..self.steps.len() {
            self.widen(|steps| give_lead(steps, index))?;
            for delay in [400, 1_200].into_iter().filter(|_| index > 0) {
                self.widen(|steps| steps[index..].iter_mut().for_each(|(at, _)| *at += delay))?;
            }
        }
        Ok(())
    }

    fn widen(&mut self, change: impl FnOnce(&mut Timed)) -> Result<bool, Breakdown> {
        Ok(self.margin < Margin::FULL && self.attempt_if(Margin::gt, |_, steps| change(steps))?)
    }

    fn simplify_steps(&mut self) -> Result<(), Breakdown> {
        let for_sends: [fn(&mut Send); 9] = [
            |send| (send.status, send.answer) = (None, None),
            |send| send.hangs_up = None,
            |send| send.takes = None,
            |send| (send.body, send.path, send.scope) = (None, None, None),
            |send| (send.quoted, send.header, send.key_length) = (false, None, None),
            |send| send.to = send.to.min(Some(2)),
            |send| send.takes = send.takes.map(|takes| rounded(takes, 500)),
            |send| send.takes = send.takes.map(|takes| rounded(takes, 100)),
            |send| send.hangs_up = send.hangs_up.map(|after| rounded(after, 100)),
        ];
        let for_faults: [fn(&mut Fault); 6] = [
            |fault| fault.nth = None,
            |fault| fault.times = None,
            |fault| fault.by = None,
            |fault| fault.lasts = None,
            |fault| fault.lasts = fault.lasts.map(|lasts| rounded(lasts, 100)),
            |fault| fault.by = fault.by.map(|by| rounded(by, 100)),
        ];
        for index in 0..self.steps.len() {
            for (change, for_send) in for_sends.iter().enumerate() {
                self.attempt(|_, steps| match (&mut steps[index].1, for_faults.get(change)) {
                    (Step::Send(send), _) => for_send(send),
                    (Step::Fault(fault), Some(change)) => change(fault),
                    _ => {}
                })?;
            }
        }
        Ok(())
    }

    /// Closes or rounds each gap. A request keeps a gap after another, since live, two that are
    /// sent together may arrive in either order.
    fn simplify_times(&mut self) -> Result<(), Breakdown> {
        for index in 1..self.steps.len() {
            let gap = self.steps[index].0 - self.steps[index - 1].0;
            let follows_a_request = matches!(self.steps[index - 1].1, Step::Send(_));
            let closed = if follows_a_request && gap > 0 { 200 } else { 0 };
            for simpler in
                [closed, gap.next_multiple_of(500), gap.next_multiple_of(100), gap / 100 * 100]
            {
                let shift = |_: &mut Scenario, steps: &mut Timed| {
                    steps[index..].iter_mut().for_each(|(at, _)| *at = *at - gap + simpler)
                };
                if simpler == gap || self.attempt(shift)? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn simplify_frame(&mut self) -> Result<(), Breakdown> {
        let changes: [fn(&mut Scenario); 5] = [
            |frame| frame.servers = None,
            |frame| frame.settings.renew = false,
            |frame| frame.settings.connections = Connections::Address,
            |frame| frame.settings.ttl = Options::default().ttl,
            |frame| frame.settings.lease = Options::default().lease,
        ];
        for change in changes {
            self.attempt(|frame, _| change(frame))?;
        }
        Ok(())
    }

    fn rename(&mut self) -> Result<(), Breakdown> {
        const ORDINALS: [&str; 8] =
            ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"];
        let names: BTreeMap<String, &str> =
            sends(&self.steps).map(|send| send.name.clone()).zip(ORDINALS).collect();
        let rename = |name: &mut String| {
            *name = names.get(name).map_or_else(|| name.clone(), |&new| new.to_owned())
        };
        let first_key = sends(&self.steps).find_map(|send| send.key.clone());
        self.budget += 1;
        self.attempt(|_, steps| {
            for (_, step) in steps {
                match step {
                    Step::Send(send) => {
                        rename(&mut send.name);
                        if send.key.is_some() && send.key == first_key {
                            send.key = Some("k".to_owned());
                        }
                    }
                    Step::Fault(fault) => fault.key_of.iter_mut().for_each(rename),
                    _ => {}
                }
            }
        })
        .map(drop)
    }
}

fn sends(steps: &Timed) -> impl Iterator<Item = &Send> {
    steps.iter().filter_map(|(_, step)| match step {
        Step::Send(send) => Some(&**send),
        _ => None,
    })
}

/// Also drops the faults that name a request which is gone.
fn retain(steps: &mut Timed, is_kept: impl Fn(usize, &Step) -> bool) {
    let mut kept: Timed = Vec::new();
    for (index, (at, step)) in std::mem::take(steps).into_iter().enumerate() {
        if is_kept(index, &step)
            && step.mentions().all(|name| sends(&kept).any(|send| send.name == name))
        {
            kept.push((at, step));
        }
    }
    *steps = kept;
}

fn rounded(duration: Duration, unit: u64) -> Duration {
    Duration::from_millis((duration.as_millis() as u64).next_multiple_of(unit))
}
