//! A request's way through the layer, up to the decision whether it runs.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower_service::Service;
use tracing::Instrument;

use super::{Body, CurrentAttempt, IdempotencyLayer, Refusal, run};
use crate::engine::Unstoppable;
use crate::protocol::KEY_HEADER;
use crate::{BoxError, BoxFuture, Error, ErrorKind, Identity, Key, Outcome};

/// The service that [`IdempotencyLayer`] makes.
///
/// It is always ready, and waits for the inner service only when a request is to run. A waiting
/// duplicate therefore takes no place in a concurrency limit further in.
#[derive(Debug, Clone)]
pub struct Idempotency<S> {
    pub(super) inner: S,
    pub(super) layer: Arc<IdempotencyLayer>,
}

impl<S, In, Out> Service<Request<In>> for Idempotency<S>
where
    S: Service<Request<Body>, Response = Response<Out>, Error: Send, Future: Send>
        + Clone
        + Send
        + 'static,
    In: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        let body = Body::streaming(body);
        match self.layer.identify(&head) {
            Ok(Some(identity)) => {
                let span = tracing::info_span!("idempotency", %identity);
                Box::pin(self.clone().protect(identity, head, body).instrument(span))
            }
            Ok(None) => {
                let mut inner = self.inner.clone();
                Box::pin(async move {
                    poll_fn(|context| inner.poll_ready(context)).await?;
                    Ok(inner.call(Request::from_parts(head, body)).await?.map(Body::streaming))
                })
            }
            Err(refusal) => Box::pin(std::future::ready(Ok(self.layer.refuse(&refusal)))),
        }
    }
}

impl<S, Out> Idempotency<S>
where
    S: Service<Request<Body>, Response = Response<Out>, Error: Send, Future: Send> + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` keeps two copies of each argument, in every waiter"
    )]
    fn protect(
        self,
        identity: Identity,
        head: Parts,
        mut body: Body,
    ) -> impl Future<Output = Result<Response<Body>, S::Error>> {
        async move {
            let fingerprints = match body.buffer(self.layer.max_request_bytes).await {
                Ok(Some(bytes)) => self.layer.fingerprints(&head, &bytes),
                Ok(None) => return Ok(self.layer.refuse(&Refusal::RequestTooLarge)),
                Err(_) => return Ok(self.layer.refuse(&Refusal::UnreadableBody)),
            };
            let attempt = match self.layer.keys.begin_any(identity, fingerprints).await {
                Ok(Outcome::Run(attempt)) => attempt,
                Ok(Outcome::Replay(stored)) => return Ok(self.layer.to_replay(&stored)),
                Ok(Outcome::Conflict) => return Ok(self.layer.refuse(&Refusal::Conflict)),
                Ok(Outcome::Mismatch) => return Ok(self.layer.refuse(&Refusal::Mismatch)),
                Err(error) if error.key_was_held() => {
                    return Ok(self.layer.refuse(&Refusal::OutcomeUnknown));
                }
                Err(_) => return Ok(self.layer.refuse(&Refusal::Unavailable)),
            };
            // Up to here a client that disconnects takes its request with it. From here it does not.
            let running =
                run::run(self.layer, self.inner, attempt, Request::from_parts(head, body));
            Unstoppable::new(running.in_current_span()).await
        }
    }
}

impl IdempotencyLayer {
    /// Gives `None` for a request that is not this layer's concern.
    fn identify(&self, head: &Parts) -> Result<Option<Identity>, Refusal> {
        if !self.methods.contains(&head.method) {
            return Ok(None);
        }
        let key = Key::from_header(&head.headers, &self.key_header);
        let Some(key) = key.map_err(Refusal::BadKey)? else {
            return if self.require_key { Err(self.missing_key()) } else { Ok(None) };
        };
        let scope = (self.scope)(head).ok_or(Refusal::NoScope)?;
        let operation = (self.operation)(head);
        let identity = Identity::new(&scope, operation.as_deref(), &key).map_err(|cause| {
            self.keys.report(&Error::new(ErrorKind::BadIdentity).because(cause));
            Refusal::Internal
        })?;
        // If a layer further out holds the key, this one would wait for its own request.
        let held = head.extensions.get::<CurrentAttempt>().map(|outer| outer.identity);
        Ok((held != Some(identity)).then_some(identity))
    }

    fn missing_key(&self) -> Refusal {
        if self.key_header == KEY_HEADER {
            return Refusal::MissingKey;
        }
        Refusal::MissingKeyIn(self.key_header.clone())
    }

    pub(super) fn refuse(&self, refusal: &Refusal) -> Response<Body> {
        tracing::debug!(%refusal, "refused");
        (self.refuse_with)(refusal).map(Body::full)
    }
}
