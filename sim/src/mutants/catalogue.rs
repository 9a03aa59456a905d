//! Every bug that the plain engine can be given, and the lawful variants.

use std::time::Duration;

use crate::profile::{InFlight, OnThrow, Profile, Statuses};
use crate::terms::{Database, Method, Notifier, Rule, named};

named! {
    /// The plain engine with one realistic bug, or with one lawful difference.
    pub enum Mutant {
        /// Reads the record, and claims in a second command.
        CheckThenClaim = "check-then-claim",
        /// Reads the record after losing a claim, and runs if it has gone.
        RunsWhenRecordVanishes = "runs-when-record-vanishes",
        /// Sets the key's expiry in a second command.
        ExpirySetSeparately = "expiry-set-separately",
        /// Completes without checking the token.
        UnfencedComplete = "unfenced-complete",
        /// Releases without checking the token.
        UnfencedRelease = "unfenced-release",
        /// Never takes a running record over.
        NoLease = "no-lease",
        /// Starts the holder's lease again at each duplicate's try.
        TriesExtendLease = "tries-extend-lease",
        /// Takes a key over, and leaves its ended lease as it is.
        TakeoverKeepsOldLease = "takeover-keeps-old-lease",
        /// Lets a different request take over an ended lease.
        TakeoverIgnoresFingerprint = "takeover-ignores-fingerprint",
        /// Refuses to complete once the lease has ended, though nobody took over.
        LateCompleteRefused = "late-complete-refused",
        /// Stores the status, and the headers and body in a second command.
        ResponseInTwoWrites = "response-in-two-writes",
        /// Loses the key's expiry when it stores the response.
        CompleteDropsExpiry = "complete-drops-expiry",
        /// Starts the key's lifetime again at each replay.
        ReplayExtendsTtl = "replay-extends-ttl",
        /// Lets the whole record expire with its lease.
        RecordEndsWithLease = "record-ends-with-lease",
        /// Finds an ended lease with one command, and takes the key with another, whatever it holds.
        TakeoverReadsThenWrites = "takeover-reads-then-writes",
        /// Sets and judges leases by its own server's clock.
        LeaseByOwnClock = "lease-by-own-clock",
        /// Keeps a connection whose writes are refused as read-only.
        StaysOnDemotedNode = "stays-on-demoted-node",
        /// Deletes the record when it refuses a mismatch.
        RefusalDeletesRecord = "refusal-deletes-record",

        /// Never subscribes again after its listener fails.
        NeverResubscribes = "never-resubscribes",
        /// Subscribes again after the first failure only.
        ResubscribesOnce = "resubscribes-once",
        /// Has no heartbeat, so a half-open listener goes unnoticed.
        NoHeartbeat = "no-heartbeat",
        /// Reconnects a refused listener with no pause.
        NoBackOff = "no-back-off",
        /// Throws away what arrives while it awaits a heartbeat's reply.
        HeartbeatSwallows = "heartbeat-swallows",
        /// Lets a listener's error end the process.
        ListenerErrorIsFatal = "listener-error-is-fatal",
        /// Panics on a payload that is no identity.
        GarbageIsFatal = "garbage-is-fatal",

        /// Waits for the announcement before it answers.
        AwaitsAnnouncement = "awaits-announcement",
        /// Fails the request when the announcement fails.
        FailsWithAnnouncement = "fails-with-announcement",
        /// Announces completions, and not releases.
        ReleaseNotAnnounced = "release-not-announced",
        /// Registers for a wake only after each claim has come back.
        RegistersAfterClaim = "registers-after-claim",
        /// Wakes only the first of a key's waiters.
        WakesOneWaiter = "wakes-one-waiter",
        /// Trusts the notifier, and never polls.
        NoPolling = "no-polling",
        /// Listens, wakes nobody, and polls every 200 ms.
        DeafFastPoller = "deaf-fast-poller",
        /// The same, with a poll that is two store calls.
        DeafTwoCallPoller = "deaf-two-call-poller",
        /// Takes a wake for the end of the run, and refuses if the key is still held.
        WakeIsFinal = "wake-is-final",
        /// Starts the wait again at each wake.
        WakeRestartsWait = "wake-restarts-wait",

        /// Retries a claim under a new token, and then waits for its own first try.
        RetriesWithNewToken = "retries-with-new-token",
        /// Uses one token for all of a server's requests.
        TokenPerServer = "token-per-server",
        /// Runs the handler when the store fails.
        FailsOpen = "fails-open",
        /// Waits for the store for ever.
        NoStoreDeadline = "no-store-deadline",
        /// Drops the handler and the save when the client hangs up.
        DisconnectCancelsSave = "disconnect-cancels-save",
        /// On SIGTERM, releases the keys whose handlers are still running.
        ShutdownFreesKeys = "shutdown-frees-keys",
        /// Answers first, and stores in the background.
        AnswersBeforeStoring = "answers-before-storing",
        /// Checks the fingerprint on the first try only.
        FingerprintCheckedOnce = "fingerprint-checked-once",
        /// Has no fingerprint.
        NoFingerprint = "no-fingerprint",
        /// Leaves the path out of the fingerprint.
        PathIgnored = "path-ignored",
        /// Leaves the caller out of the identity.
        NoScope = "no-scope",
        /// Takes any header value as the key, quotes, commas and all.
        KeyTakenRaw = "key-taken-raw",
        /// Runs a request whose key is malformed as if it had none.
        BadKeyIgnored = "bad-key-ignored",
        /// Stores the body as UTF-8 text.
        BodyThroughText = "body-through-text",
        /// Stores the headers as a map, so that only the last of a name is kept.
        HeadersThroughMap = "headers-through-map",
        /// Frees the key of a response that comes in chunks, and does not store it.
        StreamNotStored = "stream-not-stored",
        /// Leaves the method out of the fingerprint.
        MethodIgnored = "method-ignored",
        /// Stores the response as it was compressed for its first client.
        StoresCompressed = "stores-compressed",
        /// Takes a request whose body broke off for a shorter one.
        RunsPartOfBody = "runs-part-of-body",
        /// Does not mark replays.
        UnmarkedReplay = "unmarked-replay",
        /// Stores a 429, though its profile says that one frees the key.
        Stores429 = "stores-429",
        /// Frees the key when the handler throws, though its profile says that it is held.
        ThrowFreesKey = "throw-frees-key",
        /// Doubles the gap between tries with no cap.
        UncappedBackOff = "uncapped-back-off",
        /// Tries again at once, all through the wait.
        BusyPolling = "busy-polling",
        /// Gives up as soon as its next poll would fall past the deadline.
        GivesUpEarly = "gives-up-early",
        /// Refuses requests for 5 s after a store failure, though its profile says 1 s.
        UndeclaredBackOff = "undeclared-back-off",
        /// Never takes a key out of its table of waiters.
        WaiterTableGrows = "waiter-table-grows",

        /// Commits the work, and stores the response in a second transaction.
        WorkCommittedFirst = "work-committed-first",
        /// Stores the response on another connection, and then commits the work.
        RecordCommittedFirst = "record-committed-first",
        /// Commits the work even if the key was lost, so that no response was stored.
        StaleHolderCommits = "stale-holder-commits",
        /// Commits the work of a handler that threw, or whose status frees the key.
        FailedRunCommits = "failed-run-commits",
        /// Sends the handler's response even if the commit failed.
        AnswersUncommitted = "answers-uncommitted",
        /// Lawful: commits the work and the response in one transaction.
        CommitsTogether = "commits-together",

        /// Batches claims in the order of arrival, and gives up when two batches deadlock.
        BatchDeadlocks = "batch-deadlocks",
        /// Lets a whole batch wait for one row that is locked.
        BatchWaitsForLockedRow = "batch-waits-for-locked-row",
        /// Fails a whole batch for one record that cannot be read.
        BatchFailsTogether = "batch-fails-together",
        /// Sends a key once if it comes twice in a batch, and tells both callers that they won.
        BatchMergesSameKey = "batch-merges-same-key",
        /// Takes every key of a batch for won if its reply is lost.
        BatchWinsOnLostReply = "batch-wins-on-lost-reply",
        /// Has the first caller send the batch, which ends if that caller's client hangs up.
        BatchDiesWithCaller = "batch-dies-with-caller",
        /// Lawful: gathers claims for 8 ms, and sends them as one statement.
        Batches = "batches",

        /// Lets every claim queue for the store, and sends it however little time it has left.
        QueuesEveryClaim = "queues-every-claim",
        /// Refuses a claim that it has no room for only when its deadline is near.
        RefusesAtDeadline = "refuses-at-deadline",
        /// Closes the connection of a statement that timed out, and does not cancel it.
        NeverCancels = "never-cancels",
        /// Queues endings behind new claims, and drops those that find no room.
        EndingsQueueBehindClaims = "endings-queue-behind-claims",
        /// Takes a full store's refusal of a response for final.
        FullStoreDropsResponse = "full-store-drops-response",
        /// Does not try a failed ending again.
        DropsFailedEnding = "drops-failed-ending",
        /// Does not release a claim that got no reply.
        KeepsAbandonedClaim = "keeps-abandoned-claim",
        /// Goes on announcing on a node that a failover has demoted.
        AnnouncesOnDemotedNode = "announces-on-demoted-node",

        /// Lawful: bounds its claims, retries failed endings, and releases claims that got no reply.
        ShedsLoad = "sheds-load",
        /// Lawful: the plain engine, whose waiters share no tries.
        Plain = "plain",
        /// Lawful: polls every 100 ms.
        SteadyPolls = "steady-polls",
        /// Lawful: polls every 2 s.
        SlowPolls = "slow-polls",
        /// Lawful: refuses a duplicate of a running request at once, with other statuses.
        Rejects = "rejects",
        /// Lawful: frees the key on a throw and on any 5xx.
        FreesOnFailure = "frees-on-failure",
        /// Lawful: turns a throw into a 500, and stores that.
        StoresThrow = "stores-throw",
        /// Lawful: refuses requests for 5 s after a store failure.
        CircuitBreaker = "circuit-breaker",
        /// Lawful: starts a new table of waiters with each new listener, and leaves the old to their polls.
        NewNotifier = "new-notifier",
    }
}

