//! Latency against offered load, up to and past capacity. It also writes `reports/latency.md`.
//!
//! New keys come at a fixed rate whether or not earlier ones were answered, and each is timed from
//! when it was due. So a library that falls behind cannot slow its callers down, and hide that.

use std::cell::{LazyCell, OnceCell};
use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode};
use futures_util::future::join_all;
use idemlab::terms::Database;
use tokio::runtime::Runtime;

use crate::jobs::library::Library;
use crate::jobs::{Client, Servers, fresh_keys, new_identity, polling};
use crate::plot;

const PERCENTS_OF_CAPACITY: [u32; 8] = [5, 25, 50, 75, 90, 100, 125, 200];
const PERCENTILES: [usize; 2] = [50, 99];
/// Long enough for an overload to fill the queue, and be shed.
const LENGTH: Duration = Duration::from_secs(3);
/// criterion's samples are this many stretches of one run.
const SAMPLES: usize = 10;
/// Enough callers to fill batches.
const SATURATING_CALLERS: usize = 512;
const KEYS_PER_CALLER: u64 = 60;
const PACE: Duration = Duration::from_micros(100);

/// One run at one rate.
pub struct Point {
    pub offered: f64,
    served: f64,
    refused: usize,
    /// Of the keys that were served, in the order in which they were due.
    latencies: Vec<Duration>,
}

impl Point {
    fn measure(runtime: &Runtime, library: &Library, offered: f64) -> Self {
        let (began, count) = (Instant::now(), (offered * LENGTH.as_secs_f64()) as u32);
        let send = |key: u32| {
            let (due, library) = (began + LENGTH * key / count, library.clone());
            while Instant::now() < due {
                std::thread::sleep(PACE);
            }
            runtime.spawn(
                async move { library.try_fresh(new_identity()).await.then(|| due.elapsed()) },
            )
        };
        let answers = runtime.block_on(join_all(Vec::from_iter((0..count).map(send))));
        let latencies = Vec::from_iter(answers.into_iter().filter_map(Result::unwrap));
        let served = latencies.len() as f64 / began.elapsed().as_secs_f64();
        Self { offered, served, refused: count as usize - latencies.len(), latencies }
    }

    /// p50 and p99.
    pub fn percentiles(&self) -> [Duration; 2] {
        PERCENTILES.map(|percent| percentile(&self.latencies, percent))
    }
}

fn percentile(times: &[Duration], percent: usize) -> Duration {
    *times.to_vec().select_nth_unstable((times.len() * percent).div_ceil(100) - 1).1
}

pub fn curves(criterion: &mut Criterion, servers: &Servers, runtime: &Runtime) {
    let each =
        Database::BUILT_IN.iter().map(|&store| (store, curve(criterion, servers, runtime, store)));
    let curves = Vec::from_iter(each);
    // A filter on the command line leaves points out.
    if curves.iter().all(|(_, points)| points.len() == PERCENTS_OF_CAPACITY.len()) {
        let reports = concat!(env!("CARGO_MANIFEST_DIR"), "/reports");
        std::fs::write(format!("{reports}/latency.svg"), plot::draw(&curves)).unwrap();
        std::fs::write(format!("{reports}/latency.md"), page(&curves)).unwrap();
    }
}

fn curve(
    criterion: &mut Criterion,
    servers: &Servers,
    runtime: &Runtime,
    store: Database,
) -> Vec<Point> {
    let connect =
        || runtime.block_on(Library::connect(servers, polling(store), "", Duration::ZERO));
    let capacity = LazyCell::new(|| {
        let client: Arc<dyn Client> = Arc::new(connect());
        let took = runtime.block_on(fresh_keys(&client, SATURATING_CALLERS, KEYS_PER_CALLER));
        SATURATING_CALLERS as f64 * KEYS_PER_CALLER as f64 / took.as_secs_f64()
    });
    let mut group = criterion.benchmark_group(format!("offered load/{store}"));
    group.sampling_mode(SamplingMode::Flat).sample_size(SAMPLES);
    group.warm_up_time(Duration::from_millis(5)).measurement_time(Duration::from_millis(50));
    let measure = |percent: u32| {
        let point = OnceCell::new();
        for percentile_wanted in PERCENTILES {
            let mut stretches = (0..SAMPLES).cycle();
            let id = BenchmarkId::new(format!("p{percentile_wanted}"), format!("{percent}%"));
            group.bench_function(id, |bencher| {
                let offered = *capacity * f64::from(percent) / 100.0;
                let times =
                    &point.get_or_init(|| Point::measure(runtime, &connect(), offered)).latencies;
                let stretch = times.chunks(times.len() / SAMPLES).nth(stretches.next().unwrap());
                let latency = percentile(stretch.unwrap(), percentile_wanted);
                bencher.iter_custom(|count| {
                    // criterion raises the count until an iteration has taken some real time.
                    std::thread::sleep(Duration::from_millis(count));
                    latency * count as u32
                });
            });
        }
        point.into_inner()
    };
    PERCENTS_OF_CAPACITY.into_iter().filter_map(measure).collect()
}

fn page(curves: &[(Database, Vec<Point>)]) -> String {
    let mut page = "# Latency against offered load\n\n\
        Written by `cargo bench --bench latency -- 'offered load'`. Each time is that of a claim and a \
        complete. [The method](../docs/benchmarks.md#latency-under-load) has the rest.\n\n\
        ![p50 and p99 against offered load, on each store](latency.svg)\n\n\
        | Store | Of capacity | Offered a second | Served a second | Refused | p50 | p99 |\n\
        |---|--:|--:|--:|--:|--:|--:|\n"
        .to_owned();
    for (store, points) in curves {
        for (point, percent) in points.iter().zip(PERCENTS_OF_CAPACITY) {
            let (Point { offered, served, refused, .. }, [p50, p99]) = (point, point.percentiles());
            let row = format!(
                "{percent}% | {offered:.0} | {served:.0} | {refused} | {p50:.1?} | {p99:.1?}"
            );
            writeln!(page, "| {store} | {row} |").unwrap();
        }
    }
    page
}
