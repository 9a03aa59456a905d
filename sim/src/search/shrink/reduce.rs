//! The changes that make a case shorter or plainer.

use std::collections::BTreeMap;
use std::time::Duration;

use super::margin::blur;
use super::{Draft, Shrinker};
use crate::history::What;
use crate::judge::judge;
use crate::scenario::{Connections, Load, Options, Scenario, Send, Step};
use crate::search::generator::{Millis, millis};
use crate::simulated::Breakdown;
use crate::terms::Fault;

impl Shrinker<'_> {
    /// Most failures are about one key, and the violation says which. Those that would show in a
    /// live run are tried first.
    pub(super) fn keep_one_key(&mut self) -> Result<(), Breakdown> {
        let (scenario, rule) = (self.best.to_scenario(), self.rule);
        let mut history = self.target.play(&scenario, self.pair)?;
        let exact = judge(&history).violations;
        blur(&scenario, &mut history);
        let violations = judge(&history).violations.into_iter().chain(exact);
        let names: Vec<&String> = history
            .events
            .iter()
            .filter_map(|event| match &event.what {
                What::Sent { name, .. } => Some(name),
                _ => None,
            })
            .collect();
        for violation in violations.filter(|violation| violation.rule == rule).take(4) {
            let is_involved = |send: &&Send| {
                violation.requests.iter().any(|&id| *names[id as usize] == send.name)
            };
            let keys =
                Vec::from_iter(self.best.sends().filter(is_involved).map(|it| it.key.clone()));
            let is_kept =
                |step: &Step| !matches!(step, Step::Send(send) if !keys.contains(&send.key));
            if self.attempt(|draft| draft.retain(|_, step| is_kept(step)))? {
                break;
            }
        }
        Ok(())
    }

    /// Takes out ever smaller runs of steps.
    pub(super) fn drop_steps(&mut self) -> Result<(), Breakdown> {
        let mut length = self.best.steps.len().div_ceil(2);
        while length > 0 {
            let mut end = self.best.steps.len();
            while end > 0 {
                let dropped = end.saturating_sub(length)..end;
                end = dropped.start;
                self.attempt(|draft| draft.retain(|index, _| !dropped.contains(&index)))?;
                end = end.min(self.best.steps.len());
            }
            length /= 2;
        }
        Ok(())
    }

    pub(super) fn simplify_steps(&mut self) -> Result<(), Breakdown> {
        let for_sends: [fn(&mut Send); _] = [
            |send| (send.status, send.answer) = (None, None),
            |send| send.hangs_up = None,
            |send| send.takes = None,
            |send| (send.body, send.path, send.scope) = (None, None, None),
            |send| (send.quoted, send.header, send.key_length) = (false, None, None),
            |send| (send.method, send.accept_encoding) = (None, None),
            |send| (send.uploads_for, send.breaks_off) = (None, false),
            |send| send.streams_for = None,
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
        let for_loads: [fn(&mut Load); 3] =
            [|load| load.retries = None, |load| load.hangs_up = None, |load| load.takes = None];
        for index in 0..self.best.steps.len() {
            for (change, for_send) in for_sends.iter().enumerate() {
                self.attempt(|draft| match (&mut draft.steps[index].1, for_faults.get(change)) {
                    (Step::Send(send), _) => for_send(send),
                    (Step::Load(load), _) => {
                        for_loads.get(change).into_iter().for_each(|it| it(load))
                    }
                    (Step::Fault(fault), Some(change)) => change(fault),
                    _ => {}
                })?;
            }
            // Live, a request can outrun a fault that is set just after it is sent.
            self.attempt(|draft| {
                let (at, Step::Fault(Fault { key_of: None, .. })) = draft.steps[index] else {
                    return;
                };
                let is_racing = |it: &&(Millis, Step)| it.0 == at && it.1.as_send().is_some();
                let racing = draft.steps[..index].iter().rev().take_while(is_racing).count();
                draft.steps[index - racing..=index].rotate_right(1);
            })?;
        }
        Ok(())
    }

    /// Takes out the time that the failure does not need. Whole seconds go first, as they leave a
    /// waiter's polls where they were.
    pub(super) fn shorten_times(&mut self) -> Result<(), Breakdown> {
        for index in 0..self.best.steps.len() {
            for cut in [4_000, 1_000] {
                let shorter = |time: Millis| if time > cut { time - cut } else { time };
                let shorten_handler = |draft: &mut Draft| {
                    if let Step::Send(send) = &mut draft.steps[index].1 {
                        send.takes =
                            send.takes.map(|it| Duration::from_millis(shorter(millis(it))));
                    }
                };
                while self.attempt(|draft| draft.resize_gap(index, shorter))? {}
                while self.attempt(shorten_handler)? {}
            }
        }
        Ok(())
    }

    /// Closes or rounds each gap. A request keeps a gap after another, since live, two that are
    /// sent together may arrive in either order.
    pub(super) fn simplify_times(&mut self) -> Result<(), Breakdown> {
        for index in 1..self.best.steps.len() {
            let gap = self.best.steps[index].0 - self.best.steps[index - 1].0;
            let follows_a_request = matches!(self.best.steps[index - 1].1, Step::Send(_));
            let closed = if follows_a_request && gap > 0 { 200 } else { 0 };
            for simpler in
                [closed, gap.next_multiple_of(500), gap.next_multiple_of(100), gap / 100 * 100]
            {
                let shift = |draft: &mut Draft| {
                    draft.steps[index..].iter_mut().for_each(|(at, _)| *at = *at - gap + simpler)
                };
                if simpler == gap || self.attempt(shift)? {
                    break;
                }
            }
        }
        Ok(())
    }

    pub(super) fn simplify_frame(&mut self) -> Result<(), Breakdown> {
        let changes: [fn(&mut Scenario); 8] = [
            |frame| frame.jitter = false,
            |frame| frame.latency = None,
            |frame| frame.servers = None,
            |frame| frame.settings.renew = false,
            |frame| frame.settings.exactly_once = false,
            |frame| frame.settings.connections = Connections::Address,
            |frame| frame.settings.ttl = Options::default().ttl,
            |frame| frame.settings.lease = Options::default().lease,
        ];
        for change in changes {
            self.attempt(|draft| change(&mut draft.frame))?;
        }
        Ok(())
    }

    pub(super) fn rename(&mut self) -> Result<(), Breakdown> {
        const ORDINALS: [&str; 8] =
            ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"];
        let names: BTreeMap<String, &str> =
            self.best.sends().map(|send| send.name.clone()).zip(ORDINALS).collect();
        let rename = |name: &mut String| {
            *name = names.get(name).map_or_else(|| name.clone(), |&new| new.to_owned())
        };
        let first_key = self.best.sends().find_map(|send| send.key.clone());
        // This attempt and the one at the tick are made even if the budget is spent.
        self.budget += 2;
        self.attempt(|draft| {
            for (_, step) in &mut draft.steps {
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

fn rounded(duration: Duration, unit: u64) -> Duration {
    Duration::from_millis(millis(duration).next_multiple_of(unit))
}
