//! Writes a history as a story: statements of a time in milliseconds and what happened then.
//!
//! | Statement | Means |
//! |---|---|
//! | `0 a sent 1 body=b` | request `a` goes to server 1; also `key=`, `scope=`, `path=`, `method=`, `upload=`, `breaks-off` and `keyless` |
//! | `0 a starts 1` | sent, and its handler runs 10 ms later |
//! | `0 a served 1` | sent, run, ended with 201 and answered, 10 ms apart |
//! | `9 a runs`, `ends 201`, `throws`, `abandoned` | what its handler does |
//! | `9 a returns 429` | its handler ends, and its client has the response 10 ms later |
//! | `9 a gets own`, `gets 409`, `replays b`, `breaks`, `leaves` | what its client sees |
//! | `9 a calls 12 replied` | a store call about its key, until 12 ms |
//! | `9 a notifies 2`, `announces` | a notification about its key |
//! | `9 fault kill-server 1 500` | a fault hits server 1, and ends at 500 ms |
//! | `9 hits-again 1` | the latest fault hits server 1 once more |
//! | `9 loses-writes 500` | the replica gets no more writes, and is promoted at 500 ms |
//! | `9 armed hang-publish 1` | a fault that never hits |
//! | `9 server 1 subscribed`, `unsubscribed`, `subscribing`, `connects`, `hangs-up`, `uses-closed`, `crashed`, `leaked` | what a server does |
//! | `9 trial b`, `trial b 0` | a trial ends whose waiter was `b`; fault 0 held its notification back |
//! | `9 load` | a load ends, to which all requests so far belong |
//! | `9 work a b` | the table of work is read, and has a row for `a` and one for `b` |
//! | `9 stalled 5`, `overheard ab12`, `unmet`, `settling`, `end` | what the harness notes |
//!
//! Unless changed, the lease is 1 s, the wait 3 s and the ttl 20 s; a hop is 2 ms, so a store
//! operation takes 32 ms at most; and three servers follow the protocol, with no notifier.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{
    Event, History, Octets, Precision, Request, Response, Server, Settings, Setup, What, WorldKind,
};
use crate::judge::{Judgement, Verdict, Violation, judge};
use crate::profile::{Behaviour, Layout, LoadLimits};
use crate::terms::{Database, Fault, FaultKind, Notifier, Pair, Rule, Site};

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Clone)]
pub struct Story {
    text: String,
    setup: Setup,
}

pub fn story(text: &str) -> Story {
    let server = Server {
        subject: "subject".to_owned(),
        is_reference: false,
        layout: Layout::Spec,
        behaviour: Behaviour::default(),
        load: LoadLimits::default(),
        known: BTreeMap::new(),
    };
    let setup = Setup {
        scenario: "story".to_owned(),
        about: String::new(),
        checks: Vec::new(),
        forbidden_second_runs: Vec::new(),
        generated: true,
        world: WorldKind::Simulated,
        pair: Pair { store: Database::Valkey, notifier: Notifier::None },
        settings: Settings { lease: ms(1_000), wait: ms(3_000), ttl: ms(20_000) },
        precision: Precision { hop: ms(2), clock: ms(2) },
        servers: vec![server; 3],
    };
    Story { text: text.to_owned(), setup }
}

impl Story {
    /// The same story, with more statements.
    pub fn and(&self, more: &str) -> Self {
        Self { text: format!("{}; {more}", self.text), ..self.clone() }
    }

    /// The same story, with `new` in place of `old`.
    #[track_caller]
    pub fn but(&self, old: &str, new: &str) -> Self {
        assert!(self.text.contains(old), "the story has no `{old}`");
        Self { text: self.text.replace(old, new), ..self.clone() }
    }

    pub fn set(&self, change: impl FnOnce(&mut Setup)) -> Self {
        let mut story = self.clone();
        change(&mut story.setup);
        story
    }

