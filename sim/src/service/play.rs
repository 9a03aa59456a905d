//! Sends the requests of a plan, and keeps what came of each.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderName, Response};
use idemkeys::BoxError;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::client::{self, Client};
use super::plan::{Check, Manner, Plan, RETRIES, Round, Step};
use super::profile::{Effects, ServiceProfile};
use crate::terms::duration;

/// For how long the count is watched, to see whether anybody else moves it.
const STILLNESS: Duration = Duration::from_millis(750);
/// Long enough for a request to leave, however quick the service is.
const SOONEST_HANG_UP: Duration = Duration::from_millis(2);

pub(super) enum RequestResult {
    Answered(Response<Bytes>),
    HungUp,
    /// No whole answer came. The reason has no secret in it.
    Failed(String),
}

/// One request, and what came of it.
pub(super) struct Exchange {
    pub name: &'static str,
    pub key: String,
    /// Since its round began.
    pub sent: Duration,
    pub took: Duration,
    pub outcome: RequestResult,
}

impl Exchange {
    pub fn response(&self) -> Option<&Response<Bytes>> {
        match &self.outcome {
            RequestResult::Answered(response) => Some(response),
            _ => None,
        }
    }

    pub fn status(&self) -> Option<u16> {
        self.response().map(|response| response.status().as_u16())
    }

    pub fn succeeded(&self) -> bool {
        self.response().is_some_and(|response| response.status().is_success())
    }

    /// What came of it, as the end of a sentence about the request.
    pub fn told(&self, profile: &ServiceProfile) -> String {
        match &self.outcome {
            RequestResult::HungUp => "was not waited for".to_owned(),
            RequestResult::Failed(reason) => format!("got no answer: {reason}"),
            RequestResult::Answered(response) => format!("got {}", describe(response, profile)),
        }
    }
}

fn describe(response: &Response<Bytes>, profile: &ServiceProfile) -> String {
    let (status, body) = (response.status(), response.body());
    if status.is_redirection() {
        return format!("{}, a redirect, which is never followed", status.as_u16());
    }
    let quoted = profile.secrets.quote(body).filter(|_| !body.is_empty());
    format!("{} with {}", status.as_u16(), quoted.unwrap_or(format!("{} bytes", body.len())))
}

pub(super) struct Played {
    pub check: Option<Check>,
    pub round: Round,
    pub exchanges: Vec<Exchange>,
    /// By how much the count moved.
    pub effects: Option<i64>,
}

/// All that was seen.
pub(super) struct Transcript {
    pub rounds: Vec<Played>,
    pub requests: usize,
    /// Why the counts cannot be trusted, if they cannot.
    pub doubt: Option<String>,
}

struct Player<'a> {
    profile: &'a ServiceProfile,
    client: Client,
    requests: Cell<usize>,
    /// The least time that a run has taken.
    run_time: Duration,
    doubt: Option<String>,
}

/// Stops with an error, having sent as little as it can, if the sample or the count does not work.
pub(super) async fn play(plan: &Plan<'_>) -> Result<Transcript, String> {
    let (profile, client) = (plan.profile, Client::new(&plan.profile.origin));
    let mut player =
        Player { profile, client, requests: Cell::new(0), run_time: profile.timeout, doubt: None };
    player.watch_count().await?;
    let mut rounds = Vec::new();
    for &(check, round) in &plan.rounds {
        let played = player.round(check, round).await;
        let first = &played.exchanges[0];
        if round == Round::Sample && !first.succeeded() {
            let told = first.told(profile);
            return Err(format!(
                "the sample request {told}. It must succeed by itself, so nothing more was sent. \
                 Check `url`, [headers] and `body`, and that the service is running."
            ));
        }
        if first.succeeded() && round != Round::AtOnce {
            player.run_time = player.run_time.min(first.took);
        }
        // A service that has stopped answering, or asks for less traffic, is left in peace.
        let has_had_enough = matches!(first.outcome, RequestResult::Failed(_))
            || played.exchanges.last().is_some_and(|it| it.status() == Some(429));
        rounds.push(played);
        if has_had_enough && round != Round::Malformed {
            break;
        }
    }
    if let Err(problem) = player.watch_count().await {
        player.doubt.get_or_insert(problem);
    }
    Ok(Transcript { rounds, requests: player.requests.get(), doubt: player.doubt })
}

fn uuid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}

