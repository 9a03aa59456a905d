//! Refuses a scenario that parses but cannot be played, or that is past a limit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Answer, Expect, Finish, Load, Plain, Scenario, Send, Step};
use crate::terms::{Database, Fault, FaultKind, Rule, ServerId, Site, Size, unknown};

const MAX_STEPS: usize = 20_000;
const MAX_REQUESTS: usize = 20_000;
const MAX_TRIAL_REQUESTS: usize = 64;
const MAX_TRIAL_WAITS: Duration = Duration::from_secs(10);
/// A listener has to connect within a few round trips.
const MAX_LATENCY: Duration = Duration::from_millis(250);
const MAX_SERVERS: ServerId = 16;
/// For all the `wait` steps together, and for any other one duration that has to be sat out.
const MAX_DURATION: Duration = Duration::from_secs(60 * 60);
const MAX_TTL: Duration = Duration::from_secs(366 * 24 * 60 * 60);
const MAX_KEY_LENGTH: usize = 4_096;
/// A history keeps every request and answer, and a run needs about four times as much memory.
const MAX_TOTAL: Size = Size(128 << 20);

/// Where in a scenario a problem is.
#[derive(Debug)]
pub enum Place {
    Key(&'static str),
    Step(usize),
}

fn ensure(holds: bool, problem: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

impl Scenario {
    pub(crate) fn check(&self) -> Result<(), (Place, String)> {
        self.check_keys()?;
        let mut earlier = Earlier {
            servers: self.servers.unwrap_or(MAX_SERVERS),
            wait: self.settings.wait,
            ..Earlier::default()
        };
        for (index, step) in self.steps.iter().enumerate() {
            earlier.admit(step).map_err(|problem| (Place::Step(index), problem))?;
            if let Step::Fault(fault @ Fault { each_nth: true, .. }) = step {
                check_rounds(fault, &self.steps)
                    .map_err(|problem| (Place::Step(index), problem))?;
            }
            if let Step::Plain(Plain::Prove(waiter)) = step {
                check_trial(waiter, self.trial(index, waiter))
                    .map_err(|problem| (Place::Step(index), problem))?;
            }
        }
        Ok(())
    }

    fn check_keys(&self) -> Result<(), (Place, String)> {
        let at = |key, holds, problem: &str| {
            ensure(holds, problem).map_err(|problem| (Place::Key(key), problem))
        };
        let (lease, wait, ttl) = (self.settings.lease, self.settings.wait, self.settings.ttl);
        let is_whole = |duration: Duration| duration.subsec_nanos().is_multiple_of(1_000_000);
        let is_tick = |tick: Duration| is_whole(tick) && (1..=10).contains(&tick.as_millis());
        let is_fleet = |servers| (1..=MAX_SERVERS).contains(&servers);
        at("steps", !self.steps.is_empty(), "there are no steps")?;
        at(
            "steps",
            self.steps.len() <= MAX_STEPS,
            &format!("past the limit of {MAX_STEPS} steps"),
        )?;
        at(
            "servers",
            self.servers.is_none_or(is_fleet),
            &format!("the limit is 1 to {MAX_SERVERS} servers"),
        )?;
        at(
            "checks",
            !self.checks.contains(&Rule::Expectation),
            "`expectation` is no rule to check: `expect` steps always apply",
        )?;
        at(
            "store",
            !self.settings.exactly_once || self.store != Some(Database::Valkey),
            "`exactly_once` needs the store `postgres`, in whose transaction the work is written",
        )?;
        at(
            "latency",
            self.latency.is_none_or(|it| it <= MAX_LATENCY),
            "`latency` is past the limit of 250ms",
        )?;
        at("tick", self.tick.is_none_or(is_tick), "`tick` must be 1 to 10 whole milliseconds")?;
        at(
            "settings",
            [lease, wait, ttl].into_iter().all(is_whole),
            "settings are in whole milliseconds",
        )?;
        at(
            "settings",
            !lease.is_zero() && lease < ttl,
            "`lease` must be at least 1ms, and below `ttl`",
        )?;
        at("settings", wait <= MAX_DURATION, "`wait` is past the limit of 1 hour")?;
        at("settings", ttl <= MAX_TTL, "`ttl` is past the limit of 366 days")
    }
}

/// What the steps up to here have brought in.
#[derive(Default)]
struct Earlier<'a> {
    servers: ServerId,
    wait: Duration,
    names: BTreeSet<&'a str>,
    loads: BTreeMap<&'a str, &'a Load>,
    faults: BTreeSet<FaultKind>,
    requests: usize,
    bytes: usize,
    /// How many requests each `send` stands for.
    counts: BTreeMap<&'a str, usize>,
    waited: Duration,
}

impl<'a> Earlier<'a> {
    fn admit(&mut self, step: &'a Step) -> Result<(), String> {
        if let Some(name) = step.mentions().find(|name| !self.names.contains(name)) {
            let what = if step.as_load().is_some() { "load" } else { "request" };
            let unknown = unknown(what, name, self.names.iter().copied());
            return Err(format!("this step names no earlier {what}: {unknown}"));
        }
        let takes_a_load = matches!(step, Step::Load(_) | Step::Plain(Plain::Answered(_)));
        if let Some(name) = step.mentions().find(|it| !takes_a_load && self.loads.contains_key(it))
        {
            return Err(format!(
                "`{name}` is a load, which only `answered` and `keys_of` can name"
            ));
        }
        if let Some(name) = step.introduces().filter(|name| !self.names.insert(name)) {
            return Err(format!("there is already a request called `{name}`"));
        }
        if let Some(server) = step.server().filter(|server| !(1..=self.servers).contains(server)) {
            return Err(format!("there is no server {server}: the limit is 1 to {}", self.servers));
        }
        match step {
            Step::Send(send) => {
                self.count_requests(send.count())?;
                check_send(send)?;
                self.counts.insert(&send.name, send.count());
                self.count_bytes(send.count(), send.most_bytes())
            }
            Step::Load(load) => self.admit_load(load),
            Step::Plant(plant) => check_send(&plant.as_send()),
            Step::Finish(Finish { name, status, answer, .. }) => {
                let requests = self.counts.get(name.as_str()).copied().unwrap_or(1);
                self.count_bytes(requests, answer.map_or(0, Answer::rough_size))?;
                check_status(*status)
            }
            Step::Expect(expect) => check_expect(expect),
            Step::Fault(fault) => {
                self.faults.insert(fault.kind);
                check_fault(fault)
            }
            Step::Heal(super::Heal { kind, .. }) | Step::Plain(Plain::Hit(kind)) => ensure(
                self.faults.contains(kind),
                format!("no earlier step sets the fault `{kind}`"),
            ),
            Step::Reported(reported) => check_report(&reported.kind),
            Step::Plain(Plain::Wait(length)) => {
                self.waited = self.waited.saturating_add(*length);
                ensure(
                    self.waited <= MAX_DURATION,
                    "the waits add up to more than the limit of 1 hour",
                )
            }
            Step::Plain(_) => Ok(()),
        }
    }

