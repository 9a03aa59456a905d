//! The limits of one server, from its profile. One that the profile does not set is [`NEVER`].

use crate::history::{Server, Settings};
use crate::judge::time::{Moment, NEVER, SECOND, Time, micros};
use crate::profile::InFlight;

#[derive(Clone, Copy)]
pub(in crate::judge) struct Limits {
    /// How long a duplicate waits. With no limit, that is longer than the run.
    pub wait: Time,
    /// How long a store call must be held up before the server may give up on it.
    pub patience: Time,
    pub back_off: Time,
    pub relisten: Time,
}

impl Limits {
    pub fn new(Server { behaviour, .. }: &Server, settings: Settings, end: Moment) -> Self {
        let patience = behaviour.store_deadline.map(|it| it.min(behaviour.store_patience));
        Self {
            wait: match behaviour.in_flight {
                InFlight::Wait => micros(settings.wait),
                InFlight::Reject => 0,
                InFlight::Block => end.at + 60 * SECOND,
            },
            patience: patience.map_or(NEVER, micros),
            back_off: behaviour.store_back_off.map_or(NEVER, micros),
            relisten: behaviour.relisten_within.map_or(NEVER, micros),
        }
    }
}
