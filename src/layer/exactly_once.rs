//! Committing a handler's response in the same transaction as its work, with any driver.

use bytes::Bytes;
use http::Response;
use http_body::Body as HttpBody;

use super::current::State;
use super::{Body, CurrentAttempt};
use crate::sql::Completion;
use crate::{BoxError, Error, ErrorKind, StoreError, StoredResponse, lock};

/// A handler's promise that all its work is in one transaction, which only
/// [`commit_with`](Self::commit_with) commits. Take it as an axum extractor or from
/// [`CurrentAttempt::exactly_once`], and pass it to your Postgres store's `begin`.
///
/// From here on the layer sees to it that:
///
/// - a handler that ends without a commit frees the key, be it by an early return, an error, a
///   panic or a timeout;
/// - after a commit, the client gets the committed response, whatever the handler returns;
/// - a success (2xx or 3xx) that was not committed becomes a `500`, unless it is marked
///   [`NothingDone`](super::NothingDone).
#[derive(Debug, Clone)]
#[must_use = "nothing is stored without a commit"]
pub struct ExactlyOnce(CurrentAttempt);

impl CurrentAttempt {
    /// Promises that all of this request's work is in one transaction.
    ///
    /// # Errors
    /// [`AttemptGone`](ErrorKind::AttemptGone), which is also reported.
    pub fn exactly_once(&self) -> Result<ExactlyOnce, Error> {
        let attempt = self.take_uncommitted()?;
        *lock(&self.state) = State::Uncommitted(Some(attempt));
        Ok(ExactlyOnce(self.clone()))
    }

    fn take_uncommitted(&self) -> Result<crate::Attempt, Error> {
        let mut state = lock(&self.state);
        match std::mem::replace(&mut *state, State::Uncommitted(None)) {
            State::Running(attempt) | State::Uncommitted(Some(attempt)) => Ok(attempt),
            other => {
                *state = other;
                drop(state);
                Err(self.report(Error::new(ErrorKind::AttemptGone)))
            }
        }
    }

    pub(crate) fn report(&self, error: Error) -> Error {
        let error = error.about(self.identity);
        self.layer.keys.report(&error);
        error
    }
}

impl ExactlyOnce {
    /// Reads `response`, has `commit` store it with the work, and gives it back to be returned.
    /// [`Attempt::commit_with`](crate::Attempt::commit_with) says what `commit` must do. After
    /// a transaction that Postgres refused, the handler may try another.
    ///
    /// # Errors
    /// Each is also reported. Answer with a 5xx: the client's retry is replayed if the work was
    /// committed after all, and runs if not.
    pub async fn commit_with<B, F>(
        &self,
        response: Response<B>,
        commit: impl FnOnce(Completion) -> F,
    ) -> Result<Response<Body>, Error>
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
        F: Future<Output = Result<bool, StoreError>>,
    {
        let current = &self.0;
        let (response, stored) =
            self.read(response).await.map_err(|error| current.report(error))?;
        let (state, outcome) = match current.take_uncommitted()?.try_commit(&stored, commit).await {
            Ok(()) => (State::Committed(response.clone()), Ok(response.map(Body::full))),
            // The layer releases the key later, when the handler holds no connection any more.
            Err((error, attempt)) => (State::Uncommitted(attempt), Err(error)),
        };
        *lock(&current.state) = state;
        outcome
    }

    async fn read<B>(
        &self,
        response: Response<B>,
    ) -> Result<(Response<Bytes>, StoredResponse), Error>
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let layer = &self.0.layer;
        let (head, mut body) = response.map(Body::streaming).into_parts();
        let bytes = body
            .buffer(layer.max_response_bytes)
            .await
            .map_err(|_| {
                Error::new(ErrorKind::HandlerFailed).because("its response body broke off")
            })?
            .ok_or(Error::new(ErrorKind::ResponseTooLarge))?;
        let stored = layer
            .to_stored(&head, bytes.clone())
            .map_err(|cause| Error::new(ErrorKind::ResponseUnstorable).because(cause))?;
        Ok((Response::from_parts(head, bytes), stored))
    }
}
