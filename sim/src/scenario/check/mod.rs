//! Refuses a scenario that parses but cannot be played, or that is past a limit.

mod repeats;
mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::repeats::{check_rounds, check_trial};
use self::step::{
    check_durations, check_expect, check_fault, check_report, check_send, check_status,
};
use super::{Answer, Finish, Load, Plain, Scenario, Step};
use crate::terms::{Database, Fault, FaultKind, Rule, ServerId, Size, unknown};

const MAX_STEPS: usize = 20_000;
const MAX_REQUESTS: usize = 20_000;
/// A listener has to connect within a few round trips.
const MAX_LATENCY: Duration = Duration::from_millis(250);
const MAX_SERVERS: ServerId = 16;
/// For all the `wait` steps together, and for any other one duration that has to be sat out.
const MAX_DURATION: Duration = Duration::from_secs(60 * 60);
const MAX_TTL: Duration = Duration::from_secs(366 * 24 * 60 * 60);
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
