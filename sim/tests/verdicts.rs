//! Short stories in which a fault is over, and what a subject may still do because of it.

use idemlab::judge::Verdict;
use idemlab::mutants::Mutant;
use idemlab::scenario::Scenario;
use idemlab::search::Target;
use idemlab::terms::{Database, Notifier, Pair, Rule};

fn outcome(mutant: Mutant, notifier: Notifier, story: &str) -> (Verdict, Vec<Rule>) {
    let scenario = Scenario::parse("story", &format!("tick = '5ms'\n{story}")).unwrap();
    let pair = Pair { store: Database::Valkey, notifier };
    let judgement = Target::mutant(mutant).run(&scenario, pair, &[]).unwrap().judgement;
    let mut rules = Vec::from_iter(judgement.violations.iter().map(|it| it.rule));
    rules.dedup();
    (judgement.verdict, rules)
}

#[track_caller]
fn assert_tells_apart(lawful: Mutant, broken: Mutant, rule: Rule, notifier: Notifier, story: &str) {
    assert_eq!(outcome(lawful, notifier, story), (Verdict::Pass, vec![]));
    assert_eq!(outcome(broken, notifier, story), (Verdict::Fail, vec![rule]));
}

#[test]
fn an_old_restart_does_not_excuse_a_second_run() {
    let story = r#"
        settings = { lease = "1s", wait = "200ms" }
        steps = [
          { fault = "restart-database" },
          { wait = "1 min" },
          { send = "payment", to = 1, key = "k" },
          { answered = "payment" },
          { wait = "3s" },
          { send = "repeat", to = 2, key = "k" },
        ]"#;
    assert_tells_apart(
        Mutant::Plain,
        Mutant::RecordEndsWithLease,
        Rule::RunOnce,
        Notifier::None,
        story,
    );
}

#[test]
fn an_old_restart_does_not_excuse_a_missed_wake() {
    let story = r#"
        settings = { wait = "30s" }
        steps = [
          { fault = "restart-database" },
          { wait = "1 min" },
          { send = "holder", to = 1, key = "k" },
          { running = "holder" },
          { send = "waiter", to = 2, key = "k" },
          { wait = "1800ms" },
          { tried = "waiter" },
          { finish = "holder" },
        ]"#;
    assert_tells_apart(
        Mutant::Plain,
        Mutant::NeverResubscribes,
        Rule::Recovery,
        Notifier::Valkey,
        story,
    );
}

#[test]
fn a_circuit_breaker_passes_only_if_its_profile_declares_it() {
    let story = r#"
        steps = [
          { fault = "refuse-writes", on = 1 },
          { send = "trips-it", to = 1, key = "one" },
          { answered = "trips-it" },
          { heal = "refuse-writes" },
          { wait = "2s" },
          { send = "still-open", to = 1, key = "two" },
        ]"#;
    assert_tells_apart(
        Mutant::CircuitBreaker,
        Mutant::UndeclaredBackOff,
        Rule::Survives,
        Notifier::None,
        story,
    );
}

#[test]
fn a_response_is_replayed_long_after_an_outage_at_its_ending() {
    let story = r#"
        steps = [
          { send = "payment", to = 1, key = "k" },
          { running = "payment" },
          { fault = "stop-database", lasts = "8s" },
          { finish = "payment" },
          { wait = "70s" },
          { send = "repeat", to = 2, key = "k" },
        ]"#;
    assert_tells_apart(
        Mutant::ShedsLoad,
        Mutant::DropsFailedEnding,
        Rule::KeepsResponse,
        Notifier::None,
        story,
    );
    // The same loss is lawful for a subject that promises nothing of it.
    assert_eq!(outcome(Mutant::Plain, Notifier::None, story), (Verdict::Pass, vec![]));
}

#[test]
fn requests_in_the_handler_are_no_overload() {
    let story = r#"
        steps = [
          { fault = "fail-publish" },
          { load = "clients", rate = 60, lasts = "500ms", takes = "1s", to = 1 },
        ]"#;
    let (lawful, broken) = (Mutant::ShedsLoad, Mutant::FailsWithAnnouncement);
    assert_tells_apart(lawful, broken, Rule::Unhindered, Notifier::Valkey, story);
}

#[test]
fn a_load_that_goes_on_does_not_put_a_save_off() {
    let story = r#"
        settings = { wait = "200ms" }
        steps = [
          { load = "clients", rate = 2, lasts = "25s", takes = "1s" },
          { wait = "700ms" },
          { fault = "stop-database", lasts = "1s" },
          { wait = "18s" },
          { load = "again", keys_of = "clients", rate = 2, lasts = "1s" },
        ]"#;
    let (lawful, broken) = (Mutant::ShedsLoad, Mutant::DropsFailedEnding);
    assert_tells_apart(lawful, broken, Rule::KeepsResponse, Notifier::None, story);
}
