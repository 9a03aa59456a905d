//! The lawful choices that a library made. The defaults are the protocol's.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KeyShape, Statuses};
use crate::terms::{Method, Size, duration, named};

named! {
    /// What a duplicate of a running request does.
    pub enum InFlight {
        /// It waits for the outcome.
        Wait = "wait",
        /// It is refused at once.
        Reject = "reject",
        /// It waits for the outcome, with no limit.
        Block = "block",
    }
}

named! {
    /// How long a request's fingerprint is kept, to tell a different request from a retry.
    pub enum Fingerprint {
        /// As long as its key.
        Key = "key",
        /// Until the lease ends, unless the response was stored by then.
        Lease = "lease",
        /// There is none: every request with a key counts as a retry of the first.
        None = "none",
    }
}

named! {
    /// Which response bodies are stored faithfully.
    pub enum Bodies {
        /// Any bytes.
        Bytes = "bytes",
        /// JSON, which is then compared as JSON.
        Json = "json",
    }
}

named! {
    /// What becomes of the key when the handler throws.
    pub enum OnThrow {
        /// It is left to its lease.
        Hold = "hold",
        /// It is freed.
        Release = "release",
        /// The throw becomes a 500, which is stored and replayed like any response.
        Store = "store",
    }
}

named! {
    /// What the request's path is part of.
    pub enum PathRole {
        /// The fingerprint: the same key on another path is a mismatch.
        Fingerprint = "fingerprint",
        /// The identity: the same key on another path is another key.
        Identity = "identity",
        /// Nothing.
        Ignored = "ignored",
    }
}

named! {
    /// How the `Idempotency-Key` header is read.
    pub enum KeySyntax {
        /// Quoted or bare, as the protocol says.
        Spec = "spec",
        /// As it comes. The harness then sends only plain, short keys.
        Opaque = "opaque",
    }
}

named! {
    /// When a key's lifetime starts.
    pub enum TtlFrom {
        /// When it is claimed.
        Claim = "claim",
        /// Again when its response is stored.
        Completion = "completion",
    }
}

named! {
    /// What frees the key of a holder that died.
    pub enum FreedBy {
        /// The end of its lease.
        Lease = "lease",
        /// The end of the key's lifetime.
        Ttl = "ttl",
        /// Nothing.
        Never = "never",
        /// The end of its connection to the store, which holds a lock while the handler runs.
        Connection = "connection",
    }
}

named! {
    /// How a server dials its store again during an outage.
    pub enum Reconnects {
        /// With a pause that doubles, so it may stay away for as long again as the outage lasted.
        Doubling = "doubling",
        /// With a pause that does not grow past `store_back_off`.
        Steady = "steady",
    }
}

named! {
    /// When a waiter asks the store for the last time.
    pub enum LastTry {
        /// About when its wait runs out: the try may be under way by then, or be its next poll.
        AroundDeadline = "around-deadline",
        /// As soon as its wait has run out, and no earlier.
        AtDeadline = "at-deadline",
    }
}

named! {
    /// When a server listens for notifications, and for whom.
    pub enum Listens {
        /// It may subscribe only once it has a waiter, and a new listener may serve only new waiters.
        OnDemand = "on-demand",
        /// At all times, and a new listener also serves those who were already waiting.
        Always = "always",
    }
}

named! {
    /// What a client gets whose handler ran, and lost the key before it ended.
    pub enum StaleHolderGets {
        /// Its own response, its successor's, a refusal or an error.
        Any = "any",
        /// Its own response.
        Own = "own",
    }
}

/// Which of the handler's headers a replay carries.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected \"all\" or a list of header names")]
pub enum ReplayedHeaders {
    /// Every one.
    All(All),
    /// Those with these names.
    Only(Vec<String>),
}

named! {
    /// The word `"all"`.
    pub enum All {
        /// Every one.
        All = "all",
    }
}

