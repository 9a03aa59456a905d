//! A Postgres store that inserts new keys in batches, and leaves all else to the library's.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use idemkeys::postgres::{Pool, PostgresStore};
use idemkeys::{
    BoxError, BoxFuture, Claim, ClaimCall, Fingerprint, Identity, Lifetimes, Store, StoreError,
    StoredResponse, Token,
};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::Mutant::{self, *};
use super::lock;
use super::pool::CarelessPool;
use crate::subject::Backends;

const LINGER: Duration = Duration::from_millis(8);
const DEADLINE: Duration = Duration::from_secs(5);

/// Takes whether the claim won. One that did not is made again, alone.
type Caller = oneshot::Sender<Result<bool, StoreError>>;

#[derive(Clone)]
pub struct BatchingStore {
    mutant: Mutant,
    table: String,
    alone: PostgresStore,
    pool: Arc<CarelessPool>,
    gathered: Arc<Mutex<Vec<(ClaimCall, Caller)>>>,
}

impl BatchingStore {
    pub fn new(mutant: Mutant, backends: Arc<Backends>) -> Result<Self, BoxError> {
        let (table, alone) = (backends.config.table.clone(), backends.postgres_store()?);
        let pool = Arc::new(CarelessPool::new(backends));
        Ok(Self { mutant, table, alone, pool, gathered: Arc::default() })
    }

    async fn send(self, lifetimes: Lifetimes) {
        sleep(LINGER).await;
        let batch = std::mem::take(&mut *lock(&self.gathered));
        let mut seen = BTreeSet::new();
        let calls = batch.iter().map(|(call, _)| *call).filter(|call| seen.insert(call.identity));
        let calls = Vec::from_iter(calls);
        let mut won = match self.insert(&calls, lifetimes).await {
            Err(error)
                if self.mutant == BatchWinsOnLostReply && calls.len() > 1 && error.is_unknown() =>
            {
                Ok(seen)
            }
            won => won,
        };
        if self.mutant == BatchFailsTogether {
            for ClaimCall { identity, fingerprint, token } in calls {
                if won.as_ref().is_ok_and(|won| !won.is_empty() && !won.contains(&identity))
                    && let Err(error) =
                        self.alone.claim(identity, fingerprint, token, lifetimes).await
                {
                    won = Err(error);
                }
            }
        }
        for (ClaimCall { identity, .. }, caller) in batch {
            _ = caller.send(match &mut won {
                Ok(won) if self.mutant == BatchMergesSameKey => Ok(won.contains(&identity)),
                Ok(won) => Ok(won.remove(&identity)),
                Err(error) => Err(error.clone()),
            });
        }
    }

    fn statement(&self) -> String {
        let gives_way = match self.mutant {
            BatchDeadlocks | BatchWaitsForLockedRow => "",
            _ => "WHERE (SELECT set_config('lock_timeout', '10ms', true)) IS NOT NULL",
        };
        let order = if self.mutant == BatchDeadlocks { "" } else { "ORDER BY identity" };
        format!(
            "INSERT INTO {} (identity, fingerprint, token, lease_expires_at, expires_at) \
             SELECT identity, fingerprint, token, \
             clock_timestamp() + $4 * interval '1 ms', clock_timestamp() + $5 * interval '1 ms' \
             FROM unnest($1, $2, $3) AS calls (identity, fingerprint, token) {gives_way} {order} \
             ON CONFLICT DO NOTHING RETURNING identity",
            self.table
        )
    }

    /// Gives the identities that were new.
    async fn insert(
        &self,
        calls: &[ClaimCall],
        Lifetimes { lease, ttl }: Lifetimes,
    ) -> Result<BTreeSet<Identity>, StoreError> {
        let identities = Vec::from_iter(calls.iter().map(|it| &it.identity.as_bytes()[..]));
        let fingerprints = Vec::from_iter(calls.iter().map(|it| &it.fingerprint.as_bytes()[..]));
        let tokens = Vec::from_iter(calls.iter().map(|it| it.token.to_string()));
        let (lease, ttl) = (lease.as_millis() as i64, ttl.as_millis() as i64);
        let parameters = [
            (&identities as _, Type::BYTEA_ARRAY),
            (&fingerprints as _, Type::BYTEA_ARRAY),
            (&tokens as _, Type::TEXT_ARRAY),
            (&lease as _, Type::INT8),
            (&ttl as _, Type::INT8),
        ];
        let pooled = timeout(DEADLINE, self.pool.get()).await.map_err(StoreError::transient)?;
        let (pooled, statement) = (pooled.map_err(StoreError::transient)?, self.statement());
        let error = match timeout(DEADLINE, pooled.client().query_typed(&statement, &parameters))
            .await
        {
            Ok(Ok(rows)) => {
                let identity = |bytes: &[u8]| bytes.try_into().ok().map(Identity::from_bytes);
                return Ok(rows.iter().filter_map(|row| identity(row.get(0))).collect());
            }
            Ok(Err(error)) => match error.code() {
                Some(&SqlState::LOCK_NOT_AVAILABLE) => return Ok(BTreeSet::new()),
                Some(&SqlState::T_R_DEADLOCK_DETECTED) => return Err(StoreError::permanent(error)),
                Some(_) => StoreError::transient(error),
                None => StoreError::unknown(error),
            },
            Err(late) => StoreError::unknown(late),
        };
        pooled.discard();
        Err(error)
    }
}

impl Store for BatchingStore {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        Box::pin(async move {
            let (caller, answer) = oneshot::channel();
            let is_first = {
                let mut gathered = lock(&self.gathered);
                gathered.push((ClaimCall { identity, fingerprint, token }, caller));
                gathered.len() == 1
            };
            if is_first && self.mutant == BatchDiesWithCaller {
                self.clone().send(lifetimes).await;
            } else if is_first {
                tokio::spawn(self.clone().send(lifetimes));
            }
            match answer.await.map_err(StoreError::permanent)?? {
                true => Ok(Claim::Claimed),
                false => self.alone.claim(identity, fingerprint, token, lifetimes).await,
            }
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.alone.complete(identity, token, response)
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.alone.release(identity, token)
    }
}
