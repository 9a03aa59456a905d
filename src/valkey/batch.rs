//! Many calls in one script.

use std::sync::atomic::Ordering;

use redis::{Cmd, Value};

use super::ValkeyStore;
use super::commands::{Failure, refusal};
use super::scripts::{CLAIM_BATCH, Script, UPDATE_BATCH};
use super::store::{expiry, read_claim, read_flag, unexpected};
use crate::backend::millis;
use crate::batch::MAX_BATCHED_BYTES;
use crate::{Claim, ClaimCall, Identity, Lifetimes, StoreError, Update, UpdateCall};

impl ValkeyStore {
    pub(super) async fn claim_all(
        &self,
        calls: &[ClaimCall],
        lifetimes: Lifetimes,
    ) -> Result<Vec<Option<Claim>>, StoreError> {
        let arguments = |command: &mut Cmd| {
            command.arg(millis(lifetimes.lease)).arg(expiry(lifetimes)).arg(MAX_BATCHED_BYTES);
            for ClaimCall { fingerprint, token, .. } in calls {
                command.arg(fingerprint.to_string()).arg(token.to_string());
            }
        };
        let identities = Vec::from_iter(calls.iter().map(|call| call.identity));
        let replies = self.run_batch(&CLAIM_BATCH, &identities, arguments).await?;
        Ok(replies.into_iter().map(|reply| read_claim(reply).ok()).collect())
    }

    pub(super) async fn update_all(
        &self,
        calls: &[UpdateCall],
        lifetimes: Lifetimes,
    ) -> Result<Vec<Option<bool>>, StoreError> {
        let arguments = |command: &mut Cmd| {
            command.arg(millis(lifetimes.lease)).arg(expiry(lifetimes));
            for UpdateCall { token, update, .. } in calls {
                command.arg(update.name()).arg(token.to_string());
                match update {
                    Update::Complete(it) => {
                        command.arg((it.status().as_u16(), it.headers_json(), &it.body()[..]))
                    }
                    Update::Release | Update::Renew => command.arg(("", "", "")),
                };
            }
        };
        let identities = Vec::from_iter(calls.iter().map(|call| call.identity));
        let replies = self.run_batch(&UPDATE_BATCH, &identities, arguments).await?;
        Ok(replies.iter().map(|reply| read_flag(reply).ok()).collect())
    }

    async fn run_batch(
        &self,
        script: &Script,
        identities: &[Identity],
        arguments: impl Fn(&mut Cmd),
    ) -> Result<Vec<Value>, StoreError> {
        match self.run(script, identities, arguments).await {
            Ok(Value::Array(replies)) => Ok(replies),
            Ok(_) => Err(unexpected()),
            // Only this shows that the server is a cluster. It refuses before it runs anything.
            Err(Failure::Sent(error)) if refusal(&error).as_deref() == Some("CROSSSLOT") => {
                tracing::info!("the keys are in a cluster's slots, so calls will not be batched");
                self.max_batch.store(1, Ordering::Relaxed);
                Ok(vec![Value::Nil; identities.len()])
            }
            Err(failure) => Err(failure.into()),
        }
    }
}
