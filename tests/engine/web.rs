//! A small site behind the layer, called in process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body as AnyBody;
use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body_util::BodyExt;
use idemkeys::BoxError;
use idemkeys::layer::{Body, CurrentAttempt, IdempotencyLayer};
use tower::util::BoxCloneService;
use tower::{Layer, ServiceExt};

use crate::rig::{Rig, millis, pass, response};

pub struct Site {
    pub rig: Rig,
    pub service: BoxCloneService<Request<AnyBody>, Response<Body>, BoxError>,
    runs: Arc<AtomicUsize>,
}

/// The caller is whoever the `x-user` header says.
pub fn layer_on(rig: &Rig) -> IdempotencyLayer {
    IdempotencyLayer::new(rig.keys.clone(), |head| {
        Some(head.headers.get("x-user")?.to_str().ok()?.to_owned())
    })
}

pub fn post(path: &str, key: &str, body: impl Into<AnyBody>) -> Request<AnyBody> {
    Request::post(path)
        .header("x-user", "alice")
        .header("idempotency-key", key)
        .body(body.into())
        .unwrap()
}

/// Sets a header, or removes it.
pub fn with(
    mut request: Request<AnyBody>,
    name: &'static str,
    value: Option<&str>,
) -> Request<AnyBody> {
    request.headers_mut().remove(name);
    request
        .headers_mut()
        .extend(value.map(|value| (http::HeaderName::from_static(name), value.parse().unwrap())));
    request
}

/// A body of unknown length, with a chunk for each `Ok` and a failure for an `Err`.
pub fn chunks(
    parts: impl IntoIterator<Item = Result<&'static str, &'static str>, IntoIter: Send + 'static>,
) -> AnyBody {
    AnyBody::from_stream(stream::iter(parts))
}

impl Site {
    /// Leases last 300 ms and duplicates wait 100 ms.
    pub fn new(options: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer) -> Self {
        let rig = Rig::with(|options| options.lease(millis(300)).wait(millis(100)));
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&runs);
        let handler = tower::service_fn(move |request| {
            counter.fetch_add(1, Ordering::Relaxed);
            handle(request)
        });
        let service = BoxCloneService::new(options(layer_on(&rig)).layer(handler));
        Self { rig, service, runs }
    }

    pub fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }

    pub async fn try_send(&self, request: Request<AnyBody>) -> Result<Response<Bytes>, BoxError> {
        let (head, body) = self.service.clone().oneshot(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }

    pub async fn send(&self, request: Request<AnyBody>) -> Response<Bytes> {
        self.try_send(request).await.unwrap()
    }

    /// Such as `201` or `201 replayed`.
    pub async fn status(&self, request: Request<AnyBody>) -> String {
        summary(&self.send(request).await)
    }
}

pub fn summary<B>(response: &Response<B>) -> String {
    let mark = if response.headers().get("idempotent-replayed").is_some_and(|v| v == "true") {
        " replayed"
    } else {
        ""
    };
    format!("{}{mark}", response.status().as_u16())
}

/// Echoes the body, unless the path asks for something else. A numeric path is the status.
async fn handle(request: Request<Body>) -> Result<Response<AnyBody>, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let reply = Response::builder().status(head.uri.path()[1..].parse().unwrap_or(201));
    match head.uri.path() {
        "/slow" => pass(1000).await,
        "/fail" => return Err(format!("could not handle {body:?}").into()),
        "/panic" => panic!("a scripted panic over {body:?}"),
        "/broken" => return Ok(reply.body(chunks([Ok("half"), Err("broke off")]))?),
        "/chunks" => return Ok(reply.body(chunks(["one ", "two ", "three"].map(Ok)))?),
        "/own" => {
            let attempt = head
                .extensions
                .get::<CurrentAttempt>()
                .and_then(CurrentAttempt::take)
                .ok_or("no attempt")?;
            attempt.complete(response("stored by the handler")).await?;
        }
        _ => {}
    }
    let reply = reply
        .header("set-cookie", "b=2")
        .header("set-cookie", "a=1")
        .header("x-raw", &b"\xff\xfe"[..]);
    Ok(reply.header("connection", "close").body(body.into())?)
}
