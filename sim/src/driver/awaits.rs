//! The steps that wait for an event. None waits for ever.

use std::time::Duration;

use super::{Driver, Played, World};
use crate::history::{Event, RequestId, Response, What};
use crate::profile::InFlight;
use crate::scenario::{Expect, Outcome, Reported};
use crate::terms::{Database, FaultKind, Notifier, ServerId};

/// How long a subject gets to subscribe by itself. Some do so only for their first waiter.
const FIRST_SUBSCRIPTION: Duration = Duration::from_millis(1_500);
/// How long the traffic that a fault needs gets to show up, beyond a poll.
const TRAFFIC: Duration = Duration::from_secs(2);
/// The same for a heartbeat or a report, which come on the subject's own timers.
const BACKGROUND_WORK: Duration = Duration::from_secs(12);
/// Time for a request to reach its server, and for a try on a new connection.
const TRY_HOPS: u32 = 10;

impl<W: World> Driver<'_, W> {
    async fn find<T>(
        &self,
        patience: Duration,
        visit: impl FnMut(&Event) -> Option<T>,
    ) -> Option<T> {
        tokio::time::timeout(patience, self.stage.recorder.find(visit)).await.ok()
    }

    /// Like `find`, over the events that have yet to happen.
    async fn find_next<T>(
        &self,
        patience: Duration,
        mut visit: impl FnMut(&What) -> Option<T>,
    ) -> Option<T> {
        let mut past = self.stage.recorder.read(<[Event]>::len);
        let is_new = move |event: &Event| match past.checked_sub(1) {
            Some(left) => {
                past = left;
                None
            }
            None => visit(&event.what),
        };
        self.find(patience, is_new).await
    }

    pub(super) async fn first_subscriptions(&self) {
        if self.setup.pair.notifier != Notifier::None && !self.stage.is_used.get() {
            let all = self.servers().map(|server| self.subscription(server, FIRST_SUBSCRIPTION));
            futures_util::future::join_all(all).await;
        }
    }

    pub(super) async fn listening(&self, server: ServerId) {
        let allowed = self.setup.server(server).behaviour.relisten_within.unwrap_or_default();
        self.subscription(server, allowed + Duration::from_millis(500)).await;
    }

    async fn subscription(&self, server: ServerId, patience: Duration) {
        let change = |what: &What| match what {
            What::Subscribed { server: whose } if *whose == server => 1,
            What::Unsubscribed { server: whose } if *whose == server => -1,
            _ => 0,
        };
        let in_force: i32 =
            self.stage.recorder.read(|events| events.iter().map(|event| change(&event.what)).sum());
        if in_force <= 0 {
            self.find_next(patience, |what| (change(what) > 0).then_some(())).await;
        }
    }

    pub(super) async fn tried(&self, name: &str) {
        let id = self.named[name][0];
        let waiter = &self.sent[&id];
        // No reply marks the try of a request that blocks on a lock, or whose calls are not read.
        if self.setup.server(waiter.server).behaviour.holds_a_lock()
            || self.setup.pair.store == Database::External
        {
            self.ending_within(id, TRY_HOPS * self.setup.precision.hop).await;
            return;
        }
        let is_its_key =
            |about| self.sent.get(&about).is_some_and(|it| it.identity == waiter.identity);
        let mut calls = Vec::new();
        let visit = |what: &What| match what {
            What::CallSent { call, server, about, .. }
                if *server == waiter.server && about.is_none_or(is_its_key) =>
            {
                calls.push(*call);
                None
            }
            What::CallEnded { call, .. } => calls.contains(call).then_some(()),
            what => ends(what, id).then_some(()),
        };
        let max_poll = self.setup.server(waiter.server).behaviour.max_poll;
        self.find_next(max_poll + Duration::from_secs(1), visit).await;
    }

    pub(super) async fn running(&self, name: &str) -> Played {
        let copies = &self.named[name];
        let mut under_way = copies.len();
        let visit = |event: &Event| match &event.what {
            What::RunStarted { request, .. } if copies.contains(request) => Some(Played::AsWritten),
            what if copies.iter().any(|&id| ends(what, id)) => {
                under_way -= 1;
                (under_way == 0).then(|| {
                    Played::Otherwise(format!("`{name}` was to run, but it {}", told(what)))
                })
            }
            _ => None,
        };
        let stuck =
            || Played::Stuck(format!("`{name}` was to run, but its handler was never called"));
        let uploading = self.sent[&copies[0]].uploads_for.unwrap_or_default();
        self.find(self.patience() + uploading, visit).await.unwrap_or_else(stuck)
    }

    async fn ending(&self, id: RequestId) -> Option<What> {
        self.ending_within(id, self.patience_for(id)).await
    }

    /// The usual patience, and the time that the request's own steps give it.
    pub(super) fn patience_for(&self, id: RequestId) -> Duration {
        let plan = self.stage.gate.plan(id);
        let planned = [plan.takes, plan.reply.streams_for, self.sent[&id].uploads_for];
        self.patience() + planned.into_iter().flatten().sum()
    }

    pub(super) async fn ending_within(&self, id: RequestId, patience: Duration) -> Option<What> {
        self.find(patience, |event| ends(&event.what, id).then(|| event.what.clone())).await
    }

    pub(super) async fn answered(&self, name: &str) -> Played {
        if let Some(load) = self.loads.get(name) {
            load.done.cancelled().await;
            return Played::AsWritten;
        }
        for &id in &self.named[name] {
            // Only the rules can tell whether a request that may wait for ever had cause to.
            if self.ending(id).await.is_none() && !self.may_block(id) {
                return Played::Stuck(format!("`{name}` was never answered"));
            }
        }
        Played::AsWritten
    }

    fn may_block(&self, id: RequestId) -> bool {
        self.setup.server(self.sent[&id].server).behaviour.in_flight == InFlight::Block
    }

    /// Where a wait has no limit, a request that is still waiting stands for one that was refused.
    async fn kept_waiting(&self, name: &str) -> Played {
        let (copies, setup) = (&self.named[name], self.setup);
        let visit = |event: &Event| match &event.what {
            What::RunStarted { request, .. } if copies.contains(request) => Some("ran".to_owned()),
            what => copies.iter().any(|&id| ends(what, id)).then(|| told(what)),
        };
        match self.find(setup.settings.wait + TRY_HOPS * setup.precision.hop, visit).await {
            Some(what) => {
                Played::Otherwise(format!("`{name}` was to go on waiting, but it {what}"))
            }
            None => Played::AsWritten,
        }
    }

    pub(super) async fn expect(&self, expect: &Expect) -> Played {
        let name = &expect.name;
        if expect.gets == Some(Outcome::Conflict) && self.may_block(self.named[name][0]) {
            let played = self.kept_waiting(name).await;
            return if expect.reference_only { Played::AsWritten } else { played };
        }
        for &id in &self.named[name] {
            let Some(ending) = self.ending(id).await else {
                if expect.reference_only && self.may_block(id) {
                    continue;
                }
                return Played::Stuck(format!("`{name}` was never answered"));
            };
            if expect.reference_only && !self.setup.server(self.sent[&id].server).is_reference {
                continue;
            }
            let (holds, wanted) = match (&expect.replays, expect.gets) {
                (Some(source), _) => {
                    (self.is_replay(id, &ending, source), format!("a replay of `{source}`"))
                }
                (None, Some(outcome)) => {
                    (self.is_outcome(id, &ending, outcome), format!("`{outcome}`"))
                }
                (None, None) => continue,
            };
            if !holds {
                let ran = if self.runs_of(id).is_empty() { "" } else { "ran and " };
                return Played::Otherwise(format!(
                    "`{name}` was to get {wanted}, but it {ran}{}",
                    told(&ending)
                ));
            }
        }
        Played::AsWritten
    }

    fn is_replay(&self, id: RequestId, ending: &What, source: &str) -> bool {
        let mut given =
            self.named[source].iter().flat_map(|&source| self.runs_of(source)).flatten();
        matches!(ending, What::Answered { response, .. } if given.any(|given| is_alike(&given, response)))
            && (self.runs_of(id).is_empty() || self.named[source].contains(&id))
    }

    fn is_outcome(&self, id: RequestId, ending: &What, outcome: Outcome) -> bool {
        let What::Answered { response, .. } = ending else {
            return outcome == Outcome::Nothing;
        };
        let behaviour = &self.setup.server(self.sent[&id].server).behaviour;
        let runs = self.runs_of(id);
        let is_own = runs.iter().flatten().any(|given| is_alike(given, response));
        let is_refused_with = |status| runs.is_empty() && response.status == status;
        match outcome {
            Outcome::Own => is_own,
            Outcome::Conflict => is_refused_with(behaviour.conflict_status),
            Outcome::Mismatch => is_refused_with(behaviour.mismatch_status),
            Outcome::BadKey => is_refused_with(400),
            Outcome::Error => !is_own && response.status >= 500,
            Outcome::Nothing => false,
        }
    }

    /// The response of each run of a request, where it has given one.
    fn runs_of(&self, id: RequestId) -> Vec<Option<Response>> {
        let mut runs = std::collections::BTreeMap::new();
        self.stage.recorder.read(|events| {
            for event in events {
                match &event.what {
                    What::RunStarted { run, request } if *request == id => {
                        _ = runs.insert(*run, None)
                    }
                    What::RunEnded { run, response } if runs.contains_key(run) => {
                        runs.insert(*run, response.as_deref().cloned());
                    }
                    _ => {}
                }
            }
        });
        runs.into_values().collect()
    }

    pub(super) async fn hit(&self, kind: FaultKind) -> Played {
        let latest = self.armed.iter().rfind(|armed| armed.plan.kind == kind).map(|armed| armed.id);
        let polls = self.setup.servers.iter().map(|server| server.behaviour.max_poll);
        let patience = match kind {
            FaultKind::RaceHeartbeat => BACKGROUND_WORK,
            _ => TRAFFIC + polls.max().unwrap_or_default(),
        };
        let is_hit = |event: &Event| matches!(event.what, What::FaultHit { fault, .. } if Some(fault) == latest);
        self.find(patience, |event| is_hit(event).then_some(Played::AsWritten))
            .await
            .unwrap_or(Played::Pointless)
    }

    pub(super) async fn reported(&self, Reported { kind, on }: &Reported) -> Played {
        if !self.setup.server(*on).is_reference {
            return Played::AsWritten;
        }
        let wanted = What::Reported { server: *on, kind: kind.clone() };
        let missing =
            || Played::Otherwise(format!("server {on} was to report `{kind}`, and did not"));
        let visit = |event: &Event| (event.what == wanted).then_some(Played::AsWritten);
        self.find(BACKGROUND_WORK, visit).await.unwrap_or_else(missing)
    }
}

fn ends(what: &What, id: RequestId) -> bool {
    use What::{Answered, Broken, Disconnected};
    matches!(what, Answered { request, .. } | Broken { request, .. } | Disconnected { request } if *request == id)
}

fn told(ending: &What) -> String {
    match ending {
        What::Answered { response, .. } => format!("got status {}", response.status),
        _ => "got no response".to_owned(),
    }
}

/// Whether both came from one run. How faithful the copy is, is for the judge to say.
fn is_alike(given: &Response, got: &Response) -> bool {
    let run = |response: &Response| {
        serde_json::from_slice::<serde_json::Value>(&response.body).ok()?.get("run")?.as_f64()
    };
    given.status == got.status
        && (given.body == got.body || run(given).is_some_and(|given| Some(given) == run(got)))
}