impl Player<'_> {
    async fn round(&mut self, check: Option<Check>, round: Round) -> Played {
        let (keys, unique) =
            ([uuid(), uuid()].map(|it| self.profile.behaviour.key_for(&it)), uuid());
        let effects = self.profile.effects.as_ref();
        let before = self.count_or_doubt(effects.filter(|_| round.is_counted()), &unique).await;
        let (began, mut exchanges) = (Instant::now(), Vec::new());
        for step in round.steps() {
            let key = step.key.spell(&keys);
            let tries = if step.manner == Manner::Persists { RETRIES } else { 1 };
            for attempt in 0..tries {
                // Each gap is four times the last, and the last try comes as `timeout` ends.
                if attempt > 0 {
                    sleep_until(
                        began + self.profile.timeout / 4_u32.pow((tries - 1 - attempt) as u32),
                    )
                    .await;
                }
                exchanges.extend(self.send(&step, &key, &unique, began).await);
                if exchanges.last().and_then(Exchange::status)
                    != Some(self.profile.behaviour.conflict_status)
                {
                    break;
                }
            }
        }
        if let Some(effects) = effects {
            // The run that nobody waited for may still be going.
            let unseen =
                if matches!(round, Round::HangUp(_)) { self.run_time } else { Duration::ZERO };
            sleep(effects.settles_within + unseen).await;
        }
        let after = self.count_or_doubt(effects.filter(|_| before.is_some()), &unique).await;
        let effects = after.zip(before).map(|(after, before)| after.saturating_sub(before));
        Played { check, round, exchanges, effects }
    }

    /// Opens every connection first, so that the copies leave together.
    async fn send(&self, step: &Step, key: &str, unique: &str, began: Instant) -> Vec<Exchange> {
        let copies = if let Manner::Copies(copies) = step.manner { copies } else { 1 };
        let streams = join_all((0..copies).map(|_| self.in_time(self.client.connect()))).await;
        let send = async |stream: Result<Box<dyn client::Stream>, String>| {
            let sent = Instant::now();
            let outcome = self.in_time(async {
                let (stream, mut request) =
                    (stream?, self.client.request(&step.template(self.profile), unique)?);
                request
                    .headers_mut()
                    .insert(HeaderName::try_from(&self.profile.key_header)?, key.parse()?);
                self.requests.update(|count| count + 1);
                let Manner::HangsUp(percent) = step.manner else {
                    return client::exchange(stream, request).await.map(RequestResult::Answered);
                };
                client::hang_up(
                    stream,
                    request,
                    SOONEST_HANG_UP.max(self.run_time * percent / 100),
                )
                .await;
                Ok(RequestResult::HungUp)
            });
            let outcome = outcome.await.unwrap_or_else(RequestResult::Failed);
            Exchange {
                name: step.name,
                key: key.to_owned(),
                sent: sent - began,
                took: sent.elapsed(),
                outcome,
            }
        };
        join_all(streams.into_iter().map(send)).await
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, String> {
        let ServiceProfile { timeout: limit, secrets, .. } = self.profile;
        let late =
            |_| format!("it took longer than `timeout`, which is {}", duration::spell(*limit));
        timeout(*limit, work)
            .await
            .map_err(late)?
            .map_err(|error| secrets.mask(&client::explain(&error)))
    }

    async fn watch_count(&mut self) -> Result<(), String> {
        let (Some(effects), unique) = (&self.profile.effects, uuid()) else { return Ok(()) };
        let before = self.count(effects, &unique).await?;
        sleep(STILLNESS).await;
        if self.count(effects, &unique).await? != before {
            self.doubt = Some(
                "the count moved while nothing was being sent. Count only what has {unique} in it, \
                 use a service that nobody else uses, or raise `settles_within`"
                    .to_owned(),
            );
        }
        Ok(())
    }

    async fn count_or_doubt(&mut self, effects: Option<&Effects>, unique: &str) -> Option<i64> {
        let count = self.count(effects.filter(|_| self.doubt.is_none())?, unique).await;
        count.map_err(|problem| self.doubt = Some(problem)).ok()
    }

    async fn count(&self, effects: &Effects, unique: &str) -> Result<i64, String> {
        let problem = |what: String| format!("the request under [effects] {what}");
        let response = self.in_time(async {
            let (stream, request) =
                (self.client.connect().await?, self.client.request(&effects.request, unique)?);
            self.requests.update(|count| count + 1);
            client::exchange(stream, request).await
        });
        let response =
            response.await.map_err(|reason| problem(format!("got no answer: {reason}")))?;
        let json = serde_json::from_slice::<Value>(response.body()).ok();
        let count = json.filter(|_| response.status().is_success()).and_then(|json| {
            match json.pointer(&effects.pointer)? {
                Value::Array(items) => i64::try_from(items.len()).ok(),
                Value::String(digits) => digits.parse().ok(),
                number => number.as_i64(),
            }
        });
        count.ok_or_else(|| {
            let got = describe(&response, self.profile);
            problem(format!(
                "got {got}. It must succeed, with a whole number or an array at `pointer`"
            ))
        })
    }
}
