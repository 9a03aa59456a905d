//! Plays a scenario: the clients, the handler, and the order to the world or the fault layer.
//!
//! It judges nothing. A step that does not come true is recorded, and every wait has a bound.

mod answers;
mod awaits;
mod client;
mod connections;
mod disturb;
mod disturbance;
mod expect;
mod gate;
mod load;
mod pieces;
mod probes;
mod requests;
mod rounds;
mod sender;
mod trials;
mod work;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

pub use gate::{Gate, Output};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
pub use world::{Control, DatabaseControl, World};

use self::connections::Connections;
use self::disturb::Armed;
use self::disturbance::Targets;
use self::requests::Sent;
use crate::faults::FaultLayer;
use crate::history::{History, Recorder, RequestId, Setup, What, WorldKind};
use crate::profile::KeyShape;
use crate::scenario::{Plain, Scenario, Step};
use crate::terms::{FaultKind, Pair, ServerId};

/// The harness's side of one run. A world connects its servers to the gate and the fault layer.
#[derive(Clone)]
pub struct Stage {
    /// The history so far.
    pub recorder: Recorder,
    /// What sits between the servers and the databases.
    pub faults: FaultLayer,
    /// The handler.
    pub gate: Gate,
    /// Leaves out the steps that remain. The run still settles, so that it can be judged.
    pub cut_short: CancellationToken,
    connections: Connections,
    /// The shape that every key is given, if some server accepts only one.
    key_shape: Option<KeyShape>,
    /// Whether the servers have played before, and so have had their time to subscribe.
    is_used: Rc<Cell<bool>>,
}

impl Stage {
    /// Starts the run's clock.
    pub fn new(pair: Pair) -> Self {
        let recorder = Recorder::start();
        Self {
            faults: FaultLayer::new(recorder.clone(), pair),
            gate: Gate::new(recorder.clone()),
            cut_short: CancellationToken::new(),
            connections: Connections::default(),
            is_used: Rc::default(),
            recorder,
            key_shape: None,
        }
    }

    /// Starts another run on the same servers and connections, which must be idle.
    pub fn begin_again(&self) {
        self.recorder.begin_again();
        self.faults.begin_again();
        self.gate.begin_again();
        self.is_used.set(true);
    }
}

/// Plays `scenario` to its end, on a `LocalSet`. Every key ends in `key_suffix`.
pub async fn play<W: World>(
    scenario: &Scenario,
    setup: Setup,
    stage: &Stage,
    world: Rc<W>,
    key_suffix: &str,
) -> io::Result<History> {
    let key_shape = setup.servers.iter().find_map(|server| server.behaviour.key_shape.clone());
    let stage = &Stage { key_shape, ..stage.clone() };
    let mut driver = Driver {
        targets: Targets::new(&setup),
        setup: &setup,
        stage,
        world,
        key_suffix,
        held: scenario.steps.iter().filter_map(held_request).collect(),
        named: BTreeMap::new(),
        trials: 0,
        trial: None,
        round: 1,
        sent: BTreeMap::new(),
        loads: BTreeMap::new(),
        armed: Vec::new(),
        clients: JoinSet::new(),
        disturbances: JoinSet::new(),
        failure: Rc::default(),
    };
    // A server that shuts down waits for its clients to close.
    let shuts_down = scenario.sets(FaultKind::sends_sigterm);
    stage.connections.set_kept(setup.generated && setup.world != WorldKind::Live && !shuts_down);
    driver.first_subscriptions().await;
    stage.faults.set_latency(scenario.latency.unwrap_or_default());
    while driver.play_steps(scenario).await? && driver.begin_next_round().await {}
    driver.settle().await?;
    let events = stage.recorder.finish();
    drop(driver);
    Ok(History { setup, events, transcript: stage.recorder.transcribe(std::mem::take) })
}

fn held_request(step: &Step) -> Option<&str> {
    match step {
        Step::Finish(finish) => Some(&finish.name),
        Step::Plain(Plain::Running(name)) => Some(name),
        _ => None,
    }
}

/// How a step went.
enum Played {
    AsWritten,
    /// Something else happened. The later steps may yet show which rule that breaks.
    Otherwise(String),
    /// Nothing happened, and the later steps would only wait in vain.
    Stuck(String),
    /// A fault found nothing to act on, which the judge sees for itself.
    Pointless,
}

struct Driver<'a, W> {
    setup: &'a Setup,
    stage: &'a Stage,
    world: Rc<W>,
    key_suffix: &'a str,
    /// The requests whose handlers wait for a `finish` step.
    held: BTreeSet<&'a str>,
    named: BTreeMap<String, Vec<RequestId>>,
    /// How many trials `prove` steps have begun, and the one under way, which has keys of its own.
    trials: u32,
    trial: Option<u32>,
    /// The `nth` of a fault with `each_nth`.
    round: u32,
    /// The requests that have a name.
    sent: BTreeMap<RequestId, Sent>,
    loads: BTreeMap<String, load::Started>,
    armed: Vec<Armed>,
    targets: Targets,
    clients: JoinSet<()>,
    disturbances: JoinSet<()>,
    /// The first thing that the world could not do.
    failure: Rc<RefCell<Option<io::Error>>>,
}

