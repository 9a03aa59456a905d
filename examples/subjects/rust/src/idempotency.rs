//! The idempotency middleware: claim the key, then run, replay, wait or refuse.

use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout_at};

use crate::notifiers::{Notifier, Wake};
use crate::protocol::{Stored, digest, fingerprint, parse_key, problem};
use crate::stores::{Claim, Store};

const FIRST_GAP: Duration = Duration::from_millis(50);
const MAX_GAP: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: usize = 16 << 20;

/// Marks the response of a handler that failed. Its key is left to its lease.
#[derive(Clone)]
pub struct Failed;

pub struct Options {
    pub store: Store,
    pub notifier: Option<Notifier>,
    pub scope_header: &'static str,
    pub operation: &'static str,
    pub lease: Duration,
    pub wait: Duration,
    pub ttl: Duration,
}

#[derive(Clone)]
pub struct Idempotency {
    options: Arc<Options>,
    wakes: broadcast::Sender<Wake>,
}

/// Protects each request that has a key.
pub async fn protect(State(layer): State<Idempotency>, request: Request, next: Next) -> Response {
    if !request.headers().contains_key("idempotency-key") {
        return next.run(request).await;
    }
    // In a task of its own, so that a client that hangs up cancels neither the run nor the save.
    let answer = tokio::spawn(layer.answer(request, next)).await;
    answer.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
        eprintln!("a request failed: {error}");
        problem(StatusCode::SERVICE_UNAVAILABLE, "The request could not be served")
    })
}

impl Idempotency {
    pub fn start(options: Options) -> Self {
        let layer = Self { options: Arc::new(options), wakes: broadcast::Sender::new(256) };
        let Self { options, wakes } = layer.clone();
        tokio::spawn(async move {
            if let Some(notifier) = &options.notifier {
                notifier.keep_listening(&wakes).await;
            }
        });
        layer
    }

    async fn answer(self, request: Request, next: Next) -> Result<Response, BoxError> {
        let Options { scope_header, operation, lease, ttl, .. } = *self.options;
        let (head, body) = request.into_parts();
        let Some(key) = parse_key(&head.headers) else {
            return Ok(problem(StatusCode::BAD_REQUEST, "Malformed Idempotency-Key"));
        };
        let Ok(body) = to_bytes(body, MAX_REQUEST_BYTES).await else {
            return Ok(problem(StatusCode::BAD_REQUEST, "The body broke off, or is too large"));
        };
        let scope = head.headers.get(scope_header).map_or(&b"anonymous"[..], |it| it.as_bytes());
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| error.to_string())?;
        let claim = Claim {
            identity: digest(&[scope, operation.as_bytes(), key.as_bytes()]),
            fingerprint: fingerprint(&head, &body),
            token: hex::encode(token),
            lease,
            ttl,
        };
        if let Some(instead) = self.await_turn(&claim).await? {
            return Ok(instead);
        }

        let (head, body) = next.run(Request::from_parts(head, body.into())).await.into_parts();
        let response = Response::from_parts(head, to_bytes(body, usize::MAX).await?);
        if response.extensions().get::<Failed>().is_none() {
            let is_kept = response.status() != StatusCode::TOO_MANY_REQUESTS;
            self.finish(claim, is_kept.then(|| Stored::new(&response))).await;
        }
        Ok(response.map(Body::from))
    }

    /// What to answer, or `None` when it is this request's turn to run.
    async fn await_turn(&self, claim: &Claim) -> Result<Option<Response>, BoxError> {
        // Subscribed before the first claim, so that no wake falls between the two.
        let (mut wakes, identity) = (self.wakes.subscribe(), hex::encode(&claim.identity));
        let (mut next_poll, mut gap) = (Instant::now(), FIRST_GAP);
        let deadline = next_poll + self.options.wait;
        loop {
            let tried = Instant::now();
            let Some(record) = self.options.store.claim(claim).await? else { return Ok(None) };
            if record.fingerprint != claim.fingerprint {
                let title = "The key was used for another request";
                return Ok(Some(problem(StatusCode::UNPROCESSABLE_ENTITY, title)));
            } else if let Some(stored) = record.response {
                return stored.replay().map(Some);
            } else if tried >= deadline {
                return Ok(Some(problem(StatusCode::CONFLICT, "The request is still running")));
            }
            // A try that a wake caused leaves the schedule as it is.
            if tried >= next_poll {
                (next_poll, gap) = (tried + gap, MAX_GAP.min(gap * 2));
            }
            let woken = async {
                while matches!(wakes.recv().await, Ok(Wake::One(other)) if other != identity) {}
            };
            let _ = timeout_at(next_poll.min(deadline), woken).await;
            // One try serves all the wakes that have come so far.
            wakes = wakes.resubscribe();
        }
    }

    /// Stores or frees, and then announces without waiting. The caller gets its response regardless.
    async fn finish(self, claim: Claim, response: Option<Stored>) {
        let finished = match &response {
            Some(response) => self.options.store.complete(&claim, response).await,
            None => self.options.store.release(&claim).await,
        };
        finished.unwrap_or_else(|error| eprintln!("could not store or release: {error}"));
        tokio::spawn(async move {
            if let Some(notifier) = &self.options.notifier {
                let announced = notifier.announce(&hex::encode(claim.identity)).await;
                announced.unwrap_or_else(|error| eprintln!("could not announce: {error}"));
            }
        });
    }
}
