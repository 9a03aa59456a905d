use super::*;
use crate::judge::Verdict;
use crate::mutants::Mutant;
use crate::terms::{Database, Notifier};

const PAIR: Pair = Pair { store: Database::Valkey, notifier: Notifier::Valkey };

/// Shrinks a case that breaks `rule` only by luck, and gives the result as a file.
fn widened(mutant: Mutant, rule: Rule, steps: &str) -> String {
    let text = format!("seed = 0\ntick = \"10ms\"\nsteps = [{steps}]");
    let (case, target) = (Scenario::parse("case", &text).unwrap(), Target::mutant(mutant));
    let margin = Margin::of(&Draft::of(&case), &target, PAIR, rule, Margin::FULL).unwrap();
    assert!(Margin::NONE < margin && margin < Margin::FULL);

    let shrunk = shrink(&target, &case, PAIR, rule).unwrap();
    let file = shrunk.scenario.to_toml();
    assert!(shrunk.is_robust(), "{file}");
    let reference = Target::reference().run(&shrunk.scenario, PAIR, &[]).unwrap();
    assert_eq!(reference.judgement.verdict, Verdict::Pass, "{file}");
    file
}

#[test]
fn a_race_is_forced_by_holding_messages() {
    let steps = r#"{ send = "a", to = 1, key = "k" }, { send = "b", to = 2, key = "k" }"#;
    let file = widened(Mutant::CheckThenClaim, Rule::RunOnce, steps);
    assert!(file.contains("slow-store"), "{file}");
}

#[test]
fn a_wake_that_is_only_just_late_is_made_late_enough_for_a_live_run() {
    let steps = r#"
        { send = "a", to = 1, key = "k", takes = "600ms", status = 429 },
        { wait = "100ms" },
        { send = "b", to = 2, key = "k" },"#;
    widened(Mutant::ReleaseNotAnnounced, Rule::PromptWake, steps);
}
