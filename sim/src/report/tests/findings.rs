//! Grouping by cause, the choice of an example, and the sentences about the whole.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::sample::{PAIR, failed, passed, scenario};
use super::{assert_in_order, formats, report_of};
use crate::history::{Fate, Statement, What};
use crate::judge::{Cause, NotifierState};
use crate::profile::{InFlight, Profile};
use crate::report::{Report, Run, SHRUNK_FILE, timeline_svg};
use crate::scenario::Need;
use crate::terms::Rule;

fn caused(scenario: &str, rule: Rule, causes: &[Cause], others: u32) -> Run {
    let mut run = failed(scenario, rule, others);
    run.judgement.violations[0].causes = causes.to_vec();
    run
}

fn findings(report: &Report) -> Value {
    let json = report.json();
    let brief = |it: &Value| json!([it["cause"], it["runs"], it["example"]["scenario"]]);
    json["findings"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn one_cause_is_one_finding_under_any_rule_and_two_are_two_under_one() {
    use Cause::{EndsWithLease, LateCompleteRefused, NotHeld, StaleComplete, StaleRelease};
    let one = report_of([
        caused("late", Rule::Linearizable, &[LateCompleteRefused, EndsWithLease], 0),
        caused("big", Rule::RunOnce, &[EndsWithLease], 5),
        caused("small", Rule::RunOnce, &[EndsWithLease], 1),
    ]);
    assert_eq!(findings(&one), json!([["ends-with-lease", 3, "small"]]));
    assert!(one.terminal(None, false).contains("Seen in 3 runs. It also broke linearizable."));

    let two = report_of([
        caused("a", Rule::Fencing, &[StaleComplete], 0),
        caused("b", Rule::Fencing, &[StaleComplete, NotHeld], 0),
        caused("c", Rule::Fencing, &[StaleRelease, NotHeld], 0),
    ]);
    assert_eq!(findings(&two), json!([["stale-complete", 2, "a"], ["stale-release", 1, "c"]]));
    for text in &formats(&two)[..3] {
        assert_in_order(text, &[StaleComplete.usual(), StaleRelease.usual()]);
    }
}

#[test]
fn runs_that_are_not_listed_are_counted_and_the_terminal_stays_short() {
    let seeds = (0..300).map(|n| caused(&format!("seed-{n}"), Rule::RunOnce, &[Cause::NotHeld], 0));
    let report = report_of(seeds);
    assert_eq!(findings(&report), json!([["not-held", 300, "seed-0"]]));
    let text = report.terminal(Some(Path::new("out")), false);
    assert!(
        text.lines().count() < 20 && text.ends_with("1 finding, in 300 of 300 runs.\n"),
        "{text}"
    );
}

#[test]
fn a_shrunk_run_has_its_own_files_and_command_and_is_not_counted() {
    let mut small = caused("seed-1, shrunk", Rule::RunOnce, &[Cause::NotHeld], 0);
    small.rerun = format!("idemlab sim {SHRUNK_FILE} --mutant m");
    let mut run = caused("seed-1", Rule::RunOnce, &[Cause::NotHeld], 9);
    (run.shrunk, run.shrunk_run) = (Some("steps = []".to_owned()), Some(Box::new(small)));
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("my report");
    report_of([run]).save(&out).unwrap();

    let json = Report::load(&out).unwrap().json_in(Some(&out));
    let (example, result) = (&json["findings"][0]["example"], &json["results"][0]);
    assert_eq!(json!([json["runs"], example["is_shrunk"]]), json!([1, true]));
    let words = shlex::split(example["rerun"].as_str().unwrap()).unwrap();
    assert_eq!(std::fs::read_to_string(&words[2]).unwrap(), "steps = []");
    assert_eq!(words[3..], ["--mutant", "m"]);
    let index = std::fs::read_to_string(out.join("index.html")).unwrap();
    for key in ["history", "timeline"] {
        let file = result["shrunk_run"][key].as_str().unwrap();
        assert!(file != result[key] && out.join(file).is_file() && index.contains(file), "{file}");
    }
}

#[test]
fn the_twins_of_each_seed_keep_their_timelines_together() {
    let mut report = Report::new("sim");
    for seed in 1..=9 {
        let twins =
            ["healthy", "faulty", "polling"].map(|it| passed(&format!("seed {seed}, {it}")));
        report.add_differing_twins(seed, &format!("differ {seed}"), &["first".to_owned()], twins);
    }
    let [terminal, _, index, _] = formats(&report);
    assert_eq!(terminal.matches("timeline  out/runs/seed-1-").count(), 3, "{terminal}");
    assert_eq!(index.matches("Timeline of seed 1, ").count(), 6, "three, wide and narrow");
    assert_eq!(index.matches(r#"href="runs/seed-9-"#).count(), 3);
    assert!(index.contains(r#"class="blamed""#));
}

#[test]
fn a_script_that_is_not_loaded_yet_and_a_heartbeat_are_no_trouble() {
    let drawn = |reply: &str| {
        let mut run = passed("a");
        let events = &mut run.history.events;
        let sent = events.iter().position(|it| matches!(it.what, What::CallSent { .. })).unwrap();
        events[sent + 1].what = What::CallEnded { call: 0, fate: Fate::Failed };
        let statement = Statement { reply: reply.to_owned(), ..Statement::default() };
        run.history.transcript.statements.insert(sent, statement);
        timeline_svg(&run.history, &run.judgement)
    };
    assert!(drawn("OOM command not allowed").contains("failed store call"));
    assert!(!drawn("NOSCRIPT No matching script").contains("failed store call"));

    let mut run = passed("a");
    run.history.events[0].what = What::Announced { server: 1, about: None, within: None };
    let told = crate::report::story::Story::new(&run.history).tell(&run.history.events[0]);
    assert!(told.contains("heartbeat"), "{told}");
}

#[test]
fn what_a_profile_rules_out_comes_with_its_line_and_is_not_in_a_tooltip() {
    let (mut rejects, waits) = (Profile::new("one", vec![]), Profile::new("other", vec![]));
    rejects.behaviour.in_flight = InFlight::Reject;
    let mut report = report_of([passed("a")]);
    for name in (0..30).map(|n| format!("wake-{n}")) {
        let mut scenario = scenario(&name, &[Rule::PromptWake]);
        scenario.needs.push(Need::Waiting);
        let fleet = [waits.clone(), rejects.clone()];
        report.skip_for(&fleet, &scenario, PAIR, Need::Waiting.about().to_owned());
    }
    let line = r#"`in_flight = "reject"` in one"#;
    assert_eq!(report.json()["results"][1]["profile_lines"], json!([line]));
    let [terminal, _, index, _] = formats(&report);
    assert_in_order(&terminal, &[line, "totals    1 run,", "1 pass; 30 more did not apply"]);
    let parts =
        ["<h1>", r##"href="#not-tested""##, r#"id="not-tested""#, "in_flight = &quot;reject"];
    assert_in_order(&index, &parts);
    let section = index.split(r#"id="not-tested""#).nth(1).unwrap().split("</section>").next();
    assert!((0..30).all(|n| section.unwrap().contains(&format!("wake-{n}"))));
    assert!(!index.contains(" title="));
}

#[test]
fn the_waiting_section_answers_in_a_sentence_and_owns_up_to_few_samples() {
    let words = |runs: Vec<Run>| report_of(runs).json()["waiting"].as_str().unwrap().to_owned();
    let mut healthy = passed("b");
    healthy.history.events.retain(|it| !matches!(it.what, What::FaultHit { .. }));
    healthy.judgement.waits = vec![(NotifierState::Healthy, Duration::from_millis(4)); 20];
    assert_eq!(
        words(vec![passed("a"), healthy.clone()]),
        "A faulty notifier cost nothing but time: no rule was broken in 1 run with a notifier fault. \
         The median wait was 4 ms with a healthy notifier, 350 ms with a faulty notifier. \
         There are too few samples to rely on: 1 with a faulty notifier."
    );
    let untried = words(vec![healthy]);
    assert!(untried.contains("cannot say") && !untried.contains("too few"), "{untried}");

    let mut wrong = passed("c");
    wrong.judgement.violations = failed("c", Rule::RunOnce, 0).judgement.violations;
    assert!(words(vec![wrong.clone()]).contains("cost more than time"));
    assert!(words(vec![wrong, failed("d", Rule::RunOnce, 0)]).contains("so did 1 without one"));
}