/// The `[behaviour]` table of a profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Behaviour {
    /// What a duplicate of a running request does.
    pub in_flight: InFlight,
    /// The status for a key that is still running.
    pub conflict_status: u16,
    /// The status for a key that was used for another request.
    pub mismatch_status: u16,
    /// Whether a mismatch may wait for the running request first.
    pub mismatch_waits: bool,
    /// The header that marks a replay; empty for none.
    pub replay_header: String,
    /// Which of the handler's headers a replay carries.
    pub replayed_headers: ReplayedHeaders,
    /// Which response bodies are stored faithfully.
    pub bodies: Bodies,
    /// The methods that the server passes to its library, and that the library protects.
    pub methods: Vec<Method>,
    /// The largest request or response that the server can carry, such as `"2 MiB"`.
    pub largest_body: Size,
    /// The statuses that free the key. Only 429, if neither this nor `keeps` is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub releases: Option<Statuses>,
    /// Instead of `releases`: the statuses that are stored. Every other one frees the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keeps: Option<Statuses>,
    /// What becomes of the key when the handler throws.
    pub on_throw: OnThrow,
    /// Whether each caller has keys of its own.
    pub scoped: bool,
    /// What the request's path is part of.
    pub path: PathRole,
    /// How the `Idempotency-Key` header is read.
    pub key_syntax: KeySyntax,
    /// The one shape of key that the library accepts, if it does not take any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_shape: Option<KeyShape>,
    /// How long a request's fingerprint is kept.
    pub fingerprint: Fingerprint,
    /// Whether keys have a lifetime at all.
    pub expires: bool,
    /// When a key's lifetime starts.
    pub ttl_from: TtlFrom,
    /// What frees the key of a holder that died.
    pub freed_by: FreedBy,
    /// Whether the lease and the key's lifetime are renewed while the handler runs.
    pub renews: bool,
    /// Whether a waiter runs when the holder releases or dies. If not, it gets a conflict.
    pub waiter_takes_over: bool,
    /// The precision with which leases and lifetimes are kept.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub clock_grain: Duration,
    /// How far a server's clock may be off, if the library judges leases or lifetimes by it.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub max_clock_skew: Option<Duration>,
    /// How long a hung store call can hold a request, or `"never"`.
    #[serde(with = "duration::or_never")]
    #[schemars(with = "String")]
    pub store_deadline: Option<Duration>,
    /// The longest gap between a waiter's tries.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub max_poll: Duration,
    /// How soon a failed or half-open listener is back, or `"never"`.
    #[serde(with = "duration::or_never")]
    #[schemars(with = "String")]
    pub relisten_within: Option<Duration>,
    /// How long after a store fault a server may go on refusing, or `"never"` for no limit.
    #[serde(with = "duration::or_never")]
    #[schemars(with = "String")]
    pub store_back_off: Option<Duration>,
    /// How a server dials its store again during an outage.
    pub reconnects: Reconnects,
    /// The shortest time for which a slow store call is awaited.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub store_patience: Duration,
    /// The first gap between a waiter's tries, if each next one is at most twice as long.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub first_poll: Option<Duration>,
    /// When a waiter asks the store for the last time.
    pub last_try: LastTry,
    /// The most store calls that one claim or ending takes.
    pub calls_per_operation: u8,
    /// When a server listens for notifications, and for whom.
    pub listens: Listens,
    /// What a client gets whose handler ran, and lost the key before it ended.
    pub stale_holder_gets: StaleHolderGets,
    /// Whether a claim whose reply took a whole lease is made again before the handler runs.
    pub confirms_late_claims: bool,
    /// Whether the server commits the handler's work with its record, when it has `IK_WORK_TABLE`.
    pub exactly_once: bool,
    /// Instead of `on_throw`, when it does.
    pub on_throw_in_transaction: OnThrow,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            in_flight: InFlight::Wait,
            conflict_status: 409,
            mismatch_status: 422,
            mismatch_waits: false,
            replay_header: "Idempotent-Replayed".to_owned(),
            replayed_headers: ReplayedHeaders::All(All::All),
            bodies: Bodies::Bytes,
            methods: vec![Method::Post],
            largest_body: Size::CONTRACT_BODY,
            releases: None,
            keeps: None,
            on_throw: OnThrow::Hold,
            scoped: true,
            path: PathRole::Fingerprint,
            key_syntax: KeySyntax::Spec,
            key_shape: None,
            fingerprint: Fingerprint::Key,
            expires: true,
            ttl_from: TtlFrom::Claim,
            freed_by: FreedBy::Lease,
            renews: false,
            waiter_takes_over: true,
            clock_grain: Duration::from_millis(1),
            max_clock_skew: None,
            store_deadline: Some(Duration::from_secs(5)),
            max_poll: Duration::from_secs(1),
            relisten_within: Some(Duration::from_secs(10)),
            store_back_off: Some(Duration::from_secs(1)),
            reconnects: Reconnects::Doubling,
            // The shortest default timeout among the usual clients is 500 ms.
            store_patience: Duration::from_millis(450),
            first_poll: None,
            last_try: LastTry::AroundDeadline,
            // `BEGIN`, a write, a read and `COMMIT`.
            calls_per_operation: 4,
            listens: Listens::OnDemand,
            stale_holder_gets: StaleHolderGets::Any,
            confirms_late_claims: false,
            exactly_once: false,
            on_throw_in_transaction: OnThrow::Release,
        }
    }
}

impl Behaviour {
    /// The same choices, with the limits that the reference is held to.
    pub fn strict(self) -> Self {
        Self {
            reconnects: Reconnects::Steady,
            store_patience: self.store_deadline.map_or(self.store_patience, |it| it - it / 10),
            first_poll: Some(Duration::from_millis(50)),
            last_try: LastTry::AtDeadline,
            calls_per_operation: 1,
            listens: Listens::Always,
            stale_holder_gets: StaleHolderGets::Own,
            confirms_late_claims: true,
            ..self
        }
    }

    /// The same choices, with what follows from them. A lock has no lease to leave a key to after
    /// a throw, and hides its holder's fingerprint until the transaction commits.
    pub fn with_implications(mut self) -> Self {
        if self.holds_a_lock() {
            self.mismatch_waits = true;
            if self.on_throw == OnThrow::Hold {
                self.on_throw = OnThrow::Release;
            }
        }
        self
    }

    /// Whether a claim is a lock that a connection holds, and not a record.
    pub fn holds_a_lock(&self) -> bool {
        self.freed_by == FreedBy::Connection
    }

    /// Whether a running request's record stays in the store once its holder has lost its lease.
    pub fn keeps_running_records(&self) -> bool {
        self.fingerprint == Fingerprint::Key && !self.holds_a_lock()
    }

    /// A key that the library accepts, and that stands for `name`.
    pub fn key_for(&self, name: &str) -> String {
        self.key_shape.as_ref().map_or_else(|| name.to_owned(), |shape| shape.key_for(name))
    }

    /// Whether a response with `status` frees the key instead of being stored.
    pub fn frees(&self, status: u16) -> bool {
        match (&self.keeps, &self.releases) {
            (Some(keeps), _) => !keeps.contains(status),
            (None, Some(releases)) => releases.contains(status),
            (None, None) => status == 429,
        }
    }

    /// Whether a replay carries the handler's header `name`.
    pub fn replays_header(&self, name: &str) -> bool {
        match &self.replayed_headers {
            ReplayedHeaders::All(_) => true,
            ReplayedHeaders::Only(names) => {
                names.iter().any(|kept| kept.eq_ignore_ascii_case(name))
            }
        }
    }
}
