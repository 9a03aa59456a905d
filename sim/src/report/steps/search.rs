//! Finds the events that led up to a violation, beyond those that the judge names.

use crate::history::{About, FaultId, RequestId, What};
use crate::judge::Violation;
use crate::report::story::Story;
use crate::terms::{Fault, Rule, ServerId, Site};

const MAX_FAULTS: usize = 3;

/// Looks through what came before the event that went `wrong`.
pub(super) struct Search<'a> {
    pub story: &'a Story<'a>,
    pub violation: &'a Violation,
    pub wrong: usize,
}

impl Search<'_> {
    fn earlier(&self, than: usize) -> impl DoubleEndedIterator<Item = (usize, &What)> {
        self.story.history.events[..than].iter().map(|event| &event.what).enumerate()
    }

    /// The servers that it is about. If it names none, it is about all.
    fn concerns(&self, server: ServerId) -> bool {
        let Self { story, violation, wrong } = *self;
        let of_event = story.wire(&story.history.events[wrong].what).map(|(server, _)| server);
        let of_requests = violation.requests.iter().map(|&request| story.asked(request).server);
        let mut servers = of_requests.chain(of_event).peekable();
        servers.peek().is_none() || servers.any(|it| it == server)
    }

    fn is_on_its_key(&self, about: RequestId) -> bool {
        let requests = &self.violation.requests;
        requests.is_empty() || requests.iter().any(|&it| self.story.same_key(it, about))
    }

    /// Where each of the latest faults that can have mattered hit, and where it ended.
    pub fn faults(&self) -> (Vec<usize>, Vec<usize>) {
        let is_notified = |server| {
            self.violation.requests.first().is_none_or(|&it| self.story.asked(it).server == server)
        };
        let mut latest = self.hits(|fault, server, about| match about {
            _ if fault.kind.site() == Site::Notifications && !is_notified(server) => false,
            Some(about) if !self.violation.requests.is_empty() => self.is_on_its_key(about),
            _ => {
                fault.database.is_some()
                    || fault.kind.site() == Site::Clock
                    || self.concerns(server)
            }
        });
        // A fault on one key can leave a server failing for all.
        if latest.is_empty() && !self.violation.rule.is_correctness() {
            latest = self
                .hits(|fault, server, _| !fault.kind.is_notifier_fault() && self.concerns(server));
        }
        // A fault can keep a server from the store and never meet a call.
        if latest.is_empty() && self.violation.rule == Rule::FailClosed {
            latest.extend(self.earlier(self.wrong).rev().find_map(|(event, what)| match what {
                What::FaultBegan { fault } => Some((*fault, event)),
                _ => None,
            }));
        }
        let end = |&(fault, _): &(FaultId, usize)| {
            let lasts = !self.story.faults[fault as usize].kind.is_momentary();
            self.earlier(self.wrong)
                .position(|(_, what)| lasts && *what == What::FaultEnded { fault })
        };
        (latest.iter().map(|&(_, event)| event).collect(), latest.iter().filter_map(end).collect())
    }

    /// The latest faults with a hit that `is_wanted`, each with the first such hit.
    fn hits(&self, is_wanted: impl Fn(&Fault, ServerId, About) -> bool) -> Vec<(FaultId, usize)> {
        let mut latest: Vec<(FaultId, usize)> = Vec::new();
        for (event, what) in self.earlier(self.wrong).rev() {
            if let &What::FaultHit { fault, server, about } = what
                && is_wanted(self.story.faults[fault as usize], server, about)
            {
                match latest.iter().position(|&(other, _)| other == fault) {
                    Some(place) => latest[place].1 = event,
                    None => latest.extend((latest.len() < MAX_FAULTS).then_some((fault, event))),
                }
            }
        }
        latest
    }

    /// For a violation by a whole server, its last store call.
    pub fn last_call(&self) -> Option<usize> {
        let is_call =
            |it: &What| matches!(*it, What::CallSent { server, .. } if self.concerns(server));
        let mut earlier =
            self.earlier(self.wrong).rev().filter(|_| self.violation.requests.is_empty());
        earlier.find(|(_, what)| is_call(what)).map(|(event, _)| event)
    }

    fn is_call_for(&self, request: RequestId, what: &What) -> bool {
        let &What::CallSent { server, about, .. } = what else { return false };
        server == self.story.asked(request).server
            && about.is_none_or(|about| self.story.same_key(request, about))
    }

    /// The last store call for `request` before the event `end`.
    pub fn call_before(&self, request: RequestId, end: usize) -> Option<usize> {
        let since =
            self.earlier(end).rev().take(end.saturating_sub(self.story.asked(request).event));
        since.filter(|(_, what)| self.is_call_for(request, what)).map(|(event, _)| event).next()
    }

    /// The call that won the key for `request`, and the first after its handler's end.
    pub fn writes(&self, request: RequestId) -> Vec<usize> {
        let own = |wanted: fn(&What) -> bool| {
            self.earlier(self.wrong)
                .position(|(_, it)| wanted(it) && self.story.whose(it) == Some(request))
        };
        let started = own(|what| matches!(what, What::RunStarted { .. }));
        let last = self.story.asked(request).closed.map_or(self.wrong, |it| it.min(self.wrong));
        let finish = own(|what| matches!(what, What::RunEnded { .. }))
            .and_then(|ended| self.call_before(request, last).filter(|&call| call > ended));
        started.and_then(|it| self.call_before(request, it)).into_iter().chain(finish).collect()
    }

    /// For a rule about wakes, how far the last one got: announced, heard, and who was listening.
    pub fn wake(&self) -> Vec<usize> {
        use Rule::*;
        if ![PromptWake, Recovery, PollBound, Unhindered, HonestConflict, Deadline]
            .contains(&self.violation.rule)
        {
            return Vec::new();
        }
        let waiter =
            self.violation.requests.first().map(|&request| self.story.asked(request).server);
        let is_waiters = |server: ServerId| waiter.is_none_or(|it| it == server);
        let last = |wanted: &dyn Fn(&What) -> bool| {
            self.earlier(self.wrong).rev().find(|(_, what)| wanted(what)).map(|(event, _)| event)
        };
        let announced = last(
            &|it| matches!(*it, What::Announced { about: Some(key), .. } if self.is_on_its_key(key)),
        );
        let heard = last(
            &|it| matches!(*it, What::Notified { server, about: Some(key), .. } if is_waiters(server) && self.is_on_its_key(key)),
        );
        let listening = last(
            &|it| matches!(*it, What::Subscribed { server } | What::Unsubscribed { server } if is_waiters(server)),
        );
        let listening = listening.filter(|_| self.violation.rule == Recovery);
        [announced, heard, listening].into_iter().flatten().collect()
    }
}
