//! Writes a probe's scenario, and plays it.

use std::sync::Mutex;
use std::time::Duration;

use super::finding::Untold;
use super::seen::Seen;
use crate::live::{Case, Lab, LiveError};
use crate::profile::Profile;
use crate::scenario::Scenario;
use crate::terms::{Database, Notifier, Pair, ServerId};

/// A scenario in the making, in the words of a scenario file.
pub(super) struct Script {
    settings: String,
    steps: Vec<String>,
    /// All its `wait` steps together, in milliseconds.
    waited: u64,
    servers: ServerId,
}

impl Script {
    pub fn new(servers: ServerId, settings: &str) -> Self {
        Self { settings: settings.to_owned(), steps: Vec::new(), waited: 0, servers }
    }

    pub fn step(&mut self, step: impl AsRef<str>) -> &mut Self {
        self.steps.push(format!("{{ {} }}", step.as_ref().trim_end_matches([',', ' '])));
        self
    }

    /// Sends a request, and goes on at once. `more` holds further keys of the step.
    pub fn send(&mut self, name: &str, to: ServerId, key: &str, more: &str) -> &mut Self {
        self.step(format!("send = '{name}', to = {to}, key = '{key}', {more}"))
    }

    /// Sends a request, and waits for its answer.
    pub fn ask(&mut self, name: &str, to: ServerId, key: &str, more: &str) -> &mut Self {
        self.send(name, to, key, more).answered(name)
    }

    /// Starts a request under a key of its own name, and holds its handler.
    pub fn hold(&mut self, name: &str, to: ServerId) -> &mut Self {
        self.send(name, to, name, "").step(format!("running = '{name}'"))
    }

    pub fn answered(&mut self, name: &str) -> &mut Self {
        self.step(format!("answered = '{name}'"))
    }

    pub fn wait(&mut self, milliseconds: u64) -> &mut Self {
        self.waited += milliseconds;
        self.step(format!("wait = '{milliseconds}ms'"))
    }

    /// Waits until all the waits so far add up to `milliseconds`.
    pub fn wait_until(&mut self, milliseconds: u64) -> &mut Self {
        self.wait(milliseconds.saturating_sub(self.waited))
    }

    /// Plays it once. A server that cannot be started is the subject's trouble, and not the harness's.
    pub fn play(&self, lab: &Lab, profile: &Profile, pair: Pair) -> Result<Seen, Untold> {
        let Self { settings, servers, .. } = self;
        let text = format!(
            "servers = {servers}\nsettings = {{ {settings} }}\nsteps = [{}]",
            self.steps.join(",\n")
        );
        let scenario = Scenario::parse("a probe", &text).expect("a probe is a valid scenario");
        let case = Case { scenario, fleet: [profile.clone()].into(), pair, rerun: String::new() };
        if let Some(obstacle) = lab.obstacle(&case.scenario, &case.fleet, pair) {
            return Err(obstacle.into());
        }
        match lab.record(&case) {
            Ok(history) => Ok(Seen::new(history)),
            Err(LiveError::Subject { problem, .. }) => {
                Err(format!("the server {}", problem.split(". ").next().unwrap_or_default()).into())
            }
            Err(trouble) => Err(Untold::Trouble(trouble)),
        }
    }
}

pub(super) struct Prober<'a> {
    pub lab: &'a Lab,
    /// The profile as its author wrote it. A limit that it states is kept if the subject keeps to it.
    pub given: &'a Profile,
    /// What is known so far.
    pub profile: Profile,
    /// The pairs that the subject supports. There is at least one.
    pub pairs: Vec<Pair>,
}

impl Prober<'_> {
    /// With no notifier, polls can be told from wakes. Valkey is the quicker to set up.
    pub fn usual_pair(&self) -> Pair {
        let rank = |pair: &&Pair| (pair.store != Database::Valkey, pair.notifier != Notifier::None);
        *self.pairs.iter().min_by_key(rank).expect("the subject supports a pair")
    }

    pub fn play(&self, script: &Script) -> Result<Seen, Untold> {
        self.play_with(script, self.usual_pair(), |_| {})
    }

    /// `assume` changes the profile for this run, as a step that waits takes its limit from there.
    pub fn play_with(
        &self,
        script: &Script,
        pair: Pair,
        assume: impl FnOnce(&mut Profile),
    ) -> Result<Seen, Untold> {
        let mut profile = self.profile.clone();
        assume(&mut profile);
        let seen = script.play(self.lab, &profile, pair)?;
        if seen.has_crash() { Err("the server crashed".into()) } else { Ok(seen) }
    }
}

/// A limit for something that took `measured`: the `given` one if that is enough, or else the next whole second.
pub(super) fn limit(
    measured: Duration,
    given: Option<Duration>,
    default: Option<Duration>,
) -> Duration {
    // A timer fires a little late, and so does the harness's own.
    let least = measured.saturating_sub(measured / 20 + Duration::from_millis(50));
    let fitting = [given, default].into_iter().flatten().find(|&limit| least <= limit);
    fitting.unwrap_or(Duration::from_secs(least.as_secs() + 1))
}

/// Does `work` on each of `items`, as many at once as the lab allows, and keeps their order.
pub(super) fn side_by_side<I: Sync, O: Send>(
    lab: &Lab,
    items: &[I],
    work: impl Fn(&I) -> O + Sync,
) -> Vec<O> {
    let queue = Mutex::new(items.iter().enumerate());
    let next = || queue.lock().expect("nothing panics under this lock").next();
    let worker =
        || Vec::from_iter(std::iter::from_fn(next).map(|(index, item)| (index, work(item))));
    let mut done: Vec<(usize, O)> = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..lab.jobs().min(items.len())).map(|_| scope.spawn(worker)));
        let joined = workers.into_iter().map(|worker| worker.join());
        joined
            .flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
