//! What the layer makes of a handler: policies, failures, large responses and disconnects.

use std::task::{Context, Poll};

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use idemkeys::layer::Body;
use tokio::time::timeout;
use tower::{Layer, Service, ServiceExt};

use crate::fakes::{Fault, Op};
use crate::rig::*;
use crate::web::*;

async fn twice(site: &Site, path: &str) -> [String; 2] {
    [site.status(post(path, path, "")).await, site.status(post(path, path, "")).await]
}

#[tokio::test(start_paused = true)]
async fn only_a_429_frees_the_key_unless_the_policy_says_otherwise() {
    let site = Site::new(|layer| layer);
    assert_eq!(twice(&site, "/429").await, ["429", "429"]);
    assert_eq!(twice(&site, "/500").await, ["500", "500 replayed"]);

    let site = Site::new(|layer| layer.release_when(|head| head.status.is_server_error()));
    assert_eq!(twice(&site, "/429").await, ["429", "429 replayed"]);
    assert_eq!(twice(&site, "/500").await, ["500", "500"]);
}

#[tokio::test(start_paused = true)]
async fn the_answer_waits_for_the_store_and_is_given_even_if_that_fails() {
    let site = Site::new(|layer| layer);
    site.rig.store.script(Op::Complete, [Fault::SlowRequest(70), Fault::Reject]);
    site.send(post("/echo", "one", "")).await;
    assert_eq!(site.rig.store.now(), 70);
    assert_eq!(site.send(post("/echo", "two", "yours")).await.body(), "yours");
    assert_eq!(site.rig.reported(), ["complete-failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_fails_leaves_its_key_to_the_lease_and_stops_renewal() {
    for (path, answer) in [("/fail", None), ("/panic", Some(500)), ("/broken", Some(500))] {
        let site = Site::new(|layer| layer.auto_renew(true));
        let first = site.try_send(post(path, "k", "")).await;
        assert_eq!(first.ok().map(|response| response.status().as_u16()), answer);
        site.rig.assert_idle().await;
        assert_eq!(site.rig.reported(), ["handler-failed"]);
        assert_eq!(site.status(post(path, "k", "")).await, "409");
        assert_eq!(site.status(post("/echo", "other", "")).await, "201");
        pass(200).await;
        let _ = site.try_send(post(path, "k", "")).await;
        assert_eq!(site.runs(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_cannot_be_stored_is_sent_and_keeps_the_key_whatever_the_policy() {
    for path in ["/204", "/600"] {
        let site = Site::new(|layer| layer.release_when(|_| true));
        assert_eq!(site.status(post(path, "k", "body")).await, path[1..]);
        assert_eq!(site.status(post(path, "k", "body")).await, "409");
        assert_eq!(site.rig.reported(), ["response-unstorable"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_too_large_to_store_reaches_its_caller_and_never_runs_again() {
    for path in ["/chunks", "/echo"] {
        let site = Site::new(|layer| layer.max_response_bytes(5));
        assert_eq!(site.send(post(path, "k", "one two three")).await.body(), "one two three");
        assert_eq!(site.rig.reported(), ["response-too-large"]);
        pass(1000).await;
        assert_eq!(site.status(post(path, "k", "one two three")).await, "500 replayed");
        assert_eq!(site.runs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_of_exactly_the_limit_is_stored() {
    let site = Site::new(|layer| layer.max_response_bytes("one two three".len()));
    assert_eq!(twice(&site, "/chunks").await, ["201", "201 replayed"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_disconnects_cancels_neither_the_handler_nor_the_save() {
    for leaves_after in [500, 1020] {
        let site = Site::new(|layer| layer);
        site.rig.store.script(Op::Complete, [Fault::SlowRequest(50)]);
        assert!(timeout(millis(leaves_after), site.send(post("/slow", "k", ""))).await.is_err());
        pass(1051 - leaves_after).await;
        assert_eq!(site.status(post("/slow", "k", "")).await, "201 replayed");
        assert_eq!(site.runs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_handler_whose_client_has_gone() {
    let site = Site::new(|layer| layer);
    assert!(timeout(millis(10), site.send(post("/slow", "k", ""))).await.is_err());
    site.rig.keys.shutdown().await;
    assert_eq!(site.rig.store.times(Op::Complete), [1000]);
    assert_eq!(site.status(post("/echo", "other", "")).await, "503");
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_outlives_its_lease_is_taken_over_unless_it_is_renewed() {
    for (auto_renew, second, reported) in
        [(false, "201", vec!["lease-lost"]), (true, "409", vec![])]
    {
        let site = Site::new(|layer| layer.auto_renew(auto_renew));
        let later = async {
            pass(700).await;
            site.status(post("/slow", "k", "")).await
        };
        assert_eq!(
            tokio::join!(site.status(post("/slow", "k", "")), later),
            ("201".into(), second.into())
        );
        assert_eq!(site.rig.reported(), reported);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_end_its_own_attempt() {
    let site = Site::new(|layer| layer);
    assert_eq!(site.send(post("/own", "k", "sent")).await.body(), "sent");
    assert_eq!(site.send(post("/own", "k", "sent")).await.body(), "stored by the handler");
    assert_eq!((site.rig.store.times(Op::Complete).len(), site.rig.reported()), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn trailers_reach_the_handler_and_its_own_caller() {
    let rig = Rig::new();
    let echo = tower::service_fn(async |request: Request<Body>| {
        Ok::<_, ()>(Response::new(request.into_body()))
    });
    let trailers = HeaderMap::from_iter([(http::header::ETAG, "x".parse().unwrap())]);
    let request = post("/", "k", "data")
        .map(|body| body.with_trailers(std::future::ready(Some(Ok(trailers.clone())))));
    let body = layer_on(&rig)
        .layer(echo)
        .oneshot(request)
        .await
        .unwrap()
        .into_body()
        .collect()
        .await
        .unwrap();
    assert_eq!(body.trailers(), Some(&trailers));
    assert_eq!(body.to_bytes(), "data");
}

#[derive(Clone)]
struct NeverReady;

impl Service<Request<Body>> for NeverReady {
    type Response = Response<Body>;
    type Error = &'static str;
    type Future = std::future::Pending<Result<Response<Body>, &'static str>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), &'static str>> {
        Poll::Ready(Err("closed"))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        unreachable!("it never was ready")
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_fails_before_it_sees_the_request_frees_the_key() {
    let rig = Rig::new();
    assert_eq!(
        layer_on(&rig).layer(NeverReady).oneshot(post("/", "k", "")).await.unwrap_err(),
        "closed"
    );
    assert_eq!(rig.store.times(Op::Release), [0]);
}
