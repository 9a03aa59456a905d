//! What a profile gives up with each choice that departs from the specification.

use super::{
    Behaviour, Bodies, Fingerprint, FreedBy, InFlight, KeySyntax, OnThrow, PathRole, Profile,
    ReplayedHeaders, TtlFrom,
};

/// One choice, and its cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TradeOff {
    /// The key under `[behaviour]`.
    pub key: &'static str,
    /// Its value, as TOML.
    pub value: String,
    /// What it gives up, in a sentence or two.
    pub gives_up: &'static str,
}

impl std::fmt::Display for TradeOff {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {}: {}", self.key, self.value, self.gives_up)
    }
}

/// A key, and what its value gives up, if it gives up anything.
type Cost = (&'static str, Option<&'static str>);

impl Profile {
    /// Each choice that departs from the specification, the gravest first.
    pub fn trade_offs(&self) -> Vec<TradeOff> {
        let behaviour = &self.behaviour;
        let values = toml::Table::try_from(behaviour).expect("a profile is plain data");
        let costs = [of_claims(behaviour), of_requests(behaviour), of_answers(behaviour)].concat();
        let trade_off = |(key, gives_up): Cost| {
            Some(TradeOff { key, gives_up: gives_up?, value: values.get(key)?.to_string() })
        };
        costs.into_iter().filter_map(trade_off).collect()
    }
}

fn of_claims(behaviour: &Behaviour) -> Vec<Cost> {
    let freed_by = match behaviour.freed_by {
        FreedBy::Lease => None,
        FreedBy::Ttl => Some("If a holder dies, no retry can run until its key has expired."),
        FreedBy::Never => Some("If a holder dies, no retry with its key can ever run."),
        FreedBy::Connection => Some(
            "If the lock's connection breaks, a retry runs beside the first handler. A holder \
             that hangs keeps its key, and every running request takes up a connection.",
        ),
    };
    let on_throw = match behaviour.on_throw {
        OnThrow::Hold => None,
        OnThrow::Release => Some("A retry runs at once after a throw, whatever the first run did."),
        OnThrow::Store => Some("A throw is replayed as a 500, so no retry can get past it."),
    };
    let frees_more = (200..600).any(|status| status != 429 && behaviour.frees(status));
    let statuses = match (frees_more, behaviour.frees(429)) {
        (true, _) => Some("A retry after a status that frees the key runs the handler again."),
        (false, false) => Some("A 429 is replayed, so a client that was told to retry cannot."),
        (false, true) => None,
    };
    let expires = (!behaviour.expires)
        .then_some("The store grows without bound, and a key can never be used again.");
    let ttl_from = (behaviour.expires && behaviour.ttl_from == TtlFrom::Completion)
        .then_some("A key outlives its ttl by as long as its handler ran.");
    let skew = "A server whose clock is further off than that can run a key that another holds.";
    vec![
        ("freed_by", freed_by),
        ("max_clock_skew", behaviour.max_clock_skew.map(|_| skew)),
        ("on_throw", on_throw),
        (if behaviour.keeps.is_some() { "keeps" } else { "releases" }, statuses),
        ("expires", expires),
        ("ttl_from", ttl_from),
    ]
}

fn of_requests(behaviour: &Behaviour) -> Vec<Cost> {
    let fingerprint = match behaviour.fingerprint {
        Fingerprint::Key => None,
        Fingerprint::Lease => Some(
            "Once a lease has ended, a different request can run under the same key, and a \
             response that comes later may not be stored.",
        ),
        Fingerprint::None => Some(
            "A different request under a used key gets the first one's response, and its client \
             is not told that it never ran.",
        ),
    };
    let path = match behaviour.path {
        PathRole::Fingerprint => None,
        PathRole::Identity => Some("A key that is used again on another path runs again."),
        PathRole::Ignored => Some("A request to another path can get the first one's response."),
    };
    let scoped =
        (!behaviour.scoped).then_some("A caller who uses another's key gets the other's response.");
    let key_syntax = (behaviour.key_syntax == KeySyntax::Opaque)
        .then_some("A key runs once bare and once quoted, and a malformed key is not refused.");
    let key_shape = "A client whose keys have any other shape cannot use the service.";
    vec![
        ("fingerprint", fingerprint),
        ("scoped", scoped),
        ("path", path),
        ("key_syntax", key_syntax),
        ("key_shape", behaviour.key_shape.as_ref().map(|_| key_shape)),
    ]
}

fn of_answers(behaviour: &Behaviour) -> Vec<Cost> {
    let in_flight = match behaviour.in_flight {
        InFlight::Wait => None,
        InFlight::Reject => Some("A duplicate of a running request has to be sent again later."),
        InFlight::Block => Some(
            "A handler that hangs holds up every duplicate with it, so retries can pile up until \
             the server has no room for other requests.",
        ),
    };
    let other_status = "A client that follows the specification will not know this refusal.";
    let usual = Behaviour::default();
    let replay_header = match behaviour.replay_header.as_str() {
        "" => Some("A client cannot tell a replay from a first response."),
        name if name.eq_ignore_ascii_case(&usual.replay_header) => None,
        _ => Some("A client that follows the specification will not recognise a replay."),
    };
    let when = |key, is_so: bool, gives_up| (key, is_so.then_some(gives_up));
    vec![
        ("in_flight", in_flight),
        when(
            "waiter_takes_over",
            !behaviour.waiter_takes_over && behaviour.in_flight != InFlight::Reject,
            "A waiter is refused when its key is freed, and has to be sent again.",
        ),
        when(
            "mismatch_waits",
            behaviour.mismatch_waits && behaviour.fingerprint != Fingerprint::None,
            "A different request learns of its mistake only once the running one has ended.",
        ),
        when("conflict_status", behaviour.conflict_status != usual.conflict_status, other_status),
        when("mismatch_status", behaviour.mismatch_status != usual.mismatch_status, other_status),
        ("replay_header", replay_header),
        when(
            "replayed_headers",
            matches!(behaviour.replayed_headers, ReplayedHeaders::Only(_)),
            "A replay lacks every other header that the handler set.",
        ),
        when(
            "bodies",
            behaviour.bodies == Bodies::Json,
            "Only JSON can be replayed, and its bytes may differ from the first response's.",
        ),
        when(
            "store_deadline",
            behaviour.store_deadline.is_none(),
            "A store that hangs holds up requests for as long as it does.",
        ),
        when(
            "store_back_off",
            behaviour.store_back_off.is_none(),
            "After one store fault, a server may refuse requests until it is restarted.",
        ),
        when(
            "relisten_within",
            behaviour.relisten_within.is_none(),
            "Once a listener has failed, its server's waiters are only as quick as their polls.",
        ),
    ]
}
