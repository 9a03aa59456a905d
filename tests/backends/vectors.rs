//! The `scenarios` of the file that `IDEMKEYS_VECTORS` names, on every store with every notifier.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, StatusCode};
use idemkeys::memory::{MemoryNotifier, MemoryStore};
use idemkeys::{
    Attempt, Ending, Error, Fingerprint, IdempotencyKeys, Identity, Key, Notifier, Outcome,
    ResponseError, Store, StoredResponse, Token,
};
use libtest_mimic::{Completion, Trial};
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::support::backend::{Backend, PATIENT};
use crate::support::{HANG, trial, unique_name};

/// Scenarios count on a step being quicker than a lease of 100 ms or so. On a loaded machine it may
/// not be, so one that fails is played again with all its times stretched.
const STRETCHES: [u32; 3] = [1, 5, 25];

pub fn trials() -> Vec<Trial> {
    let parts = ["memory", "postgres", "valkey"];
    let pairs = parts
        .into_iter()
        .flat_map(|store| parts.into_iter().chain(["none"]).map(move |notifier| (store, notifier)));
    let trials = pairs.map(|(store, notifier)| {
        let name = format!("vectors::scenarios::{store}_store::{notifier}_notifier");
        let needs: Vec<_> =
            [store, notifier].into_iter().filter_map(backend).map(Backend::need).collect();
        match load() {
            Ok(Ok(file)) => trial(name, &needs, move || play_all(file, store, notifier)),
            Ok(Err(reason)) => {
                Trial::ignorable_test(name, move || Ok(Completion::ignored_with(reason)))
            }
            Err(error) => {
                Trial::test(name, move || Err(format!("IDEMKEYS_VECTORS: {error}").into()))
            }
        }
    });
    trials.collect()
}

/// The file, or the reason to go without.
fn load() -> std::io::Result<Result<Value, &'static str>> {
    let Some(path) = std::env::var_os("IDEMKEYS_VECTORS") else {
        return Ok(Err("IDEMKEYS_VECTORS is not set"));
    };
    let file: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    Ok(if file["scenarios"].is_null() { Err("the file has no such section") } else { Ok(file) })
}

fn backend(name: &str) -> Option<Backend> {
    Backend::BOTH.into_iter().find(|backend| backend.name() == name)
}

async fn play_all(file: Value, store: &str, notifier: &str) {
    let store: Arc<dyn Store> = match backend(store) {
        Some(backend) => backend.shared().store(&unique_name()).await,
        None => Arc::new(MemoryStore::new()),
    };
    let notifier: Option<Arc<dyn Notifier>> = match backend(notifier) {
        Some(backend) => Some(backend.shared().notifier(&unique_name(), PATIENT).await),
        None => (notifier == "memory").then(|| Arc::new(MemoryNotifier::new()) as _),
    };
    let play = async |scenario: &Value| {
        let mut failure = None;
        for stretch in STRETCHES {
            let player = Player::new(&file["defaults"], scenario, stretch, &store, &notifier);
            failure = Some(format!("{}: {}", scenario["description"], player.play().await.err()?));
        }
        failure
    };
    let failures: Vec<_> = join_all(file["scenarios"].as_array().unwrap().iter().map(play))
        .await
        .into_iter()
        .flatten()
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

struct Player<'a> {
    scenario: &'a Value,
    stretch: u32,
    /// Goes before each scope, so that scenarios can share a store.
    tenant: String,
    store: &'a dyn Store,
    keys: IdempotencyKeys,
    started: HashMap<&'a str, JoinHandle<Result<Outcome, Error>>>,
    held: HashMap<&'a str, (Identity, Token, Option<Attempt>)>,
}

impl<'a> Player<'a> {
    fn new(
        defaults: &Value,
        scenario: &'a Value,
        stretch: u32,
        store: &'a Arc<dyn Store>,
        notifier: &Option<Arc<dyn Notifier>>,
    ) -> Self {
        let time =
            |name| millis(scenario["options"].get(name).unwrap_or(&defaults[name])) * stretch;
        let mut builder = IdempotencyKeys::builder(store.clone()).store_deadline(HANG);
        if let Some(notifier) = notifier {
            builder = builder.notifier(notifier.clone());
        }
        let keys =
            builder.ttl(time("ttlMs")).lease(time("leaseMs")).wait(time("waitMs")).build().unwrap();
        Self {
            scenario,
            stretch,
            tenant: unique_name(),
            store,
            keys,
            started: HashMap::new(),
            held: HashMap::new(),
        }
    }