impl Mutant {
    /// The rule that describes the bug best, or `None` if it is lawful. Hunting never reads this.
    pub fn rule(self) -> Option<Rule> {
        use Mutant::*;
        Some(match self {
            CheckThenClaim
            | RunsWhenRecordVanishes
            | TakeoverKeepsOldLease
            | RecordEndsWithLease
            | RefusalDeletesRecord
            | DisconnectCancelsSave
            | TokenPerServer
            | LeaseByOwnClock
            | ShutdownFreesKeys
            | StreamNotStored
            | BatchMergesSameKey
            | ThrowFreesKey => Rule::RunOnce,
            AnswersBeforeStoring => Rule::StoredBeforeAnswer,
            ResponseInTwoWrites | BodyThroughText | HeadersThroughMap | StoresCompressed
            | UnmarkedReplay => Rule::TrueReplay,
            UnfencedComplete | UnfencedRelease => Rule::Fencing,
            TakeoverIgnoresFingerprint
            | FingerprintCheckedOnce
            | NoFingerprint
            | PathIgnored
            | MethodIgnored
            | RunsPartOfBody => Rule::Mismatch,
            NoScope => Rule::Isolation,
            FailsOpen | BatchWinsOnLostReply => Rule::FailClosed,
            WakeIsFinal | RetriesWithNewToken | GivesUpEarly => Rule::HonestConflict,
            ExpirySetSeparately | CompleteDropsExpiry | ReplayExtendsTtl | Stores429 => {
                Rule::Expiry
            }
            KeyTakenRaw | BadKeyIgnored => Rule::KeySyntax,
            LateCompleteRefused | TakeoverReadsThenWrites => Rule::Linearizable,
            NoPolling | UncappedBackOff => Rule::PollBound,
            HeartbeatSwallows | ReleaseNotAnnounced | RegistersAfterClaim | WakesOneWaiter
            | DeafFastPoller | DeafTwoCallPoller => Rule::PromptWake,
            AwaitsAnnouncement | FailsWithAnnouncement => Rule::Unhindered,
            WakeRestartsWait | NoStoreDeadline => Rule::Deadline,
            NoLease | TriesExtendLease => Rule::Takeover,
            NeverResubscribes | ResubscribesOnce | NoHeartbeat | AnnouncesOnDemotedNode => {
                Rule::Recovery
            }
            WorkCommittedFirst | RecordCommittedFirst | StaleHolderCommits | FailedRunCommits
            | AnswersUncommitted => Rule::ExactlyOnce,
            QueuesEveryClaim => Rule::Resumes,
            RefusesAtDeadline => Rule::ShedsLoad,
            NeverCancels => Rule::BoundedConnections,
            EndingsQueueBehindClaims | FullStoreDropsResponse | DropsFailedEnding => {
                Rule::KeepsResponse
            }
            KeepsAbandonedClaim => Rule::FreesRefused,
            NoBackOff | BusyPolling => Rule::BoundedLoad,
            ListenerErrorIsFatal | GarbageIsFatal | StaysOnDemotedNode | UndeclaredBackOff
            | WaiterTableGrows | BatchDeadlocks | BatchDiesWithCaller => Rule::Survives,
            BatchWaitsForLockedRow | BatchFailsTogether => Rule::KeyIndependence,
            ShedsLoad | Plain | SteadyPolls | SlowPolls | Rejects | FreesOnFailure
            | StoresThrow | CircuitBreaker | NewNotifier | CommitsTogether | Batches => {
                return None;
            }
        })
    }

