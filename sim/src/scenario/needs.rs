//! Whether a scenario can be played on a pair, a world and a fleet, and if not, why.

use std::time::Duration;

use super::{Answer, Connections, Options, Outcome, Plain, Scenario, Send, Step};
use crate::history::WorldKind;
use crate::profile::{
    Behaviour, Bodies, Fingerprint, FreedBy, InFlight, KeySyntax, LoadLimits, OnThrow, PathRole,
    Profile, TtlFrom,
};
use crate::terms::{Database, FaultKind, Method, Notifier, Pair, Rule, Site, Size, named};

/// A live run allows a wake 400 ms. Without a `prove` step, only a longer gap shows a missed one.
const SPARSE_POLL: Duration = Duration::from_millis(500);

named! {
    /// Something that not every subject, pair or world has. Each is worded as what is lacking.
    pub enum Need {
        /// there is no notifier
        Notifier = "notifier",
        /// duplicates do not wait (in_flight)
        Waiting = "waiting",
        /// a wait has no limit (in_flight)
        WaitLimit = "wait-limit",
        /// waiters never take a key over (waiter_takes_over)
        WaiterTakeover = "waiter-takeover",
        /// polls come too often for a wake to be told from one (max_poll)
        SparsePolls = "sparse-polls",
        /// a mismatch may wait (mismatch_waits)
        PromptMismatch = "prompt-mismatch",
        /// no lease frees a dead holder's key (freed_by)
        Lease = "lease",
        /// nothing frees a dead holder's key (freed_by)
        Freeing = "freeing",
        /// a live holder's lease never ends (freed_by, renews)
        LapsingLease = "lapsing-lease",
        /// the claim is not a lock (freed_by)
        Lock = "lock",
        /// the claim is a lock, and not a record (freed_by)
        RecordedClaim = "recorded-claim",
        /// a running record ends with its lease (fingerprint, freed_by)
        LastingRecord = "lasting-record",
        /// requests have no fingerprint (fingerprint)
        Fingerprint = "fingerprint",
        /// keys never expire (expires)
        Expiry = "expiry",
        /// leases are not renewed (renews)
        Renewal = "renewal",
        /// no status frees the key (releases)
        Release = "release",
        /// a throw does not leave the key to its lease (on_throw)
        ThrowHolds = "throw-holds",
        /// a throw does not free the key (on_throw)
        ThrowReleases = "throw-releases",
        /// a throw is not stored (on_throw)
        ThrowStored = "throw-stored",
        /// a throw is stored (on_throw)
        ThrowNotStored = "throw-not-stored",
        /// the key's lifetime starts again at completion (ttl_from)
        TtlFromClaim = "ttl-from-claim",
        /// the library has no notion of a caller (scoped)
        Scopes = "scopes",
        /// the path is not part of the fingerprint (path)
        PathFingerprint = "path-fingerprint",
        /// keys are opaque, or have one shape (key_syntax, key_shape)
        KeySyntax = "key-syntax",
        /// only JSON bodies are stored (bodies)
        Bytes = "bytes",
        /// the server does not take the method that it needs (methods)
        Methods = "methods",
        /// the server does not carry so large a body (largest_body)
        LargeBodies = "large-bodies",
        /// a failed listener never comes back (relisten_within)
        Relisten = "relisten",
        /// store calls have no deadline (store_deadline)
        StoreDeadline = "store-deadline",
        /// a server may refuse for ever after a store fault (store_back_off)
        BackOffEnds = "back-off-ends",
        /// a server takes too few requests at once (max_requests)
        ManyRequests = "many-requests",
        /// the profile sets no limit on connections (max_connections)
        ConnectionLimit = "connection-limit",
        /// the profile sets no time to resume after overload (resumes_within)
        Resuming = "resuming",
        /// the profile does not promise to retry a failed save (saves_within)
        LateSaves = "late-saves",
        /// the profile does not promise to free a refused request's key (frees_within)
        FreedRefusals = "freed-refusals",
        /// the profile does not promise to shed load (min_goodput, refuses_within)
        Shedding = "shedding",
        /// the profile does not promise to keep one key's trouble from the others (isolates_keys_within)
        IndependentKeys = "independent-keys",
        /// the profile does not promise to follow a failover (follows_failover)
        Failover = "failover",
        /// the profile has a command to kill a server, and none to shut one down (terminate)
        Sigterm = "sigterm",
        /// the subject needs clocks that are closer together (max_clock_skew)
        SkewTolerance = "skew-tolerance",
        /// libfaketime is not installed, so clock skew was not tested
        Libfaketime = "libfaketime",
        /// libfaketime has no effect on this subject, so clock skew was not tested
        MovableClock = "movable-clock",
        /// the profile does not offer to commit work with its record (exactly_once)
        ExactlyOnce = "exactly-once",
        /// the model of Postgres has no transactions (--real-postgres)
        Transactions = "transactions",
        /// the records have a layout of their own (layout)
        SharedLayout = "shared-layout",
        /// the profile does not say where the external store is (store_address)
        StoreAddress = "store-address",
        /// the harness cannot read or change an external store (stores)
        BuiltInStore = "built-in-store",
        /// only the reference is held to this
        Reference = "reference",
        /// it needs real databases
        Live = "live",
        /// it runs only in the simulation
        Simulated = "simulated",
    }
}

