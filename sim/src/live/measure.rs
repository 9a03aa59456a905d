//! Times subjects from outside, through the subject contract: fresh keys a second, and wakes.
//!
//! All subjects are up at once and take turns, so that a noisy machine slows them alike.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use idemkeys::BoxError;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::census::Census;
use super::error::with_causes;
use super::fleet::perform;
use super::lab::{block_on, unless_stopped};
use super::process::Server;
use super::world::{LiveWorld, order, read};
use super::{Lab, LiveError, sockets};
use crate::driver::Stage;
use crate::history::{History, What};
use crate::profile::{InFlight, Profile};
use crate::scenario::{Scenario, Send, Step};
use crate::terms::Pair;

const CONNECTIONS: usize = 32;
/// Load comes in slices of this length. The first ones only warm the server up.
const SLICE: Duration = Duration::from_millis(500);
const WARM_UP_SLICES: usize = 2;
const COUNTED_SLICES: usize = 6;
/// How long after a slice's end its last answers may come.
const LAST_ANSWERS: Duration = Duration::from_secs(10);
/// A server is taken to be idle once its CPU time, which moves in ticks, has stood still this long.
const IDLE_FOR: Duration = Duration::from_millis(50);
/// Ends the wait for a server that is never idle.
const LONGEST_BACKLOG: Duration = Duration::from_secs(1);

/// At this pace and with these handlers, fewer than 64 requests are on a server at once.
const WAKES: u32 = 160;
const WAKE_SPACING: Duration = Duration::from_millis(25);
const SHORTEST_HANDLER: Duration = Duration::from_millis(150);
const HANDLER_SPREAD: Duration = Duration::from_millis(2_300);
/// How many keys later than its first request a duplicate is sent.
const DUPLICATE_LAG: u32 = 3;

/// One subject's figures on one pair. A phase that fails costs no other its figures.
#[derive(Debug)]
pub struct Measurement {
    /// Answers to fresh keys in a second, from one server over 32 connections, in each round.
    pub keys_per_second: Result<Vec<f64>, LiveError>,
    /// From each handler's release to its duplicate's answer on another server, shortest first.
    /// Empty if the subject's duplicates do not wait.
    pub wakes: Result<Vec<Duration>, LiveError>,
}

impl Lab {
    /// Measures each of `profiles`, or says why it did not start. The lab should have been opened
    /// for timing.
    pub fn measure(
        &self,
        profiles: &[Profile],
        pair: Pair,
    ) -> Result<Vec<Result<Measurement, LiveError>>, LiveError> {
        let turn = Mutex::new(());
        let each = profiles.iter().map(|profile| self.measure_one(profile, pair, &turn));
        // Each is seen to its end, which is what stops its servers.
        block_on(async { Ok(join_all(each).await) })
    }

    async fn measure_one(
        &self,
        profile: &Profile,
        pair: Pair,
        turn: &Mutex<()>,
    ) -> Result<Measurement, LiveError> {
        let (fleet, scenario, stage) = (std::slice::from_ref(profile), wakes(), Stage::new(pair));
        let starting = turn.lock().await;
        let loan = self.borrow(fleet, pair, &[]).await?;
        let measure = async |world: &Rc<LiveWorld>| {
            world.start_all(false).await?;
            drop(starting);
            let (server, share, suffix) = (&world.servers[0], &loan.share, &loan.share.key_suffix);
            let keys_per_second = throughput(server, suffix, turn).await;
            if profile.behaviour.in_flight == InFlight::Reject {
                return Ok(Measurement { keys_per_second, wakes: Ok(Vec::new()) });
            }
            let _turn = turn.lock().await;
            let history = perform(&scenario, fleet, &stage, world, share, suffix).await;
            let wakes = history.and_then(|history| wakes_of(server, &history));
            Ok(Measurement { keys_per_second, wakes })
        };
        let measure =
            async |world: &Rc<LiveWorld>| unless_stopped(&self.stop, measure(world)).await;
        self.in_world([profile; 2].into_iter(), scenario.settings, &stage, &loan, measure).await
    }
}

fn wakes_of(server: &Server, history: &History) -> Result<Vec<Duration>, LiveError> {
    let waits = waits(history);
    let mut wakes = Vec::from_iter(waits.iter().flatten().copied());
    // Leaving out those that got no replay would flatter a subject that loses its slowest.
    if waits.len() < WAKES as usize || wakes.len() < WAKES as usize / 2 {
        return Err(server.blame(format!(
            "replayed to {} of {WAKES} duplicates, of which {} had waited. `idemlab conform` shows why.",
            waits.len(),
            wakes.len()
        )));
    }
    wakes.sort_unstable();
    Ok(wakes)
}

