//! The plain engine: read the key, claim, wait or run, end, announce. Each `self.is(…)` is a bug.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use idemkeys::postgres::PostgresStore;
use idemkeys::{
    BoxError, BoxFuture, Claim, Fingerprint, Identity, Key, Lifetimes, Store, StoreError,
    StoredResponse, Token,
};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::Mutant::{self, *};
use super::batches::BatchingStore;
use super::bodies::{Streamed, compressed, read_request, read_response};
use super::lock;
use super::overload::PLACES;
use super::pool::CarelessPool;
use super::records::Records;
use super::wakes::Wakes;
use crate::profile::{Behaviour, InFlight, OnThrow};
use crate::subject::{Backends, Body, Config, OPERATION, Subject, Surroundings, whole};
use crate::terms::Database;

const FIRST_GAP: Duration = Duration::from_millis(50);

/// A response, or the status of a refusal.
type Answer = Result<Response<Bytes>, u16>;

pub struct Engine {
    pub(super) mutant: Mutant,
    behaviour: Behaviour,
    pub(super) backends: Arc<Backends>,
    pub(super) store: Arc<dyn Store>,
    pub(super) wakes: Wakes,
    pub(super) places: Semaphore,
    own_token: Token,
    /// Until when its circuit breaker refuses new requests.
    open_until: Mutex<Instant>,
    /// The keys whose handlers are running.
    running: Mutex<Vec<(Identity, Token)>>,
}

/// How a request's wait ended, short of a refusal.
enum Turn {
    Run(Token),
    Replay(StoredResponse),
}

/// A complete with `kept`, or else a release.
pub(super) struct Ending {
    pub identity: Identity,
    pub token: Token,
    pub kept: Option<StoredResponse>,
}

impl Ending {
    /// Says whether the token still held the key.
    pub fn write<'a>(&self, store: &'a dyn Store) -> BoxFuture<'a, Result<bool, StoreError>> {
        match self.kept.clone() {
            Some(response) => store.complete(self.identity, self.token, response),
            None => store.release(self.identity, self.token),
        }
    }
}

impl Subject for Engine {
    fn answer(self: Arc<Self>, request: Request<Incoming>) -> BoxFuture<'static, Response<Body>> {
        Box::pin(async move {
            let headers = request.headers().clone();
            let (_is_connected, hung_up) = oneshot::channel();
            let answer = match self.is(DisconnectCancelsSave) {
                true => self.serve(request, hung_up).await,
                false => tokio::spawn(self.serve(request, hung_up)).await.unwrap_or(Err(500)),
            };
            compressed(answer.unwrap_or_else(bare), &headers).map(whole)
        })
    }

    fn shut_down(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let running = lock(&self.running).clone();
            for (identity, token) in running.into_iter().filter(|_| self.is(ShutdownFreesKeys)) {
                _ = self.store.release(identity, token).await;
            }
        })
    }

    fn holdings(&self) -> Vec<(&'static str, u64)> {
        vec![("watched keys", self.wakes.table.keys())]
    }
}

fn bare(status: u16) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

fn new_token(backends: &Backends) -> Token {
    let mut bytes = [0; 16];
    backends.surroundings.random.fill(&mut bytes);
    Token::from_bytes(bytes)
}

impl Engine {
    pub async fn start(
        mutant: Mutant,
        config: Config,
        surroundings: Surroundings,
    ) -> Result<Arc<dyn Subject>, BoxError> {
        let backends = Arc::new(Backends { config, surroundings });
        let store: Arc<dyn Store> = match backends.config.pair.store {
            Database::Valkey if mutant.has_own_records() => {
                Arc::new(Records::new(mutant, backends.clone()))
            }
            Database::Postgres if mutant == NeverCancels => {
                let store = PostgresStore::builder().table(&backends.config.table);
                Arc::new(store.build_on(CarelessPool::new(backends.clone()))?)
            }
            _ if mutant.batches() => Arc::new(BatchingStore::new(mutant, backends.clone())?),
            _ => backends.store()?,
        };
        let wakes = Wakes::start(mutant, backends.clone()).await?;
        let (behaviour, own_token) = (mutant.profile().behaviour, new_token(&backends));
        let (places, open_until) = (Semaphore::new(PLACES), Mutex::new(Instant::now()));
        Ok(Arc::new(Self {
            mutant,
            behaviour,
            backends,
            store,
            wakes,
            places,
            own_token,
            open_until,
            running: Mutex::default(),
        }))
    }

    pub(super) fn is(&self, mutant: Mutant) -> bool {
        self.mutant == mutant
    }