/// A status that frees the key under `behaviour`, and that no refusal could be taken for.
pub fn releasing_status(behaviour: &Behaviour) -> Option<u16> {
    let is_refusal =
        |status| [behaviour.conflict_status, behaviour.mismatch_status].contains(&status);
    let likely = [429, 500, 503, 404].into_iter().chain(401..599);
    likely.into_iter().find(|&status| behaviour.frees(status) && !is_refusal(status))
}

impl Need {
    /// What checking `rule` needs, if the rule does not bind every profile.
    fn of_rule(rule: Rule) -> Option<Self> {
        match rule {
            Rule::Mismatch => Some(Self::Fingerprint),
            Rule::HonestConflict => Some(Self::WaitLimit),
            Rule::BoundedLoad => Some(Self::BuiltInStore),
            Rule::BoundedConnections => Some(Self::ConnectionLimit),
            Rule::Resumes => Some(Self::Resuming),
            Rule::KeepsResponse => Some(Self::LateSaves),
            Rule::FreesRefused => Some(Self::FreedRefusals),
            Rule::KeyIndependence => Some(Self::IndependentKeys),
            Rule::ShedsLoad => Some(Self::Shedding),
            _ => None,
        }
    }

    fn is_met(self, profile: &Profile, pair: Pair, world: WorldKind) -> bool {
        let (behaviour, load) = (&profile.behaviour, &profile.load);
        let waits = behaviour.in_flight != InFlight::Reject;
        let is_external = pair.store == Database::External;
        match self {
            Self::Notifier => pair.notifier != Notifier::None,
            Self::Waiting => waits,
            Self::WaitLimit => behaviour.in_flight != InFlight::Block,
            Self::WaiterTakeover => waits && behaviour.waiter_takes_over,
            Self::SparsePolls => behaviour.max_poll >= SPARSE_POLL,
            Self::PromptMismatch => !behaviour.mismatch_waits,
            Self::Lease => behaviour.freed_by == FreedBy::Lease,
            Self::Freeing => behaviour.freed_by != FreedBy::Never,
            Self::LapsingLease => behaviour.freed_by == FreedBy::Lease && !behaviour.renews,
            Self::Lock => behaviour.holds_a_lock(),
            Self::RecordedClaim => !behaviour.holds_a_lock(),
            Self::LastingRecord => behaviour.keeps_running_records(),
            Self::Fingerprint => behaviour.fingerprint != Fingerprint::None,
            Self::Expiry => behaviour.expires,
            Self::Renewal => behaviour.renews || profile.renews_on_request,
            Self::Release => releasing_status(behaviour).is_some(),
            Self::ThrowHolds => behaviour.on_throw == OnThrow::Hold,
            Self::ThrowReleases => behaviour.on_throw == OnThrow::Release,
            Self::ThrowStored => behaviour.on_throw == OnThrow::Store,
            Self::ThrowNotStored => behaviour.on_throw != OnThrow::Store,
            Self::TtlFromClaim => behaviour.ttl_from == TtlFrom::Claim,
            Self::Scopes => behaviour.scoped,
            Self::PathFingerprint => behaviour.path == PathRole::Fingerprint,
            Self::KeySyntax => {
                behaviour.key_syntax == KeySyntax::Spec && behaviour.key_shape.is_none()
            }
            Self::Bytes => behaviour.bodies == Bodies::Bytes,
            Self::Methods => behaviour.methods.iter().any(|&method| method != Method::Post),
            Self::LargeBodies => behaviour.largest_body > Size::CONTRACT_BODY,
            Self::Relisten => behaviour.relisten_within.is_some(),
            Self::StoreDeadline => behaviour.store_deadline.is_some(),
            Self::BackOffEnds => behaviour.store_back_off.is_some(),
            Self::ManyRequests => load.max_requests > LoadLimits::CONTRACT_REQUESTS,
            Self::ConnectionLimit => load.max_connections.is_some(),
            Self::Resuming => load.resumes_within.is_some(),
            Self::LateSaves => load.saves_within.is_some(),
            Self::FreedRefusals => load.frees_within.is_some(),
            Self::Shedding => load.min_goodput.is_some() || load.refuses_within.is_some(),
            Self::IndependentKeys => load.isolates_keys_within.is_some(),
            Self::Failover => load.follows_failover,
            Self::Sigterm => profile.control.kill.is_none() || profile.control.terminate.is_some(),
            Self::SkewTolerance => behaviour.max_clock_skew.is_none(),
            // Only a live lab can tell, and it asks for every scenario that moves a clock.
            Self::Libfaketime | Self::MovableClock => true,
            Self::ExactlyOnce => behaviour.exactly_once,
            Self::Transactions => world != WorldKind::Simulated,
            Self::SharedLayout => profile.has_shared_records() && !is_external,
            Self::StoreAddress => !is_external || profile.store_address.is_some(),
            Self::BuiltInStore => !is_external,
            Self::Reference => profile.is_reference,
            Self::Live => world == WorldKind::Live,
            Self::Simulated => world != WorldKind::Live,
        }
    }
}