async fn throughput(
    server: &Server,
    suffix: &str,
    turn: &Mutex<()>,
) -> Result<Vec<f64>, LiveError> {
    let keys = Cell::new(0_u64);
    let next_key = || {
        server.profile.behaviour.key_for(&format!("load-{}-{suffix}", keys.replace(keys.get() + 1)))
    };
    let (mut rates, mut census) = (Vec::new(), Census::default());
    for _ in 0..WARM_UP_SLICES + COUNTED_SLICES {
        let _turn = turn.lock().await;
        let (began, keys_before) = (Instant::now(), keys.get());
        let clients = (0..CONNECTIONS).map(|_| keep_sending(server, began + SLICE, &next_key));
        let sent = timeout(SLICE + LAST_ANSWERS, try_join_all(clients)).await;
        sent.unwrap_or_else(|_| Err("no answer came".into())).map_err(|error| {
            server.blame(format!(
                "failed under load: {}. A POST with a new key and no `x-request-id` must get 201.",
                server.censor(with_causes(&*error))
            ))
        })?;
        rates.push((keys.get() - keys_before) as f64 / began.elapsed().as_secs_f64());
        until_idle(server, &mut census).await;
    }
    Ok(rates.split_off(WARM_UP_SLICES))
}

/// A server may answer first and do some of the work later, such as its announcements. That work
/// would take cores and databases from the next subject.
async fn until_idle(server: &Server, census: &mut Census) {
    let (until, mut before) = (Instant::now() + LONGEST_BACKLOG, None);
    while let Some(usage) = server.usage(census).await
        && before.replace(usage.cpu) != Some(usage.cpu)
        && Instant::now() < until
    {
        sleep(IDLE_FOR).await;
    }
}

async fn keep_sending(
    server: &Server,
    until: Instant,
    next_key: impl Fn() -> String,
) -> Result<(), BoxError> {
    let address = &server.socket()?;
    let mut client = sockets::client(sockets::dial(address).await?).await?;
    while Instant::now() < until {
        // A server need not keep connections alive.
        if client.ready().await.is_err() {
            client = sockets::client(sockets::dial(address).await?).await?;
        }
        let (status, _) = read(client.send_request(order(None, Some(&next_key()))?).await?).await?;
        if status != http::StatusCode::CREATED {
            return Err(format!("it answered {status}").into());
        }
    }
    Ok(())
}

/// Each key runs on server 1 and has a duplicate on server 2. Handlers end at evenly spread points
/// of the duplicate's poll schedule, so that polling is neither flattered nor wronged.
fn wakes() -> Scenario {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let send = |key: u32, to, takes| {
        let (name, key) = (format!("k{key}-on-{to}"), Some(format!("k{key}")));
        Step::Send(Box::new(Send { name, to: Some(to), key, takes, ..Send::default() }))
    };
    let mut steps = Vec::new();
    for key in 0..WAKES + DUPLICATE_LAG {
        let takes =
            SHORTEST_HANDLER + HANDLER_SPREAD.mul_f64((f64::from(key) * GOLDEN_RATIO).fract());
        steps.extend((key < WAKES).then(|| send(key, 1, Some(takes))));
        steps.extend(key.checked_sub(DUPLICATE_LAG).map(|earlier| send(earlier, 2, None)));
        steps.push(Step::wait(WAKE_SPACING));
    }
    Scenario { steps, ..Scenario::default() }
}

/// For each replay, how long after its run's end it came. `None` if it had no need to wait.
fn waits(history: &History) -> Vec<Option<Duration>> {
    let (mut sent, mut runners, mut ends) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut waits = Vec::new();
    for event in &history.events {
        match &event.what {
            What::Sent { request, .. } => _ = sent.insert(*request, event.at),
            What::RunStarted { run, request } => _ = runners.insert(*run, *request),
            What::RunEnded { run, response: Some(response) } => {
                ends.insert(as_json(&response.body), (runners[run], event.at));
            }
            What::Answered { request, response } => {
                let end = ends.get(&as_json(&response.body));
                let wait = |&(_, ended)| (sent[request] < ended).then(|| event.at - ended);
                waits.extend(end.filter(|(runner, _)| runner != request).map(wait));
            }
            _ => {}
        }
    }
    waits
}

/// A body names its run, and a subject may lawfully spell its JSON anew.
fn as_json(body: &[u8]) -> Option<serde_json::Value> {
    serde_json::from_slice(body).ok()
}
