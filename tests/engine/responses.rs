//! Which responses and headers are stored, and what a refusal tells its client.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::{Json, Router, routing};
use bytes::Bytes;
use http::header::{RETRY_AFTER, SET_COOKIE};
use http::{HeaderName, Response, StatusCode};
use idemkeys::layer::{NothingDone, refused_before_work};
use serde_json::Value;
use tower::ServiceExt;

use crate::fakes::{Fault, Op};
use crate::rig::*;
use crate::web::*;

fn problem(refusal: &Response<Bytes>) -> Value {
    serde_json::from_slice(refusal.body()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_response_marked_nothing_done_frees_the_key_under_any_policy() {
    let is_full = Arc::new(AtomicBool::new(true));
    let handler = async move || match is_full.swap(false, Ordering::Relaxed) {
        true => Err((StatusCode::SERVICE_UNAVAILABLE, NothingDone, "the pool is full")),
        false => Ok("paid"),
    };
    let layer = layer_on(&Rig::new()).release_when(|_| false);
    let app = Router::new().route("/", routing::post(handler)).layer(layer);
    for expected in ["503", "200", "200 replayed"] {
        assert_eq!(summary(&app.clone().oneshot(post("/", "k", "")).await.unwrap()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_named_policy_frees_only_refusals_and_the_default_only_429() {
    let (named, default) =
        (Site::new(|layer| layer.release_when(refused_before_work)), Site::new(|l| l));
    let freed = async |site: &Site| {
        let mut freed = Vec::new();
        for status in [200, 303, 400, 401, 402, 408, 409, 422, 429, 500, 502, 503, 504] {
            let request = || post(&format!("/{status}"), &status.to_string(), "");
            site.send(request()).await;
            if !site.status(request()).await.ends_with("replayed") {
                freed.push(status);
            }
        }
        freed
    };
    assert_eq!(freed(&named).await, [400, 401, 422, 429, 503]);
    assert_eq!(freed(&default).await, [429]);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_an_extractor_rejected_can_be_corrected_under_the_same_key() {
    let layer = layer_on(&Rig::new()).release_when(refused_before_work);
    let app = Router::new().route("/", routing::post(async |_: Json<u32>| "paid")).layer(layer);
    for (body, expected) in [("12 EUR", "400"), ("12", "200"), ("12", "200 replayed")] {
        let request = with(post("/", "k", body), "content-type", Some("application/json"));
        assert_eq!(summary(&app.clone().oneshot(request).await.unwrap()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_sees_the_body_unless_it_is_too_large() {
    let site = Site::new(|layer| {
        layer.max_response_bytes(4).release_when_body(|_, body| body.is_none_or(|b| b == b"busy"))
    });
    for (body, expected) in [("busy", "201"), ("done", "201 replayed"), ("large", "201")] {
        assert_eq!(site.send(post("/echo", body, body)).await.body(), body);
        assert_eq!(site.status(post("/echo", body, body)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_that_is_left_out_reaches_only_the_first_caller() {
    let site = Site::new(|layer| layer.store_headers(|name| name != SET_COOKIE));
    let (first, retry) = (site.send(post("/", "k", "")).await, site.send(post("/", "k", "")).await);
    assert_eq!(first.headers().get_all(SET_COOKIE).iter().count(), 2);
    assert!(retry.headers().contains_key("x-raw") && !retry.headers().contains_key(SET_COOKIE));
    // Nor is it in the record: a layer that keeps every header finds none to replay.
    let app = Router::new().route("/", routing::post(async || ())).layer(layer_on(&site.rig));
    let replay = app.oneshot(post("/", "k", "")).await.unwrap();
    assert!(summary(&replay) == "201 replayed" && !replay.headers().contains_key(SET_COOKIE));
}

#[tokio::test(start_paused = true)]
async fn the_key_and_replay_headers_can_have_other_names() {
    let name = HeaderName::from_static;
    let site = Site::new(|layer| {
        layer.key_header(name("x-request-key")).replay_header(name("x-again")).require_key(true)
    });
    let request = |ignored| with(post("/", ignored, ""), "x-request-key", Some("k"));
    assert!(!site.send(request("a")).await.headers().contains_key("x-again"));
    let retry = site.send(request("b")).await;
    assert!(retry.headers()["x-again"] == "true" && summary(&retry) == "201" && site.runs() == 1);
    let missing = problem(&site.send(post("/", "k", "")).await);
    assert_eq!(missing["code"], "key-missing");
    assert!(missing["detail"].as_str().unwrap().contains("x-request-key"), "{missing}");
}

#[tokio::test(start_paused = true)]
async fn each_refusal_has_its_code_and_title_and_says_whether_to_retry() {
    let site = Site::new(|layer| layer.require_key(true).max_request_bytes(4));
    site.rig.store.script(Op::Claim, [Fault::Reject]);
    let cases = [
        (post("/", "k", ""), "unavailable", "Service Unavailable", true),
        (with(post("/", "", ""), "idempotency-key", None), "key-missing", "Bad Request", false),
        (post("/", "a,b", ""), "key-invalid", "Bad Request", false),
        (with(post("/", "k", ""), "x-user", None), "caller-unknown", "Bad Request", false),
        (post("/", "k", chunks([Err("reset")])), "body-unreadable", "Bad Request", false),
        (post("/", "k", "12345"), "request-too-large", "Content Too Large", false),
        (post("/broken", "k", ""), "internal", "Internal Server Error", false),
        (post("/broken", "k", ""), "still-running", "Conflict", true),
        (post("/", "k", ""), "key-reused", "Unprocessable Content", false),
    ];
    for (request, code, title, can_help) in cases {
        let refusal = site.send(request).await;
        let problem = problem(&refusal);
        assert_eq!([&problem["code"], &problem["title"]], [code, title]);
        assert_eq!(
            refusal.headers().get(RETRY_AFTER).is_some_and(|v| v == "1"),
            can_help,
            "{code}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whose_poll_fails_is_not_told_that_nothing_ran() {
    let site = Site::new(|layer| layer);
    let waiter = async {
        site.rig.store.script(Op::Claim, [Fault::SlowReply(0), Fault::Reject]);
        site.send(post("/slow", "k", "")).await
    };
    let (_, refusal) = tokio::join!(biased; site.send(post("/slow", "k", "")), waiter);
    let problem = problem(&refusal);
    assert!(!problem["detail"].as_str().unwrap().contains("did not run"), "{problem}");
    assert_eq!((summary(&refusal), &problem["code"]), ("503".into(), &"outcome-unknown".into()));
    assert_eq!(refusal.headers()[RETRY_AFTER], "1");
}
