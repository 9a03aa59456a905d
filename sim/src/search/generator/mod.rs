//! Draws a scenario from a seed. It knows the protocol and the profile, and nothing of any bug.
//!
//! Bugs live at edges, so requests and faults are aimed at them: a run's end, a lease's, a wait's,
//! a key's. Each seed uses only a few kinds of fault, so that one kind cannot mask another.

mod bodies;
mod bursts;
mod faults;
mod load;
mod overlaps;
mod soak;
mod wakes;
mod workload;

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use self::soak::generate_soak;
use crate::history::WorldKind;
use crate::profile::Profile;
use crate::scenario::{Connections, Options, Scenario, Step};
use crate::terms::{Database, FaultKind, Pair, ServerId, Site};

/// Milliseconds since the scenario began.
pub(super) type Millis = u64;

/// When a waiter on the protocol's schedule makes those tries that a long gap follows.
const LATE_POLLS: [Millis; 3] = [350, 750, 1_550];

/// How many seeds commit work with its record, where that can be done.
const PERCENT_EXACTLY_ONCE: u32 = 30;

const PERCENT_WITH_JITTER: u32 = 25;

/// The scenario of `seed`, less the steps that `fleet`, `pair` or `world` has no use for.
pub fn generate(seed: u64, fleet: &[Profile], pair: Pair, world: WorldKind) -> Scenario {
    let under_load = load::draw(seed, pair);
    if let Some(scenario) = under_load.filter(|it| it.obstacle(fleet, pair, world).is_none()) {
        return scenario;
    }
    let is_playable = |step: &Step| step.obstacle(fleet, pair, world).is_none();
    let jitter = Draw::new(seed, 30).percent(PERCENT_WITH_JITTER);
    if let Some((plan, requests, faults)) = bursts::draw(seed) {
        return Scenario { jitter, ..plan.into_scenario(seed, requests, faults, is_playable) };
    }
    let mut draw = Draw::new(seed, 0);
    let kinds = faults::any_kinds(&mut draw);
    let mut plan = Plan::any(&mut draw, &kinds);
    plan.settings.renew &= fleet.iter().all(|profile| profile.renews_on_request);
    if fleet.iter().any(|profile| !profile.is_reference) {
        plan.settings.connections = Connections::Address;
    }
    let mut requests = workload::any(&mut draw, &plan);
    let mut faults = faults::place(&mut draw, &plan, &requests, &kinds);
    if pair.store == Database::External {
        let outages = faults.iter_mut().filter(|(_, fault)| fault.kind.takes_a_database());
        outages.for_each(|(_, fault)| fault.database = Some(pair.store));
    }
    // Overlapping faults are added only to seeds that already have a fault beyond the notifier.
    if kinds.iter().any(|kind| !kind.is_notifier_fault()) && draw.percent(44) {
        faults.extend(overlaps::place(&mut draw, &plan, &requests, pair));
    }
    wakes::add(seed, &plan, &mut requests, &mut faults);
    bodies::vary(seed, &mut requests, fleet);
    let mut scenario =
        Scenario { jitter, ..plan.into_scenario(seed, requests, faults, is_playable) };
    // A stream of its own leaves the rest of the scenario the same in every world.
    if Draw::new(seed, 9).percent(PERCENT_EXACTLY_ONCE) {
        scenario.settings.exactly_once = true;
        scenario.settings.exactly_once = scenario.obstacle(fleet, pair, world).is_none();
    }
    scenario
}

/// A workload whose outcomes no notifier may change, with faults on the notifier alone.
pub fn generate_calm(seed: u64, fleet: &[Profile], pair: Pair) -> Scenario {
    let mut draw = Draw::new(seed, 1);
    let plan = Plan::calm(&mut draw);
    let requests = workload::calm(&mut draw, &plan);
    let kinds = faults::notifier_kinds(&mut draw);
    let faults = faults::place(&mut draw, &plan, &requests, &kinds);
    plan.into_scenario(seed, requests, faults, |step| {
        step.obstacle(fleet, pair, WorldKind::Simulated).is_none()
    })
}

/// What is drawn once for a whole scenario.
struct Plan {
    servers: ServerId,
    tick: Millis,
    /// Keys are first used before this time.
    span: Millis,
    settings: Options,
}

