//! Reduces a failing generated scenario to a short one that breaks the same rule, and does not need
//! luck to do so.
//!
//! 1. `reduce` drops all the steps that it can, so that every later simulation is cheap.
//! 2. `widen` stretches times and holds messages, until the failure has a full [`Margin`].
//! 3. `reduce` drops and simplifies again, and gives none of that margin back.

mod draft;
mod margin;
mod reduce;
#[cfg(test)]
mod tests;
mod widen;

use self::draft::Draft;
pub(super) use self::margin::COARSE_TICK;
use self::margin::Margin;
use super::Target;
use crate::scenario::Scenario;
use crate::simulated::Breakdown;
use crate::terms::{Pair, Rule};

/// The most changes that one reduction may try.
const BUDGET: u32 = 600;

/// A short scenario that breaks a rule.
pub struct Shrunk {
    /// The rule.
    pub rule: Rule,
    /// The scenario. It names its store and notifier.
    pub scenario: Scenario,
    /// The same store and notifier.
    pub pair: Pair,
    margin: Margin,
}

impl Shrunk {
    /// Whether it breaks the rule at a live run's precision, and with its timing disturbed.
    pub fn is_robust(&self) -> bool {
        self.margin == Margin::FULL
    }

    /// Whether it needs less luck than `other`.
    pub fn is_surer_than(&self, other: &Self) -> bool {
        self.margin > other.margin
    }
}

/// The shortest form of `scenario` that was found to break `rule`. It must break it as given,
/// and have only `send`, `load`, `fault` and `wait` steps, as generated ones do.
pub fn shrink(
    target: &Target,
    scenario: &Scenario,
    pair: Pair,
    rule: Rule,
) -> Result<Shrunk, Breakdown> {
    let mut shrinker = Shrinker {
        target,
        pair,
        rule,
        best: Draft::of(scenario),
        margin: Margin::NONE,
        goal: Margin::UNDISTURBED,
        budget: BUDGET,
    };
    shrinker.keep_one_key()?;
    shrinker.attempt(|draft| draft.frame.tick = Some(COARSE_TICK))?;
    shrinker.until_unchanged(&[Shrinker::drop_steps, Shrinker::simplify_frame])?;

    // A load is dear to play, and what it shows seldom hangs on one message.
    let has_load = shrinker.best.to_scenario().has_load();
    if !has_load {
        shrinker.aim_at_full_margin()?;
        shrinker.widen()?;
    }

    shrinker.budget = BUDGET;
    shrinker.until_unchanged(&[
        Shrinker::drop_steps,
        Shrinker::simplify_steps,
        Shrinker::shorten_times,
        Shrinker::simplify_times,
        Shrinker::simplify_frame,
    ])?;
    shrinker.rename()?;
    if has_load {
        shrinker.aim_at_full_margin()?;
    } else if shrinker.margin == Margin::FULL {
        // Last, because the default tick makes each simulation up to ten times as dear.
        shrinker.attempt(|draft| draft.frame.tick = None)?;
    }

    let Shrinker { best, margin, .. } = shrinker;
    let mut shrunk = best.to_scenario();
    shrunk.about = format!("Breaks {rule} on {pair}; shrunk from {}", scenario.name);
    (shrunk.store, shrunk.notifier) = (Some(pair.store), Some(pair.notifier));
    Ok(Shrunk { rule, scenario: shrunk, pair, margin })
}

struct Shrinker<'a> {
    target: &'a Target,
    pair: Pair,
    rule: Rule,
    best: Draft,
    /// That of `best`.
    margin: Margin,
    /// Margins are measured up to here.
    goal: Margin,
    budget: u32,
}

type Pass<'a> = fn(&mut Shrinker<'a>) -> Result<(), Breakdown>;

impl<'a> Shrinker<'a> {
    fn measure(&self, draft: &Draft) -> Result<Margin, Breakdown> {
        Margin::of(draft, self.target, self.pair, self.rule, self.goal)
    }

    fn aim_at_full_margin(&mut self) -> Result<(), Breakdown> {
        self.goal = Margin::FULL;
        self.margin = self.measure(&self.best)?;
        Ok(())
    }

    /// Takes the change if the rule stays broken, by no less a margin.
    fn attempt(&mut self, change: impl FnOnce(&mut Draft)) -> Result<bool, Breakdown> {
        let draft = self.best.changed(change);
        if draft == self.best || self.budget == 0 {
            return Ok(false);
        }
        self.budget -= 1;
        let margin = self.measure(&draft)?;
        let is_kept = margin > Margin::NONE && margin >= self.margin;
        if is_kept {
            (self.best, self.margin) = (draft, margin);
        }
        Ok(is_kept)
    }

    fn until_unchanged(&mut self, passes: &[Pass<'a>]) -> Result<(), Breakdown> {
        loop {
            let before = self.best.clone();
            passes.iter().try_for_each(|pass| pass(self))?;
            if self.best == before {
                return Ok(());
            }
        }
    }
}
