//! Many calls in one statement.

use super::PostgresStore;
use super::connections::Parameters;
use super::store::{column, read_claim};
use super::unlogged::Unlogged;
use crate::backend::millis;
use crate::sql::batch::{Claims, Updates, in_order};
use crate::{Claim, ClaimCall, Lifetimes, StoreError, UpdateCall};

impl PostgresStore {
    pub(super) async fn claim_all(
        &self,
        calls: &[ClaimCall],
        lifetimes: Lifetimes,
    ) -> Result<Vec<Option<Claim>>, StoreError> {
        let Claims { identities, fingerprints, tokens } = Claims::new(calls);
        let (lease, ttl) = (millis(lifetimes.lease), millis(lifetimes.ttl));
        let parameters: Parameters = &[&identities, &fingerprints, &tokens, &lease, &ttl];
        let _turn = self.turn_to_claim().await?;
        let rows = self.run(&self.0.claim_batch, parameters).await?.rows;
        // A record that cannot be read fails its own call, when that is made alone.
        let answers = rows.iter().filter_map(|row| column(row, 5).ok().zip(read_claim(row).ok()));
        Ok(in_order(&identities, answers))
    }

    pub(super) async fn update_all(
        &self,
        calls: &[UpdateCall],
        lifetimes: Lifetimes,
    ) -> Result<Vec<Option<bool>>, StoreError> {
        let Updates { identities, tokens, actions, statuses, headers, bodies } =
            Updates::new(calls);
        let (headers, bodies) = (Unlogged(headers), Unlogged(bodies));
        let (lease, ttl) = (millis(lifetimes.lease), millis(lifetimes.ttl));
        let parameters: Parameters =
            &[&identities, &tokens, &actions, &statuses, &headers, &bodies, &lease, &ttl];
        let rows = self.run(&self.0.update_batch, parameters).await?.rows;
        let written = rows.iter().filter_map(|row| Some((column(row, 0).ok()?, true)));
        Ok(in_order(&identities, written))
    }
}
