//! Running the handler for a request that holds its key, and ending the attempt.
//!
//! A handler's errors and panics may quote the request, so reports say only that they happened.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower_service::Service;

use super::{Body, CurrentAttempt, IdempotencyLayer, Refusal};
use crate::{Attempt, BoxError, Error, ErrorKind, Identity, StoredResponse};

pub(super) async fn run<S, Out>(
    layer: Arc<IdempotencyLayer>,
    mut inner: S,
    mut attempt: Attempt,
    mut request: Request<Body>,
) -> Result<Response<Body>, S::Error>
where
    S: Service<Request<Body>, Response = Response<Out>>,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let run = Run { layer: &layer, identity: attempt.identity() };
    if layer.auto_renew {
        attempt.keep_renewed();
    }
    if let Err(error) = poll_fn(|context| inner.poll_ready(context)).await {
        // The handler has not seen the request, so a duplicate may run at once.
        let _ = attempt.release().await;
        return Err(error);
    }
    let current = CurrentAttempt::new(attempt);
    request.extensions_mut().insert(current.clone());
    let handled = async {
        let response = inner.call(request).await?.map(Body::streaming);
        Ok(match current.take() {
            Some(attempt) => run.end(attempt, response).await,
            None => response,
        })
    };
    let handled = AssertUnwindSafe(handled).catch_unwind().await;
    // Renewal must stop even if the handler left a clone of the extension somewhere.
    drop(current.take());
    match handled {
        Ok(Ok(response)) => Ok(response),
        Ok(Err(error)) => {
            run.report(Error::new(ErrorKind::HandlerFailed).because("it returned an error"));
            Err(error)
        }
        Err(_) => Ok(run.fail("it panicked")),
    }
}

struct Run<'a> {
    layer: &'a IdempotencyLayer,
    identity: Identity,
}

impl Run<'_> {
    /// The caller gets the handler's response however the ending goes. The engine reports failures.
    async fn end(&self, attempt: Attempt, response: Response<Body>) -> Response<Body> {
        let (head, mut body) = response.into_parts();
        let Ok(bytes) = body.buffer(self.layer.max_response_bytes).await else {
            return self.fail("its response body broke off");
        };
        let is_whole = bytes.is_some();
        match StoredResponse::new(head.status, &head.headers, bytes.unwrap_or_default()) {
            Err(cause) => self.report(Error::new(ErrorKind::ResponseUnstorable).because(cause)),
            Ok(_) if (self.layer.release_when)(&head) => drop(attempt.release().await),
            Ok(stored) if is_whole => drop(attempt.complete(stored).await),
            Ok(_) => self.complete_with_stand_in(attempt).await,
        }
        Response::from_parts(head, body)
    }

    /// The work is done. Were the key left to its lease, a retry would do it again.
    async fn complete_with_stand_in(&self, attempt: Attempt) {
        self.report(Error::new(ErrorKind::ResponseTooLarge));
        let (head, body) = (self.layer.refuse_with)(&Refusal::ResponseTooLarge).into_parts();
        match StoredResponse::new(head.status, &head.headers, body) {
            Ok(stand_in) => drop(attempt.complete(stand_in).await),
            Err(cause) => self.report(Error::new(ErrorKind::ResponseUnstorable).because(cause)),
        }
    }

    fn fail(&self, how: &'static str) -> Response<Body> {
        self.report(Error::new(ErrorKind::HandlerFailed).because(how));
        self.layer.refuse(&Refusal::Internal)
    }

    fn report(&self, error: Error) {
        self.layer.keys.report(&error.about(self.identity));
    }
}