    /// Whether it has SQL of its own, which the model of Postgres cannot run.
    pub fn needs_real_postgres(self) -> bool {
        self.commits_work() || self.batches()
    }

    /// Whether it commits work with its record.
    pub fn commits_work(self) -> bool {
        (Self::WorkCommittedFirst..=Self::CommitsTogether).contains(&self)
    }

    /// Whether it sends claims in batches.
    pub fn batches(self) -> bool {
        (Self::BatchDeadlocks..=Self::Batches).contains(&self)
    }

    /// Whether it needs records of its own making. Those are on Valkey, since the model of Postgres
    /// knows only the library's statements. `plain` uses them too, to show that they are sound.
    pub(super) fn has_own_records(self) -> bool {
        self <= Self::RefusalDeletesRecord
            || matches!(self, Self::Plain | Self::FullStoreDropsResponse)
    }

    /// Whether it needs a listener of its own making, which is on Valkey.
    pub(super) fn has_own_listener(self) -> bool {
        (Self::NeverResubscribes..=Self::GarbageIsFatal).contains(&self)
            || matches!(self, Self::Plain | Self::AnnouncesOnDemotedNode)
    }

    /// Whether it makes promises about overload and outages. It keeps all but the one that is its bug.
    pub(super) fn is_built_for_load(self) -> bool {
        (Self::QueuesEveryClaim..=Self::ShedsLoad).contains(&self)
    }

