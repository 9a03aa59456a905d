//! A user's tower service as a subject.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use idemkeys::{BoxError, BoxFuture};
use tower_service::Service;

use crate::subject::{Body, Subject, remarks, whole};

/// The lock is for a service that is not `Sync`. Each request gets a clone.
struct Served<S>(Mutex<S>);

pub(super) fn subject<S, B>(service: S) -> Arc<dyn Subject>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S: Service<Request<Incoming>, Error: Into<BoxError>, Future: Send>,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Arc::new(Served(Mutex::new(service)))
}

impl<S, B> Subject for Served<S>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S: Service<Request<Incoming>, Error: Into<BoxError>, Future: Send>,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn answer(self: Arc<Self>, request: Request<Incoming>) -> BoxFuture<'static, Response<Body>> {
        let mut service = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let answer = async move {
            poll_fn(|context| service.poll_ready(context).map_err(Into::into)).await?;
            let response = service.call(request).await.map_err(Into::into)?;
            Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
        };
        Box::pin(async { answer.await.unwrap_or_else(failed) })
    }

    fn holdings(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    fn cleans_up(&self) -> bool {
        false
    }
}

fn failed(error: BoxError) -> Response<Body> {
    remarks::add(|| remarks::with_causes(&*error));
    let mut response = Response::new(whole(""));
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    response
}
