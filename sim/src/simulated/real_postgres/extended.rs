//! The extended protocol. A `Sync` is sent apart from what it commits, so that this can take time.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::backend::End;
use super::client::Stream;
use super::exchange::Until;
use super::rewrite::rewrite;
use super::session::Session;
use super::timeouts::{NAMES, PREFIX};
use crate::wire::postgres::{Bind, Frontend, TransactionStatus, encode};
use crate::wire::sql::{Kind, classify};

#[derive(Default)]
pub struct Pipeline {
    /// After an error, everything up to `Sync` is ignored.
    pub has_failed: bool,
    /// Each prepared statement's kind, and whether it calls `set_config`.
    statements: BTreeMap<String, (Kind, bool)>,
    portals: BTreeMap<String, Kind>,
    /// Not yet sent. Each will have one reply.
    pending: Vec<Bytes>,
    may_have_written: bool,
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
                pipeline.pending.push(raw);
                let kind = pipeline.portals.get(*portal).cloned();
                return self.execute(kind.unwrap_or(Kind::Read)).await;
            }
            Frontend::Parse { name, sql, parameter_types } => {
                let kind = classify(sql).next().map_or(Kind::Housekeeping, |(_, kind)| kind);
                let configures = sql.to_ascii_lowercase().contains("set_config");
                pipeline.statements.insert((*name).to_owned(), (kind, configures));
                let sql = rewrite(sql, &mut self.backend.traits);
                raw = encode::parse_typed(name, &sql, parameter_types);
            }
            Frontend::Bind(bind) => {
                // SQL's own `PREPARE` can have made it.
                let statement = pipeline.statements.get(bind.statement).cloned();
                let (kind, configures) = statement.unwrap_or((Kind::Call, false));
                pipeline.portals.insert(bind.portal.to_owned(), kind);
                if let Some(renamed) = configures.then(|| rename_timeouts(bind)).flatten() {
                    (raw, self.backend.traits.sets_timeouts) = (renamed, true);
                }
            }
            _ => {}
        }
        pipeline.pending.push(raw);
        Ok(())
    }

    async fn execute(&mut self, kind: Kind) -> Result<(), End> {
        if matches!(kind, Kind::Commit { .. }) && self.backend.status == TransactionStatus::Open {
            self.backend.commit_time().await;
        }
        self.run_pending().await?;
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
