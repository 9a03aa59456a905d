//! Where in a run a fault can be placed.
//!
//! Pairs of faults at pairs of messages run into millions, and most play out alike: the servers see
//! nothing that happens within a tick until the next, and a fault that only drops or holds messages
//! does nothing until one comes. So notifier and store faults are combined only at *distinct* places.

use crate::history::{Event, Fate, History, What};
use crate::terms::{Fault, FaultKind, Site};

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
    let mut counts = messages(story, events).into_iter();
    let openings = story.chunk_by(|one, next| one.at == next.at).flat_map(|instant| {
        let count: u32 = counts.by_ref().take(instant.len()).sum();
        (0..count).map(move |index| (index == 0).then_some(instant))
    });
    openings.zip(1..).map(|(opens, message)| Place { message, opens }).collect()
}

/// How many messages the fault layer counted at each event of `story`, a part of `events`.
fn messages(story: &[Event], events: &[Event]) -> Vec<u32> {
    let holds_replies = |id| {
        events.iter().any(|event| {
            matches!(&event.what, What::FaultArmed { fault, plan }
                if *fault == id && plan.kind == FaultKind::HoldReplies)
        })
    };
    // The calls that the database has yet to answer. A reply counts as it leaves the database,
    // which is when its call ends, unless a fault holds it.
    let mut open = Vec::new();
    let count = |event: &Event| match event.what {
        // A batch is one message, and a fault that hits it names no key.
        What::CallSent { call, server, about, batch }
            if batch.is_none_or(|first| first == call) =>
        {
            open.push((call, server, about.filter(|_| batch.is_none())));
            1
        }
        What::CallEnded { call, fate } => {
            let ended = open.extract_if(.., |open| open.0 == call).count();
            u32::from(ended > 0 && fate != Fate::Discarded)
        }
        What::FaultHit { fault, server, about } if holds_replies(fault) => {
            let held = open.iter().position(|open| (open.1, open.2) == (server, about));
            held.map(|held| open.remove(held)).is_some().into()
        }
        // An announcement and a subscription each have a reply.
        What::Announced { .. } | What::SubscribeSent { .. } => 2,
        What::Notified { forged: false, .. } => 1,
        _ => 0,
    };
    story.iter().map(count).collect()
}

impl Place<'_> {
    /// Whether `fault` is worth combining with others here, and not only at a neighbouring place.
    pub fn is_distinct_for(&self, fault: &Fault) -> bool {
        use FaultKind::*;
        let is_target = |event: &Event| match (fault.kind, &event.what) {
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
            (kind, what) if kind.site() == Site::Store => {
                matches!(what, What::CallSent { server, .. } if fault.targets(*server))
            }
            _ => true,
        };
        let is_everywhere = !fault.kind.is_notifier_fault() && fault.kind.site() != Site::Store;
        is_everywhere || self.opens.is_some_and(|it| it.iter().any(is_target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{self, Scenario, Step};
    use crate::search::Target;
    use crate::terms::{Database, Notifier, Pair};

    #[test]
    fn a_notifier_fault_is_distinct_once_an_instant_and_only_where_it_can_act() {
        let scenario = scenario::select(&["core/complete".to_owned()]).unwrap().remove(0);
        let pair = Pair { store: Database::Postgres, notifier: Notifier::Postgres };
        let history = Target::reference().run(&scenario, pair, &[]).unwrap().history;
        let places = places(&history);
        let [paused, closed, hung, refused] = [
            FaultKind::PauseServer,
            FaultKind::CloseListener,
            FaultKind::HangPublish,
            FaultKind::RefuseSubscribe,
        ]
        .map(|kind| {
            let fault = Fault { on: Some(1), ..Fault::new(kind) };
            places.iter().filter(|place| place.is_distinct_for(&fault)).count()
        });
        assert_eq!((paused, refused), (places.len(), 0));
        assert!(0 < hung && hung < closed && closed <= paused / 2, "{hung}, {closed}, {paused}");
    }

    /// A first fault holds or discards messages, which shifts the numbers of all later ones.
    #[test]
    fn a_second_store_fault_begins_at_the_call_that_it_is_placed_at() {
        let story = r#"seed = 0
            tick = "10ms"
            steps = [
              { send = "first", key = "k" },
              { send = "second", key = "other" },
              { wait = "200ms" },
              { send = "third", key = "k" },
            ]"#;
        let pair = Pair { store: Database::Valkey, notifier: Notifier::None };
        let play = |faults: &[Fault]| {
            let mut scenario = Scenario::parse("story", story).unwrap();
            scenario.steps.splice(1..1, faults.iter().cloned().map(Step::Fault));
            Target::reference().run(&scenario, pair, &[]).unwrap().history
        };
        let lasts = Some(std::time::Duration::from_millis(400));
        let fault =
            |kind, at| Fault { on: Some(1), at_message: Some(at), lasts, ..Fault::new(kind) };
        for kind in [FaultKind::HoldCalls, FaultKind::HoldReplies, FaultKind::CutBeforeWrite] {
            let first = fault(kind, 1);
            let history = play(std::slice::from_ref(&first));
            let mut places = places(&history);
            places.retain(|place| place.is_distinct_for(&first));
            assert!(places.len() >= 3, "{kind}");
            for place in places {
                let events =
                    play(&[first.clone(), fault(FaultKind::SlowStore, place.message)]).events;
                let began = events.iter().find(|event| event.what == What::FaultBegan { fault: 1 });
                assert_eq!(began.map(|it| it.at), place.opens.map(|it| it[0].at), "{kind}");
            }
        }
    }
}
