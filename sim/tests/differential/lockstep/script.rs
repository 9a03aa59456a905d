//! Runs SQL from several sessions of a simulated server, as Postgres's own isolation tests do.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::SinkExt;
use futures_util::future::join_all;
use idemkeys::{BoxError, BoxFuture};
use idemlab::scenario::Scenario;
use idemlab::simulated::{self, Postgres};
use idemlab::subject::{self, Backends, Config, Implementation, Surroundings};
use idemlab::terms::{Database, Notifier, Pair};
use tokio::time::{Instant, sleep_until};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, NoTls, SimpleQueryMessage};

/// When, in milliseconds; the session, with what its URL ends in after any `&`; and what it does:
/// `cancel` another, `copy` in, `sql <- text` by the extended protocol, or else a simple query.
pub type Line = (u64, &'static str, &'static str);

/// A session, what it got, and when, in milliseconds.
type Got = (String, String, u64);

#[derive(Debug, PartialEq)]
pub struct Log(Vec<Got>);

impl Log {
    /// Each row or error, as `session: it`, in the order of their coming.
    pub fn results(&self) -> Vec<String> {
        self.0.iter().map(|(session, got, _)| format!("{session}: {got}")).collect()
    }

    /// Holds the results to `expected`, each of which may come a few ticks after its time.
    #[track_caller]
    pub fn assert_is(&self, expected: &[(u64, &str)]) {
        assert_eq!(self.results(), Vec::from_iter(expected.iter().map(|it| it.1)), "{self:?}");
        for ((.., at), (due, _)) in self.0.iter().zip(expected) {
            assert!((*due..due + 10).contains(at), "{self:?}");
        }
    }
}

pub fn run(postgres: &Postgres, lines: &[Line]) -> Log {
    let (log, lines) = (Arc::new(Mutex::new(Vec::new())), lines.to_vec());
    let (reference, shared) = (subject::reference(), log.clone());
    let start = move |config: Config, surroundings: Surroundings| {
        let backends = Backends { config: config.clone(), surroundings: surroundings.clone() };
        let (lines, log, then) = (lines.clone(), shared.clone(), reference.start.clone());
        Box::pin(async move {
            play(&backends, &lines, &log).await.unwrap();
            then(config, surroundings).await
        }) as BoxFuture<'static, _>
    };
    let implementation = Implementation { start: Arc::new(start), ..subject::reference() };
    let scenario = Scenario::parse("script", "servers = 1\nsteps = [{ wait = '1ms' }]").unwrap();
    let pair = Pair { store: Database::Postgres, notifier: Notifier::None };
    simulated::play_on(postgres, &scenario, pair, &implementation).unwrap();
    Log(std::mem::take(&mut log.lock().unwrap()))
}

async fn play(backends: &Backends, lines: &[Line], log: &Mutex<Vec<Got>>) -> Result<(), BoxError> {
    let (url, mut sessions) = (&backends.config.postgres_url, Vec::new());
    for session in BTreeSet::from_iter(lines.iter().map(|line| line.1)) {
        let (name, more) = session.split_at(session.find('&').unwrap_or(session.len()));
        let config: tokio_postgres::Config = format!("{url}{more}").parse()?;
        let (client, connection) =
            config.connect_raw(backends.dial(url, 5432).await?, NoTls).await?;
        tokio::spawn(connection);
        sessions.push((session, name, client));
    }
    let (began, sessions) = (Instant::now(), &sessions);
    let mut plays = Vec::new();
    for (session, name, client) in sessions {
        plays.push(async move {
            for &(at, _, action) in lines.iter().filter(|line| line.1 == *session) {
                sleep_until(began + Duration::from_millis(at)).await;
                if let Some(other) = action.strip_prefix("cancel ") {
                    let token = sessions.iter().find(|it| it.1 == other).unwrap().2.cancel_token();
                    let stream = backends.dial(url, 5432).await.unwrap();
                    token.cancel_query_raw(stream, NoTls).await.unwrap();
                    continue;
                }
                let code =
                    |error: Error| vec![error.code().map_or("closed", |it| it.code()).to_owned()];
                let results = act(client, action).await.unwrap_or_else(code);
                let at = began.elapsed().as_millis() as u64;
                log.lock()
                    .unwrap()
                    .extend(results.into_iter().map(|got| (name.to_string(), got, at)));
            }
        });
    }
    join_all(plays).await;
    Ok(())
}

/// Gives the first column of each row, unless it is empty.
async fn act(client: &Client, action: &str) -> Result<Vec<String>, Error> {
    let mut values = if let Some(rows) = action.strip_prefix("copy ") {
        let mut sink = std::pin::pin!(client.copy_in("COPY t FROM STDIN").await?);
        sink.send(Bytes::copy_from_slice(rows.as_bytes())).await?;
        vec![sink.finish().await?.to_string()]
    } else if let Some((sql, text)) = action.split_once(" <- ") {
        let rows = client.query_typed(sql, &[(&text, Type::TEXT)]).await?;
        rows.iter().map(|row| row.get(0)).collect()
    } else {
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        client.simple_query(action).await?.into_iter().filter_map(first).collect()
    };
    values.retain(|value: &String| !value.is_empty());
    Ok(values)
}
