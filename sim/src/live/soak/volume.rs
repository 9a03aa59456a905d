//! Keeps two servers busy with fresh keys. Each runs on one of them, and has a duplicate that waits
//! on the other. None of it is in a history, so there can be many more keys than the judge could take.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::Full;
use hyper::client::conn::http1::SendRequest;
use idemkeys::BoxError;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::SAMPLE_GAP;
use super::growth::Sample;
use crate::live::census::Census;
use crate::live::fleet::Fleet;
use crate::live::handler::BRIEF;
use crate::live::process::Server;
use crate::live::world::{order, read};
use crate::live::{LiveError, sockets};

/// This many keys are under way at once, at most.
const LANES: u32 = 30;
const KEYS_PER_SECOND: u32 = 200;
/// This many keys come as fast as they are served. A collector sizes its heap on the first traffic,
/// and should be done with that before memory is compared.
const UNPACED_KEYS: u64 = 20_000;
/// How long after a request its duplicate is sent. The handler takes longer.
const DUPLICATE_LAG: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(15);

/// Serves keys until `done`, and takes samples meanwhile. Tells of a server that exits.
pub(super) async fn serve(
    fleet: &Fleet<'_>,
    done: &CancellationToken,
    samples: &mut Vec<Sample>,
) -> Result<Option<String>, LiveError> {
    let (servers, served) = (&fleet.world.servers, Cell::new(0));
    let lane = async |lane: u32| {
        let mut clients = [0, 1].map(|it| Client { server: &servers[it], connection: None });
        let period = Duration::from_secs(1) * LANES / KEYS_PER_SECOND;
        sleep(period * lane / LANES).await;
        let mut turns = interval(period);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for turn in 0_u64.. {
            if served.get() >= UNPACED_KEYS {
                turns.tick().await;
            }
            let key = &format!("volume-{lane}-{turn}-{}", fleet.key_suffix());
            clients.reverse();
            let [first, second] = &mut clients;
            let (ran, waited) = tokio::join!(first.ask(key), async {
                sleep(DUPLICATE_LAG).await;
                second.ask(key).await
            });
            match ran || waited {
                true => served.update(|keys| keys + 1),
                false => sleep(period).await,
            }
        }
    };
    let watch = async {
        let mut census = Census::default();
        while let Some(sample) = Sample::take(fleet, servers, &mut census, served.get()).await {
            samples.push(sample);
            // Nobody reads these events.
            fleet.stage.recorder.begin_again();
            sleep(SAMPLE_GAP).await;
        }
    };
    tokio::select! {
        () = done.cancelled() => {}
        () = watch => {}
        _ = join_all((0..LANES).map(lane)) => {}
    }
    let gone = servers.iter().find(|server| server.socket().is_err());
    let problem =
        format!("exited with no fault, after its fleet had served {} keys.", served.get());
    Ok(gone.map(|server| format!("A server of {}", server.blame(problem))))
}

/// One connection to a server, which is opened again whenever it has ended.
struct Client<'a> {
    server: &'a Server,
    connection: Option<SendRequest<Full<Bytes>>>,
}

impl Client<'_> {
    /// Whether the server answered with success. What else it may do is for the judged fleet to show.
    async fn ask(&mut self, key: &str) -> bool {
        matches!(timeout(PATIENCE, self.exchange(key)).await, Ok(Ok(true)))
    }

    async fn exchange(&mut self, key: &str) -> Result<bool, BoxError> {
        let key = &self.server.profile.behaviour.key_for(key);
        let mut connection = match self.connection.take().filter(SendRequest::is_ready) {
            Some(connection) => connection,
            None => sockets::client(sockets::dial(self.server.socket()?).await?).await?,
        };
        let (status, _) =
            read(connection.send_request(order(Some(BRIEF), Some(key))?).await?).await?;
        self.connection = Some(connection);
        Ok(status.is_success())
    }
}
