//! Holds a run on real Postgres to the same seed's run on the model.

use super::{Comparison, Target, Twins};
use crate::judge::{Verdict, judge};
use crate::simulated::{Breakdown, Postgres};
use crate::terms::Pair;

impl Target {
    /// Plays `seed` on this target's Postgres and on the model. The verdicts must agree, and so must
    /// the outcomes on the keys of its twin workload that twins would compare.
    pub fn compare_with_model(&self, seed: u64, pair: Pair) -> Result<Comparison, Breakdown> {
        let model = self.clone().on(Postgres::Model);
        let twins = Twins::run(&model, seed, pair)?;
        let calm = self.play(twins.faulty_workload(), twins.faulty.history.setup.pair)?;
        let mut comparison = twins.compare_with("on real Postgres", &calm);

        // The model's own scenario, which has no transactions in it.
        let scenario = model.generate(seed, pair);
        let verdict = |target: &Target| -> Result<Verdict, Breakdown> {
            Ok(judge(&target.play(&scenario, pair)?).verdict)
        };
        let verdicts = [
            ("scenario", verdict(self)?, verdict(&model)?),
            ("twin workload", judge(&calm).verdict, twins.faulty.judgement.verdict),
        ];
        for (what, real, modelled) in verdicts.into_iter().filter(|(_, a, b)| a != b) {
            let difference =
                format!("the {what} is a `{real}` there, and a `{modelled}` on the model");
            comparison.differences.push(difference);
        }
        Ok(comparison)
    }
}
