//! The options that a scenario may have, but that do nothing where they stand.

use super::{Answer, Finish, Heal, Length, Scenario, Send, Step};
use crate::terms::{Fault, FaultKind, Site};

/// An option, whether it is given and has no effect, and why.
type Finding = (&'static str, bool, String);

fn finding(option: &'static str, is_idle: bool, why: impl Into<String>) -> Finding {
    (option, is_idle, why.into())
}

impl Scenario {
    /// One line for each option that has no effect on its step.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let (earlier, later) = (&self.steps[..index], &self.steps[index + 1..]);
            let findings = match step {
                Step::Send(send) => of_send(send, later),
                Step::Finish(finish) => of_finish(finish, earlier),
                Step::Fault(fault) => of_fault(fault, earlier),
                Step::Heal(heal) => vec![of_heal(heal, earlier)],
                Step::Load(load) => {
                    let is_idle = load.retry_after.is_some() && load.tries() == 1;
                    vec![finding("retry_after", is_idle, "the load has no `retries`")]
                }
                _ => Vec::new(),
            };
            let line = |(option, _, why)| {
                format!("{}: step {}: `{option}` has no effect: {why}", self.name, index + 1)
            };
            warnings.extend(findings.into_iter().filter(|(_, is_idle, _)| *is_idle).map(line));
        }
        warnings
    }
}

fn finish_of<'a>(name: &str, steps: &'a [Step]) -> Option<&'a Finish> {
    steps.iter().find_map(|step| match step {
        Step::Finish(finish) if finish.name == name => Some(finish),
        _ => None,
    })
}

fn send_of<'a>(name: &str, steps: &'a [Step]) -> Option<&'a Send> {
    steps.iter().filter_map(Step::as_send).find(|send| send.name == name)
}

fn has_no_body(status: Option<u16>) -> bool {
    matches!(status, Some(204 | 205 | 304))
}

fn of_send(send: &Send, later: &[Step]) -> Vec<Finding> {
    let uses_key = send.header.as_ref().is_none_or(|it| it.iter().any(|it| it.contains("{key}")));
    let has_key = send.key.is_some();
    let (key, value) =
        (send.key.as_ref().map_or(0, String::len), send.body.as_deref().unwrap_or("a"));
    let is_padded = !matches!(send.body_length, Some(Length::Of(size)) if size.0 <= value.len());
    // With `takes`, the handler may end before its `finish` step.
    let finish = finish_of(&send.name, later).filter(|_| send.takes.is_none());
    let (status, answer) = finish.map_or((None, None), |it| (it.status, it.answer));
    let is_replaced = status.is_some() || answer == Some(Answer::Release);
    let overrides = "its `finish` step gives another";
    let mut findings = vec![
        finding("key", has_key && !uses_key, "`header` has no `{key}`"),
        finding("quoted", send.quoted && !has_key, "the request has no `key`"),
        finding(
            "quoted",
            send.quoted && has_key && send.header.is_some(),
            "`header` is sent as it is written",
        ),
        finding(
            "key_length",
            send.key_length.is_some() && !(has_key && uses_key),
            "no `key` is sent",
        ),
        finding(
            "key_length",
            has_key && send.key_length.is_some_and(|it| it <= key + 1),
            "the key is already longer",
        ),
        finding("body_length", !is_padded, "the value is already as long"),
        finding("status", send.status.is_some() && is_replaced && status != send.status, overrides),
        finding(
            "answer",
            send.answer.is_some() && answer.is_some() && answer != send.answer,
            overrides,
        ),
    ];
    findings.extend(of_reply(send.status, send.answer));
    let (status, answer) = (status.or(send.status), answer.or(send.answer));
    let is_empty = has_no_body(status) || matches!(answer, Some(Answer::Throw | Answer::Empty));
    let is_json = !is_empty && answer != Some(Answer::Binary);
    let (streams, frees) = (send.streams_for.is_some(), answer == Some(Answer::Release));
    let never_runs = "a request that breaks off never reaches the handler";
    findings.extend([
        finding(
            "answer_length",
            send.answer_length.is_some() && !is_json,
            "the answer is not JSON",
        ),
        finding("streams_for", streams && is_empty, "the answer has no body"),
        finding("streams_for", streams && frees, "an answer that frees the key comes whole"),
        finding("takes", send.breaks_off && send.takes.is_some(), never_runs),
        finding("status", send.breaks_off && send.status.is_some(), never_runs),
        finding("answer", send.breaks_off && send.answer.is_some(), never_runs),
    ]);
    findings
}

