//! The extended protocol. A `Sync` is sent apart from what it commits, so that this can take time.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::backend::End;
use super::client::Stream;
use super::exchange::Until;
use super::rewrite::rewrite;
use super::session::Session;
use super::timeouts::{NAMES, PREFIX, own_lock_timeout};
use crate::wire::postgres::{Bind, Frontend, TransactionStatus, encode};
use crate::wire::sql::{Kind, kind_of_prepared};

#[derive(Default)]
pub struct Pipeline {
    /// After an error, everything up to `Sync` is ignored.
    pub has_failed: bool,
    statements: BTreeMap<String, Prepared>,
    portals: BTreeMap<String, Prepared>,
    /// Not yet sent. Each will have one reply.
    pending: Vec<Bytes>,
    may_have_written: bool,
}

#[derive(Clone)]
struct Prepared {
    kind: Kind,
    calls_set_config: bool,
    lock_timeout: Option<Duration>,
}

impl Prepared {
    fn unknown(kind: Kind) -> Self {
        Self { kind, calls_set_config: false, lock_timeout: None }
    }
}

impl<S: Stream> Session<'_, S> {
    pub async fn extend(&mut self, message: &Frontend<'_>, raw: &Bytes) -> Result<(), End> {
        let (pipeline, mut raw) = (&mut self.pipeline, raw.clone());
        match message {
            Frontend::Flush => {
                self.run_pending().await?;
                return self.flush().await;
            }
            Frontend::Execute { portal, .. } => {
                let prepared = pipeline.portals.get(*portal).cloned();
                return self.execute(raw, prepared.unwrap_or(Prepared::unknown(Kind::Read))).await;
            }
            Frontend::Parse { name, sql, parameter_types } => {
                let kind = kind_of_prepared(sql);
                let calls_set_config = sql.to_ascii_lowercase().contains("set_config");
                let lock_timeout = own_lock_timeout(sql);
                let prepared = Prepared { kind, calls_set_config, lock_timeout };
                pipeline.statements.insert((*name).to_owned(), prepared);
                let traits = &mut self.backend.traits;
                let before = (traits.sets_timeouts, traits.invents_settings);
                let sql = rewrite(sql, traits);
                // Its one setting is known, so the session need not be asked after each statement.
                if lock_timeout.is_some() {
                    (traits.sets_timeouts, traits.invents_settings) = before;
                }
                raw = encode::parse_typed(name, &sql, parameter_types);
            }
            Frontend::Bind(bind) => {
                // SQL's own `PREPARE` can have made it.
                let statement = pipeline.statements.get(bind.statement).cloned();
                let prepared = statement.unwrap_or(Prepared::unknown(Kind::Call));
                let configures = prepared.calls_set_config;
                pipeline.portals.insert(bind.portal.to_owned(), prepared);
                if let Some(renamed) = configures.then(|| rename_timeouts(bind)).flatten() {
                    (raw, self.backend.traits.sets_timeouts) = (renamed, true);
                }
            }
            _ => {}
        }
        pipeline.pending.push(raw);
        Ok(())
    }

    async fn execute(&mut self, message: Bytes, prepared: Prepared) -> Result<(), End> {
        let Prepared { kind, lock_timeout, .. } = prepared;
        let usual_lock_timeout = self.backend.timeouts.lock;
        if lock_timeout.is_some() {
            // The table's lock is taken as the statement is bound, before it sets anything.
            self.run_pending().await?;
            if self.pipeline.has_failed {
                return Ok(());
            }
            self.backend.timeouts.lock = lock_timeout;
            self.backend.traits.sets_timeouts |= self.backend.status != TransactionStatus::Idle;
        }
        self.pipeline.pending.push(message);
        if matches!(kind, Kind::Commit { .. }) && self.backend.status == TransactionStatus::Open {
            self.backend.commit_time().await;
        }
        self.run_pending().await?;
        self.backend.timeouts.lock = usual_lock_timeout;
        if self.pipeline.has_failed {
            return Ok(());
        }
        self.pipeline.may_have_written |= kind.may_write();
        // Postgres tells its status only at the next `Sync`.
        match kind {
            Kind::Begin | Kind::Savepoint => self.backend.status = TransactionStatus::Open,
            Kind::Commit { chains } | Kind::Rollback { chains } => {
                let status = if chains { TransactionStatus::Open } else { TransactionStatus::Idle };
                (self.backend.status, self.is_in_transaction) = (status, false);
                self.pipeline.may_have_written = false;
            }
            _ => {}
        }
        self.read_timeouts().await
    }

    pub async fn run_pending(&mut self) -> Result<(), End> {
        let mut messages = std::mem::take(&mut self.pipeline.pending);
        if messages.is_empty() {
            return Ok(());
        }
        let until = Until::Replies(messages.len());
        messages.push(encode::flush());
        if self.run_statement(&messages.concat(), until).await?.has_failed {
            // Postgres reports an error before it rolls back, and has surely done so once it is ready.
            self.backend.run_own(&encode::sync(), Until::Ready).await?;
            (self.pipeline.has_failed, self.pipeline.may_have_written) = (true, false);
            self.flush().await?;
        }
        Ok(())
    }

    pub async fn sync(&mut self) -> Result<(), End> {
        if self.pipeline.may_have_written && self.backend.status == TransactionStatus::Idle {
            self.run_pending().await?;
            self.backend.commit_time().await;
        }
        let mut messages = std::mem::take(&mut self.pipeline.pending);
        messages.push(encode::sync());
        self.run_statement(&messages.concat(), Until::Ready).await?;
        (self.pipeline.has_failed, self.pipeline.may_have_written) = (false, false);
        self.read_timeouts().await?;
        self.say_ready().await
    }
}

/// The message with the names of timeouts among its parameters changed, if it has any.
fn rename_timeouts(bind: &Bind<'_>) -> Option<Bytes> {
    let rename = |value: &Option<&[u8]>| {
        let value = (*value)?;
        let name = NAMES.iter().find(|name| name.as_bytes().eq_ignore_ascii_case(value))?;
        Some(format!("{PREFIX}{name}"))
    };
    let renamed = Vec::from_iter(bind.parameters.iter().map(rename));
    let values = renamed.iter().zip(&bind.parameters);
    let parameters = values.map(|(new, old)| new.as_ref().map(String::as_bytes).or(*old)).collect();
    renamed
        .iter()
        .any(Option::is_some)
        .then(|| encode::bind_with(&Bind { parameters, ..bind.clone() }))
}