impl Plan {
    fn any(draw: &mut Draw, faults: &[FaultKind]) -> Self {
        let lease = draw.pick(&[(2, 300), (3, 700), (3, 1_500), (2, 3_000), (2, 60_000)]);
        let is_short_lived = lease < 60_000 && draw.percent(40);
        let wait = draw.pick(&[(1, 0), (2, 400), (4, 1_200), (5, 2_500), (3, 4_000)]);
        let mut settings = Options {
            lease: Duration::from_millis(lease),
            wait: Duration::from_millis(wait),
            ..Options::default()
        };
        if is_short_lived {
            settings.ttl = Duration::from_millis(lease + draw.within(1..=20) * 100);
        }
        settings.renew = draw.percent(15);
        settings.connections = draw.pick(&[(85, Connections::Address), (15, Connections::Given)]);
        // A listener may take 10 s to come back, so a run that is to see it has to go on for longer.
        let long = if faults.iter().any(|kind| kind.site() == Site::Listener) { 12 } else { 0 };
        // A takeover races the late writes of a short lease, and a coarse tick lets few orders of them
        // happen. Fine ticks are dear, so they go to the runs that are also over soon.
        let has_close_races = lease <= 700 && (1..=1_200).contains(&wait) && long == 0;
        let coarse = if has_close_races { 7 } else { 70 };
        Self {
            servers: draw.pick(&[(2, 2), (1, 3)]),
            tick: draw.pick(&[(1, 1), (2, 2), (7, 5), (coarse, 10)]),
            span: draw.pick(&[(5, 3_000), (3, 6_000), (long, 16_000)]),
            settings,
        }
    }

    fn calm(draw: &mut Draw) -> Self {
        let settings = Options { wait: Duration::from_secs(4), ..Options::default() };
        Self {
            servers: draw.pick(&[(2, 2), (1, 3)]),
            tick: draw.pick(&[(1, 5), (4, 10)]),
            span: 3_000,
            settings,
        }
    }

    fn server(&self, draw: &mut Draw) -> ServerId {
        draw.within(1..=self.servers.into()) as ServerId
    }

    fn into_scenario(
        self,
        seed: u64,
        requests: Vec<workload::Timed>,
        faults: Vec<(Millis, crate::terms::Fault)>,
        is_playable: impl Fn(&Step) -> bool,
    ) -> Scenario {
        let requests =
            requests.into_iter().map(|request| (request.at, Step::Send(Box::new(request.send))));
        let mut timed: Vec<(Millis, Step)> =
            requests.filter(|(_, step)| is_playable(step)).collect();
        let sent = timed.len();
        for (at, fault) in faults {
            let step = Step::Fault(fault);
            let is_sent = |name: &str| {
                timed[..sent]
                    .iter()
                    .any(|(sent, step)| *sent <= at && step.introduces() == Some(name))
            };
            if is_playable(&step) && step.mentions().all(is_sent) {
                timed.push((at, step));
            }
        }
        timed.sort_by_key(|(at, _)| *at);
        Scenario {
            name: format!("seed {seed}"),
            about: format!("Drawn from seed {seed}"),
            servers: Some(self.servers),
            settings: self.settings,
            seed: Some(seed),
            tick: Some(Duration::from_millis(self.tick)),
            steps: with_waits(timed),
            ..Scenario::default()
        }
    }
}

/// Steps that are in order of time, with the waits between them.
pub(super) fn with_waits(timed: impl IntoIterator<Item = (Millis, Step)>) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut now = None;
    for (at, step) in timed {
        let gap = at - now.replace(at).unwrap_or(at);
        if gap > 0 {
            steps.push(Step::wait(Duration::from_millis(gap)));
        }
        steps.push(step);
    }
    steps
}

/// The source of every choice. ChaCha's output is the same on every platform and version.
pub(super) struct Draw(ChaCha8Rng);

impl Draw {
    pub fn new(seed: u64, stream: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // The low streams are the servers' tokens.
        random.set_stream(u64::MAX - stream);
        Self(random)
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.random_ratio(chance, 100)
    }

    pub fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0.random_range(range)
    }

    pub fn pick<T: Clone>(&mut self, weighted: &[(u32, T)]) -> T {
        weighted
            .choose_weighted(&mut self.0, |(weight, _)| *weight)
            .expect("some weight is above zero")
            .1
            .clone()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    pub fn one_of<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        choices.choose(&mut self.0).expect("there is a choice")
    }
}

pub(super) fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}