    async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
        hung_up: oneshot::Receiver<()>,
    ) -> Answer {
        let (head, body) = request.into_parts();
        let body = match read_request(body).await {
            Err(part) if self.is(RunsPartOfBody) => part,
            body => body.map_err(|_| 400_u16)?,
        };
        let Some(identity) = self.identity(&head)? else { return self.handle(&head).await };
        if Instant::now() < *lock(&self.open_until) {
            return Err(503);
        }
        let turn = tokio::select! {
            biased;
            turn = self.await_turn(identity, self.fingerprint(&head, &body)) => turn?,
            _ = hung_up, if self.is(BatchDiesWithCaller) => return Err(503),
        };
        let token = match turn {
            Turn::Run(token) => token,
            Turn::Replay(stored) => {
                let mut replay = stored.to_replay();
                if self.is(UnmarkedReplay) {
                    replay.headers_mut().remove("idempotent-replayed");
                }
                return Ok(replay);
            }
        };
        lock(&self.running).push((identity, token));
        let answer = self.handle(&head).await;
        lock(&self.running).retain(|&held| held != (identity, token));
        let answer = match answer {
            Err(status) if self.behaviour.on_throw == OnThrow::Store => Ok(bare(status)),
            Ok(response) if self.is(StoresCompressed) => Ok(compressed(response, &head.headers)),
            answer => answer,
        };
        let work =
            head.headers.get("x-request-id").filter(|_| self.backends.config.options.exactly_once);
        let on_throw =
            work.map_or(self.behaviour.on_throw, |_| self.behaviour.on_throw_in_transaction);
        let kept = match &answer {
            Ok(response)
                if self.is(StreamNotStored)
                    && response.extensions().get::<Streamed>().is_some() =>
            {
                None
            }
            Ok(response)
                if !self.behaviour.frees(response.status().as_u16()) || self.is(Stores429) =>
            {
                Some(self.to_store(response)?)
            }
            Err(_) if on_throw == OnThrow::Hold && !self.is(ThrowFreesKey) => {
                return answer;
            }
            _ => None,
        };
        let ending = Ending { identity, token, kept };
        if let Some(request_id) = work {
            self.end_with_work(request_id, ending).await?;
        } else if self.is(AnswersBeforeStoring) {
            tokio::spawn(self.end(ending));
        } else {
            self.end(ending).await?;
        }
        answer
    }

    async fn handle(&self, head: &Parts) -> Answer {
        match head.headers.get("x-request-id") {
            Some(id) => {
                let response = self.backends.surroundings.handler.stream(id.clone()).await;
                read_response(response.map_err(|_| 500_u16)?).await.map_err(|_| 500)
            }
            None => Ok(bare(201).map(|_| Bytes::from("{}"))),
        }
    }

    fn identity(&self, head: &Parts) -> Result<Option<Identity>, u16> {
        let text =
            |name| head.headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let key = match self.mutant {
            KeyTakenRaw => text("idempotency-key").map(Key::new).transpose(),
            BadKeyIgnored => Key::from_headers(&head.headers).or(Ok(None)),
            _ => Key::from_headers(&head.headers),
        };
        let scope = text("x-scope").filter(|_| !self.is(NoScope)).unwrap_or("everybody");
        key.map_err(|_| 400_u16)?
            .map(|key| Identity::new(scope, Some(OPERATION), &key).map_err(|_| 400))
            .transpose()
    }

    fn fingerprint(&self, head: &Parts, body: &[u8]) -> Fingerprint {
        let target = if self.is(PathIgnored) || self.is(NoFingerprint) {
            "/".to_owned()
        } else {
            head.uri.to_string()
        };
        Fingerprint::new(
            if self.is(MethodIgnored) { "POST" } else { head.method.as_str() },
            &target,
            &head.headers,
            &[],
            if self.is(NoFingerprint) { &[] } else { body },
        )
    }

    fn to_store(&self, response: &Response<Bytes>) -> Result<StoredResponse, u16> {
        let (mut headers, mut body) = (response.headers().clone(), response.body().clone());
        if self.is(HeadersThroughMap) {
            headers = response.headers().iter().fold(HeaderMap::new(), |mut map, (name, value)| {
                map.insert(name, value.clone());
                map
            });
        }
        if self.is(BodyThroughText) {
            body = String::from_utf8_lossy(&body).into_owned().into();
        }
        StoredResponse::new(response.status(), &headers, body).map_err(|_| 500)
    }

    async fn await_turn(
        self: &Arc<Self>,
        identity: Identity,
        fingerprint: Fingerprint,
    ) -> Result<Turn, u16> {
        let wait = if self.behaviour.in_flight == InFlight::Wait {
            self.backends.config.options.wait
        } else {
            Duration::ZERO
        };
        let (mut next_poll, mut deadline) = (Instant::now(), Instant::now() + wait);
        let mut gap =
            if self.mutant.polls_steadily() { self.behaviour.max_poll } else { FIRST_GAP };
        let mut registration = self.wakes.table.register(identity);
        let (mut is_first, mut was_woken) = (true, false);
        loop {
            let is_last = Instant::now() >= deadline || (was_woken && self.is(WakeIsFinal));
            let checks_fingerprint =
                std::mem::take(&mut is_first) || !self.is(FingerprintCheckedOnce);
            let place = self.admit().await?;
            let claimed = self.claim(identity, fingerprint).await;
            drop(place);
            match claimed {
                (token, Ok(Claim::Claimed)) => return Ok(Turn::Run(token)),
                (token, Err(_)) if self.is(FailsOpen) => return Ok(Turn::Run(token)),
                (token, Err(_)) => {
                    self.claim_failed(identity, token);
                    return Err(503);
                }
                (_, Ok(Claim::Running(held) | Claim::Completed(held, _)))
                    if checks_fingerprint && held != fingerprint =>
                {
                    return Err(self.behaviour.mismatch_status);
                }
                (_, Ok(Claim::Completed(_, stored))) => return Ok(Turn::Replay(stored)),
                (_, Ok(Claim::Running(_))) => {}
            }
            if self.is(RegistersAfterClaim) {
                registration = self.wakes.table.register(identity);
            }
            if next_poll <= Instant::now() && !self.is(BusyPolling) {
                next_poll = if self.is(NoPolling) { deadline } else { Instant::now() + gap };
                gap = if self.is(UncappedBackOff) {
                    gap * 2
                } else {
                    self.behaviour.max_poll.min(gap * 2)
                };
            }
            if is_last || (self.is(GivesUpEarly) && next_poll > deadline) {
                return Err(self.behaviour.conflict_status);
            }
            was_woken =
                timeout_at(next_poll.min(deadline), registration.woken.notified()).await.is_ok();
            if was_woken && self.is(WakeRestartsWait) {
                deadline = Instant::now() + wait;
            }
        }
    }

    async fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
    ) -> (Token, Result<Claim, StoreError>) {
        let options = self.backends.config.options;
        let lifetimes = Lifetimes { lease: options.lease, ttl: options.ttl };
        let mut token =
            if self.is(TokenPerServer) { self.own_token } else { new_token(&self.backends) };
        let mut try_once = || {
            if self.is(RetriesWithNewToken) {
                token = new_token(&self.backends);
            }
            self.store.claim(identity, fingerprint, token, lifetimes)
        };
        let mut claim = self.call(&mut try_once).await;
        if self.is(DeafTwoCallPoller) && matches!(claim, Ok(Claim::Running(_))) {
            claim = self.call(&mut try_once).await;
        }
        (token, claim)
    }

    /// Writes the ending, and then announces it.
    pub(super) async fn end(self: Arc<Self>, ending: Ending) -> Result<(), u16> {
        let (identity, is_release) = (ending.identity, ending.kept.is_none());
        // The caller gets its response whether or not this works, and a needless wake does no harm.
        let place = if self.is(EndingsQueueBehindClaims) { self.admit().await } else { Ok(None) };
        if place.is_ok()
            && let Err(error) = self.call(|| ending.write(&*self.store)).await
        {
            self.ending_failed(ending, &error);
        }
        drop(place);
        match self.mutant {
            ReleaseNotAnnounced if is_release => {}
            AwaitsAnnouncement => _ = self.wakes.announce(identity).await,
            FailsWithAnnouncement => self.wakes.announce(identity).await.map_err(|_| 500_u16)?,
            _ => _ = tokio::spawn(async move { self.wakes.announce(identity).await }),
        }
        Ok(())
    }

    /// One store call, tried twice within the deadline.
    async fn call<'a, T>(
        &self,
        mut try_once: impl FnMut() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let deadline = self
            .behaviour
            .store_deadline
            .filter(|_| !self.is(NoStoreDeadline))
            .unwrap_or(Duration::MAX);
        let tries = async {
            match try_once().await {
                Err(error) if error.is_retryable() || !self.mutant.batches() => try_once().await,
                answer => answer,
            }
        };
        let answer =
            timeout(deadline, tries).await.unwrap_or_else(|late| Err(StoreError::unknown(late)));
        if answer.is_err() {
            *lock(&self.open_until) = Instant::now() + self.mutant.breaker_time();
        }
        answer
    }
}
