//! Many calls in one statement.

use super::SqlxStore;
use super::connections::column;
use super::store::read_claim;
use crate::backend::millis;
use crate::sql::batch::{Claims, Updates, in_order};
use crate::{Claim, ClaimCall, Lifetimes, StoreError, UpdateCall};

impl SqlxStore {
    pub(super) async fn claim_all(
        &self,
        calls: &[ClaimCall],
        lifetimes: Lifetimes,
    ) -> Result<Vec<Option<Claim>>, StoreError> {
        let claims = Claims::new(calls);
        let query = || {
            sqlx::query(self.0.claim_batch.clone())
                .bind(&claims.identities)
                .bind(&claims.fingerprints)
                .bind(&claims.tokens)
                .bind(millis(lifetimes.lease))
                .bind(millis(lifetimes.ttl))
        };
        let rows = self.0.connections.run(query).await?.rows;
        // A record that cannot be read fails its own call, when that is made alone.
        let answers = rows.iter().filter_map(|row| column(row, 5).ok().zip(read_claim(row).ok()));
        Ok(in_order(&claims.identities, answers))
    }

    pub(super) async fn update_all(
        &self,
        calls: &[UpdateCall],
        lifetimes: Lifetimes,
    ) -> Result<Vec<Option<bool>>, StoreError> {
        let updates = Updates::new(calls);
        let query = || {
            sqlx::query(self.0.update_batch.clone())
                .bind(&updates.identities)
                .bind(&updates.tokens)
                .bind(&updates.actions)
                .bind(&updates.statuses)
                .bind(&updates.headers)
                .bind(&updates.bodies)
                .bind(millis(lifetimes.lease))
                .bind(millis(lifetimes.ttl))
        };
        let rows = self.0.connections.run(query).await?.rows;
        let written = rows.iter().filter_map(|row| Some((column(row, 0).ok()?, true)));
        Ok(in_order(&updates.identities, written))
    }
}
