//! Each case has a script: a word for what each of its runs shows, with `+` between findings.

use std::time::Duration;

use super::queue::TIME_ALONE;
use super::*;
use crate::live::Case;
use crate::profile::Profile;
use crate::report::sample::{PAIR, failed, passed};
use crate::scenario::Scenario;

const RUN_TIME: Duration = Duration::from_secs(3);

/// The run's place in its script is kept in `rerun`.
fn run(word: &str, number: usize) -> Run {
    let mut run = passed("case");
    run.rerun = number.to_string();
    for finding in word.split('+') {
        let (verdict, broken) = match finding {
            "ok" => (Verdict::Pass, None),
            "unclear" => (Verdict::Inconclusive, None),
            "late-wake" => (Verdict::Fail, Some(Rule::PromptWake)),
            "late-poll" => (Verdict::Fail, Some(Rule::PollBound)),
            "ran-twice" => (Verdict::Fail, Some(Rule::RunOnce)),
            "known" => (Verdict::Known, Some(Rule::Fencing)),
            _ => panic!("no finding is called {finding}"),
        };
        run.judgement.verdict = run.judgement.verdict.max(verdict);
        run.judgement.violations.extend(broken.map(|rule| Violation {
            rests_on_timing: finding.starts_with("late"),
            known: (verdict == Verdict::Known).then(String::new),
            ..failed("case", rule, 0).judgement.violations.remove(0)
        }));
    }
    run
}

/// Plays each script on its subject as a campaign would. Gives for each case how its runs were played
/// (`a` for alone, `s` for side by side), the run that stands, and what was not reproduced.
fn play(mut queue: Queue, scripts: &[(&str, &str)]) -> Vec<String> {
    let mut fresh = scripts.iter().enumerate().map(|(index, (subject, _))| {
        let profile = Profile::new(subject, Vec::new());
        let (scenario, rerun) = (Scenario::default(), index.to_string());
        Pending::new(Case { scenario, fleet: [profile].into(), pair: PAIR, rerun })
    });
    let mut logs = vec![String::new(); scripts.len()];
    while let Some((mut pending, is_alone)) = (fresh.next().map(|it| (it, false)))
        .or_else(|| queue.next_alone().map(|it| (it, true)))
        .or_else(|| queue.next_side_by_side().map(|it| (it, false)))
    {
        let index: usize = pending.case.rerun.parse().unwrap();
        let log = &mut logs[index];
        let words = scripts[index].1.split(' ');
        let word = words.clone().nth(log.len()).or(words.clone().next_back()).unwrap();
        log.push(if is_alone { 'a' } else { 's' });
        queue.time_spent_alone += RUN_TIME * is_alone.into();
        let Some(stands) = queue.weigh(&mut pending, run(word, log.len()), is_alone) else {
            queue.waiting.push(pending);
            continue;
        };
        let rules = |run: &Run| {
            String::from_iter(run.judgement.violations.iter().map(|it| format!(" {}", it.rule)))
        };
        *log += &format!(": {}{}", stands.judgement.verdict, rules(&stands));
        for (first, replays) in pending.confirmation.not_reproduced() {
            *log += &format!(" |{} in run {}, {replays}", rules(&first), first.rerun);
        }
    }
    assert!(queue.waiting.is_empty());
    logs
}

/// The last word of a script repeats.
fn one(script: &str) -> String {
    play(Queue::default(), &[("mine", script)]).remove(0)
}

#[test]
fn a_timing_failure_that_never_repeats_passes_and_is_listed_with_its_first_run() {
    assert_eq!(one("ok"), "s: pass");
    assert_eq!(
        one("late-wake ok"),
        "saaaaa: pass | prompt-wake in run 1, not broken again in 5 replays alone"
    );
}

#[test]
fn clean_replays_do_not_end_the_five() {
    assert_eq!(one("late-wake"), "sa: fail prompt-wake");
    assert_eq!(one("late-wake ok ok ok ok late-wake"), "saaaaa: fail prompt-wake");
}

#[test]
fn another_rule_that_breaks_in_a_replay_gets_five_replays_of_its_own() {
    assert_eq!(
        one("late-wake ok ok ok ok late-poll ok ok ok ok late-poll"),
        "saaaaaaaaaa: fail poll-bound | prompt-wake in run 1, not broken again in 10 replays alone"
    );
}

#[test]
fn a_wrong_outcome_fails_at_once_and_lateness_beside_it_is_mentioned() {
    assert_eq!(
        one("late-wake+ran-twice"),
        "s: fail run-once | prompt-wake in run 1, not replayed; another failure came first"
    );
    assert!(one("late-wake ok ran-twice").starts_with("saa: fail run-once | prompt-wake in run 1"));
}

#[test]
fn a_known_failure_hides_no_other() {
    assert_eq!(one("known"), "s: known fencing");
    assert_eq!(one("known+late-wake"), "sa: fail fencing prompt-wake");
    assert!(one("known+late-wake known ok").starts_with("saaaaa: known fencing | prompt-wake in"));
}

#[test]
fn an_inconclusive_run_gets_three_tries_and_clears_nobody() {
    assert_eq!(one("unclear"), "ssa: inconclusive");
    assert_eq!(one("unclear ok"), "ss: pass");
    assert_eq!(one("unclear unclear late-wake"), "ssaa: fail prompt-wake");
    assert!(one("late-wake unclear").starts_with("saaaaa: inconclusive | prompt-wake"));
    assert!(one("late-wake ok unclear").starts_with("saaaaa: pass | prompt-wake"));
    assert!(one("late-wake ok late-poll unclear").starts_with("saaaaaaa: inconclusive |"));
}

#[test]
fn one_replay_alone_confirms_a_rule_for_all_the_cases_of_that_subject() {
    let mut scripts = vec![("mine", "late-wake"); 100];
    scripts.extend([("mine", "late-poll"), ("other", "late-wake"), ("mine", "late-wake ok")]);
    let logs = play(Queue::default(), &scripts);
    assert_eq!(logs[0], "sa: fail prompt-wake");
    assert_eq!(logs[1..100], ["ss: fail prompt-wake"; 99]);
    assert_eq!(logs[100..102], ["sa: fail poll-bound", "sa: fail prompt-wake"]);
    assert!(logs[102].starts_with("ssssss: pass | prompt-wake"), "{}", logs[102]);
}

#[test]
fn the_time_spent_alone_on_a_healthy_subject_is_bounded() {
    let logs = play(Queue::default(), &[("mine", "late-wake ok"); 30]);
    assert_eq!(TIME_ALONE, 30 * RUN_TIME);
    let each =
        "sassss: pass | prompt-wake in run 1, not broken again in 5 replays, 1 of them alone";
    assert_eq!(logs, [each; 30]);
}

#[test]
fn lateness_beside_other_runs_never_confirms_a_rule() {
    let out_of_time = |script| {
        let mut queue = Queue::default();
        queue.time_spent_alone = TIME_ALONE;
        play(queue, &[("mine", script)]).remove(0)
    };
    assert_eq!(out_of_time("late-wake"), "ssa: fail prompt-wake");
    assert!(out_of_time("late-wake ok late-wake ok").starts_with("sssaaaaa: pass | prompt-wake"));
}
