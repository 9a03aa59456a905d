//! Every job under criterion, beside its floor. It starts its own Postgres and Valkey.

#[path = "../jobs/mod.rs"]
mod jobs;
mod layer;
mod load;
mod plot;

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use futures_util::future::join_all;
use idemlab::judge::judge;
use idemlab::terms::{Database, Notifier, Pair};
use tokio::runtime::Runtime;

use jobs::floor::Floor;
use jobs::library::Library;
use jobs::wake::{FloorWake, LibraryWake, SETTLE};
use jobs::{CALLERS, Client, Servers, fresh_keys, harness, new_identity, notifying_pairs, polling};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(10)
        .configure_from_args();
    let (servers, runtime) = (Servers::start(), Runtime::new().unwrap());
    wakes(&mut criterion, &servers, &runtime);
    stores(&mut criterion, &servers, &runtime);
    load::curves(&mut criterion, &servers, &runtime);
    fan_out(&mut criterion, &servers, &runtime);
    layer::overhead(&mut criterion, &runtime);
    simulation(&mut criterion);
    criterion.final_summary();
}

/// The sum of `count` timings, taken one after another.
fn in_turn(runtime: &Runtime, count: u64, time: impl AsyncFn() -> Duration) -> Duration {
    (0..count).map(|_| runtime.block_on(time())).sum()
}

fn wakes(criterion: &mut Criterion, servers: &Servers, runtime: &Runtime) {
    let mut group = criterion.benchmark_group("wake");
    group.sampling_mode(SamplingMode::Flat).measurement_time(Duration::from_millis(500));
    for pair in notifying_pairs() {
        let library = runtime.block_on(LibraryWake::connect(servers, pair));
        let floor = runtime.block_on(FloorWake::connect(servers, pair));
        group.bench_function(BenchmarkId::new("library", pair), |bencher| {
            bencher.iter_custom(|count| {
                in_turn(runtime, count, async || library.time(1, SETTLE).await)
            });
        });
        group.bench_function(BenchmarkId::new("floor", pair), |bencher| {
            bencher.iter_custom(|count| in_turn(runtime, count, async || floor.time().await));
        });
    }
    for &store in Database::BUILT_IN {
        let library = runtime.block_on(LibraryWake::connect(servers, polling(store)));
        // How long polling takes depends on where in its schedule the handler ends.
        let handlers = (1..=25).map(|tenths| Duration::from_millis(100 * tenths));
        let mean = async || {
            let waits = join_all(handlers.clone().map(|handler| library.time(1, handler))).await;
            waits.iter().sum::<Duration>() / waits.len() as u32
        };
        group.bench_function(BenchmarkId::new("polling", store), |bencher| {
            bencher.iter_custom(|count| in_turn(runtime, count, mean));
        });
    }
}

fn stores(criterion: &mut Criterion, servers: &Servers, runtime: &Runtime) {
    for &store in Database::BUILT_IN {
        let library =
            runtime.block_on(Library::connect(servers, polling(store), "", Duration::ZERO));
        let floor = runtime.block_on(Floor::connect(servers, store));
        let (completed, running) = (new_identity(), new_identity());
        runtime.block_on(library.fresh(0, completed));
        let mut attempt = runtime.block_on(library.claim(running));
        runtime.block_on(async { attempt.keep_renewed() });
        let mut group = criterion.benchmark_group(store.name());
        let sides: [(&str, Arc<dyn Client>); 2] =
            [("library", Arc::new(library)), ("floor", Arc::new(floor))];
        for (side, client) in &sides {
            for callers in [1, CALLERS] {
                group.throughput(Throughput::Elements(callers as u64));
                group.bench_function(
                    BenchmarkId::new(format!("fresh x{callers}"), side),
                    |bencher| {
                        bencher.iter_custom(|each| {
                            runtime.block_on(fresh_keys(client, callers, each))
                        });
                    },
                );
            }
            group.throughput(Throughput::Elements(1));
            group.bench_function(BenchmarkId::new("replay", side), |bencher| {
                bencher.iter(|| runtime.block_on(client.replay(completed)));
            });
            group.bench_function(BenchmarkId::new("poll", side), |bencher| {
                bencher.iter(|| runtime.block_on(client.poll(running)));
            });
        }
    }
}

fn fan_out(criterion: &mut Criterion, servers: &Servers, runtime: &Runtime) {
    let pair = Pair { store: Database::Valkey, notifier: Notifier::Valkey };
    let library = runtime.block_on(LibraryWake::connect(servers, pair));
    let mut group = criterion.benchmark_group("fan-out");
    group.sampling_mode(SamplingMode::Flat).measurement_time(Duration::from_millis(200));
    for waiters in [1, 100, 10_000] {
        let until_all_wait = SETTLE + Duration::from_micros(10) * waiters;
        let time = async || library.time(waiters as usize, until_all_wait).await;
        group.bench_function(waiters.to_string(), |bencher| {
            bencher.iter_custom(|count| in_turn(runtime, count, time));
        });
    }
    assert_eq!(library.waiter.keys.stats().waiters, 0);
}

fn simulation(criterion: &mut Criterion) {
    let sweep = || Vec::from_iter((0..12).map(harness::sweep_one));
    let seeds = sweep();
    let mut group = criterion.benchmark_group("harness");
    group.sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::Elements(seeds.iter().map(|seed| seed.requests as u64).sum()));
    group.bench_function("simulation/sweep", |bencher| bencher.iter(sweep));
    let idle = Vec::from_iter(seeds.into_iter().map(harness::idle_twin));
    group.bench_function("simulation/idle", |bencher| {
        bencher.iter(|| idle.iter().for_each(|run| run()))
    });
    for (name, history) in
        ["judge/1 min", "judge/10 min"].into_iter().zip(harness::short_and_long_history())
    {
        group.throughput(Throughput::Elements(history.events.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| judge(black_box(&history))));
    }
}