    fn count_requests(&mut self, more: usize) -> Result<(), String> {
        self.requests = self.requests.saturating_add(more);
        ensure(self.requests <= MAX_REQUESTS, format!("past the limit of {MAX_REQUESTS} requests"))
    }

    fn count_bytes(&mut self, requests: usize, each: usize) -> Result<(), String> {
        self.bytes = self.bytes.saturating_add(requests.saturating_mul(each));
        let problem = format!(
            "the requests and answers are too large in total: the limit is {MAX_TOTAL}, in which \"largest\" counts as {}",
            Size::MAX_BODY
        );
        ensure(self.bytes <= MAX_TOTAL.0, problem)
    }

    fn admit_load(&mut self, load: &'a Load) -> Result<(), String> {
        check_durations([Some(load.lasts), load.takes, load.retry_after, load.hangs_up])?;
        ensure(load.clients() > 0, "`rate` and `lasts` must be above zero")?;
        self.count_requests(load.clients().saturating_mul(load.tries()))
            .map_err(|problem| problem + ", if every client uses all its retries")?;
        let retrying = (load.patience() + load.pause()) * load.tries() as u32;
        ensure(retrying <= 2 * MAX_DURATION, "one client's tries can take more than 2 hours")?;
        if let Some(name) = &load.keys_of {
            let first = self.loads.get(&**name).filter(|first| first.keys_of.is_none());
            let keys = first.ok_or(format!("`{name}` is no load with keys of its own"))?.clients();
            ensure(
                load.patience() > self.wait,
                "its clients would hang up before a held key shows: raise `hangs_up`, or lower `settings.wait`",
            )?;
            let clients = load.clients();
            ensure(
                clients <= keys,
                format!("this load needs {clients} keys, and `{name}` has {keys}"),
            )?;
        }
        self.loads.insert(&load.name, load);
        Ok(())
    }
}

/// A trial is played many times, so it must be a whole, small story of its own.
fn check_trial(waiter: &str, steps: Option<&[Step]>) -> Result<(), String> {
    let steps = steps.ok_or(format!(
        "`prove` needs a request that was sent with a key, and `{waiter}` is none"
    ))?;
    let sends = || steps.iter().filter_map(Step::as_send);
    let plays = "`prove` plays the steps since its request's key was first sent";
    let mut mentioned = steps.iter().flat_map(Step::mentions);
    if let Some(name) = mentioned.find(|name| sends().all(|send| send.name != *name)) {
        return Err(format!("{plays}, and they name `{name}`, which was sent before"));
    }
    let is_prove =
        |step: &Step| matches!(step, Step::Plain(Plain::Prove(_)) | Step::Plant(_) | Step::Load(_));
    ensure(
        !steps.iter().any(is_prove),
        format!("{plays}, which may hold no `prove`, `plant` or `load`"),
    )?;
    let is_finish = |step: &Step| matches!(step, Step::Finish(_));
    ensure(
        steps.iter().any(is_finish),
        format!("{plays}, and they need a `finish` for `{waiter}` to wait for"),
    )?;
    let requests: usize = sends().map(Send::count).sum();
    ensure(
        requests <= MAX_TRIAL_REQUESTS,
        format!("{plays}: the limit is {MAX_TRIAL_REQUESTS} requests"),
    )?;
    let waits = steps.iter().filter_map(|step| match step {
        Step::Plain(Plain::Wait(length)) => Some(*length),
        _ => None,
    });
    ensure(
        waits.sum::<Duration>() <= MAX_TRIAL_WAITS,
        format!("{plays}: the limit is 10 s of waits"),
    )
}

/// A scenario with `each_nth` is played many times too.
fn check_rounds(fault: &Fault, steps: &[Step]) -> Result<(), String> {
    let kind = fault.kind;
    ensure(
        kind.site() <= Site::Store && !kind.is_momentary(),
        format!("`{kind}` counts no messages, so it takes no `each_nth`"),
    )?;
    ensure(fault.nth.is_none(), "`each_nth` sets `nth` itself; give only one of them")?;
    let repeats = |step: &&Step| match step {
        Step::Fault(fault) => fault.each_nth,
        step => matches!(step, Step::Plain(Plain::Prove(_)) | Step::Load(_)),
    };
    ensure(
        steps.iter().filter(repeats).count() == 1,
        "`each_nth` plays every step again, so there can be no `prove`, `load` or second `each_nth`",
    )?;
    let requests = steps.iter().filter_map(Step::as_send).map(Send::count);
    ensure(
        requests.fold(0, usize::saturating_add) <= MAX_TRIAL_REQUESTS,
        format!("`each_nth` plays every step again: the limit is {MAX_TRIAL_REQUESTS} requests"),
    )
}

fn check_send(send: &Send) -> Result<(), String> {
    let mut key_texts = send.key.iter().chain(send.header.iter().flatten());
    let can_be_sent = |text: &String| {
        text.len() <= MAX_KEY_LENGTH && http::HeaderValue::from_bytes(text.as_bytes()).is_ok()
    };
    ensure(
        key_texts.all(can_be_sent),
        "a key is too long or has a character that HTTP cannot carry",
    )?;
    let key_length = send.key_length.unwrap_or(0);
    ensure(
        key_length <= MAX_KEY_LENGTH,
        format!("`key_length` is past the limit of {MAX_KEY_LENGTH}"),
    )?;
    ensure(
        send.stated_size() <= Size::MAX_BODY,
        format!("the body is past the limit of {}", Size::MAX_BODY),
    )?;
    if let Some(json) = &send.json {
        let is_alone = send.body.is_none() && send.body_length.is_none();
        ensure(is_alone, "`json` is the whole body, so it goes with no `body` or `body_length`")?;
        serde_json::from_str::<serde::de::IgnoredAny>(json)
            .map_err(|error| format!("`json` is not JSON: {error}"))?;
    }
    let is_scope =
        |scope: &String| !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic());
    ensure(send.scope.as_ref().is_none_or(is_scope), "`scope` must be ASCII, with no spaces")?;
    ensure(
        send.path.as_deref().is_none_or(is_normal_target),
        "`path` must be a normalised path such as /orders?page=2",
    )?;
    ensure(send.count() > 0, "`copies` and `keys` must be at least 1")?;
    ensure(send.keys.is_none() || send.key.is_some(), "`keys` needs a `key` to number")?;
    check_durations([send.takes, send.hangs_up, send.uploads_for, send.streams_for])?;
    check_status(send.status)
}

