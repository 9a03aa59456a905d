//! The probes, and the keys that each is about.

mod faults;
mod lifetimes;
mod requests;
mod responses;
mod waiting;

use super::finding::Found;
use super::prober::Prober;

pub(super) type Probe = (&'static [&'static str], fn(&Prober<'_>) -> Found);

pub(super) const FIRST: Probe = (&["releases"], responses::statuses);

/// The longest come first, which ends the whole soonest.
pub(super) const REST: &[Probe] = &[
    (&["relisten_within"], faults::listener),
    (&["store_back_off"], faults::back_off),
    (&["in_flight", "conflict_status", "max_poll"], waiting::duplicates),
    (&["freed_by", "renews", "fingerprint", "expires", "ttl_from"], lifetimes::lifetimes),
    (&["clock_grain"], lifetimes::clock_grain),
    (&["store_deadline"], faults::deadline),
    (&["mismatch_status", "mismatch_waits", "waiter_takes_over"], waiting::beside_a_holder),
    (&["replay_header", "replayed_headers", "bodies", "calls_per_operation"], responses::replays),
    (&["scoped", "path", "key_syntax"], requests::identity),
    (&["methods"], requests::methods),
    (&["largest_body"], requests::largest_body),
    (&["on_throw"], responses::throws),
    (&["exactly_once", "on_throw_in_transaction"], responses::transactions),
];

/// The order in which the keys are printed.
pub(super) const ORDER: &[&str] = &[
    "in_flight",
    "conflict_status",
    "waiter_takes_over",
    "max_poll",
    "fingerprint",
    "mismatch_status",
    "mismatch_waits",
    "scoped",
    "path",
    "key_syntax",
    "key_shape",
    "methods",
    "largest_body",
    "replay_header",
    "replayed_headers",
    "bodies",
    "releases",
    "keeps",
    "on_throw",
    "exactly_once",
    "on_throw_in_transaction",
    "freed_by",
    "renews",
    "expires",
    "ttl_from",
    "clock_grain",
    "store_deadline",
    "store_back_off",
    "relisten_within",
    "calls_per_operation",
];