/// The first of `needs` that some server of `fleet` lacks, in words.
fn first_lacking(
    needs: impl IntoIterator<Item = Need>,
    fleet: &[Profile],
    pair: Pair,
    world: WorldKind,
) -> Option<String> {
    let is_lacking = |need: &Need| fleet.iter().any(|profile| !need.is_met(profile, pair, world));
    needs.into_iter().find(is_lacking).map(|need| need.about().to_owned())
}

impl Scenario {
    /// Why the scenario is not applicable, or `None` if it can be played.
    pub fn obstacle(&self, fleet: &[Profile], pair: Pair, world: WorldKind) -> Option<String> {
        let store = self.settings.exactly_once.then_some(Database::Postgres).or(self.store);
        if let Some(store) = store.filter(|&store| store != pair.store) {
            return Some(format!("it is about store {store}"));
        }
        if let Some(notifier) = self.notifier.filter(|&notifier| notifier != pair.notifier) {
            return Some(format!("it is about notifier {notifier}"));
        }
        if pair.store == Database::External && !fleet.iter().all(|profile| profile.supports(pair)) {
            return Some("the subject has no external store".to_owned());
        }
        let fleet = &*self.as_configured(fleet);
        let work = [Need::ExactlyOnce, Need::Transactions]
            .into_iter()
            .filter(|_| self.settings.exactly_once);
        let renewal = self.settings.renew.then_some(Need::Renewal);
        let given = (self.settings.connections == Connections::Given).then_some(Need::Reference);
        let limits = self.checks.iter().copied().filter_map(Need::of_rule);
        // Every server has to serve again after a failover, but only some promise to wake again.
        let checks_wakes =
            self.checks.iter().any(|it| matches!(it, Rule::Recovery | Rule::PromptWake));
        let failover = (checks_wakes && self.sets(FaultKind::fails_over)).then_some(Need::Failover);
        let limits = limits.chain(failover);
        if self.settings.exactly_once && self.sets(|kind| kind == FaultKind::LoseWrites) {
            return Some("lose-writes would lose committed work too".to_owned());
        }
        // A seed's steps expect nothing, so it plays whether or not keys expire.
        let has_ttl = self.settings.ttl < Options::default().ttl && self.seed.is_none();
        let latency = self.latency.map(|_| Need::StoreAddress);
        let settings = [renewal, given, has_ttl.then_some(Need::Expiry), latency];
        let needs = work.chain(self.needs.iter().copied()).chain(settings.into_iter().flatten());
        let needs = needs.chain(limits);
        let is_too_much = fleet.iter().any(|it| it.load.max_requests < self.requests_at_once());
        first_lacking(needs, fleet, pair, world)
            .or_else(|| self.steps.iter().find_map(|step| step.obstacle(fleet, pair, world)))
            .or_else(|| is_too_much.then(|| Need::ManyRequests.about().to_owned()))
    }

