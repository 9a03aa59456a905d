//! Which faults are in force, and how many messages each has yet to act on.

mod hold;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

pub use self::hold::{Hold, Reservation};
use crate::history::{About, CallId, FaultId, Recorder, RequestId, What};
use crate::terms::{Fault, FaultKind, ServerId, Site};

/// A connection, counted in the order of opening.
pub type SessionId = u32;

#[derive(Clone)]
pub struct Schedule {
    recorder: Recorder,
    state: Rc<RefCell<State>>,
}

#[derive(Default)]
struct State {
    /// How many runs were played on these connections before this one.
    earlier_runs: u32,
    /// By fault id.
    faults: Vec<Injection>,
    messages: u32,
    calls: CallId,
    sessions: SessionId,
    /// The first that was opened after the latest failover of Postgres.
    first_on_primary: SessionId,
    wakers: BTreeMap<SessionId, Waker>,
    listeners: BTreeMap<SessionId, ServerId>,
    /// Since the latest `forget-scripts`: that fault, and the scripts that have been sent again.
    forgetting: Option<(FaultId, BTreeSet<String>)>,
}

struct Injection {
    plan: Fault,
    key_of: Option<RequestId>,
    phase: Phase,
    seen: u32,
    holds: u32,
    /// When a store of limited capacity has worked off the calls that it has.
    busy_until: Option<Instant>,
    /// The listening connections that it has yet to strike.
    victims: Vec<SessionId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Until this wire message.
    Armed(u32),
    Active,
    /// Healed, with messages still to be let go.
    Draining,
    /// Since this time, unless it never began.
    Over(Option<Instant>),
}

/// A fault that acts, with what the actor needs to know of it.
#[derive(Clone, Copy)]
pub struct Act {
    pub fault: FaultId,
    pub kind: FaultKind,
    pub delay: Duration,
    pub key_of: Option<RequestId>,
}

impl Injection {
    fn act(&self, fault: usize) -> Act {
        Act {
            fault: fault as FaultId,
            kind: self.plan.kind,
            delay: self.plan.delay(),
            key_of: self.key_of,
        }
    }

    /// Whether it acts on a listening connection by itself, with no message to set it off.
    fn strikes(&self) -> bool {
        use FaultKind::*;
        let kind = self.plan.kind;
        (kind.site() <= Site::Listener && kind.is_momentary())
            || matches!(kind, FloodNotifications | RefuseSubscribe | FlapListener)
    }

    fn is_in_force(&self, server: ServerId) -> bool {
        self.phase == Phase::Active && self.plan.targets(server)
    }

    /// Counts one message of its kind, and says whether `nth` and `times` let it act.
    fn takes_turn(&mut self) -> bool {
        self.seen += 1;
        let acted = self.seen.checked_sub(self.plan.nth.unwrap_or(1));
        acted.is_some_and(|acted| self.plan.times.is_none_or(|times| acted < times))
    }
}

impl Schedule {
    pub fn new(recorder: Recorder) -> Self {
        Self { recorder, state: Rc::default() }
    }

    /// Forgets the faults, which must all be over, and counts calls from 0 again.
    pub fn begin_again(&self) {
        let mut state = self.state.borrow_mut();
        state.earlier_runs += 1;
        state.faults.clear();
        (state.calls, state.forgetting) = (0, None);
    }

    pub fn arm(&self, plan: Fault, key_of: Option<RequestId>) -> FaultId {
        let mut state = self.state.borrow_mut();
        let (fault, at_message) = (state.faults.len() as FaultId, plan.at_message);
        self.recorder.record(What::FaultArmed { fault, plan: Box::new(plan.clone()) });
        let phase = Phase::Armed(state.messages.saturating_add(at_message.unwrap_or(0)));
        state.faults.push(Injection {
            plan,
            key_of,
            phase,
            seen: 0,
            holds: 0,
            busy_until: None,
            victims: Vec::new(),
        });
        if at_message.is_none() {
            self.begin(&mut state, fault);
        }
        fault
    }

    /// Counts a wire message, before it is acted on.
    pub fn count_message(&self) {
        let mut state = self.state.borrow_mut();
        state.messages += 1;
        for fault in 0..state.faults.len() {
            if state.faults[fault].phase == Phase::Armed(state.messages) {
                self.begin(&mut state, fault as FaultId);
            }
        }
    }

