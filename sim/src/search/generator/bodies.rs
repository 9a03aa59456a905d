//! Varies how the requests of a generated scenario, and their answers, are carried.
//!
//! Large bodies are left to the built-in scenarios: they would cost a sweep most of its speed.

use std::time::Duration;

use super::Draw;
use super::workload::Timed;
use crate::profile::{Layout, PathRole, Profile};
use crate::scenario::{Answer, Send};
use crate::terms::{Encoding, Method};

/// How many seeds have any of this.
const PERCENT_OF_SEEDS: u32 = 50;

/// A stream of its own leaves the rest of the scenario as it is.
pub fn vary(seed: u64, requests: &mut [Timed], fleet: &[Profile]) {
    let mut draw = Draw::new(seed, 15);
    if !draw.percent(PERCENT_OF_SEEDS) {
        return;
    }
    // Elsewhere another method may be another key, which the judge can tell only in a short story.
    let takes = |method: &Method| {
        fleet.iter().all(|Profile { layout, behaviour, .. }| {
            behaviour.methods.contains(method)
                && (*layout, behaviour.path) == (Layout::Spec, PathRole::Fingerprint)
        })
    };
    let methods =
        Vec::from_iter([Method::Patch, Method::Put, Method::Delete].into_iter().filter(takes));
    for Timed { send, .. } in requests {
        vary_answer(&mut draw, send);
        // A server may answer a request with no valid key before it has read the body.
        let has_plain_key =
            send.key.is_some() && send.header.is_none() && send.key_length.is_none();
        let (choice, time) = (draw.within(0..=99), Duration::from_millis(draw.within(30..=600)));
        match choice {
            0..=2 => send.method = methods.get(choice as usize).or(methods.first()).copied(),
            3..=10 => send.accept_encoding = Some(Encoding::Gzip),
            11..=14 if has_plain_key => send.uploads_for = Some(time),
            15..=17 if has_plain_key => {
                (send.uploads_for, send.breaks_off) = (Some(time), true);
                (send.takes, send.status, send.answer) = (None, None, None);
            }
            _ => {}
        }
    }
}

fn vary_answer(draw: &mut Draw, send: &mut Send) {
    if draw.percent(10) {
        send.answer.get_or_insert(Answer::OddJson);
    }
    // The run ends when it would have, so that what was aimed at its end still is.
    if draw.percent(15)
        && !matches!(send.answer, Some(Answer::Throw | Answer::Empty))
        && send.status != Some(429)
    {
        send.streams_for = Some(send.takes.take().unwrap_or_default());
    }
}
