//! What each lane of a timeline holds, in the history's own time.
//!
//! The wire shows which server and key a store call or a notification is for, but not which request.
//! It goes in the lane of each request that was waiting for that key on that server.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Focus;
use crate::history::{Event, FaultId, RequestId, Response, What};
use crate::profile::OnThrow;
use crate::report::story::{Story, place, target};
use crate::report::text::{counted, moment, span};
use crate::terms::ServerId;

const MAX_FAULTS: usize = 6;
const MAX_SERVERS: usize = 6;

/// Something that lasts. Later ones are drawn over earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stretch {
    Open,
    Handler,
    Lease,
    Listening,
    Fault,
}

/// Something that happens at one moment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    Edge,
    Try,
    FailedTry,
    Announce,
    Wake,
    Forged,
    LeaseEnd,
    Hit,
    Notice,
}

pub(super) struct Bar {
    pub stretch: Stretch,
    pub from: Duration,
    pub to: Duration,
}

pub(super) struct Mark {
    pub sign: Sign,
    pub at: Duration,
    pub tip: String,
}

#[derive(Default)]
pub(super) struct Lane {
    /// The two lines on the left.
    pub title: [String; 2],
    /// The two lines on the right.
    pub outcome: [String; 2],
    pub is_blamed: bool,
    pub bars: Vec<Bar>,
    pub marks: Vec<Mark>,
    /// The events that belong here, for the pins to find.
    pub events: BTreeSet<usize>,
}

impl Lane {
    fn bar(&mut self, focus: &Focus, stretch: Stretch, from: Duration, to: Duration) {
        let (from, to) = (from.max(*focus.window.start()), to.min(*focus.window.end()));
        self.bars.extend((from <= to).then_some(Bar { stretch, from, to }));
    }

    fn mark(&mut self, story: &Story, sign: Sign, index: usize) {
        let event = &story.history.events[index];
        let tip = format!("{}: {}", moment(event.at), story.tell(event));
        self.marks.push(Mark { sign, at: event.at, tip });
        self.events.insert(index);
    }
}

/// Requests, then servers, then faults.
pub(super) fn lanes(story: &Story, focus: &Focus) -> Vec<Lane> {
    let mut lanes = Vec::from_iter(focus.requests.iter().map(|&id| request_lane(story, focus, id)));
    let placed = BTreeSet::from_iter(lanes.iter().flat_map(|lane| lane.events.iter().copied()));
    let pinned = focus.pins.iter().filter_map(|&pin| story.wire(&story.history.events[pin].what));
    let asked = focus.requests.iter().map(|&id| story.asked(id).server);
    let servers = BTreeSet::from_iter(asked.chain(pinned.map(|(server, _)| server)));
    lanes.extend(
        servers.iter().filter_map(|&id| server_lane(story, focus, id, &placed)).take(MAX_SERVERS),
    );

    let aimed = (0..).zip(&story.faults).filter(|(_, plan)| {
        focus.left_out == 0 || servers.iter().any(|&server| plan.targets(server))
    });
    let mut faults = Vec::from_iter(aimed.filter_map(|(id, _)| fault_lane(story, focus, id)));
    faults.sort_by_key(|lane| {
        (!focus.pins.iter().any(|pin| lane.events.contains(pin)), lane.marks.is_empty())
    });
    faults.truncate(MAX_FAULTS);
    faults.sort_by_key(|lane| lane.events.first().copied());
    lanes.extend(faults);
    lanes
}

