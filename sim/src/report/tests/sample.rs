//! Made-up runs. The browser test shares this file.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::history::{
    Event, Fate, History, Octets, Precision, Request, Response, Server, Settings, Setup, Statement,
    What, WorldKind,
};
use crate::judge::{Checks, Judgement, NotifierState, Verdict, Violation};
use crate::profile::{Behaviour, Layout};
use crate::report::{Replays, Run};
use crate::scenario::Scenario;
use crate::terms::{Database, Fault, FaultKind, Notifier, Pair, Rule};

pub const PAIR: Pair = Pair { store: Database::Postgres, notifier: Notifier::Valkey };

/// Markup and control characters for every format. Each of its addresses is a local file.
pub const HOSTILE: &str = "<img id=planted src=planted.png>\"'></title></text></svg></style></pre>]]>--> \
    <script>document.title='planted'</script>&amp; \x1b[2J\x1b]0;x\x07\u{9b}\0\r\n\u{202e}\u{ffff} \
    ![x](planted.png) | `*` ../../escaped";

/// `first` runs on server 1; `duplicate` waits on server 2, misses a notification, and replays.
pub fn passed(scenario: &str) -> Run {
    let fault = Fault { on: Some(2), ..Fault::new(FaultKind::DropNotifications) };
    let mut events = vec![
        (0, What::Subscribed { server: 2 }),
        (0, sent(0, "first", 1, "k")),
        (4, What::RunStarted { run: 0, request: 0 }),
        (10, sent(1, "duplicate", 2, "k")),
        (20, What::FaultArmed { fault: 0, plan: Box::new(fault) }),
        (20, What::FaultBegan { fault: 0 }),
        (420, What::RunEnded { run: 0, response: Some(response(0)) }),
        (424, What::Answered { request: 0, response: response(0) }),
        (425, What::Announced { server: 1, about: Some(0), within: None }),
        (426, What::FaultHit { fault: 0, server: 2, about: Some(0) }),
        (766, What::Answered { request: 1, response: response(0) }),
        (770, What::FaultEnded { fault: 0 }),
        (770, What::Settling),
        (780, What::End),
    ];
    for (call, at) in (0..).zip([12, 62, 162, 362, 762]) {
        events.push((at, What::CallSent { call, server: 2, about: Some(0), batch: None }));
        events.push((at + 1, What::CallEnded { call, fate: Fate::Replied }));
    }
    let mut run = run(scenario, events);
    run.judgement.waits.push((NotifierState::Faulty, Duration::from_millis(346)));
    run
}

/// `duplicate` runs while `first` is running. `others` requests for other keys follow.
pub fn failed(scenario: &str, rule: Rule, others: u32) -> Run {
    let mut events = vec![
        (0, sent(0, "first", 1, "k")),
        (4, What::RunStarted { run: 0, request: 0 }),
        (10, sent(1, "duplicate", 2, "k")),
        (14, What::RunStarted { run: 1, request: 1 }),
        (400, What::RunEnded { run: 0, response: Some(response(0)) }),
        (404, What::Answered { request: 0, response: response(0) }),
        (500, What::RunEnded { run: 1, response: None }),
        (504, What::Broken { request: 1, cause: "connection reset".to_owned() }),
        (2000, What::End),
    ];
    events.extend((2..others + 2).map(|id| (20, sent(id, "bystander", 1, &format!("other-{id}")))));
    let mut run = run(scenario, events);
    run.judgement.verdict = Verdict::Fail;
    run.judgement.violations.push(Violation {
        rule,
        message: "`duplicate` ran while `first` held the key.".to_owned(),
        requests: vec![0, 1],
        events: vec![1, 3],
        beyond_specification: false,
        rests_on_timing: false,
        known: None,
        causes: Vec::new(),
        suspect_calls: Vec::new(),
    });
    run
}

