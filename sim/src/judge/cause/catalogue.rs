//! Every cause that the judge can name: what was seen, and the bug that is usually behind it.

use crate::terms::named;

/// Each entry has a name, the wider causes that would show the same way, and its two sentences.
macro_rules! causes {
    ($($variant:ident = $name:literal, [$($wider:ident),*], $seen:literal, $usual:literal;)+) => {
        named! {
            /// A kind of bug, as it shows from outside. `about` says what was seen.
            pub enum Cause { $(#[doc = $seen] $variant = $name,)+ }
        }

        impl Cause {
            /// What is usually wrong with a subject that shows this.
            pub fn usual(self) -> &'static str {
                match self { $(Self::$variant => $usual),+ }
            }

            /// The causes that would lead to this too, and to plainer failures beside it.
            pub(super) fn wider(self) -> &'static [Self] {
                match self { $(Self::$variant => &[$(Self::$wider),*]),+ }
            }
        }
    };
}

causes! {
    NotReplayed = "not-replayed", [],
        "A retry ran again, although its key had a response to replay.",
        "The response is not stored, or the claim does not look for it.";
    NotHeld = "not-held", [],
        "A duplicate ran while another request held the key.",
        "The claim is not in the store before the handler starts, or its lease is read in the wrong unit or time zone.";
    LocalClaim = "local-claim", [],
        "The library has no claim across servers: a duplicate on another server ran beside the first request.",
        "Keys are locked only within one process, or the store is only read before the handler starts.";
    ClaimRace = "claim-race", [NotHeld],
        "Two requests claimed one key at the same moment, and both ran.",
        "The claim reads the record and then writes it. It has to be one conditional write.";
    SharedToken = "shared-token", [NotHeld],
        "A duplicate ran on the server that already held its key.",
        "The token belongs to the server or the connection, or a batch sends the key once for both. Each request needs a claim of its own.";
    ReadsBeforeLock = "reads-before-lock", [NotReplayed],
        "A duplicate waited for the lock, and then ran although a response had been stored.",
        "The record is read before the lock is taken, and not again once it is held.";
    WrongClock = "wrong-clock", [NotHeld],
        "A key ran again too early while a server's clock was off.",
        "Leases or expiry are judged by each server's own clock. The store's clock is the same for all.";
    RunsUnclaimed = "runs-unclaimed", [NotHeld],
        "A waiter ran when its key was released, but did not hold the key.",
        "A waiter that finds no record runs at once. It has to claim the key first.";
    TakeoverLosesKey = "takeover-loses-key", [NotHeld],
        "A request that had taken a key over lost it before its own lease ended.",
        "The takeover leaves the ended lease as it is, or is a read followed by an unconditional write.";
    StaleComplete = "stale-complete", [],
        "A request that had lost its key stored its response over its successor's record.",
        "The write that stores the response does not check that its token still holds the key.";
    StaleRelease = "stale-release", [],
        "A request that had lost its key deleted its successor's record.",
        "The release does not check that its token still holds the key.";
    EndsWithLease = "ends-with-lease", [],
        "A record was gone after its lease, although its ttl had not ended.",
        "The record's expiry is set to the lease. The lease should only let a duplicate take over.";
    LateCompleteRefused = "late-complete-refused", [EndsWithLease],
        "A response that came after its lease was not stored, although nobody had taken the key over.",
        "The write that stores the response checks the lease. It should check only the token.";
    RefusalFrees = "refusal-frees", [],
        "A key ran again after another request under it was refused.",
        "The code that refuses a request also deletes the record, which is not that request's.";
    ThrowFrees = "throw-frees", [],
        "A key was free after its handler threw, although the profile says that it is not.",
        "Clean-up code releases the key on every error. If that is meant, set `on_throw = \"release\"`.";
    StatusFrees = "status-frees", [NotReplayed],
        "An error response was not replayed, although the profile says that its status is kept.",
        "The key is released for this status. If that is meant, list the status under `releases`.";
    LargeNotStored = "large-not-stored", [NotReplayed],
        "A large response was not replayed, and its key ran again.",
        "A response past some limit is not stored, and its key is released.";
    ClientCancels = "client-cancels", [],
        "A key ran again because its first client had hung up.",
        "The handler or the save runs in the request's own task, which is cancelled when the client leaves.";
    ShutdownFrees = "shutdown-frees", [],
        "A key ran again within its lease after its holder had been told to shut down.",
        "The shutdown releases the keys of handlers that are still running.";
    LostInFault = "lost-in-fault", [],
        "A key ran again after a fault that should have left its record alone.",
        "Code that handles an error or a shutdown releases the key, or takes the error for a missing record.";
    RunsTwice = "runs-twice", [],
        "One request ran its handler twice.",
        "A retry around the store call also repeats the handler.";
    FailsOpen = "fails-open", [],
        "A handler ran although the store had not granted its claim.",
        "A store error or timeout is taken to mean that there is no record.";
    LateClaim = "late-claim", [],
        "A handler started on a claim whose reply had taken longer than the lease.",
        "The server does not claim again after a late reply, as `confirms_late_claims` promises.";
    AnswersFirst = "answers-first", [],
        "A client got its response before the store had confirmed it.",
        "The response is sent first, and saved in the background or not at all.";
    DropsSave = "drops-save", [],
        "A response whose save had failed was not stored once the store was back.",
        "A failed save is not tried again, or it queues behind new claims and is dropped.";

    AnswersUncommitted = "answers-uncommitted", [RecordWithoutWork],
        "A client got the response of work that was rolled back.",
        "The response is sent even if the commit fails.";
    RecordWithoutWork = "record-without-work", [],
        "A response was stored and replayed, although its work was rolled back.",
        "The response is stored outside the transaction of the work, before that commits.";
    WorkWithoutRecord = "work-without-record", [],
        "Work was committed without its response, so its key could run again.",
        "The work is committed first, and the response is stored in another transaction.";
    StaleCommit = "stale-commit", [WorkWithoutRecord],
        "A request that had lost its key still committed its work.",
        "The transaction commits even if the write that stores the response matched no row.";
    FailedRunCommits = "failed-run-commits", [],
        "The work of a handler that failed was committed.",
        "The transaction commits whatever the handler returned. It should roll back if no response is stored.";

    PartialResponse = "partial-response", [],
        "A client got a response that no handler had given.",
        "The response is stored in two writes, or only a part of its body is stored.";
    WrongContent = "wrong-content", [],
        "A response's status or body differed from what the handler gave.",
        "The body is stored as text or JSON and not as bytes, or is cut short, or is stored compressed.";
    WrongHeaders = "wrong-headers", [],
        "A replay's headers differed from the original's.",
        "The headers are stored as a map with one value for each name, or some are left out.";
    WrongMark = "wrong-mark", [],
        "A replay was not marked as one, or a first response was.",
        "The header that marks replays is not set for them alone, or is not the profile's `replay_header`.";

    NoFingerprint = "no-fingerprint", [],
        "A different request under a used key was treated as a duplicate.",
        "The stored fingerprint is not compared with the request's, or leaves out part of the body.";
    PartIgnored = "part-ignored", [NoFingerprint],
        "A request that differed only outside its body was treated as a duplicate.",
        "The fingerprint leaves out the path, the query or the method.";
    CheckedOnce = "checked-once", [NoFingerprint],
        "A waiter was not refused when a different request took its key.",
        "The fingerprint is compared on a request's first try only.";
    ForeignTakeover = "foreign-takeover", [NoFingerprint, EndsWithLease],
        "A different request took over a key whose lease had ended.",
        "The takeover checks the lease, but not the fingerprint.";
    MismatchWaits = "mismatch-waits", [NoFingerprint],
        "A different request under a running key was not refused at once.",
        "The fingerprint is compared only once a response is stored. If that is meant, set `mismatch_waits`.";
    FalseMismatch = "false-mismatch", [],
        "A request was refused as a mismatch, although no different request had its key.",
        "The fingerprint covers something that changes between retries, or an old record was left behind.";
    SharedIdentity = "shared-identity", [],
        "Requests with different scopes or keys were treated as one.",
        "The record's key leaves out the scope or part of the key, or joins the two with no separator.";
    KeyNotParsed = "key-not-parsed", [],
        "Two spellings of one key were treated as different keys.",
        "The header is used as it comes, with its quotes. If that is meant, set `key_syntax = \"opaque\"`.";
    BadKeyAccepted = "bad-key-accepted", [KeyNotParsed],
        "A request with a malformed key did not get 400.",
        "The header is not checked, or a key that fails the check is treated as no key.";
    GoodKeyRefused = "good-key-refused", [KeyNotParsed],
        "A request whose key was in order got 400.",
        "The check on keys is stricter than the protocol's, or counts the quotes in the length.";

    NeverExpires = "never-expires", [],
        "A record was still in force after its ttl.",
        "The write that stores the response drops the expiry, or none is set, or reads do not check it.";
    TtlExtended = "ttl-extended", [NeverExpires],
        "A record that had been replayed was still in force after its ttl.",
        "Each replay starts the record's ttl again.";
    ExpirySetApart = "expiry-set-apart", [NeverExpires],
        "A record whose claim was interrupted never expired.",
        "The expiry is set by a second command, which the fault kept from being sent.";
    NotReleased = "not-released", [],
        "A key that was to be released still kept later requests out.",
        "The response is stored or the key is left held, although `releases` or `on_throw` says to free it.";
    NoTakeover = "no-takeover", [],
        "A duplicate did not take over a key whose lease had ended.",
        "The claim never checks the lease, or each try of a duplicate starts the holder's lease again.";
    LockOutlivesHolder = "lock-outlives-holder", [],
        "A key stayed held after its holder's connection had died.",
        "The claim is a committed record, or a lock that outlives its session, though `freed_by` says otherwise.";
    LosesToItself = "loses-to-itself", [],
        "A request whose first claim got no reply then waited for its own record.",
        "A claim is retried under a new token, or does not recognise its own token.";
    KeepsAbandonedClaim = "keeps-abandoned-claim", [],
        "A request that was refused left its key held.",
        "A claim that timed out still reached the store, and is not released.";
    WaitsForAnotherKey = "waits-for-another-key", [],
        "A request waited for a row that was locked under another key.",
        "A batch waits for every row that it names, or all calls share one connection. Skip the locked row, and send its call alone.";
    FailsWithAnotherKey = "fails-with-another-key", [],
        "A request failed while the only trouble was with another key's record.",
        "One record's error is given to every call of its batch. Fail that call alone.";
    FalseConflict = "false-conflict", [],
        "A request got a conflict, although nothing was running under its key.",
        "A store error or an old record is taken to mean that the key is held.";
    GivesUpEarly = "gives-up-early", [],
        "A duplicate got a conflict before its wait had run out.",
        "The waiter stops when its next poll would be past the deadline, or it does not wait at all (`in_flight`).";
    WakeIsFinal = "wake-is-final", [GivesUpEarly],
        "A duplicate got a conflict when it was woken, before its wait had run out.",
        "A wake is taken to mean that the run is over. A waiter that finds the key still held has to go on waiting.";
    NoLastTry = "no-last-try", [GivesUpEarly],
        "A duplicate got a conflict, although the key was no longer held when its wait ran out.",
        "The waiter does not ask the store once more at its deadline.";
    Unordered = "unordered", [],
        "The answers for one key fit no order of operations on one record.",
        "Some operation takes several statements, and another request's came between them.";
    WrongLayout = "wrong-layout", [],
        "A stored record or a notification did not have the protocol's format.",
        "It is encoded or hashed in another way. If that is meant, set `layout = \"own\"`.";

    NoPoll = "no-poll", [],
        "A waiter did not ask the store again in time.",
        "Waiters rely on the notifier alone, or the gap between their polls grows past `max_poll`.";
    IgnoresStore = "ignores-store", [],
        "A waiter asked the store, and went on waiting although the key was no longer held.",
        "The poll reads an old copy of the record, or does not handle every state that it can be in.";
    NoWake = "no-wake", [],
        "A notification reached a server, but did not wake its waiter.",
        "The listener does not pass notifications on, or looks for waiters under another key.";
    WakeLostInClaim = "wake-lost-in-claim", [NoWake],
        "A notification that came while its waiter was asking the store was lost.",
        "The waiter registers for a wake after its claim has come back. It has to register before.";
    WakesOneWaiter = "wakes-one-waiter", [NoWake],
        "A notification did not wake all of a server's waiters for its key.",
        "The table of waiters holds one for each key, or the listener wakes only the first.";
    HeartbeatSwallows = "heartbeat-swallows", [NoWake],
        "A notification that came during a heartbeat was lost.",
        "The listener discards what it reads while it waits for the heartbeat's reply.";
    NotAnnounced = "not-announced", [],
        "A waiter was not woken, because the end of the run was never announced.",
        "The server does not publish after it stores a response or releases a key.";
    ReleaseNotAnnounced = "release-not-announced", [NotAnnounced],
        "A waiter was not woken, because a release was not announced.",
        "The server publishes after it stores a response, but not after it releases a key.";
    PublisherStaysDown = "publisher-stays-down", [NotAnnounced],
        "A server's announcements did not get through again after a fault.",
        "The publisher keeps a connection that is broken, or that leads to a node which a failover has demoted.";
    NotListening = "not-listening", [],
        "A waiter was not woken, because an announcement never reached its server.",
        "The server does not subscribe, or it listens on another channel.";
    NoResubscribe = "no-resubscribe", [NotListening],
        "A server did not listen again after its listener had failed.",
        "The listener does not reconnect, tries only once, or does not subscribe again when it is back.";
    ResubscribesOnce = "resubscribes-once", [NoResubscribe],
        "A server came back from its listener's first failure, but not from a later one.",
        "The reconnect is not in a loop, or the new connection has no error handler.";
    NoHeartbeat = "no-heartbeat", [NoResubscribe],
        "A server did not notice that its listener had gone silent.",
        "The listener has no heartbeat, so a connection that is open but dead is never replaced.";
    FailsWithNotifier = "fails-with-notifier", [],
        "A fault of the notifier failed a request.",
        "An error from publishing or subscribing reaches the client, or undoes the write that it is part of.";
    AwaitsNotifier = "awaits-notifier", [],
        "A fault of the notifier held up a request.",
        "The request waits for its announcement or subscription. Those belong in the background.";
    WaitsTooLong = "waits-too-long", [],
        "A request was answered late, although its store was healthy.",
        "The wait has no deadline, or a duplicate waits on a lock in its own process that has none.";
    WakeRestartsWait = "wake-restarts-wait", [WaitsTooLong],
        "A duplicate that kept being woken waited past its deadline.",
        "Each wake starts the wait again. The deadline has to be set once, when the request comes.";
    NoStoreDeadline = "no-store-deadline", [],
        "A slow or failing store held a request for longer than `store_deadline` allows.",
        "Store calls have no timeout, or their retries have no overall limit.";
    Spins = "spins", [],
        "A server called the store far more often than its polls and wakes explain.",
        "The waiting loop has no pause. If it is meant to poll that often, lower `max_poll`.";
    ListenerSpins = "listener-spins", [],
        "A listener that was refused tried again with hardly a pause.",
        "The loop that reconnects the listener does not back off.";
    Backlog = "backlog", [],
        "An overloaded server spent the store's time on requests that it did not serve.",
        "Store calls queue with no limit, and are sent even when they can no longer meet their deadline.";
    SlowRefusals = "slow-refusals", [Backlog],
        "An overloaded server was slow to refuse what it could not serve.",
        "A request that there is no room for waits for its deadline, and is refused only then.";
    ConnectionsPileUp = "connections-pile-up", [],
        "A server had more connections at the database than its profile allows.",
        "A statement that timed out is not cancelled, so its backend stays while the pool opens another.";

    Crashes = "crashes", [],
        "A server exited or panicked.",
        "An error is not handled. The server's last words say which.";
    StoreErrorIsFatal = "store-error-is-fatal", [Crashes],
        "A server exited or panicked after a fault of its store.",
        "An error on a store connection, perhaps an idle one, is not handled.";
    ListenerErrorIsFatal = "listener-error-is-fatal", [Crashes],
        "A server exited or panicked after a fault of its notifier's connection.",
        "An error on the listener's or the publisher's connection is not handled.";
    PayloadIsFatal = "payload-is-fatal", [Crashes],
        "A server exited or panicked after an unexpected notification.",
        "The listener assumes that every payload is well formed, and about a key that it knows.";
    Leaks = "leaks", [],
        "A server kept something for requests that were over.",
        "A waiter's entry, task or connection is not removed on every path out of a request.";
    FailsUnprovoked = "fails-unprovoked", [],
        "A request failed, although its server and its store were healthy.",
        "The server has an error of its own. Its output, or the last reply from the store, says which.";
    BacksOffTooLong = "backs-off-too-long", [FailsUnprovoked],
        "A server went on failing requests after a store fault had ended.",
        "A broken connection is kept, or a circuit breaker stays open for longer than `store_back_off`.";
}
