//! The reference as a subject: the `idemkeys` tower layer around the harness's handler.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use idemkeys::layer::{CurrentAttempt, Idempotency, IdempotencyLayer};
use idemkeys::postgres::PostgresStore;
use idemkeys::{BoxError, BoxFuture, IdempotencyKeys};
use tower_layer::Layer;
use tower_service::Service;

use super::parts::{Parts, install_notifier};
use super::{
    Backends, Body, Implementation, OPERATION, Subject, Surroundings, Work, remarks, whole,
};
use crate::profile::Profile;

/// The reference implementation.
pub fn reference() -> Implementation {
    engine_with(Parts::default(), Profile::reference(Vec::new()))
}

/// The library's layer and engine, on `parts`.
pub fn engine_with(parts: Parts, profile: Profile) -> Implementation {
    let start = move |config, surroundings| {
        Box::pin(Reference::start(Arc::new(Backends { config, surroundings }), parts.clone())) as _
    };
    Implementation::new(profile, Arc::new(start))
}

struct Reference {
    keys: IdempotencyKeys,
    service: Idempotency<Application>,
    backends: Arc<Backends>,
    parts: Parts,
}

impl Reference {
    async fn start(backends: Arc<Backends>, parts: Parts) -> Result<Arc<dyn Subject>, BoxError> {
        let options = backends.config.options;
        let Surroundings { random, report, .. } = backends.surroundings.clone();
        let commits_on = options.exactly_once.then(|| backends.postgres_store()).transpose()?;
        let store = match (&parts.store, &commits_on) {
            (Some(make), _) => make(backends.clone()).await?,
            (None, Some(store)) => Arc::new(store.clone()),
            (None, None) => backends.store()?,
        };
        let keys = IdempotencyKeys::builder(store)
            .lease(options.lease)
            .wait(options.wait)
            .ttl(options.ttl)
            .random(move |bytes: &mut [u8]| random.fill(bytes))
            .on_error(move |error| {
                remarks::add(|| format!("{error:#}"));
                report(error.kind().as_str())
            })
            .build()?;
        let scope = |head: &http::request::Parts| {
            Some(head.headers.get("x-scope")?.to_str().ok()?.to_owned())
        };
        let layer = IdempotencyLayer::new(keys.clone(), scope)
            .operation(|_| Some(OPERATION.into()))
            .methods([Method::POST, Method::PATCH, Method::PUT, Method::DELETE, Method::GET])
            .auto_renew(options.renew);
        let service = layer.layer(Application { backends: backends.clone(), commits_on });
        let reference = Self { keys, service, backends, parts };
        match reference.parts.notifier.as_ref() {
            Some(make) if reference.backends.config.pair.notifier.database().is_some() => {
                install_notifier(make.clone(), reference.backends.clone(), reference.keys.clone())
                    .await
            }
            _ => reference.replace_notifier().await,
        }
        Ok(Arc::new(reference))
    }
}

impl Subject for Reference {
    fn answer(self: Arc<Self>, request: Request<Incoming>) -> BoxFuture<'static, Response<Body>> {
        let mut service = self.service.clone();
        Box::pin(async move {
            let answered = async {
                std::future::poll_fn(|context| {
                    Service::<Request<Incoming>>::poll_ready(&mut service, context)
                })
                .await?;
                service.call(request).await
            };
            match answered.await {
                Ok(response) => response.map(|body| body.map_err(Into::into).boxed_unsync()),
                Err(_thrown) => {
                    let mut response = Response::new(whole(""));
                    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
                    response
                }
            }
        })
    }

    fn close_notifier(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(notifier) = self.keys.notifier() {
                // A fault may have broken its connection, and then it is as closed as it can be.
                let _ = notifier.close().await;
            }
        })
    }

    fn replace_notifier(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let replaced = match self.backends.notifier().await {
                Ok(notifier) => notifier.and_then(|notifier| self.keys.replace_notifier(notifier)),
                Err(_) => {
                    return (self.backends.surroundings.report)(
                        idemkeys::ErrorKind::ListenerFailed.as_str(),
                    );
                }
            };
            if let Some(replaced) = replaced {
                let _ = replaced.close().await;
            }
        })
    }

    fn shut_down(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.keys.shutdown())
    }

    fn holdings(&self) -> Vec<(&'static str, u64)> {
        let stats = self.keys.stats();
        vec![
            ("waiters", stats.waiters),
            ("watched keys", stats.watched_keys),
            ("running attempts", stats.running_attempts),
            ("queued announcements", stats.queued_announcements),
            ("pending endings", stats.pending_endings),
        ]
    }

    fn store_calls(&self) -> u64 {
        let stats = self.keys.stats();
        stats.calls_in_flight + stats.queued_calls
    }

    fn cleans_up(&self) -> bool {
        self.parts.store.is_none() && self.parts.notifier.is_none()
    }
}

/// The harness's handler as a tower service.
#[derive(Clone)]
struct Application {
    backends: Arc<Backends>,
    /// The store, if work is to be committed with its record.
    commits_on: Option<PostgresStore>,
}

impl Application {
    async fn run(
        &self,
        request_id: HeaderValue,
        attempt: Option<CurrentAttempt>,
    ) -> Result<Response<Body>, BoxError> {
        let handler = &self.backends.surroundings.handler;
        let Some((store, attempt)) = self.commits_on.as_ref().zip(attempt) else {
            return handler.stream(request_id).await;
        };
        let once = attempt.exactly_once()?;
        let answer = handler.run(request_id.clone()).await;
        let mut work = Work::new(&self.backends);
        let transaction = store.adopt(&once, work.write(&request_id).await?);
        let response = answer?.map(whole);
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            return Ok(response);
        }
        Ok(transaction.commit(response).await?.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}

impl<B> Service<Request<B>> for Application {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (this, request_id) = (self.clone(), request.headers().get("x-request-id").cloned());
        let attempt = request.extensions().get::<CurrentAttempt>().cloned();
        Box::pin(async move {
            match request_id {
                Some(request_id) => this.run(request_id, attempt).await,
                None => Ok(Response::builder()
                    .status(StatusCode::CREATED)
                    .header("content-type", "application/json")
                    .body(whole("{}"))?),
            }
        })
    }
}
