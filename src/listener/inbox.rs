//! Where a listener's payloads go, and the state that its notifier reads.

use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::notifier::Sinks;
use crate::{Health, Identity, Sink, lock};

pub(crate) struct Inbox {
    pub(super) sinks: Sinks,
    state: Mutex<State>,
}

struct State {
    health: Health,
    probe: Option<(Identity, oneshot::Sender<()>)>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self {
            sinks: Sinks::default(),
            state: Mutex::new(State { health: Health::Connecting, probe: None }),
        }
    }
}

impl Inbox {
    /// Takes one payload from the channel. Anybody can publish there, so most anything is ignored.
    pub fn heard(&self, payload: &[u8]) {
        let Some(identity) = Identity::from_hex(payload) else { return };
        let mut state = lock(&self.state);
        if let Some((_, heard)) = state.probe.take_if(|(probe, _)| *probe == identity) {
            let _ = heard.send(());
        } else if state.health != Health::Closed {
            drop(state);
            self.sinks.wake(identity);
        }
    }

    /// Watches for `probe`, in place of any earlier one.
    pub(super) fn expect(&self, probe: Identity) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        lock(&self.state).probe = Some((probe, sender));
        receiver
    }

    pub(super) fn health(&self) -> Health {
        lock(&self.state).health
    }

    /// Nothing follows `Closed`.
    pub(super) fn set(&self, health: Health) {
        let mut state = lock(&self.state);
        if state.health != Health::Closed {
            state.health = health;
            drop(state);
            self.sinks.health_changed();
        }
    }
}