/// A failure with [`HOSTILE`] wherever a scenario, a profile or a subject can put text.
pub fn hostile() -> Run {
    let text = || HOSTILE.to_owned();
    let mut run = failed(HOSTILE, Rule::RunOnce, 0);
    for event in &mut run.history.events {
        match &mut event.what {
            What::Sent { name, sent, .. } => {
                *name = text();
                **sent = Request {
                    scope: text(),
                    key_headers: vec![Octets::copy(HOSTILE)],
                    target: text(),
                    body: text(),
                    ..Request::default()
                };
            }
            What::Answered { response, .. } => {
                response.headers.push((text(), Octets::copy(HOSTILE)));
                response.body = Octets::copy(HOSTILE);
            }
            What::Broken { cause, .. } => *cause = text(),
            _ => {}
        }
    }
    let crash = What::Crashed { server: 1, detail: text() };
    run.history.events.insert(8, Event { at: Duration::from_millis(600), what: crash });
    run.history.setup.about = text();
    run.history.setup.servers[0].subject = text();
    let call = What::CallSent { call: 0, server: 1, about: Some(0), batch: None };
    run.history.events.insert(8, Event { at: Duration::from_millis(600), what: call });
    run.history.transcript.sources.push(text());
    let statement = Statement { source: Some(0), values: text(), reply: text() };
    run.history.transcript.statements.insert(8, statement);
    let end = What::CallEnded { call: 0, fate: Fate::Replied };
    run.history.events.insert(10, Event { at: Duration::from_millis(600), what: end });
    let first = &mut run.judgement.violations[0];
    (first.message, first.events, first.suspect_calls) = (text(), vec![0, 7, 9], vec![8]);
    let known = Violation { rule: Rule::Survives, known: Some(text()), ..first.clone() };
    run.judgement.violations.push(known);
    run.judgement.reason = Some(text());
    (run.rerun, run.shrunk, run.logs) = (text(), Some(text()), vec![(1, text())]);
    checked(run, Rule::Survives, 0, &[(HOSTILE, 1)])
}

/// `run`, with `made` checks of `rule` and those that were waived.
pub fn checked(mut run: Run, rule: Rule, made: u64, waived: &[(&str, u64)]) -> Run {
    let waived = waived.iter().map(|&(cause, count)| (cause.to_owned(), count)).collect();
    run.judgement.checks.insert(rule, Checks { made, waived });
    run
}

/// A scenario with no steps, which is there to check `checks`.
pub fn scenario(name: &str, checks: &[Rule]) -> Scenario {
    let mut scenario: Scenario = Scenario::default();
    (scenario.name, scenario.checks) = (name.to_owned(), checks.to_vec());
    scenario
}

/// A report with [`HOSTILE`] in every place that it has for text.
pub fn hostile_report() -> crate::report::Report {
    let mut report = crate::report::Report::new("sim");
    let mut doubted = hostile();
    (doubted.judgement.verdict, doubted.judgement.violations) = (Verdict::Inconclusive, vec![]);
    [hostile(), doubted, passed("notifier/dropped")].into_iter().for_each(|run| report.add(run));
    let mut skipped = scenario(&format!("{HOSTILE}/2"), &[Rule::Fencing]);
    skipped.about = HOSTILE.to_owned();
    report.skip(&skipped, PAIR, HOSTILE.to_owned());
    let mut late = hostile();
    late.judgement.violations.truncate(1);
    report.add_not_reproduced(late, Replays::default());
    report.note(HOSTILE.to_owned());
    report.count(HOSTILE, 1);
    report.doubt(HOSTILE.to_owned());
    report.fail(HOSTILE.to_owned());
    report
}

fn sent(request: u32, name: &str, server: u8, key: &str) -> What {
    let sent = Request {
        scope: "alice".to_owned(),
        key_headers: vec![Octets::copy(key)],
        target: "/orders".to_owned(),
        body: "{}".to_owned(),
        ..Request::default()
    };
    What::Sent { request, name: name.to_owned(), server, sent: Box::new(sent) }
}

fn response(run: u32) -> Box<Response> {
    let headers = vec![("x-run".to_owned(), Octets::copy(run.to_string()))];
    Box::new(Response { status: 201, headers, body: Octets::copy(b"\xff\x00") })
}

fn run(scenario: &str, mut events: Vec<(u64, What)>) -> Run {
    let (seconds, millis) = (Duration::from_secs, Duration::from_millis);
    let server = Server {
        subject: "reference".to_owned(),
        is_reference: true,
        layout: Layout::Spec,
        behaviour: Behaviour::default(),
        load: Default::default(),
        known: Default::default(),
    };
    let setup = Setup {
        checks: Vec::new(),
        scenario: scenario.to_owned(),
        about: "A lost notification costs the duplicate one poll".to_owned(),
        forbidden_second_runs: Vec::new(),
        generated: scenario.starts_with("seed"),
        world: WorldKind::Simulated,
        pair: PAIR,
        settings: Settings { lease: seconds(60), wait: seconds(10), ttl: seconds(3600) },
        precision: Precision { hop: millis(2), clock: millis(1) },
        servers: vec![server; 2],
    };
    events.sort_by_key(|&(at, _)| at);
    let events = events.into_iter().map(|(at, what)| Event { at: millis(at), what }).collect();
    let judgement = Judgement {
        checks: Default::default(),
        verdict: Verdict::Pass,
        reason: None,
        violations: Vec::new(),
        second_runs: Vec::new(),
        waits: Vec::new(),
        situations: BTreeSet::new(),
    };
    let history = History { setup, events, transcript: Default::default() };
    Run::new(history, judgement, format!("idemlab sim {scenario}"))
}