    async fn play(mut self) -> Result<(), String> {
        for step in self.scenario["steps"].as_array().unwrap() {
            let got = self.step(step).await;
            if got != step["expect"] {
                return Err(format!("{step} gave {got}"));
            }
        }
        Ok(())
    }

    async fn step(&mut self, step: &'a Value) -> Value {
        let verbs = ["begin", "start", "await", "respond", "release", "sleep"];
        let verb = verbs
            .into_iter()
            .find(|verb| step.get(verb).is_some())
            .unwrap_or_else(|| panic!("unknown step {step}"));
        let name = step[verb].as_str().unwrap_or_default();
        if matches!(verb, "begin" | "start") {
            self.start(name, &self.scenario["requests"][text(&step["request"])]);
        }
        match verb {
            "begin" | "await" => self.outcome(name, &step["response"]).await.into(),
            "respond" => self.respond(name, &step["response"]).await.into(),
            "release" => self.end(name, None).await.into(),
            "sleep" => {
                tokio::time::sleep(millis(&step[verb]) * self.stretch).await;
                Value::Null
            }
            _ => Value::Null,
        }
    }

    fn start(&mut self, name: &'a str, request: &Value) {
        let (scope, key) = (
            format!("{}/{}", self.tenant, text(&request["scope"])),
            Key::new(text(&request["key"])).unwrap(),
        );
        let identity = Identity::new(&scope, request["operation"].as_str(), &key).unwrap();
        let named: Vec<_> = request["named"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|name| text(name).parse().unwrap())
            .collect();
        let (method, target, body) =
            (text(&request["method"]), text(&request["target"]), text(&request["body"]));
        let fingerprint =
            Fingerprint::new(method, target, &headers(request), &named, body.as_bytes());
        let keys = self.keys.clone();
        self.started
            .insert(name, tokio::spawn(async move { keys.begin(identity, fingerprint).await }));
    }

    async fn outcome(&mut self, name: &'a str, expected: &Value) -> &'static str {
        match self.started.remove(name).unwrap().await.unwrap().unwrap() {
            Outcome::Run(attempt) => {
                self.held.insert(name, (attempt.identity(), attempt.token(), Some(attempt)));
                "run"
            }
            Outcome::Replay(stored)
                if expected.is_null() || response(expected).as_ref() == Ok(&stored) =>
            {
                "replay"
            }
            Outcome::Replay(_) => "another response",
            Outcome::Conflict => "conflict",
            Outcome::Mismatch => "mismatch",
        }
    }

    async fn respond(&mut self, name: &str, sent: &Value) -> &'static str {
        let Ok(response) = response(sent) else { return "error" };
        let keep = response.status() != StatusCode::TOO_MANY_REQUESTS;
        match (self.end(name, keep.then_some(response)).await, keep) {
            (true, true) => "stored",
            (true, false) => "released",
            (false, _) => "lost",
        }
    }

    /// An attempt ends only once, so a second ending goes to the store with its token.
    async fn end(&mut self, name: &str, response: Option<StoredResponse>) -> bool {
        let (identity, token, attempt) = self.held.get_mut(name).unwrap();
        match (attempt.take(), response) {
            (Some(attempt), Some(response)) => {
                attempt.complete(response).await.unwrap() == Ending::Completed
            }
            (Some(attempt), None) => attempt.release().await.unwrap() == Ending::Released,
            (None, Some(response)) => {
                self.store.complete(*identity, *token, response).await.unwrap()
            }
            (None, None) => self.store.release(*identity, *token).await.unwrap(),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

fn millis(value: &Value) -> Duration {
    Duration::from_millis(value.as_u64().unwrap())
}

fn headers(message: &Value) -> HeaderMap {
    let pair = |pair: &Value| {
        let bytes: Vec<u8> =
            text(&pair[1]).chars().map(|letter| letter.try_into().unwrap()).collect();
        (
            text(&pair[0]).parse::<http::HeaderName>().unwrap(),
            http::HeaderValue::try_from(bytes).unwrap(),
        )
    };
    message["headers"].as_array().unwrap().iter().map(pair).collect()
}

fn response(message: &Value) -> Result<StoredResponse, ResponseError> {
    let status =
        StatusCode::from_u16(message["status"].as_u64().unwrap().try_into().unwrap()).unwrap();
    StoredResponse::new(status, &headers(message), text(&message["body"]).to_owned())
}
