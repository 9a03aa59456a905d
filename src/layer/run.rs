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

use super::current::State;
use super::{Body, CurrentAttempt, IdempotencyLayer, NothingDone, Refusal};
use crate::{Attempt, BoxError, Error, ErrorKind, StoredResponse};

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
    if layer.auto_renew {
        attempt.keep_renewed();
    }
    if let Err(error) = poll_fn(|context| inner.poll_ready(context)).await {
        // The handler has not seen the request, so a duplicate may run at once.
        let _ = attempt.release().await;
        return Err(error);
    }
    let current = CurrentAttempt::new(layer, attempt);
    request.extensions_mut().insert(current.clone());
    let handler = async { Ok(inner.call(request).await?.map(Body::streaming)) };
    let (answer, has_response) = match AssertUnwindSafe(handler).catch_unwind().await {
        Ok(Ok(response)) => (Ok(response), true),
        Ok(Err(error)) => {
            current.report(Error::new(ErrorKind::HandlerFailed).because("it returned an error"));
            (Err(error), false)
        }
        Err(_) => (Ok(current.fail("it panicked")), false),
    };
    match current.finish() {
        State::Running(attempt) if has_response => {
            // The response's body and the policy are the user's code too.
            let ended = AssertUnwindSafe(current.end(attempt, answer?)).catch_unwind().await;
            Ok(ended.unwrap_or_else(|_| current.fail("it panicked")))
        }
        State::Running(_) | State::Taken => answer,
        State::Uncommitted(attempt) => {
            if let Some(attempt) = attempt {
                let _ = attempt.release().await;
            }
            answer.map(|response| current.unless_false_success(response))
        }
        State::Committed(response) => Ok(response.map(Body::full)),
    }
}

impl CurrentAttempt {
    /// The caller gets the handler's response however the ending goes. The engine reports failures.
    async fn end(&self, attempt: Attempt, response: Response<Body>) -> Response<Body> {
        if is_marked_nothing_done(&response) {
            let _ = attempt.release().await;
            return response;
        }
        let (head, mut body) = response.into_parts();
        let Ok(bytes) = body.buffer(self.layer.max_response_bytes).await else {
            return self.fail("its response body broke off");
        };
        match self.layer.to_stored(&head, bytes.clone().unwrap_or_default()) {
            Err(cause) => {
                drop(self.report(Error::new(ErrorKind::ResponseUnstorable).because(cause)))
            }
            Ok(_) if (self.layer.release_when)(&head, bytes.as_deref()) => {
                drop(attempt.release().await)
            }
            Ok(stored) if bytes.is_some() => drop(attempt.complete(stored).await),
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
            Err(cause) => {
                drop(self.report(Error::new(ErrorKind::ResponseUnstorable).because(cause)))
            }
        }
    }

    /// The work was not committed, so the client must not hear that it was done.
    fn unless_false_success(&self, response: Response<Body>) -> Response<Body> {
        let status = response.status();
        if (status.is_success() || status.is_redirection()) && !is_marked_nothing_done(&response) {
            self.report(Error::new(ErrorKind::NotCommitted));
            return self.layer.refuse(&Refusal::Internal);
        }
        response
    }

    fn fail(&self, how: &'static str) -> Response<Body> {
        self.report(Error::new(ErrorKind::HandlerFailed).because(how));
        self.layer.refuse(&Refusal::Internal)
    }
}

fn is_marked_nothing_done(response: &Response<Body>) -> bool {
    response.extensions().get::<NothingDone>().is_some()
}
