//! Picks the part of a history that is worth showing. A generated run has hundreds of requests, and
//! a violation concerns a few.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::history::{Event, RequestId, What};
use crate::judge::Violation;
use crate::report::results::Entry;
use crate::report::story::Story;

const MAX_REQUESTS: usize = 16;
/// Of a longer run, the requests that are not blamed are context, and a little is enough.
const CONTEXT: usize = 6;

/// The requests and the stretch of time to show.
pub(in crate::report) struct Focus {
    pub requests: BTreeSet<RequestId>,
    /// Those that the violation names.
    pub blamed: BTreeSet<RequestId>,
    /// The events that show the violation, as indices into the history.
    pub pins: Vec<usize>,
    pub window: RangeInclusive<Duration>,
    /// How many of the scenario's requests are not shown.
    pub left_out: usize,
}

impl Focus {
    pub fn new(story: &Story, violation: Option<&Violation>) -> Self {
        let pins = violation.map(|violation| story.step_events(violation)).unwrap_or_default();
        Self::on(story, pins, violation.iter().flat_map(|it| &it.requests).copied().collect())
    }

    /// What `entry` is listed for: its first violation, or where it differs from its twins.
    pub fn of(story: &Story, entry: &Entry) -> Self {
        let Some(twin) = &entry.twin else { return Self::new(story, entry.chief()) };
        let requests = twin.requests.iter().copied().filter(|it| story.request_ids().contains(it));
        Self::on(story, Vec::new(), requests.collect())
    }

    fn on(story: &Story, pins: Vec<usize>, blamed: BTreeSet<RequestId>) -> Self {
        let events = &story.history.events;
        let pinned =
            BTreeSet::from_iter(pins.iter().filter_map(|&pin| story.whose(&events[pin].what)));
        let involved = &blamed | &pinned;
        let moment = pins.last().map_or(Duration::ZERO, |&pin| events[pin].at);

        // What is sent after the steps are over is the harness's probing, not the scenario.
        let steps = events.iter().take_while(|event| event.what != What::Settling);
        let of_scenario =
            steps.filter(|event| matches!(event.what, What::Sent { .. })).count() as RequestId;
        let mut requests = Vec::from_iter(&BTreeSet::from_iter(0..of_scenario) | &involved);
        let mut places = MAX_REQUESTS;
        if requests.len() > MAX_REQUESTS && !involved.is_empty() {
            let keys = BTreeSet::from_iter(involved.iter().map(|&id| story.asked(id).key));
            requests.retain(|&id| keys.contains(story.asked(id).key));
            places = places.min(involved.len() + CONTEXT);
        }
        requests.sort_by_key(|id| {
            (!pinned.contains(id), !blamed.contains(id), story.asked(*id).at.abs_diff(moment))
        });
        let requests = BTreeSet::from_iter(requests.into_iter().take(places));

        let is_shown =
            |event: &&Event| story.whose(&event.what).is_some_and(|id| requests.contains(&id));
        let shown = events.iter().filter(is_shown).chain(pins.iter().map(|&pin| &events[pin]));
        let times = BTreeSet::from_iter(shown.map(|event| event.at));
        let end = events.last().map_or(Duration::ZERO, |event| event.at);
        let is_over = |&id: &RequestId| story.asked(id).closed.is_some();
        let last = times.last().copied().filter(|_| requests.iter().all(is_over));
        let window = times.first().copied().unwrap_or_default()..=last.unwrap_or(end);
        let left_out = of_scenario as usize - requests.range(..of_scenario).count();
        Self { requests, blamed, pins, window, left_out }
    }

    /// Whether `event` is about a request or key that is shown, or about none at all.
    pub fn concerns(&self, story: &Story, event: &Event) -> bool {
        match (story.whose(&event.what), story.wire(&event.what)) {
            (Some(request), _) => self.requests.contains(&request),
            (_, Some((_, Some(about)))) => {
                self.window.contains(&event.at)
                    && self.requests.iter().any(|&id| story.same_key(id, about))
            }
            _ => self.left_out == 0 || self.window.contains(&event.at),
        }
    }
}
