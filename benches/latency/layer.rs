//! What the tower layer adds to a request, with no database to hide it.

use std::convert::Infallible;

use criterion::Criterion;
use http::{Request, Response};
use idemkeys::IdempotencyKeys;
use idemkeys::layer::IdempotencyLayer;
use idemkeys::memory::MemoryStore;
use tokio::runtime::Runtime;
use tower::{Layer, ServiceExt, service_fn};

use crate::jobs::BODY;

async fn handler<B>(_: Request<B>) -> Result<Response<String>, Infallible> {
    Ok(Response::new(BODY.to_owned()))
}

fn request(key: u64) -> Request<String> {
    Request::post("/payments").header("idempotency-key", key).body(BODY.to_owned()).unwrap()
}

pub fn overhead(criterion: &mut Criterion, runtime: &Runtime) {
    let keys = IdempotencyKeys::builder(MemoryStore::new()).build().unwrap();
    let protected =
        IdempotencyLayer::new(keys, |_| Some("alice".into())).layer(service_fn(handler));
    let send = |key| runtime.block_on(protected.clone().oneshot(request(key)));
    let mut new_keys = 1..;
    let mut group = criterion.benchmark_group("layer");
    group.bench_function("none", |bencher| bencher.iter(|| runtime.block_on(handler(request(0)))));
    group.bench_function("fresh", |bencher| bencher.iter(|| send(new_keys.next().unwrap())));
    group.bench_function("replay", |bencher| bencher.iter(|| send(0)));
}