    fn begin(&self, state: &mut State, fault: FaultId) {
        self.recorder.record(What::FaultBegan { fault });
        let injection = &mut state.faults[fault as usize];
        injection.phase = Phase::Active;
        if injection.strikes() {
            let targeted =
                state.listeners.iter().filter(|&(_, &server)| injection.plan.targets(server));
            injection.victims = targeted.map(|(&session, _)| session).collect();
            state.wakers.values().for_each(Waker::wake_by_ref);
        }
        if injection.plan.kind == FaultKind::ForgetScripts {
            state.forgetting = Some((fault, BTreeSet::new()));
        }
        if let Some(lasts) =
            injection.plan.lasts.filter(|_| injection.plan.kind.site() <= Site::Store)
        {
            let (schedule, timer) = (self.clone(), tokio::time::sleep(lasts));
            let run = state.earlier_runs;
            tokio::task::spawn_local(async move {
                timer.await;
                if schedule.state.borrow().earlier_runs == run {
                    schedule.heal(fault);
                }
            });
        }
    }

    pub fn heal(&self, fault: FaultId) {
        let mut state = self.state.borrow_mut();
        let injection = &mut state.faults[fault as usize];
        injection.victims.clear();
        match injection.phase {
            Phase::Armed(_) => injection.phase = Phase::Over(None),
            Phase::Active => injection.phase = Phase::Draining,
            Phase::Draining | Phase::Over(_) => return,
        }
        if !self.end_if_drained(injection, fault) {
            state.wakers.values().for_each(Waker::wake_by_ref);
        }
    }

    fn end_if_drained(&self, injection: &mut Injection, fault: FaultId) -> bool {
        if injection.phase == Phase::Draining && injection.holds == 0 {
            injection.phase = Phase::Over(Some(Instant::now()));
            self.recorder.record(What::FaultEnded { fault });
        }
        matches!(injection.phase, Phase::Over(_))
    }

    pub fn is_active(&self, fault: FaultId) -> bool {
        self.state.borrow().faults[fault as usize].phase == Phase::Active
    }

    /// The faults that act on this message of `server`, of those that `is_for_it` picks. Each is
    /// recorded as a hit.
    pub fn acting(
        &self,
        server: ServerId,
        about: About,
        is_for_it: impl Fn(&Fault) -> bool,
    ) -> Vec<Act> {
        let mut acts = Vec::new();
        for (fault, injection) in self.state.borrow_mut().faults.iter_mut().enumerate() {
            let is_aimed = injection.is_in_force(server) && is_for_it(&injection.plan);
            if is_aimed && injection.takes_turn() {
                self.recorder.record(What::FaultHit { fault: fault as FaultId, server, about });
                acts.push(injection.act(fault));
            }
        }
        acts
    }

    /// Whether a fault that `is_for_it` picks is in force on `server`.
    pub fn is_in_force(&self, server: ServerId, is_for_it: impl Fn(&Fault) -> bool) -> bool {
        let faults = &self.state.borrow().faults;
        faults.iter().any(|injection| injection.is_in_force(server) && is_for_it(&injection.plan))
    }

    /// Whether a fault that `is_for_it` picks has been in force at any time from `since` until now.
    pub fn was_in_force(&self, since: Instant, is_for_it: impl Fn(&Fault) -> bool) -> bool {
        let faults = &self.state.borrow().faults;
        faults.iter().filter(|injection| is_for_it(&injection.plan)).any(|it| match it.phase {
            Phase::Armed(_) => false,
            Phase::Active | Phase::Draining => true,
            Phase::Over(ended) => ended >= Some(since),
        })
    }

    /// Like [`acting`](Self::acting), for a message that may turn out not to be of their kind.
    pub fn reserve(
        &self,
        server: ServerId,
        is_for_it: impl Fn(&Fault) -> bool,
    ) -> Vec<Reservation> {
        let mut turns = Vec::new();
        for (fault, injection) in self.state.borrow_mut().faults.iter_mut().enumerate() {
            if injection.is_in_force(server) && is_for_it(&injection.plan) {
                turns.push((injection.takes_turn(), injection.act(fault)));
            }
        }
        turns.into_iter().map(|(acts, act)| Reservation::new(self.hold(act, None), acts)).collect()
    }

