//! The simple protocol. A query is run statement by statement, so that its commits can take time.

use super::backend::End;
use super::client::Stream;
use super::exchange::Until;
use super::rewrite::rewrite;
use super::session::Session;
use crate::wire::postgres::{TransactionStatus, encode};
use crate::wire::sql::{Kind, classify, tokens};

/// Other statements that write, such as `VACUUM` and `CALL`, may need to be outside a transaction.
const FIT_FOR_A_BLOCK: [&str; 7] =
    ["insert", "update", "delete", "merge", "with", "select", "notify"];

impl<S: Stream> Session<'_, S> {
    pub async fn query(&mut self, sql: &str) -> Result<(), End> {
        self.run_pending().await?;
        if self.pipeline.has_failed {
            return Ok(());
        }
        let sql = rewrite(sql, &mut self.backend.traits);
        let mut statements = Vec::from_iter(classify(&sql));
        if statements.is_empty() {
            statements.push((&sql, Kind::Housekeeping));
        }
        // The statements of one query share a transaction, which the harness has to open itself.
        let (mut is_own_block, mut may_have_written) = (false, false);
        for (text, kind) in &statements {
            let is_fit =
                || tokens(text).next().is_some_and(|it| FIT_FOR_A_BLOCK.contains(&it.0.word()));
            let needs_block = match kind {
                Kind::Begin | Kind::Commit { .. } | Kind::Rollback { .. } | Kind::Savepoint => {
                    false
                }
                _ => statements.len() > 1 || kind.may_write() && is_fit(),
            };
            match self.backend.status {
                TransactionStatus::Idle if needs_block => {
                    self.backend.run_own(&encode::query("BEGIN"), Until::Ready).await?;
                    is_own_block = true;
                }
                TransactionStatus::Open if matches!(kind, Kind::Commit { .. }) => {
                    self.backend.commit_time().await;
                }
                _ => {}
            }
            let answer = self.run_statement(&encode::query(text), Until::Ready).await?;
            self.is_in_transaction = self.backend.status != TransactionStatus::Idle;
            is_own_block &= self.is_in_transaction && *kind != Kind::Begin;
            may_have_written |= kind.may_write();
            self.read_timeouts().await?;
            if answer.has_failed {
                break;
            }
        }
        if is_own_block {
            if may_have_written && self.backend.status == TransactionStatus::Open {
                self.backend.commit_time().await;
            }
            // After an error this rolls back.
            self.backend.exchange(&encode::query("COMMIT"), Until::Ready, b"CZ").await?;
            self.read_timeouts().await?;
        }
        self.say_ready().await
    }
}
