//! The library, with its default options.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};
use idemkeys::postgres::{self, PostgresNotifier, PostgresStore};
use idemkeys::valkey::{self, ValkeyNotifier, ValkeyStore};
use idemkeys::{
    Attempt, BoxFuture, Ending, Error, ErrorKind, IdempotencyKeys, Identity, Outcome,
    StoredResponse,
};
use idemlab::terms::{Database, Notifier, Pair};

use super::{BODY, Client, FINGERPRINT, Servers};

/// One server's worth of it.
#[derive(Clone)]
pub struct Library {
    pub keys: IdempotencyKeys,
    response: StoredResponse,
}

impl Library {
    /// Servers hear each other if they have the same `channel`.
    pub async fn connect(servers: &Servers, pair: Pair, channel: &str, wait: Duration) -> Self {
        let postgres = postgres::Address::parse(&servers.postgres.url()).unwrap();
        let valkey = valkey::Address::parse(&servers.valkey.url()).unwrap();
        let builder = match pair.store {
            Database::Postgres => {
                let store = PostgresStore::builder().connect(postgres.clone()).unwrap();
                store.create_table().await.unwrap();
                IdempotencyKeys::builder(store)
            }
            Database::Valkey => {
                IdempotencyKeys::builder(ValkeyStore::builder().connect(valkey.clone()).unwrap())
            }
            Database::External => unreachable!("the library has no external store"),
        };
        let builder = match pair.notifier {
            Notifier::None => builder,
            Notifier::Postgres => builder.notifier(
                PostgresNotifier::builder().channel(channel).connect(postgres).await.unwrap(),
            ),
            Notifier::Valkey => builder.notifier(
                ValkeyNotifier::builder().channel(channel).connect(valkey).await.unwrap(),
            ),
        };
        let json = (http::header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self {
            keys: builder.wait(wait).on_error(unexpected).build().unwrap(),
            response: StoredResponse::new(StatusCode::CREATED, &HeaderMap::from_iter([json]), BODY)
                .unwrap(),
        }
    }

    pub async fn claim(&self, identity: Identity) -> Attempt {
        match self.keys.begin(identity, FINGERPRINT).await.unwrap() {
            Outcome::Run(attempt) => attempt,
            other => panic!("a new key gave {other:?}"),
        }
    }

    /// Claims a new key and completes it, unless it is refused for overload. Says which.
    pub async fn try_fresh(&self, identity: Identity) -> bool {
        let Ok(outcome) = self.keys.begin(identity, FINGERPRINT).await else { return false };
        let Outcome::Run(attempt) = outcome else { panic!("a new key gave {outcome:?}") };
        self.complete(attempt).await;
        true
    }

    pub async fn complete(&self, attempt: Attempt) {
        assert_eq!(attempt.complete(self.response.clone()).await.unwrap(), Ending::Completed);
    }
}

fn unexpected(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Overloaded, "{error:#}");
}

impl Client for Library {
    fn fresh(&self, _: usize, identity: Identity) -> BoxFuture<'_, ()> {
        Box::pin(async move { self.complete(self.claim(identity).await).await })
    }

    fn replay(&self, identity: Identity) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            assert!(matches!(self.keys.begin(identity, FINGERPRINT).await, Ok(Outcome::Replay(_))));
        })
    }

    /// With a wait of zero, a duplicate makes exactly one try.
    fn poll(&self, identity: Identity) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            assert!(matches!(self.keys.begin(identity, FINGERPRINT).await, Ok(Outcome::Conflict)));
        })
    }
}
