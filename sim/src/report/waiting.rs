//! Answers the question behind the project in a sentence: does a faulty notifier only make waiting
//! slower?

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::text::{counted, number, span};
use super::{Report, Run};
use crate::history::What;
use crate::judge::NotifierState;
use crate::terms::Rule;

/// A median of fewer waits than this says little.
const FEW_WAITS: u64 = 20;

/// What came of the runs in which a fault hit a notifier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NotifierFaults {
    runs: u64,
    /// Those with a wrong outcome or a failed request.
    wrong: u64,
    /// Those that broke only a rule of waiting.
    slow: u64,
    /// The runs with no such fault that went wrong all the same.
    wrong_without: u64,
}

impl NotifierFaults {
    pub fn add(&mut self, Run { history, judgement, .. }: &Run) {
        let (mut on_notifier, mut was_hit) = (Vec::new(), false);
        for event in &history.events {
            match &event.what {
                What::FaultArmed { plan, .. } => {
                    let database = plan.database_in(history.setup.pair);
                    let on_its_database = database.is_some_and(|it| it != history.setup.pair.store);
                    on_notifier.push(plan.kind.is_notifier_fault() || on_its_database);
                }
                What::FaultHit { fault, .. } => was_hit |= on_notifier[*fault as usize],
                _ => {}
            }
        }
        let is_wrong = judgement.violations.iter().any(|violation| {
            violation.rule.is_correctness()
                || [Rule::Unhindered, Rule::Survives].contains(&violation.rule)
        });
        self.runs += u64::from(was_hit);
        self.wrong += u64::from(was_hit && is_wrong);
        self.slow += u64::from(was_hit && !is_wrong && !judgement.violations.is_empty());
        self.wrong_without += u64::from(!was_hit && is_wrong);
    }

    pub fn merge(&mut self, other: Self) {
        self.runs += other.runs;
        self.wrong += other.wrong;
        self.slow += other.slow;
        self.wrong_without += other.wrong_without;
    }

    fn answer(self) -> String {
        let runs = format!("{} with a notifier fault", counted(self.runs, "run"));
        match self {
            Self { runs: 0, .. } => {
                "No run with a notifier fault was counted, so this report cannot say what one costs"
                    .to_owned()
            }
            Self { wrong: 0, slow: 0, .. } => {
                format!("A faulty notifier cost nothing but time: no rule was broken in {runs}")
            }
            Self { wrong: 0, slow, .. } => format!(
                "A faulty notifier broke no rule of correctness, but {} of {runs} broke a rule of waiting",
                number(slow)
            ),
            Self { wrong, wrong_without: 0, .. } => format!(
                "A faulty notifier cost more than time: in {} of {runs}, an outcome was wrong or a \
                 request or server suffered",
                number(wrong)
            ),
            Self { wrong, wrong_without, .. } => format!(
                "It is open whether a faulty notifier costs only time: {} of {runs} went wrong, but \
                 so did {} without one",
                number(wrong),
                number(wrong_without)
            ),
        }
    }
}

impl Report {
    /// The answer, the median waits, and a warning if there were few. `None` if there is nothing to say.
    pub(super) fn waiting_in_words(&self) -> Option<String> {
        let total = self.tallies.total();
        if total.waits.is_empty() && total.notifier_faults.runs == 0 {
            return None;
        }
        let mut sentences = vec![total.notifier_faults.answer()];
        let with = |state: &NotifierState| match state {
            NotifierState::Healthy => "with a healthy notifier",
            NotifierState::Faulty => "with a faulty notifier",
            NotifierState::None => "with no notifier",
        };
        let median =
            |(state, it): (_, &Histogram)| format!("{} {}", span(it.percentile(50)), with(state));
        sentences.push(match &Vec::from_iter(total.waits.iter().map(median))[..] {
            [] => "No wait was measured".to_owned(),
            medians => format!("The median wait was {}", medians.join(", ")),
        });
        let few = total.waits.iter().filter(|(_, waits)| waits.count() < FEW_WAITS);
        let few = Vec::from_iter(few.map(|(state, it)| format!("{} {}", it.count(), with(state))));
        if !few.is_empty() {
            sentences.push(format!("There are too few samples to rely on: {}", few.join(", ")));
        }
        Some(sentences.join(". ") + ".")
    }
}