fn check_expect(expect: &Expect) -> Result<(), String> {
    let Expect { replays, gets, status, within, after, .. } = expect;
    ensure(replays.is_none() || gets.is_none(), "`expect` takes either `replays` or `gets`")?;
    ensure(
        replays.is_some() || gets.is_some() || expect.expectation().is_some(),
        "`expect` needs `replays`, `gets`, `status`, `runs`, `within` or `after`",
    )?;
    ensure(status.is_none_or(|it| (200..600).contains(&it)), "`status` must be 200 to 599")?;
    ensure(
        after.zip(*within).is_none_or(|(after, within)| after <= within),
        "no answer can come both after `after` and within `within`",
    )?;
    check_durations([*within, *after])
}

/// The judge compares targets as text, so two spellings of one target must not both be possible.
fn is_normal_target(target: &str) -> bool {
    let url = url::Url::parse(&format!("http://server{target}"));
    let is_unchanged =
        |url: url::Url| &url[url::Position::BeforePath..url::Position::AfterQuery] == target;
    url.is_ok_and(is_unchanged) && !target.ends_with('?') && target.parse::<http::Uri>().is_ok()
}

fn check_status(status: Option<u16>) -> Result<(), String> {
    let is_status = |status| (200..599).contains(&status);
    ensure(
        status.is_none_or(is_status),
        "`status` must be 200 to 598; to throw, use answer = \"throw\"",
    )
}