    /// The same story, with every server's `[behaviour]` table as given.
    pub fn behaving(&self, table: &str) -> Self {
        let behaviour: Behaviour = toml::from_str(table).unwrap();
        self.set(|setup| setup.servers.iter_mut().for_each(|it| it.behaviour = behaviour.clone()))
    }

    /// The same story, with every server's `[load]` table as given.
    pub fn promising(&self, table: &str) -> Self {
        let load: LoadLimits = toml::from_str(table).unwrap();
        self.set(|setup| setup.servers.iter_mut().for_each(|it| it.load = load))
    }

    /// A rule's checks: those made, and those waived with their causes.
    pub fn checks(&self, rule: Rule) -> (u64, Vec<(String, u64)>) {
        let checks = self.judged().checks.remove(&rule).unwrap_or_default();
        (checks.made, checks.waived.into_iter().collect())
    }

    pub fn strict(&self) -> Self {
        self.set(|setup| {
            setup.servers.iter_mut().for_each(|it| it.behaviour = it.behaviour.clone().strict())
        })
    }

    pub fn with_lease(&self, millis: u64) -> Self {
        self.set(|setup| setup.settings.lease = ms(millis))
    }

    pub fn with_notifier(&self) -> Self {
        let listening =
            self.and("0 server 1 subscribed; 0 server 2 subscribed; 0 server 3 subscribed");
        listening.set(|setup| setup.pair.notifier = Notifier::Postgres)
    }

    pub fn history(&self) -> History {
        let statements = self.text.split([';', '\n']).filter(|text| !text.trim().is_empty());
        let mut timed: Vec<(u64, String)> = statements.flat_map(spelled_out).collect();
        timed.sort_by_key(|&(at, _)| at);
        let mut teller = Teller::default();
        for (at, text) in &timed {
            teller.tell(*at, &text.split_whitespace().collect::<Vec<_>>());
        }
        let mut events = teller.events;
        events.sort_by_key(|event| event.at);
        events.retain(|event| event.what != What::End);
        let end = timed
            .last()
            .map_or(ms(0), |&(at, _)| ms(at))
            .max(events.last().map_or(ms(0), |it| it.at));
        events.push(Event { at: end, what: What::End });
        History { setup: self.setup.clone(), events, transcript: Default::default() }
    }

    pub fn judged(&self) -> Judgement {
        judge(&self.history())
    }

    /// Asserts that it breaks `rule`, and that no other is told.
    #[track_caller]
    pub fn breaks(&self, rule: Rule) -> Violation {
        breaks(&self.history(), rule)
    }

    #[track_caller]
    pub fn holds(&self) {
        holds(&self.history());
    }
}

#[track_caller]
pub fn breaks(history: &History, rule: Rule) -> Violation {
    let Judgement { verdict, mut violations, .. } = judge(history);
    let rules: Vec<Rule> = violations.iter().map(|violation| violation.rule).collect();
    assert_eq!((verdict, rules), (Verdict::Fail, vec![rule]), "{violations:#?}");
    violations.remove(0)
}

#[track_caller]
pub fn holds(history: &History) {
    let judgement = judge(history);
    assert_eq!(judgement.verdict, Verdict::Pass, "{judgement:#?}");
}

/// The simple statements that one stands for.
fn spelled_out(statement: &str) -> Vec<(u64, String)> {
    let (at, text) = statement.trim().split_once(' ').unwrap();
    let parts = match text.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [name, "starts", rest] => vec![format!("{name} sent {rest}"), format!("{name} runs")],
        [name, "returns", status] => {
            vec![format!("{name} ends {status}"), format!("{name} gets own")]
        }
        [name, "served", rest] => [&format!("sent {rest}"), "runs", "ends 201", "gets own"]
            .map(|it| format!("{name} {it}"))
            .into(),
        _ => vec![text.to_owned()],
    };
    (at.parse().unwrap()..).step_by(10).zip(parts).collect()
}