fn request_lane(story: &Story, focus: &Focus, id: RequestId) -> Lane {
    let (events, asked) = (&story.history.events, story.asked(id));
    let mut lane = Lane {
        title: [story.name(id), format!("{} · {}", place(asked.server), story.key(id))],
        outcome: outcome(story, id),
        is_blamed: focus.blamed.contains(&id),
        ..Lane::default()
    };
    let closed = asked.closed.unwrap_or(usize::MAX);
    lane.bar(
        focus,
        Stretch::Open,
        asked.at,
        events.get(closed).map_or(Duration::MAX, |event| event.at),
    );
    let (mut is_sent, mut started, mut has_run) = (false, None, false);
    for (index, event) in events.iter().enumerate() {
        if story.whose(&event.what) == Some(id) {
            lane.events.insert(index);
            match event.what {
                What::RunStarted { .. } => started = Some(event.at),
                What::RunEnded { .. } | What::RunAbandoned { .. } => {
                    started
                        .take()
                        .into_iter()
                        .for_each(|from| run(&mut lane, story, focus, id, from, Some(event)));
                    has_run = true;
                }
                _ => lane.mark(story, Sign::Edge, index),
            }
            is_sent = true;
        } else if is_sent && started.is_none() && focus.window.contains(&event.at) {
            let Some((server, Some(about))) = story.wire(&event.what) else { continue };
            if server != asked.server || !story.same_key(id, about) {
                continue;
            }
            match (sign(story, &event.what), &event.what) {
                // Announcing is off the response path, so it may follow the answer.
                (Some(Sign::Announce), _) if std::mem::take(&mut has_run) => {
                    lane.mark(story, Sign::Announce, index)
                }
                (Some(Sign::Announce), _) => {}
                (Some(sign), _) if index < closed => lane.mark(story, sign, index),
                (None, What::CallEnded { .. }) if index < closed => _ = lane.events.insert(index),
                _ => {}
            }
        }
    }
    started.into_iter().for_each(|from| run(&mut lane, story, focus, id, from, None));
    lane
}

/// A handler's run and its lease. The claim is not seen, so the lease counts from the run's start.
fn run(
    lane: &mut Lane,
    story: &Story,
    focus: &Focus,
    id: RequestId,
    from: Duration,
    end: Option<&Event>,
) {
    let (setup, asked) = (&story.history.setup, story.asked(id));
    let behaviour = &setup.server(asked.server).behaviour;
    let to = end.map_or(Duration::MAX, |end| end.at);
    lane.bar(focus, Stretch::Handler, from, to);
    if asked.sent.key_headers.is_empty() {
        return;
    }
    let lease_end = if behaviour.renews { to } else { from }.saturating_add(setup.settings.lease);
    let is_given_up = match end.map(|end| &end.what) {
        Some(What::RunEnded { response, .. }) => {
            response.is_some() || behaviour.on_throw != OnThrow::Hold
        }
        _ => false,
    };
    let given_up = match asked.closed.map(|index| &story.history.events[index]) {
        Some(Event { at, what: What::Answered { .. } }) if is_given_up => *at,
        Some(Event { what: What::Disconnected { .. }, .. }) if is_given_up => to,
        _ => Duration::MAX,
    };
    lane.bar(focus, Stretch::Lease, from, lease_end.min(given_up));
    if lease_end < given_up && focus.window.contains(&lease_end) {
        let tip = format!("{}: the lease of `{}` ends", moment(lease_end), story.name(id));
        lane.marks.push(Mark { sign: Sign::LeaseEnd, at: lease_end, tip });
    }
}

fn sign(story: &Story, what: &What) -> Option<Sign> {
    Some(match what {
        What::CallSent { call, .. } => match story.is_trouble(*call) {
            true => Sign::FailedTry,
            false => Sign::Try,
        },
        What::Announced { .. } => Sign::Announce,
        What::Notified { forged: false, .. } => Sign::Wake,
        What::Notified { forged: true, .. } => Sign::Forged,
        What::FaultHit { .. } => Sign::Hit,
        _ => return None,
    })
}

fn outcome(story: &Story, id: RequestId) -> [String; 2] {
    let asked = story.asked(id);
    let Some(Event { at, what }) = asked.closed.map(|index| &story.history.events[index]) else {
        return ["never answered".to_owned(), String::new()];
    };
    let what = match what {
        What::Answered { response, .. } => {
            format!("{} {}", response.status, kind_of_answer(story, id, response))
        }
        What::Disconnected { .. } => "client hung up".to_owned(),
        _ => "no answer".to_owned(),
    };
    [what, format!("after {}", span(at.saturating_sub(asked.at)))]
}

