//! A fault that imitates a state of the server looks like a real server in that state.
//!
//! Each case is played twice on one real server: through the proxy with the fault set, and directly
//! with the server in the real state. The replies, the data and the notifications must agree.

mod postgres;
mod valkey;

use std::net::SocketAddr;

use idemlab::faults::FaultLayer;
use idemlab::history::{Fate, Recorder, What};
use idemlab::terms::{Database, Fault, FaultKind, Notifier, Pair};
use libtest_mimic::Trial;
use tokio::net::TcpStream;

use crate::link::Link;

pub fn trials() -> Vec<Trial> {
    [postgres::trials(), valkey::trials()].into_iter().flatten().collect()
}

/// The fault layer, in front of a real server.
struct Proxy {
    layer: FaultLayer,
    recorder: Recorder,
    database: Database,
    address: SocketAddr,
}

/// What the history says of a case.
#[derive(Debug, PartialEq)]
struct Recorded {
    hits: usize,
    /// For each announcement, how the store call ended that it was within.
    announcements: Vec<Option<Fate>>,
}

impl Proxy {
    fn new(database: Database, address: SocketAddr) -> Self {
        let recorder = Recorder::start();
        let pair = Pair { store: database, notifier: Notifier::None };
        Self { layer: FaultLayer::new(recorder.clone(), pair), recorder, database, address }
    }

    fn link(&self) -> Link {
        let (layer, database, address) = (self.layer.clone(), self.database, self.address);
        let dial = async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true).map(|()| stream)
        };
        Link::simulated(async move |stream| layer.relay(1, database, stream, dial).await)
    }

    fn arm(&self, kind: FaultKind) -> u32 {
        self.layer.arm(Fault::new(kind), None)
    }

    async fn hit(&self) {
        let is_hit = |what: &What| matches!(what, What::FaultHit { .. });
        self.recorder.find(|event| is_hit(&event.what).then_some(())).await;
    }

    fn recorded(&self) -> Recorded {
        self.recorder.read(|events| {
            let events = || events.iter().map(|event| &event.what);
            let fate_of = |wanted| {
                let fate = events().find_map(|what| match *what {
                    What::CallEnded { call, fate } if call == wanted => Some(fate),
                    _ => None,
                });
                fate.expect("the call has ended")
            };
            let announcements = events().filter_map(|what| match what {
                What::Announced { within, .. } => Some(within.map(fate_of)),
                _ => None,
            });
            Recorded {
                hits: events().filter(|what| matches!(what, What::FaultHit { .. })).count(),
                announcements: announcements.collect(),
            }
        })
    }
}