#[derive(Default)]
struct Teller {
    events: Vec<Event>,
    /// Each request's id and server, by its name.
    requests: BTreeMap<String, (u32, u8)>,
    runs: BTreeMap<String, u32>,
    responses: BTreeMap<String, Response>,
    run_count: u32,
    call_count: u32,
    fault_count: u32,
}

fn next(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}

impl Teller {
    fn record(&mut self, at: u64, what: What) {
        self.events.push(Event { at: ms(at), what });
    }

    fn tell(&mut self, at: u64, words: &[&str]) {
        let what = match *words {
            ["fault", kind, server, until] => {
                return self.fault(at, kind, server, until.parse().ok());
            }
            ["loses-writes", until] => {
                let (fault, until) = (self.fault_count, until.parse().unwrap());
                self.fault(at, "lose-writes", "1", None);
                self.record(until, What::FaultHit { fault, server: 1, about: None });
                return self.record(until, What::FaultEnded { fault });
            }
            ["on-record", kind, request, until] => {
                let (fault, about) = (self.fault_count, Some(self.requests[request].0));
                self.fault(at, kind, "1", None);
                self.record(at, What::FaultHit { fault, server: 1, about });
                return self.record(until.parse().unwrap(), What::FaultEnded { fault });
            }
            ["hits-again", server] => What::FaultHit {
                fault: self.fault_count - 1,
                server: server.parse().unwrap(),
                about: None,
            },
            ["armed", kind, server] => return self.fault(at, kind, server, None),
            ["server", server, what] => of_server(server.parse().unwrap(), what),
            ["stalled", length] => What::Stalled { length: ms(length.parse().unwrap()) },
            ["overheard", payload] => What::Overheard { payload: payload.to_owned() },
            ["unmet"] => What::Unmet { step: 3, message: "it went otherwise".to_owned() },
            ["trial", waiter, ref held_by @ ..] => What::Trial {
                step: 7,
                waiters: vec![self.requests[waiter].0],
                held_by: held_by.first().map(|fault| fault.parse().unwrap()),
            },
            ["load"] => What::Load {
                name: "load".to_owned(),
                requests: (0..self.requests.len() as u32).collect(),
            },
            ["work", ref names @ ..] => What::WorkCommitted {
                requests: names.iter().map(|name| self.requests[*name].0).collect(),
            },
            ["settling"] => What::Settling,
            ["end"] => What::End,
            [name, "sent", server, ref options @ ..] => {
                let (request, server) = (self.requests.len() as u32, server.parse().unwrap());
                self.requests.insert(name.to_owned(), (request, server));
                What::Sent {
                    request,
                    name: name.to_owned(),
                    server,
                    sent: Box::new(request_with(options)),
                }
            }
            [name, "calls", until, fate] => {
                let ((request, server), call) = (self.requests[name], next(&mut self.call_count));
                self.record(at, What::CallSent { call, server, about: Some(request), batch: None });
                let fate = serde_json::from_value(fate.into()).unwrap();
                return self.record(until.parse().unwrap(), What::CallEnded { call, fate });
            }
            [name, ref rest @ ..] => self.of_request(name, rest),
            [] => unreachable!(),
        };
        self.record(at, what);
    }

