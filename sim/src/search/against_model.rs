//! Holds a run on real Postgres to the same seed's run on the model.

use super::{Comparison, Target, Twins};
use crate::judge::{Verdict, judge};
use crate::report::Run;
use crate::simulated::{Breakdown, Postgres};

impl Target {
    /// Holds `run`, which is this target's run of `seed`, to the model's. The verdicts must agree,
    /// and so must the outcomes on those keys of the seed's twin workload that twins would compare.
    pub fn compare_with_model(&self, seed: u64, run: &Run) -> Result<Comparison, Breakdown> {
        let (model, pair) = (self.clone().on(Postgres::Model), run.history.setup.pair);
        let twins = Twins::run(&model, seed, pair)?;
        let calm = self.play(twins.faulty_workload(), twins.faulty.history.setup.pair)?;
        let mut comparison = twins.compare_with("on real Postgres", &calm);

        let scenario = model.generate(seed, pair);
        let verdict = |target: &Target| -> Result<Verdict, Breakdown> {
            Ok(judge(&target.play(&scenario, pair)?).verdict)
        };
        // On real Postgres the seed may have drawn `exactly_once`, which the model cannot play.
        let is_same = self.generate(seed, pair) == scenario;
        let real = if is_same { run.judgement.verdict } else { verdict(self)? };
        let verdicts = [
            ("scenario", real, verdict(&model)?),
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