fn kind_of_answer(story: &Story, id: RequestId, response: &Response) -> String {
    let behaviour = &story.history.setup.server(story.asked(id).server).behaviour;
    match story.author(response).map(|run| story.request_of(run)) {
        Some(author) if author == id => "from its own run".to_owned(),
        Some(author) => format!("replay of {}", story.name(author)),
        None if behaviour.conflict_status == behaviour.mismatch_status => String::new(),
        None if response.status == behaviour.conflict_status => "conflict".to_owned(),
        None if response.status == behaviour.mismatch_status => "mismatch".to_owned(),
        None => String::new(),
    }
}

/// `None` for a server that did nothing which its requests' lanes do not show.
fn server_lane(
    story: &Story,
    focus: &Focus,
    id: ServerId,
    placed: &BTreeSet<usize>,
) -> Option<Lane> {
    let subject = story.subject(id);
    let mut lane = Lane { title: [place(id), subject], ..Lane::default() };
    let (mut listeners, mut since, mut lost_one) = (0_u32, Duration::ZERO, false);
    for (index, event) in story.history.events.iter().enumerate() {
        let Some((_, about)) = story.wire(&event.what).filter(|(server, _)| *server == id) else {
            continue;
        };
        let is_in_view = focus.window.contains(&event.at);
        match event.what {
            What::Subscribed { .. } => {
                since = if listeners == 0 { event.at } else { since };
                listeners += 1;
            }
            What::Unsubscribed { .. } if listeners > 0 => {
                listeners -= 1;
                lost_one |= is_in_view;
                if listeners == 0 {
                    lane.bar(focus, Stretch::Listening, since, event.at);
                }
            }
            What::Reported { .. } | What::Crashed { .. } | What::Leaked { .. } if is_in_view => {
                lane.mark(story, Sign::Notice, index);
            }
            What::CallSent { .. } if is_in_view && about.is_none() => {
                lane.mark(story, sign(story, &event.what).unwrap_or(Sign::Try), index)
            }
            What::FaultHit { .. } => continue,
            _ => {}
        }
        if focus.pins.contains(&index) && !placed.contains(&index) && !lane.events.contains(&index)
        {
            lane.mark(story, sign(story, &event.what).unwrap_or(Sign::Edge), index);
        }
    }
    if listeners > 0 {
        lane.bar(focus, Stretch::Listening, since, Duration::MAX);
    }
    (lost_one || !lane.marks.is_empty()).then_some(lane)
}

/// `None` for a fault that was not in force during the window. A run that is shown whole keeps
/// all its faults, since one that struck before the first request may be the point of it.
fn fault_lane(story: &Story, focus: &Focus, id: FaultId) -> Option<Lane> {
    let plan = story.faults[id as usize];
    let mut lane = Lane {
        title: [plan.kind.to_string(), format!("fault on {}", target(plan))],
        ..Lane::default()
    };
    let (mut began, mut ended, mut hits) = (None, Duration::MAX, 0);
    for (index, event) in story.history.events.iter().enumerate() {
        match event.what {
            What::FaultBegan { fault } if fault == id => began = Some(event.at),
            What::FaultEnded { fault } if fault == id => ended = event.at,
            What::FaultHit { fault, .. } if fault == id => {
                hits += 1;
                if focus.window.contains(&event.at) && focus.concerns(story, event) {
                    lane.mark(story, Sign::Hit, index);
                }
            }
            _ => continue,
        }
        lane.events.insert(index);
    }
    let began = began?;
    lane.bar(focus, Stretch::Fault, began, ended);
    let hit =
        if hits == 0 { "never hit".to_owned() } else { format!("hit {}", counted(hits, "time")) };
    lane.outcome = [hit, format!("from {}", moment(began))];
    (!lane.bars.is_empty() || focus.left_out == 0).then_some(lane)
}
