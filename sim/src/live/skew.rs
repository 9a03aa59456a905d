//! Whether a subject's clock can be moved. If not, a scenario about skew would pass and show nothing.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::time::timeout;

use super::clock::Faketime;
use super::lab::{block_on, unless_stopped};
use super::world::{LiveWorld, order};
use super::{Lab, LiveError, sockets};
use crate::driver::Stage;
use crate::profile::Profile;
use crate::scenario::{Need, Options, Scenario};
use crate::terms::{Pair, Site};

const TRIAL_SKEW: Duration = Duration::from_secs(3_600);
const PATIENCE: Duration = Duration::from_secs(8);

/// libfaketime, and what it has been found to do.
pub(super) struct Skews {
    faketime: Option<Arc<Faketime>>,
    /// Whether it moves the clock of the server that each command starts.
    has_effect: Mutex<BTreeMap<(String, Vec<String>), bool>>,
}

impl Skews {
    pub fn new() -> io::Result<Self> {
        Ok(Self { faketime: Faketime::find()?.map(Arc::new), has_effect: Mutex::default() })
    }

    /// The temporary folder that it has, if any.
    pub fn folder(&self) -> Option<&Path> {
        self.faketime.as_deref().map(Faketime::folder)
    }

    /// What the servers of `scenario` are to preload. It slows them down, so most get none.
    pub fn faketime_for(&self, scenario: &Scenario) -> Option<Arc<Faketime>> {
        self.faketime.clone().filter(|_| scenario.sets(|kind| kind.site() == Site::Clock))
    }
}

impl Lab {
    /// Why the clocks that `scenario` is about cannot be moved. A generated one has other faults to
    /// show, and is played all the same.
    pub(super) fn skew_obstacle(
        &self,
        scenario: &Scenario,
        fleet: &[Profile],
        pair: Pair,
    ) -> Option<String> {
        if scenario.seed.is_some() || !scenario.sets(|kind| kind.site() == Site::Clock) {
            return None;
        }
        if self.skews.faketime.is_none() {
            return Some(Need::Libfaketime.about().to_owned());
        }
        let mut known = self.skews.has_effect.lock().unwrap_or_else(PoisonError::into_inner);
        let is_movable = fleet.iter().all(|profile| {
            // A server that cannot start at all is reported by the first check, with its log.
            let ask = || self.moves_clock_of(profile, pair).unwrap_or(false);
            *known.entry((profile.name.clone(), profile.command.clone())).or_insert_with(ask)
        });
        (!is_movable).then(|| Need::MovableClock.about().to_owned())
    }

    fn moves_clock_of(&self, profile: &Profile, pair: Pair) -> Result<bool, LiveError> {
        block_on(async {
            let loan = self.borrow(std::slice::from_ref(profile), pair, &[]).await?;
            let ask = async |world: &Rc<LiveWorld>| {
                unless_stopped(&self.stop, is_moved(world, &loan.share.key_suffix)).await
            };
            let (profiles, stage) = (std::iter::once(profile), Stage::new(pair));
            let faketime = self.skews.faketime.clone();
            self.in_skewed_world(faketime, profiles, Options::default(), &stage, &loan, ask).await
        })
    }
}

/// Starts the server with its clock ahead, and sends it a request. The answer's `Date` tells. With
/// no `Date`, the server must at least have asked libfaketime for the time, as one in Go does not.
async fn is_moved(world: &LiveWorld, key: &str) -> Result<bool, LiveError> {
    let (server, clock) = (&world.servers[0], &world.clocks[0]);
    clock.shift(TRIAL_SKEW.as_millis() as i64)?;
    world.start(server).await?;
    let key = &server.profile.behaviour.key_for(key);
    let ask = async {
        let stream = sockets::dial(server.socket().ok()?).await.ok()?;
        let answer = sockets::send(stream, order(None, Some(key)).ok()?).await.ok()?;
        httpdate::parse_http_date(answer.headers().get("date")?.to_str().ok()?).ok()
    };
    let (was_read, date) = clock.is_read_during(timeout(PATIENCE, ask)).await?;
    Ok(date.ok().flatten().map_or(was_read, |date| date > SystemTime::now() + TRIAL_SKEW / 2))
}