    /// The most requests that its loads, or any one of its other steps, put on one server at once.
    pub fn requests_at_once(&self) -> usize {
        let (mut loads, mut most) = (Vec::new(), 0);
        for step in &self.steps {
            let servers = if step.server().is_some() { 1 } else { self.fleet_size().into() };
            let mut copies = 0;
            match step {
                Step::Send(send) => copies = send.count().div_ceil(servers),
                Step::Load(load) => loads.push((&load.name, load.most_open().div_ceil(servers))),
                Step::Plain(Plain::Answered(name)) => loads.retain(|(load, _)| *load != name),
                _ => {}
            }
            most = most.max(copies + loads.iter().map(|(_, open)| open).sum::<usize>());
        }
        most
    }
}

impl Step {
    /// Why this step cannot be played, or `None` if it can.
    pub fn obstacle(&self, fleet: &[Profile], pair: Pair, world: WorldKind) -> Option<String> {
        let mut needs = match self {
            Self::Send(send) => match fleet.iter().find_map(|it| send.exceeds(&it.behaviour)) {
                Some(need) => return Some(need.about().to_owned()),
                None => send.needs(),
            },
            Self::Plant(_) | Self::Plain(Plain::Inspect(_)) => vec![Need::Live, Need::SharedLayout],
            Self::Plain(Plain::Prove(_)) => vec![Need::Notifier, Need::Waiting],
            Self::Plain(Plain::Serving(_) | Plain::Recovered(_)) => vec![Need::BackOffEnds],
            Self::Expect(expect) if expect.gets == Some(Outcome::Mismatch) => {
                vec![Need::Fingerprint]
            }
            Self::Fault(fault) if !fault.kind.applies_to(pair) => {
                return Some(match fault.kind.only_database() {
                    Some(only) => format!("{} is for {} only", fault.kind, only.title()),
                    None => format!("{} needs a notifier", fault.kind),
                });
            }
            Self::Fault(fault) if fault.kind.is_reference_only() => vec![Need::Reference],
            Self::Fault(fault) if fault.kind.acts_on_a_record() => {
                // Only that promise says what a subject does with a record that it cannot read.
                let reads =
                    (fault.kind == FaultKind::CorruptRecord).then_some(Need::IndependentKeys);
                let needs = [Need::SharedLayout, Need::RecordedClaim].into_iter().chain(reads);
                needs.chain([Need::Transactions]).collect()
            }
            Self::Fault(fault) if fault.kind.sends_sigterm() => vec![Need::Sigterm],
            Self::Fault(fault) if fault.kind.site() == Site::Clock => {
                let limits = fleet.iter().filter_map(|profile| profile.behaviour.max_clock_skew);
                let is_past_limit = limits.min().is_some_and(|limit| fault.delay() > limit);
                Vec::from_iter(is_past_limit.then_some(Need::SkewTolerance))
            }
            Self::Fault(fault) => {
                if let Some(unused) = fault.database.filter(|&database| !pair.uses(database)) {
                    return Some(format!("{unused} is not in use"));
                }
                match fault.kind.site() {
                    Site::Server => Vec::new(),
                    _ if fault.kind.needs_no_codec() => vec![Need::StoreAddress],
                    _ => vec![Need::BuiltInStore],
                }
            }
            _ => Vec::new(),
        };
        needs.extend(match self.answer() {
            Some(Answer::Release) => Some(Need::Release),
            Some(Answer::Binary | Answer::Empty) => Some(Need::Bytes),
            Some(Answer::OddHeaders) => Some(Need::Reference),
            _ => None,
        });
        first_lacking(needs, fleet, pair, world)
    }
}

impl Send {
    /// What a server with `behaviour` lacks to take this request and its answer.
    fn exceeds(&self, behaviour: &Behaviour) -> Option<Need> {
        let lacks_method = self.method.is_some_and(|method| !behaviour.methods.contains(&method));
        let is_too_large = self.stated_size() > behaviour.largest_body;
        lacks_method.then_some(Need::Methods).or(is_too_large.then_some(Need::LargeBodies))
    }

    fn needs(&self) -> Vec<Need> {
        let is_plain =
            |key: &String| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let spells_key = self.quoted
            || self.header.is_some()
            || self.key_length.is_some()
            || !self.key.as_ref().is_none_or(is_plain);
        let has_query = self.path.as_ref().is_some_and(|path| path.contains('?'));
        let implied = [
            (spells_key, Need::KeySyntax),
            (self.scope.is_some(), Need::Scopes),
            (has_query, Need::PathFingerprint),
        ];
        implied.into_iter().filter_map(|(applies, need)| applies.then_some(need)).collect()
    }
}
