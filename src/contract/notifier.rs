//! Announces through two notifiers, and compares what each one's sinks hear with what was sent.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use super::{PATIENCE, Violation, fresh};
use crate::{BoxError, Health, Identity, Notifier, Sink, lock};

/// The most that an engine announces in one call.
const LARGEST_BATCH: usize = 256;
/// How long a closed notifier is watched for something that must not come.
const SILENCE: Duration = Duration::from_millis(100);

/// Checks two [`Notifier`]s that share a channel, as those of two servers would.
///
/// On a healthy link, every identity of every batch must reach every sink of the other notifier,
/// also when both announce at once. Order, repeats and extra wakes are free. The first notifier is
/// then closed: it must say so, fall silent, and still announce.
#[must_use]
pub struct NotifierContract {
    notifiers: [Box<dyn Notifier>; 2],
}

impl NotifierContract {
    /// Checks `first` and `second`, which may still be connecting.
    pub fn new(first: impl Notifier, second: impl Notifier) -> Self {
        Self { notifiers: [Box::new(first), Box::new(second)] }
    }

    /// Runs the check.
    ///
    /// # Errors
    /// With the first promise that was broken.
    pub async fn check(self) -> Result<(), Violation> {
        let [first, second] = self.notifiers.each_ref().map(|notifier| Side::new(&**notifier));
        for side in [&first, &second] {
            until(|| side.notifier.health() == Health::Listening).await.ok_or_else(|| {
                Violation(format!(
                    "`health` stays {:?}, and should be Listening",
                    side.notifier.health()
                ))
            })?;
        }
        for size in [1, 2, LARGEST_BATCH] {
            second.hears(&first.announce(size).await?, "a batch").await?;
            first.hears(&second.announce(size).await?, "a batch").await?;
        }
        // Engines that share a notifier each have a call in flight.
        let [from_first, from_second] =
            [&first, &second].map(|side| try_join_all((1..=16).map(|size| side.announce(size))));
        let (from_first, from_second) = tokio::try_join!(from_first, from_second)?;
        second.hears(&from_first.concat(), "concurrent batches").await?;
        first.hears(&from_second.concat(), "concurrent batches").await?;

        // A key that is released and run again is announced again.
        second.sinks.iter().for_each(|sink| lock(&sink.0).clear());
        call("announce", first.notifier.announce(&from_first[0])).await?;
        second.hears(&from_first[0], "an identity that was announced before").await?;
        check_close(&first, &second).await
    }
}

async fn check_close(closed: &Side<'_>, other: &Side<'_>) -> Result<(), Violation> {
    call("close", closed.notifier.close()).await?;
    call("a second close", closed.notifier.close()).await?;
    if closed.notifier.health() != Health::Closed {
        return Err(Violation(format!("`health` is {:?} after close", closed.notifier.health())));
    }
    let unwanted = other.announce(1).await?;
    let farewell = closed.announce(1).await?;
    // Two handles on one notifier close together.
    if other.notifier.health() != Health::Closed {
        other.hears(&farewell, "what a closed notifier announced").await?;
    }
    sleep(SILENCE).await;
    if closed.sinks.iter().any(|sink| sink.missing(&unwanted) == 0) {
        return Err(Violation("a closed notifier still wakes its sinks".to_owned()));
    }
    Ok(())
}

struct Side<'a> {
    notifier: &'a dyn Notifier,
    sinks: [Arc<Heard>; 2],
}

impl<'a> Side<'a> {
    /// Attaches two sinks, and between them one that is gone and must not get in their way.
    fn new(notifier: &'a dyn Notifier) -> Self {
        let [first, gone, last] = [(); 3].map(|()| Arc::new(Heard::default()));
        for sink in [&first, &gone, &last] {
            notifier.attach(Arc::<Heard>::downgrade(sink));
        }
        Self { notifier, sinks: [first, last] }
    }

    async fn announce(&self, size: usize) -> Result<Vec<Identity>, Violation> {
        let batch: Vec<_> = (0..size).map(|_| Identity::from_bytes(fresh())).collect();
        call("announce", self.notifier.announce(&batch)).await?;
        Ok(batch)
    }

    async fn hears(&self, sent: &[Identity], what: &str) -> Result<(), Violation> {
        let missing = || self.sinks.each_ref().map(|sink| sink.missing(sent));
        until(|| missing() == [0, 0]).await.ok_or_else(|| {
            let [first, last] = missing();
            Violation(format!("{what}: of {} announced, the sink attached first missed {first}, and the last {last}", sent.len()))
        })
    }
}

#[derive(Default)]
struct Heard(Mutex<BTreeSet<Identity>>);

impl Heard {
    fn missing(&self, sent: &[Identity]) -> usize {
        let heard = lock(&self.0);
        sent.iter().filter(|identity| !heard.contains(identity)).count()
    }
}

impl Sink for Heard {
    fn wake(&self, identity: Identity) {
        lock(&self.0).insert(identity);
    }

    fn reconnected(&self) {}

    fn failed(&self, _: BoxError) {}
}

async fn call(
    what: &str,
    future: impl Future<Output = Result<(), BoxError>>,
) -> Result<(), Violation> {
    match timeout(PATIENCE, future).await {
        Ok(result) => result.map_err(|error| Violation(format!("{what} failed: {error}"))),
        Err(_) => Err(Violation(format!("{what} got no answer in {PATIENCE:?}"))),
    }
}

async fn until(holds: impl Fn() -> bool) -> Option<()> {
    let poll = async {
        while !holds() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(PATIENCE, poll).await.ok()
}

impl std::fmt::Debug for NotifierContract {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("NotifierContract").finish_non_exhaustive()
    }
}
