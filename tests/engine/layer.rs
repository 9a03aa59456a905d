//! What the layer makes of a request: replays, refusals, options and limits.

use axum::extract::OriginalUri;
use axum::{Router, routing};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Response};
use idemkeys::layer::Refusal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::ServiceExt;

use crate::fakes::{Fault, Op};
use crate::rig::*;
use crate::web::*;

#[tokio::test(start_paused = true)]
async fn a_retry_gets_the_same_bytes_and_headers_marked_as_a_replay() {
    let site = Site::new(|layer| layer);
    let binary = &b"\x00\xff\xc3("[..];
    let mut first = site.send(post("/echo", "k", binary)).await;
    let mut retry = site.send(post("/x/../echo", "\"k\"", binary)).await;
    assert_eq!([summary(&first), summary(&retry)], ["201", "201 replayed"]);
    assert_eq!([first.body(), retry.body()], [binary; 2]);
    first.headers_mut().remove("connection").unwrap();
    retry.headers_mut().remove("idempotent-replayed");
    assert_eq!(first.headers(), retry.headers());
    assert_eq!(site.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_route_that_requires_a_key_works_under_a_layer_on_the_whole_router() {
    let layer = layer_on(&Rig::with(|options| options));
    let pay = routing::post(async || "paid").layer(layer.clone().require_key(true));
    let router = Router::new().route("/pay", pay).layer(layer);
    let status = async |request| summary(&router.clone().oneshot(request).await.unwrap());
    assert_eq!(status(post("/pay", "k", "")).await, "200");
    assert_eq!(status(post("/pay", "k", "")).await, "200 replayed");
    assert_eq!(status(with(post("/pay", "k", ""), "idempotency-key", None)).await, "400");
}

#[tokio::test(start_paused = true)]
async fn callers_and_operations_have_keys_of_their_own() {
    let site = Site::new(|layer| layer.operation(|head| Some(head.uri.path().to_owned())));
    assert_eq!(site.status(post("/a", "k", "")).await, "201");
    assert_eq!(site.status(post("/b", "k", "")).await, "201");
    assert_eq!(site.status(with(post("/a", "k", ""), "x-user", Some("bob"))).await, "201");
    assert_eq!(site.status(post("/a", "k", "")).await, "201 replayed");
}

#[tokio::test(start_paused = true)]
async fn another_body_query_or_named_header_is_a_mismatch_that_harms_nothing() {
    let site = Site::new(|layer| layer.fingerprint_headers([ACCEPT]));
    site.send(post("/echo", "k", "one")).await;
    assert_eq!(site.status(post("/echo", "k", "two")).await, "422");
    assert_eq!(site.status(post("/echo?q", "k", "one")).await, "422");
    assert_eq!(site.status(with(post("/echo", "k", "one"), "accept", Some(""))).await, "422");
    assert_eq!(
        site.status(with(post("/echo", "k", "one"), "x-other", Some("1"))).await,
        "201 replayed"
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_key_or_another_method_passes_through() {
    let site = Site::new(|layer| layer.methods([Method::PUT]).max_request_bytes(0));
    let mut keyless = with(post("/echo", "", "body"), "idempotency-key", None);
    *keyless.method_mut() = Method::PUT;
    assert_eq!(site.send(keyless).await.body(), "body");
    assert_eq!(site.status(post("/echo", "not,a,key", "body")).await, "201");
    assert!(site.rig.store.times(Op::Claim).is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_refusal_is_a_problem_document_and_runs_nothing() {
    let site = Site::new(|layer| layer.require_key(true).max_request_bytes(4));
    site.rig.store.script(Op::Claim, [Fault::Reject]);
    let cases = [
        (with(post("/", "", ""), "idempotency-key", None), 400, "needs an Idempotency-Key"),
        (post("/", "a,b", ""), 400, "more than one"),
        (with(post("/", "k", ""), "x-user", None), 400, "identified caller"),
        (post("/", "k", chunks([Err("reset")])), 400, "could not be read"),
        (post("/", "k", "12345"), 413, "too large"),
        (post("/", "k", chunks(std::iter::repeat(Ok("1")))), 413, "too large"),
        (with(post("/", "k", ""), "x-user", Some("")), 500, "failed"),
        (post("/", "k", "1234"), 503, "did not run"),
    ];
    for (request, status, words) in cases {
        let refusal = site.send(request).await;
        let problem: serde_json::Value = serde_json::from_slice(refusal.body()).unwrap();
        assert_eq!((refusal.status().as_u16(), &problem["status"]), (status, &status.into()));
        assert_eq!(refusal.headers()[CONTENT_TYPE], "application/problem+json");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
    assert_eq!((site.runs(), site.rig.reported()), (0, vec!["bad-identity", "claim-failed"]));
}

#[tokio::test(start_paused = true)]
async fn refusals_can_be_rewritten() {
    let site = Site::new(|layer| {
        layer.refuse_with(|refusal| match refusal {
            Refusal::Conflict => Response::builder().status(425).body("later".into()).unwrap(),
            other => other.to_response(),
        })
    });
    let both = tokio::join!(biased; site.status(post("/slow", "k", "")), site.status(post("/slow", "k", "")));
    assert_eq!(both, ("201".into(), "425".into()));
    assert_eq!(site.status(post("/other", "k", "")).await, "422");
}

#[tokio::test(start_paused = true)]
async fn a_body_in_chunks_is_the_same_request_as_in_one_piece() {
    let site = Site::new(|layer| layer.max_request_bytes(6));
    assert_eq!(
        site.send(post("/echo", "k", chunks(["ab", "", "cd", "ef"].map(Ok)))).await.body(),
        "abcdef"
    );
    assert_eq!(site.status(post("/echo", "k", "abcdef")).await, "201 replayed");
}

#[tokio::test(start_paused = true)]
async fn nested_axum_routes_are_told_apart_by_their_original_target() {
    let rig = Rig::new();
    let layer =
        layer_on(&rig).target(|head| Some(head.extensions.get::<OriginalUri>()?.to_string()));
    let account = Router::new().route("/pay", routing::post(async || "paid")).layer(layer);
    let app = Router::new().nest("/accounts/{id}", account);
    for (path, expected) in [
        ("/accounts/1/pay", "200"),
        ("/accounts/2/pay", "422"),
        ("/accounts/1/pay", "200 replayed"),
    ] {
        assert_eq!(summary(&app.clone().oneshot(post(path, "k", "")).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn plain_hyper_serves_a_run_and_its_replay_over_one_connection() {
    let rig = Rig::new();
    let handler = tower::service_fn(async |_| {
        Ok::<_, std::convert::Infallible>(Response::new("noted".to_owned()))
    });
    let service = hyper_util::service::TowerToHyperService::new(tower::Layer::layer(
        &layer_on(&rig),
        handler,
    ));
    let (mut client, server) = tokio::io::duplex(4096);
    let server = hyper_util::rt::TokioIo::new(server);
    tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(server, service));

    let head =
        "POST /notes HTTP/1.1\r\nx-user: alice\r\nIdempotency-Key: k\r\ncontent-length: 2\r\n";
    client
        .write_all(format!("{head}\r\nhi{head}connection: close\r\n\r\nhi").as_bytes())
        .await
        .unwrap();
    let mut replies = String::new();
    client.read_to_string(&mut replies).await.unwrap();
    let counts = ["200 OK", "content-length: 5", "noted", "idempotent-replayed: true"]
        .map(|s| replies.matches(s).count());
    assert_eq!(counts, [2, 2, 2, 1], "{replies}");
}