fn of_finish(finish: &Finish, earlier: &[Step]) -> Vec<Finding> {
    let send = send_of(&finish.name, earlier);
    let throws = finish.answer.is_none() && send.is_some_and(|it| it.answer == Some(Answer::Throw));
    let is_empty = finish.status.is_none() && has_no_body(send.and_then(|it| it.status));
    let mut findings = of_reply(finish.status, finish.answer);
    findings.extend([
        finding(
            "status",
            finish.status.is_some() && throws,
            "its `send` step has the handler throw",
        ),
        finding(
            "answer",
            is_empty && is_only_a_body(finish.answer),
            "the status of its `send` step has no body",
        ),
    ]);
    findings
}

fn is_only_a_body(answer: Option<Answer>) -> bool {
    use Answer::*;
    matches!(answer, Some(Json | Binary | Large | OddJson))
}

fn of_reply(status: Option<u16>, answer: Option<Answer>) -> Vec<Finding> {
    let with_status = |wanted| status.is_some() && answer == Some(wanted);
    vec![
        finding("status", with_status(Answer::Throw), "a handler that throws gives none"),
        finding(
            "answer",
            with_status(Answer::Release),
            "`status` takes the place of the one that frees the key",
        ),
        finding("answer", has_no_body(status) && is_only_a_body(answer), "that status has no body"),
    ]
}

fn of_fault(fault: &Fault, earlier: &[Step]) -> Vec<Finding> {
    use FaultKind::*;
    let kind = fault.kind;
    let has_delay = matches!(
        kind,
        DelayNotifications
            | ReorderNotifications
            | RaceHeartbeat
            | FlapListener
            | SlowStore
            | LimitCapacity
            | RollingRestart
            | ClockAhead
            | ClockBehind
    );
    let counts_messages = kind.site() <= Site::Store
        && !kind.is_momentary()
        && !matches!(kind, FloodNotifications | FlapListener);
    let names_a_key = kind.names_a_key();
    let source = fault.key_of.as_ref().and_then(|name| send_of(name, earlier));
    let is_keyless = source.is_some_and(|send| send.key.is_none() || send.header.is_some());
    let uncounted = format!("`{kind}` counts no messages; `at_message` makes it begin at one");
    vec![
        finding(
            "by",
            fault.by.is_some() && !has_delay,
            format!("`{kind}` has no delay; `lasts` says how long a fault goes on"),
        ),
        finding("nth", fault.nth.is_some() && !counts_messages, &uncounted),
        finding(
            "times",
            fault.times.is_some() && !counts_messages,
            format!("`{kind}` counts no messages"),
        ),
        finding(
            "lasts",
            fault.lasts.is_some() && kind.is_momentary(),
            format!("`{kind}` happens once, and is then over"),
        ),
        finding(
            "key_of",
            fault.key_of.is_some() && !names_a_key,
            format!("`{kind}` acts on every key"),
        ),
        finding("key_of", names_a_key && is_keyless, "that request has no plain `key`"),
    ]
}

fn of_heal(&Heal { kind, on }: &Heal, earlier: &[Step]) -> Finding {
    let is_meant = |step: &Step| matches!(step, Step::Fault(it) if it.kind == kind && it.on == on);
    let why = format!("no `{kind}` was set with that `on`, so this step heals nothing");
    finding("on", on.is_some() && !earlier.iter().any(is_meant), why)
}
