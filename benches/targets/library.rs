//! The library's targets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use idemkeys::IdempotencyKeys;
use idemkeys::memory::MemoryStore;
use idemlab::terms::{Database, Pair};

use crate::jobs::floor::{Floor, postgres_client};
use crate::jobs::library::Library;
use crate::jobs::wake::{FloorWake, LibraryWake, SETTLE};
use crate::jobs::{
    CALLERS, Client, FINGERPRINT, Servers, fresh_keys, new_identity, notifying_pairs, polling,
};
use crate::sheet::{Sheet, Target, in_turns, percentile};

const WAKES: usize = 1_000;
const LOAD_ROUNDS: usize = 40;
const KEYS_PER_CALLER: u64 = 40;

pub async fn measure(servers: &Servers, sheet: &mut Sheet) {
    if sheet.begins("Wake latency, as a multiple of the floor") {
        wakes(servers, sheet).await;
    }
    if sheet.begins("Fresh keys a second from 32 callers, as a multiple of the floor") {
        for &store in Database::BUILT_IN {
            let library = alone(servers, polling(store)).await;
            let floor = Floor::connect(servers, store).await;
            let least = if store == Database::Postgres { 1.5 } else { 1.1 };
            compare_load(sheet, store, Arc::new(library), Arc::new(floor), least).await;
        }
    }
    if sheet.begins("Keys a second with a notifier, as a share of those with none") {
        for pair in notifying_pairs() {
            let (with, without) =
                (alone(servers, pair).await, alone(servers, polling(pair.store)).await);
            compare_load(sheet, pair, Arc::new(with), Arc::new(without), 0.9).await;
        }
    }
    if sheet.begins("Replays and polls, as a multiple of the floor") {
        for &store in Database::BUILT_IN {
            reads(servers, store, sheet).await;
        }
    }
    if sheet.begins("What duplicates cost the store") {
        crowds(servers, sheet).await;
        writes(servers, sheet).await;
    }
}

async fn alone(servers: &Servers, pair: Pair) -> Library {
    Library::connect(servers, pair, "load", Duration::ZERO).await
}

async fn wakes(servers: &Servers, sheet: &mut Sheet) {
    for pair in notifying_pairs() {
        let library = LibraryWake::connect(servers, pair).await;
        let floor = FloorWake::connect(servers, pair).await;
        let times =
            in_turns(WAKES, async || library.time(1, SETTLE).await, async || floor.time().await)
                .await;
        for (percent, most) in [(50, 1.3), (99, 3.0)] {
            let sides = times.each_ref().map(|times| percentile(times, percent));
            sheet.ratio(format!("{pair}, p{percent}"), sides, Target::AtMost(most));
        }
    }
}

async fn compare_load(
    sheet: &mut Sheet,
    what: impl std::fmt::Display,
    one: Arc<dyn Client>,
    other: Arc<dyn Client>,
    least: f64,
) {
    let round = async |client| fresh_keys(client, CALLERS, KEYS_PER_CALLER).await;
    let times =
        in_turns(LOAD_ROUNDS, async || round(&one).await, async || round(&other).await).await;
    let keys = CALLERS as f64 * KEYS_PER_CALLER as f64;
    let [one, other] = times.map(|times| keys / percentile(&times, 50).as_secs_f64());
    sheet.row(what, format!("{one:.0} against {other:.0}"), one / other, Target::AtLeast(least));
}

async fn timed(work: impl Future) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

async fn reads(servers: &Servers, store: Database, sheet: &mut Sheet) {
    let (library, floor) =
        (alone(servers, polling(store)).await, Floor::connect(servers, store).await);
    let key = new_identity();
    let attempt = library.claim(key).await;
    let polls = in_turns(
        WAKES,
        async || timed(library.poll(key)).await,
        async || timed(floor.poll(key)).await,
    )
    .await;
    library.complete(attempt).await;
    let replays = in_turns(
        WAKES,
        async || timed(library.replay(key)).await,
        async || timed(floor.replay(key)).await,
    )
    .await;
    for (job, times) in [("replay", replays), ("poll", polls)] {
        sheet.ratio(
            format!("{store}, {job}, p50"),
            times.map(|times| percentile(&times, 50)),
            Target::None,
        );
    }
}

async fn crowds(servers: &Servers, sheet: &mut Sheet) {
    for pair in Pair::all() {
        let wake = LibraryWake::connect(servers, pair).await;
        wake.time(200, Duration::from_secs(2)).await;
        let measured = "calls after their first tries, over a 2 s handler".to_owned();
        let calls = wake.waiter.keys.stats().polls as f64;
        sheet.row(format!("200 duplicates, {pair}"), measured, calls, Target::AtMost(25.0));
    }
}

/// A row lock takes a transaction id, so none of those means none of these.
async fn writes(servers: &Servers, sheet: &mut Sheet) {
    // On a server of its own, where no vacuum is busy with the other jobs' rows.
    let quiet =
        Servers { valkey: servers.valkey.clone(), ..tokio::task::block_in_place(Servers::start) };
    let (library, observer) =
        (alone(&quiet, polling(Database::Postgres)).await, postgres_client(&quiet).await);
    let (running, completed) = (new_identity(), new_identity());
    let _attempt = library.claim(running).await;
    library.fresh(0, completed).await;
    let pass = async || {
        for _ in 0..100 {
            library.poll(running).await;
            library.replay(completed).await;
        }
        let marks = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8, \
                     (pg_current_wal_insert_lsn() - '0/0')::float8";
        let marks = observer.query_one(marks, &[]).await.unwrap();
        [0, 1].map(|column| marks.get::<_, f64>(column))
    };
    let (first, second) = (pass().await, pass().await);
    for (index, what) in ["transaction ids", "bytes of WAL"].into_iter().enumerate() {
        let figure = second[index] - first[index];
        sheet.row(
            "100 polls and 100 replays, postgres",
            format!("{what} on a second pass"),
            figure,
            Target::AtMost(0.0),
        );
    }
}

pub fn memory(sheet: &mut Sheet) {
    const WAITERS: usize = 10_000;
    if !sheet.begins("Memory for each of 10,000 waiters") {
        return;
    }
    for key_count in [1, WAITERS] {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let keys = IdempotencyKeys::builder(MemoryStore::new()).build().unwrap();
        let identities = Vec::from_iter((0..key_count).map(|_| new_identity()));
        let claims = identities.iter().map(|&identity| keys.begin(identity, FINGERPRINT));
        let _holders = runtime.block_on(join_all(claims));
        let parked = allocation_counter::measure(|| {
            for &identity in identities.iter().cycle().take(WAITERS) {
                let keys = keys.clone();
                runtime.spawn(async move { keys.begin(identity, FINGERPRINT).await });
            }
            runtime.block_on(async { tokio::time::sleep(Duration::from_millis(500)).await });
        });
        assert_eq!(keys.stats().waiters, WAITERS as u64);
        let bytes = parked.bytes_current as f64 / WAITERS as f64;
        let measured = "bytes of heap, with its task".to_owned();
        sheet.row(
            if key_count == 1 { "On one key" } else { "Each on its own key" },
            measured,
            bytes,
            Target::AtMost(2048.0),
        );
    }
}