    /// The next fault that is to strike this listening connection.
    pub fn next_strike(&self, session: SessionId) -> Option<Act> {
        let mut state = self.state.borrow_mut();
        state.faults.iter_mut().enumerate().find_map(|(fault, injection)| {
            injection
                .victims
                .remove(injection.victims.iter().position(|&victim| victim == session)?);
            Some(injection.act(fault))
        })
    }

    /// Ends a momentary fault once it has struck all of its victims.
    pub fn struck(&self, act: Act) {
        if act.kind.is_momentary()
            && self.state.borrow().faults[act.fault as usize].victims.is_empty()
        {
            self.heal(act.fault);
        }
    }

    /// Holds a message until `act`'s fault is healed, or until `until`.
    pub fn hold(&self, act: Act, until: Option<Instant>) -> Hold {
        self.state.borrow_mut().faults[act.fault as usize].holds += 1;
        Hold { schedule: self.clone(), act, until }
    }

    /// Holds a message that was sent at `sent` until a store of limited capacity has done its `calls`,
    /// and all that took their turns before it.
    pub fn take_turn(&self, act: Act, sent: Instant, calls: u32) -> Hold {
        let mut state = self.state.borrow_mut();
        let busy_until = &mut state.faults[act.fault as usize].busy_until;
        let done =
            *busy_until.insert(busy_until.map_or(sent, |it| it.max(sent)) + act.delay * calls);
        drop(state);
        self.hold(act, Some(done))
    }

    /// Whether `server` is to be told that the script with this hash is unknown.
    pub fn has_forgotten(&self, server: ServerId, about: About, hash: &str) -> bool {
        let state = self.state.borrow();
        let Some((fault, sent_again)) = &state.forgetting else { return false };
        let (fault, is_forgotten) = (
            *fault,
            state.faults[*fault as usize].plan.targets(server) && !sent_again.contains(hash),
        );
        drop(state);
        if is_forgotten && self.is_active(fault) {
            self.recorder.record(What::FaultHit { fault, server, about });
            self.heal(fault);
        }
        is_forgotten
    }

    pub fn remember_script(&self, hash: String) {
        if let Some((_, sent_again)) = &mut self.state.borrow_mut().forgetting {
            sent_again.insert(hash);
        }
    }

    pub fn next_calls(&self, count: usize) -> Range<CallId> {
        let calls = &mut self.state.borrow_mut().calls;
        std::mem::replace(calls, *calls + count as CallId)..*calls
    }

    pub fn next_session(&self) -> SessionId {
        let sessions = &mut self.state.borrow_mut().sessions;
        std::mem::replace(sessions, *sessions + 1)
    }

    pub fn demote_open_sessions(&self) {
        let mut state = self.state.borrow_mut();
        state.first_on_primary = state.sessions;
        state.wakers.values().for_each(Waker::wake_by_ref);
    }

    pub fn is_demoted(&self, session: SessionId) -> bool {
        session < self.state.borrow().first_on_primary
    }

    /// Has `waker` woken whenever a fault begins or is healed; or, with `None`, no more.
    pub fn watch(&self, session: SessionId, waker: Option<Waker>) {
        let wakers = &mut self.state.borrow_mut().wakers;
        match waker {
            Some(waker) => wakers.insert(session, waker),
            None => wakers.remove(&session),
        };
    }

    pub fn listener_came(&self, session: SessionId, server: ServerId) {
        let mut state = self.state.borrow_mut();
        state.listeners.insert(session, server);
        for injection in
            state.faults.iter_mut().filter(|it| it.phase == Phase::Active && it.strikes())
        {
            let has_its_victims =
                injection.plan.kind.is_momentary() && !injection.victims.is_empty();
            if injection.plan.targets(server) && !has_its_victims {
                injection.victims.push(session);
            }
        }
    }

    pub fn listener_went(&self, session: SessionId) {
        let mut state = self.state.borrow_mut();
        state.listeners.remove(&session);
        state
            .faults
            .iter_mut()
            .for_each(|injection| injection.victims.retain(|&victim| victim != session));
    }
}
