//! How long a store operation can take: a claim, a complete, a release or a renewal.

use super::Case;
use crate::judge::allowance::Kind;
use crate::judge::time::{Time, span, within};
use crate::terms::ServerId;

/// The hops in one operation: getting to the store and back, with a new connection, its handshake,
/// a prepare or a script load, and a second call.
pub(in crate::judge) const OPERATION_HOPS: Time = 16;
/// Where work is committed with its record: the application's own connection and its handshake,
/// `BEGIN`, and the work.
const WORK_HOPS: Time = 8;
/// This many requests at once need not queue. Each further one may cost the others half a hop.
pub(in crate::judge) const UNCROWDED: i64 = 4;
const MAX_CROWD: i64 = 4_096;

impl Case<'_> {
    /// The longest that an operation can take around `at`, with no allowance.
    pub fn operation_time(&self, server: ServerId, at: Time) -> Time {
        let work = if self.behaviour(server).exactly_once { WORK_HOPS } else { 0 };
        let (traffic, alone) =
            (self.traffic(server), (OPERATION_HOPS + work + self.hops_for_bodies) * self.hop);
        let crowd = traffic.arrivals.until(at + alone) - traffic.departures.until(at - alone);
        alone + (crowd - UNCROWDED).clamp(0, MAX_CROWD) * self.hop / 2
    }

    /// When an operation that began at `start` is surely over.
    pub fn operation_end(&self, server: ServerId, start: Time) -> Time {
        self.allowed(server).done_by(start, self.operation_time(server, start))
    }

    /// The earliest that an operation which was over at `end` can have begun, but not before `floor`.
    pub fn operation_start(&self, server: ServerId, end: Time, floor: Time) -> Time {
        self.allowed(server).begun_after(end, self.operation_time(server, end), floor)
    }

    /// When the calls that `server` had sent by `time` can no longer take effect.
    pub fn drained(&self, server: ServerId, time: Time) -> Time {
        let settled = self.operation_end(server, time);
        let seen = span(time, time + 2 * self.hop);
        if !self.sees_calls || self.allowed(server).find(&[Kind::Paused], seen).is_some() {
            return settled;
        }
        let calls = within(&self.traffic(server).calls, span(0, seen.to), |call| call.sent.at);
        calls.last().map_or(seen.to, |call| call.drained).clamp(seen.to, settled)
    }
}
