//! Where in a run a fault can be placed.
//!
//! Pairs of faults at pairs of messages run into millions, and most play out alike: the servers see
//! nothing that happens within a tick until the next, and a fault that only drops or holds messages
//! does nothing until one comes. So only *distinct* placements of notifier faults are combined.

use crate::history::{Event, History, What};
use crate::terms::{Fault, FaultKind};

/// The moment just before a message.
pub struct Place<'a> {
    /// The message's number, from 1.
    pub message: u32,
    /// All that happens at that instant, if the message is the instant's first.
    opens: Option<&'a [Event]>,
}

/// The places from the first request until the scenario's own requests are all answered.
pub fn places(history: &History) -> Vec<Place<'_>> {
    let events = &history.events;
    let find = |is_it: fn(&What) -> bool| {
        events.iter().position(|event| is_it(&event.what)).unwrap_or(events.len())
    };
    let end = find(|what| *what == What::Settling);
    let story = &events[find(|what| matches!(what, What::Sent { .. })).min(end)..end];
    let openings = story.chunk_by(|one, next| one.at == next.at).flat_map(|instant| {
        let count: u32 = instant.iter().map(|event| messages(&event.what)).sum();
        (0..count).map(move |index| (index == 0).then_some(instant))
    });
    openings.zip(1..).map(|(opens, message)| Place { message, opens }).collect()
}

fn messages(what: &What) -> u32 {
    match what {
        // A call, an announcement and a subscription each have a reply.
        What::CallSent { .. } | What::Announced { .. } | What::SubscribeSent { .. } => 2,
        What::Notified { forged: false, .. } => 1,
        _ => 0,
    }
}

impl Place<'_> {
    /// Whether `fault` is worth combining with others here, and not only at a neighbouring place.
    pub fn is_distinct_for(&self, fault: &Fault) -> bool {
        use FaultKind::*;
        let is_prey = |event: &Event| match (fault.kind, &event.what) {
            (
                DropNotifications
                | DelayNotifications
                | DuplicateNotifications
                | ReorderNotifications,
                what,
            ) => matches!(what, What::Notified { server, .. } if fault.targets(*server)),
            (FailPublish | HangPublish, what) => {
                matches!(what, What::Announced { server, .. } if fault.targets(*server))
            }
            (RefuseSubscribe, what) => {
                matches!(what, What::SubscribeSent { server } if fault.targets(*server))
            }
            _ => true,
        };
        !fault.kind.is_notifier_fault() || self.opens.is_some_and(|it| it.iter().any(is_prey))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario;
    use crate::search::Target;
    use crate::terms::{Database, Notifier, Pair};

    #[test]
    fn a_notifier_fault_is_distinct_once_an_instant_and_only_where_it_can_act() {
        let scenario = scenario::select(&["core/complete".to_owned()]).unwrap().remove(0);
        let pair = Pair { store: Database::Postgres, notifier: Notifier::Postgres };
        let history = Target::reference().run(&scenario, pair, &[]).unwrap().history;
        let places = places(&history);
        let [slow, closed, hung, refused] = [
            FaultKind::SlowStore,
            FaultKind::CloseListener,
            FaultKind::HangPublish,
            FaultKind::RefuseSubscribe,
        ]
        .map(|kind| {
            let fault = Fault { on: Some(1), ..Fault::new(kind) };
            places.iter().filter(|place| place.is_distinct_for(&fault)).count()
        });
        assert_eq!((slow, refused), (places.len(), 0));
        assert!(0 < hung && hung < closed && closed <= slow / 2, "{hung}, {closed}, {slow}");
    }
}
