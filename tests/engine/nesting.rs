//! Routes under axum's `nest`, and sharing their keys with servers of the first release.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::{Router, routing};
use http::{HeaderMap, StatusCode};
use idemkeys::layer::{IdempotencyLayer, LegacyFingerprints, json_by_value};
use idemkeys::{Fingerprint, Identity, Key, Outcome};
use tower::ServiceExt;

use crate::fakes::{Fault, Op};
use crate::rig::*;
use crate::web::*;

const ONE: &str = "/sellers/1/payouts";
const TWO: &str = "/sellers/2/payouts";

/// Servers that share a store. Leases last 300 ms.
struct Fleet {
    rig: Rig,
    runs: Arc<AtomicUsize>,
}

impl Fleet {
    fn new() -> Self {
        Self { rig: Rig::with(|options| options.lease(millis(300))), runs: Arc::default() }
    }

    /// Its handler takes `work` milliseconds, and answers with `status`.
    fn server(
        &self,
        work: u64,
        status: u16,
        options: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer,
    ) -> Router {
        let runs = Arc::clone(&self.runs);
        let handler = routing::post(async move || {
            runs.fetch_add(1, Ordering::Relaxed);
            pass(work).await;
            StatusCode::from_u16(status).unwrap()
        });
        let routes = ["/", "/payouts", "/payouts/"]
            .into_iter()
            .fold(Router::new(), |routes, path| routes.route(path, handler.clone()))
            .layer(options(layer_on(&self.rig)));
        let sellers = Router::new().nest("/sellers/{seller}", routes.clone());
        sellers.clone().nest("/regions/{region}", sellers).nest_service("/shops/{shop}", routes)
    }

    fn current(&self) -> Router {
        self.server(0, 201, |layer| layer)
    }

    fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }
}

/// The first release hashed the URI as the layer saw it.
fn first_release(layer: IdempotencyLayer) -> IdempotencyLayer {
    layer.target(|head| Some(head.uri.to_string()))
}

async fn send(server: &Router, path: &str) -> String {
    send_with(server, path, "k", "").await
}

async fn send_with(server: &Router, path: &str, key: &str, body: &'static str) -> String {
    summary(&server.clone().oneshot(post(path, key, body)).await.unwrap())
}

#[tokio::test(start_paused = true)]
async fn another_prefix_is_another_request_with_no_option_set() {
    for (first, other) in [
        (ONE, TWO),
        (ONE, "/sellers/1/payouts/"),
        ("/sellers/1/payouts/", "/sellers/2/payouts/"),
        ("/sellers/1", "/sellers/2"),
        ("/sellers/1?a=1", "/sellers/2?a=1"),
        ("/sellers/1/payouts?a=1", "/sellers/1/payouts?a=2"),
        ("/regions/eu/sellers/1/payouts", "/regions/us/sellers/1/payouts"),
        ("/regions/eu/sellers/1/payouts", ONE),
        ("/shops/1/payouts", "/shops/2/payouts"),
    ] {
        let server = Fleet::new().current();
        assert_eq!(send(&server, first).await, "201");
        assert_eq!(send(&server, other).await, "422", "{first}, then {other}");
        assert_eq!(send(&server, &format!("https://example.com{first}")).await, "201 replayed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_with_the_stripped_path_is_replayed_until_that_is_switched_off() {
    for (path, stripped) in [
        (ONE, "/payouts"),
        ("/regions/eu/sellers/1/payouts/?a=1", "/payouts/?a=1"),
        ("/sellers/1?a=1", "/?a=1"),
    ] {
        let (fleet, body) = (Fleet::new(), r#"{ "a": 1 }"#);
        let identity = Identity::new("alice", None, &Key::new("k").unwrap()).unwrap();
        let old = Fingerprint::new("POST", stripped, &HeaderMap::new(), &[], body.as_bytes());
        let Ok(Outcome::Run(attempt)) = fleet.rig.elsewhere.begin(identity, old).await else {
            panic!("the key is new")
        };
        attempt.complete(response("paid")).await.unwrap();

        let hooked = fleet.server(0, 201, |layer| layer.fingerprint_body(json_by_value));
        let strict =
            fleet.server(0, 201, |layer| layer.legacy_fingerprints(LegacyFingerprints::Reject));
        assert_eq!(send_with(&fleet.current(), path, "k", body).await, "201 replayed");
        assert_eq!(send_with(&hooked, path, "k", body).await, "201 replayed");
        assert_eq!(send_with(&fleet.current(), path, "k", "other").await, "422");
        assert_eq!(send_with(&strict, path, "k", body).await, "422");
        assert_eq!((fleet.runs(), fleet.rig.keys.stats().mismatches), (0, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_an_old_server_and_gets_its_response() {
    let fleet = Fleet::new();
    let (old, new) = (fleet.server(200, 200, first_release), fleet.current());
    let answers = tokio::join!(biased; send(&old, ONE), send(&new, ONE));
    assert_eq!((answers, fleet.runs()), (("200".into(), "200 replayed".into()), 1));
}

#[tokio::test(start_paused = true)]
async fn one_retry_takes_over_from_an_old_server_even_if_a_reply_is_lost() {
    let fleet = Fleet::new();
    let (old, new) = (fleet.server(60_000, 200, first_release), fleet.current());
    let retries = async {
        pass(400).await;
        fleet.rig.store.script(Op::Claim, [Fault::SlowReply(0), Fault::LoseReply]);
        tokio::join!(biased; send(&new, ONE), send(&new, ONE))
    };
    let (_, answers) = tokio::join!(biased; send(&old, ONE), retries);
    assert_eq!((answers, fleet.runs()), (("201".into(), "201 replayed".into()), 2));
    assert_eq!(send(&old, ONE).await, "201 replayed");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_an_old_server_frees_gets_the_whole_path() {
    let fleet = Fleet::new();
    let (old, new) = (fleet.server(200, 429, first_release), fleet.current());
    assert_eq!(tokio::join!(biased; send(&old, ONE), send(&new, ONE)).1, "201");
    assert_eq!(send(&new, TWO).await, "422");
}

#[tokio::test(start_paused = true)]
async fn an_old_server_never_runs_a_new_servers_key() {
    let fleet = Fleet::new();
    let (old, new) = (fleet.server(0, 200, first_release), fleet.server(1000, 201, |layer| layer));
    let retries = async {
        let while_held = send(&old, ONE).await;
        pass(500).await;
        [while_held, send(&old, ONE).await]
    };
    assert_eq!(tokio::join!(biased; send(&new, ONE), retries).1, ["422", "422"]);
    assert_eq!((send(&old, ONE).await, fleet.runs()), ("422".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_deploy_in_two_steps_replays_every_retry() {
    let fleet = Fleet::new();
    let old = fleet.server(0, 201, first_release);
    let between =
        fleet.server(0, 201, |layer| layer.legacy_fingerprints(LegacyFingerprints::Write));
    let new = fleet.current();
    let pairs = [(&old, &between), (&between, &old), (&between, &new), (&new, &between)];
    for (key, (first, second)) in ["a", "b", "c", "d"].into_iter().zip(pairs) {
        assert_eq!(send_with(first, ONE, key, "").await, "201");
        assert_eq!(send_with(second, ONE, key, "").await, "201 replayed", "{key}");
    }
}