fn check_durations(durations: impl IntoIterator<Item = Option<Duration>>) -> Result<(), String> {
    let within = durations.into_iter().flatten().all(|duration| duration <= MAX_DURATION);
    ensure(within, "a duration is past the limit of 1 hour")
}

fn check_fault(fault: &Fault) -> Result<(), String> {
    let kind = fault.kind;
    let counts = [fault.nth, fault.at_message, fault.times];
    ensure(!counts.contains(&Some(0)), "`nth`, `at_message` and `times` count from 1")?;
    ensure(
        kind != FaultKind::ForgeEarly || fault.key_of.is_some(),
        "`forge-early` needs `key_of`",
    )?;
    if kind.site() == Site::Database {
        ensure(fault.on.is_none(), format!("`{kind}` acts on every server, so it takes no `on`"))?;
    } else {
        ensure(fault.database.is_none(), format!("`{kind}` takes no `database`"))?;
    }
    if let Some(only) = kind.only_database() {
        ensure(fault.database.is_none_or(|it| it == only), format!("`{kind}` is for {only} only"))?;
    }
    check_durations([fault.by, fault.lasts])
}

fn check_report(kind: &str) -> Result<(), String> {
    use idemkeys::ErrorKind::*;
    let provokable = [
        ClaimFailed,
        WakeFailed,
        CompleteFailed,
        ReleaseFailed,
        RenewFailed,
        LeaseLost,
        AnnounceFailed,
        AnnouncementsDropped,
        ListenerFailed,
        TooManyWaiters,
        HandlerFailed,
        Overloaded,
        EndingAbandoned,
    ];
    let names = provokable.map(idemkeys::ErrorKind::as_str);
    ensure(names.contains(&kind), unknown("kind of report", kind, names))
}
