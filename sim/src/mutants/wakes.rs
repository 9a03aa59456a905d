//! The plain engine's table of waiters, and its way to and from the notifier.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use idemkeys::{BoxError, Identity, Notifier, Sink};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{Mutant, listener, lock};
use crate::subject::{Backends, Line};
use crate::terms;

const ANNOUNCE_DEADLINE: Duration = Duration::from_secs(2);

pub struct Wakes {
    pub table: Arc<Table>,
    channel: Channel,
}

enum Channel {
    None,
    Library(Arc<dyn Notifier>),
    /// Dropping the set stops the listener.
    Own {
        backends: Arc<Backends>,
        /// The last announcement's connection, if it is kept for the next.
        publisher: Mutex<Option<Line>>,
        _listener: JoinSet<()>,
    },
}

impl Wakes {
    pub async fn start(mutant: Mutant, backends: Arc<Backends>) -> Result<Self, BoxError> {
        let table = Arc::new(Table { mutant, waiters: Mutex::default() });
        let channel = if mutant.has_own_listener()
            && backends.config.pair.notifier == terms::Notifier::Valkey
        {
            let mut listener = JoinSet::new();
            listener.spawn(listener::keep_listening(mutant, backends.clone(), table.clone()));
            Channel::Own { backends, publisher: Mutex::default(), _listener: listener }
        } else if let Some(notifier) = backends.notifier().await? {
            notifier.attach(Arc::downgrade(&table) as Weak<dyn Sink>);
            Channel::Library(notifier)
        } else {
            Channel::None
        };
        Ok(Self { table, channel })
    }

    pub async fn announce(&self, identity: Identity) -> Result<(), BoxError> {
        let announced = async {
            match &self.channel {
                Channel::None => Ok(()),
                Channel::Library(notifier) => notifier.announce(&[identity]).await,
                Channel::Own { backends, publisher, .. } => {
                    let kept = lock(publisher).take();
                    let mut line = match kept {
                        Some(line) => line,
                        None => Line::open(backends).await?,
                    };
                    line.send(&[
                        b"PUBLISH",
                        backends.config.channel.as_bytes(),
                        identity.to_string().as_bytes(),
                    ])
                    .await?;
                    line.receive().await?;
                    if self.table.mutant == Mutant::AnnouncesOnDemotedNode {
                        *lock(publisher) = Some(line);
                    }
                    Ok(())
                }
            }
        };
        tokio::time::timeout(ANNOUNCE_DEADLINE, announced).await?
    }
}

pub struct Table {
    mutant: Mutant,
    waiters: Mutex<BTreeMap<[u8; 32], Vec<Arc<Notify>>>>,
}

impl Table {
    pub fn register(&self, identity: Identity) -> Registration<'_> {
        let woken = Arc::new(Notify::new());
        lock(&self.waiters).entry(*identity.as_bytes()).or_default().push(woken.clone());
        Registration { table: self, identity, woken }
    }

    pub fn keys(&self) -> u64 {
        lock(&self.waiters).len() as u64
    }
}

impl Sink for Table {
    fn wake(&self, identity: Identity) {
        let most = match self.mutant {
            Mutant::WakesOneWaiter => 1,
            mutant if mutant.is_deaf() => 0,
            _ => usize::MAX,
        };
        lock(&self.waiters)
            .get(identity.as_bytes())
            .into_iter()
            .flatten()
            .take(most)
            .for_each(|waiter| waiter.notify_one());
    }

    fn reconnected(&self) {
        let mut waiters = lock(&self.waiters);
        match self.mutant {
            Mutant::NewNotifier => waiters.clear(),
            mutant if mutant.is_deaf() => {}
            _ => waiters.values().flatten().for_each(|waiter| waiter.notify_one()),
        }
    }

    fn failed(&self, _: BoxError) {}
}

/// One waiter's place in the table. It remembers a wake until it is awaited.
pub struct Registration<'a> {
    table: &'a Table,
    identity: Identity,
    pub woken: Arc<Notify>,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut waiters = lock(&self.table.waiters);
        let of_key = waiters.entry(*self.identity.as_bytes()).or_default();
        of_key.retain(|waiter| !Arc::ptr_eq(waiter, &self.woken));
        if of_key.is_empty() && self.table.mutant != Mutant::WaiterTableGrows {
            waiters.remove(self.identity.as_bytes());
        }
    }
}