impl<W: World> Driver<'_, W> {
    /// Says whether it got to the last step.
    async fn play_steps(&mut self, scenario: &Scenario) -> io::Result<bool> {
        let stage = self.stage;
        for (index, step) in scenario.steps.iter().enumerate() {
            if stage.cut_short.is_cancelled() {
                return Ok(false);
            }
            let played = match step {
                Step::Plain(Plain::Prove(waiter)) => {
                    let steps = scenario.trial(index, waiter).unwrap_or_default();
                    self.prove(index + 1, waiter, steps).await?
                }
                Step::Expect(expect) => self.expect_in_full(index + 1, expect).await,
                step => self.step(step).await?,
            };
            match played {
                Played::AsWritten => {}
                Played::Otherwise(message) => {
                    stage.recorder.record(What::Unmet { step: index + 1, message })
                }
                Played::Stuck(message) => {
                    stage.recorder.record(What::Unmet { step: index + 1, message });
                    return Ok(false);
                }
                Played::Pointless => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn step(&mut self, step: &Step) -> io::Result<Played> {
        match step {
            Step::Send(send) => self.send(send),
            Step::Load(load) => self.start_load(load),
            Step::Finish(finish) => self.finish(finish).await,
            Step::Fault(fault) => self.arm(fault).await,
            Step::Heal(heal) => self.heal(heal).await,
            Step::Plant(plant) => self.plant(plant).await?,
            Step::Expect(expect) => return Ok(self.expect(expect).await),
            Step::Reported(reported) => return Ok(self.reported(reported).await),
            Step::Plain(Plain::Wait(length)) => tokio::time::sleep(*length).await,
            Step::Plain(Plain::Disconnect(name)) => self.disconnect(name).await,
            Step::Plain(Plain::Inspect(name)) => self.inspect(name).await?,
            Step::Plain(Plain::Tried(name)) => self.tried(name).await,
            Step::Plain(Plain::Listening(server)) => self.listening(*server).await,
            Step::Plain(Plain::Serving(server)) => self.probe(vec![*server]).await,
            Step::Plain(Plain::Recovered(server)) => self.recovered(*server).await,
            Step::Plain(Plain::Prove(_)) => unreachable!("a trial holds no `prove` step"),
            // A fault that was placed blindly may lawfully keep the request from running.
            Step::Plain(Plain::Running(name)) if self.setup.generated => {
                _ = self.running(name).await
            }
            Step::Plain(Plain::Running(name)) => return Ok(self.running(name).await),
            Step::Plain(Plain::Answered(name)) => return Ok(self.answered(name).await),
            Step::Plain(Plain::Hit(kind)) => return Ok(self.hit(*kind).await),
        }
        self.failure.take().map_or(Ok(Played::AsWritten), Err)
    }

    /// Ends every fault and run, waits for the answers that are due, and asks each server for more.
    async fn settle(&mut self) -> io::Result<()> {
        self.finish_loads().await;
        self.run_course().await;
        self.stage.connections.set_kept(false);
        self.heal_all().await;
        self.stage.gate.open();
        self.stage.recorder.record(What::Settling);
        self.drain_clients(self.patience()).await;
        self.probe(self.servers().collect()).await;
        if self.commits_work() {
            self.audit_work().await?;
        }
        self.world.take_stock().await;
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Lets requests that no step holds go on as planned, under the faults that are in force. A
    /// generated scenario has no steps that wait for answers, and its last ones would be cut short.
    async fn run_course(&mut self) {
        if self.held.is_empty() && !self.stage.cut_short.is_cancelled() {
            self.drain_clients(self.patience()).await;
        }
    }

    async fn drain_clients(&mut self, patience: Duration) {
        let all_done = async { while self.clients.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(patience, all_done).await;
    }

    /// Longer than any lawful answer takes, once nothing holds it up.
    fn patience(&self) -> Duration {
        self.setup.settings.wait + 2 * self.store_deadline() + Duration::from_secs(3)
    }

    fn store_deadline(&self) -> Duration {
        let deadlines =
            self.setup.servers.iter().filter_map(|server| server.behaviour.store_deadline);
        deadlines.max().unwrap_or(Duration::from_secs(5))
    }

    fn commits_work(&self) -> bool {
        self.setup.server(1).behaviour.exactly_once
    }

    fn servers(&self) -> std::ops::RangeInclusive<ServerId> {
        1..=self.setup.servers.len() as ServerId
    }
}