    /// Whether it polls at one rate from the start.
    pub(super) fn polls_steadily(self) -> bool {
        self.is_deaf() || matches!(self, Self::SteadyPolls | Self::SlowPolls | Self::FreesOnFailure)
    }

    pub(super) fn is_deaf(self) -> bool {
        matches!(self, Self::DeafFastPoller | Self::DeafTwoCallPoller)
    }

    /// For how long it refuses requests after a store failure.
    pub(super) fn breaker_time(self) -> Duration {
        let has_breaker = matches!(self, Self::CircuitBreaker | Self::UndeclaredBackOff);
        if has_breaker { Duration::from_secs(5) } else { Duration::ZERO }
    }

    /// The pairs that it runs on, and the lawful choices that it claims.
    pub(super) fn profile(self) -> Profile {
        let mut profile = Profile::new(self.name(), Vec::new());
        if self.is_built_for_load() {
            profile.behaviour.calls_per_operation = 1;
            profile.load = super::overload::LIMITS;
            // Its own records have a connection for each call.
            profile.load.max_connections.take_if(|_| self.has_own_records());
        }
        if self <= Self::RefusalDeletesRecord || self == Self::FullStoreDropsResponse {
            profile.stores = vec![Database::Valkey];
        } else if self == Self::NeverCancels || self.needs_real_postgres() {
            profile.stores = vec![Database::Postgres];
        } else if self <= Self::GarbageIsFatal || self == Self::AnnouncesOnDemotedNode {
            profile.notifiers = vec![Notifier::Valkey];
        } else if self <= Self::WakeRestartsWait {
            profile.notifiers = vec![Notifier::Postgres, Notifier::Valkey];
        }
        // Only a batch that waits for locks can deadlock.
        if self.batches() && self != Self::BatchDeadlocks {
            profile.load.isolates_keys_within = Some(Duration::from_millis(50));
        }
        let behaviour = &mut profile.behaviour;
        behaviour.methods = Method::ALL.to_vec();
        behaviour.exactly_once = self.commits_work();
        match self {
            Self::SteadyPolls => behaviour.max_poll = Duration::from_millis(100),
            _ if self.is_deaf() => behaviour.max_poll = Duration::from_millis(200),
            Self::CircuitBreaker => behaviour.store_back_off = Some(self.breaker_time()),
            _ if self.batches() => behaviour.store_patience = Duration::from_secs(4),
            Self::SlowPolls => behaviour.max_poll = Duration::from_secs(2),
            Self::Rejects => {
                (behaviour.in_flight, behaviour.conflict_status, behaviour.mismatch_status) =
                    (InFlight::Reject, 425, 409);
            }
            Self::StoresThrow => behaviour.on_throw = OnThrow::Store,
            Self::FreesOnFailure => {
                (behaviour.on_throw, behaviour.releases) =
                    (OnThrow::Release, Some(Statuses::of(&["429", "5xx"])));
            }
            _ => {}
        }
        profile
    }
}