    fn of_request(&mut self, name: &str, words: &[&str]) -> What {
        let (request, server) = self.requests[name];
        let answered = |response| What::Answered { request, response: Box::new(response) };
        match *words {
            ["runs"] => {
                self.runs.insert(name.to_owned(), next(&mut self.run_count));
                What::RunStarted { run: self.runs[name], request }
            }
            ["ends", status] => {
                let response = response_of(self.runs[name], status.parse().unwrap());
                self.responses.insert(name.to_owned(), response.clone());
                What::RunEnded { run: self.runs[name], response: Some(Box::new(response)) }
            }
            ["throws"] => What::RunEnded { run: self.runs[name], response: None },
            ["abandoned"] => What::RunAbandoned { run: self.runs[name] },
            ["gets", "own"] => answered(self.responses[name].clone()),
            ["gets", status] => answered(Response {
                status: status.parse().unwrap(),
                headers: Vec::new(),
                body: Octets::copy("{}"),
            }),
            ["replays", source] => {
                let mut response = self.responses[source].clone();
                response.headers.push(("idempotent-replayed".to_owned(), Octets::copy("true")));
                answered(response)
            }
            ["breaks"] => What::Broken { request, cause: "connection closed".to_owned() },
            ["leaves"] => What::Disconnected { request },
            ["announces", "within"] => {
                What::Announced { server, about: Some(request), within: Some(self.call_count - 1) }
            }
            ["announces"] => What::Announced { server, about: Some(request), within: None },
            ["notifies", to] => What::Notified {
                server: to.parse().unwrap(),
                about: Some(request),
                count: 1,
                forged: false,
            },
            _ => panic!("no statement reads `{name} {}`", words.join(" ")),
        }
    }

    fn fault(&mut self, at: u64, kind: &str, server: &str, until: Option<u64>) {
        let (kind, server): (FaultKind, u8) = (kind.parse().unwrap(), server.parse().unwrap());
        let fault = next(&mut self.fault_count);
        let database = (kind.site() == Site::Database).then_some(Database::Valkey);
        let on = Some(server).filter(|_| kind != FaultKind::LimitCapacity);
        let plan = Box::new(Fault { on, database, ..Fault::new(kind) });
        self.record(at, What::FaultArmed { fault, plan });
        self.record(at, What::FaultBegan { fault });
        if let Some(until) = until {
            self.record(at, What::FaultHit { fault, server, about: None });
            self.record(until, What::FaultEnded { fault });
        }
    }
}

fn of_server(server: u8, what: &str) -> What {
    match what {
        "subscribing" => What::SubscribeSent { server },
        "subscribed" => What::Subscribed { server },
        "unsubscribed" => What::Unsubscribed { server },
        "crashed" => What::Crashed { server, detail: "unhandled error".to_owned() },
        "connects" => What::Connected { server, database: Database::Valkey },
        "hangs-up" => What::ConnectionEnded { server, database: Database::Valkey },
        "uses-closed" => What::StaleConnectionUsed { server, database: Database::Valkey },
        "leaked" => What::Leaked { server, what: "waiters".to_owned(), count: 3 },
        _ => panic!("no server does `{what}`"),
    }
}

fn request_with(options: &[&str]) -> Request {
    let given =
        |name: &'static str| options.iter().filter_map(move |option| option.strip_prefix(name));
    let value = |name, default: &str| given(name).next().unwrap_or(default).to_owned();
    let mut key_headers: Vec<Octets> = given("key=").map(Octets::copy).collect();
    if key_headers.is_empty() && !options.contains(&"keyless") {
        key_headers.push(Octets::copy("k"));
    }
    Request {
        scope: value("scope=", "alice"),
        key_headers,
        target: value("path=", "/orders"),
        body: value("body=", "a"),
        method: given("method=").next().map(|name| name.parse().unwrap()),
        uploads_for: given("upload=").next().map(|millis| ms(millis.parse().unwrap())),
        breaks_off: options.contains(&"breaks-off"),
        ..Request::default()
    }
}

pub fn response_of(run: u32, status: u16) -> Response {
    let headers = [("x-run", run.to_string()), ("content-type", "application/json".to_owned())];
    let repeats = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("x-tag", "z"), ("x-tag", "y")];
    let headers = headers.into_iter().chain(repeats.map(|(name, value)| (name, value.to_owned())));
    Response {
        status,
        headers: headers.map(|(name, value)| (name.to_owned(), Octets::copy(value))).collect(),
        body: Octets::copy(format!(r#"{{"run":{run}}}"#)),
    }
}
