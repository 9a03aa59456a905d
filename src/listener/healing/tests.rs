//! The timing of repairs with the default settings, on a paused clock and a scripted server.

use std::future::{pending, ready};
use std::sync::Mutex;

use super::*;
use crate::listener::Listener;
use crate::{BoxFuture, Notifier, lock};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// Connections close, and dials fail.
    Refused,
    /// Every connection that exists during the fault is silent for good.
    HalfOpen,
    /// Every listener that exists during the fault hears nothing for good.
    Deaf,
    /// Deaf, and the publisher hangs too.
    DeafAndMute,
    /// Only the publisher hangs.
    Mute,
    /// A listener closes as soon as it has heard a probe.
    Flapping,
}

#[derive(Default)]
struct World {
    fault: Option<Fault>,
    /// What has ruined the current listener.
    damage: Option<Fault>,
    listener: Option<(Arc<Inbox>, oneshot::Sender<()>)>,
    dials: usize,
    reports: Vec<String>,
    reconnects: usize,
    wakes: usize,
}

#[derive(Clone, Default)]
struct Server(Arc<Mutex<World>>);

impl Server {
    async fn listen(&self) -> (Listener, Arc<Self>) {
        let listener = Listener::healing(self.clone(), self.clone(), Settings::default()).await;
        let sink = Arc::new(self.clone());
        listener.attach(Arc::<Self>::downgrade(&sink));
        (listener, sink)
    }

    async fn suffer(&self, fault: Fault, length: Duration) {
        {
            let mut world = lock(&self.0);
            (world.fault, world.damage) = (Some(fault), Some(fault));
            world.listener.take_if(|_| fault == Fault::Refused);
        }
        sleep(length).await;
        lock(&self.0).fault = None;
    }
}

struct Connection(Server, oneshot::Receiver<()>);

impl Subscription for Connection {
    async fn hear(&mut self) -> BoxError {
        let _ = (&mut self.1).await;
        "closed".into()
    }

    async fn unsubscribe(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl Subscriber for Server {
    type Subscription = Connection;

    async fn subscribe(&self, inbox: Arc<Inbox>) -> Result<Connection, BoxError> {
        lock(&self.0).dials += 1;
        let fault = lock(&self.0).fault;
        match fault {
            Some(Fault::Refused) => return Err("refused".into()),
            Some(Fault::HalfOpen) => pending().await,
            _ => {}
        }
        let (open, closed) = oneshot::channel();
        let mut world = lock(&self.0);
        (world.listener, world.damage) = (Some((inbox, open)), fault);
        Ok(Connection(self.clone(), closed))
    }

    fn ping(connection: &Connection) -> BoxFuture<'static, Result<(), BoxError>> {
        match lock(&connection.0.0).damage {
            Some(Fault::HalfOpen) => Box::pin(pending()),
            _ => Box::pin(ready(Ok(()))),
        }
    }
}

impl Publisher for Server {
    fn publish<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        let mut world = lock(&self.0);
        let (fault, damage) = (world.fault, world.damage);
        if matches!(fault, Some(Fault::HalfOpen | Fault::DeafAndMute | Fault::Mute)) {
            return Box::pin(pending());
        }
        let inbox = world.listener.as_ref().map(|(inbox, _)| Arc::clone(inbox));
        world.listener.take_if(|_| fault == Some(Fault::Flapping));
        drop(world);
        if let (Some(inbox), None | Some(Fault::Mute | Fault::Flapping)) = (inbox, damage) {
            inbox.heard(identities[0].to_string().as_bytes());
        }
        Box::pin(ready(Ok(())))
    }
}

impl Sink for Server {
    fn wake(&self, _: Identity) {
        lock(&self.0).wakes += 1;
    }

    fn reconnected(&self) {
        lock(&self.0).reconnects += 1;
    }

    fn failed(&self, error: BoxError) {
        lock(&self.0).reports.push(error.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn every_outage_is_repaired_within_six_seconds_of_its_end() {
    for fault in [Fault::Refused, Fault::HalfOpen, Fault::Deaf, Fault::DeafAndMute] {
        let server = Server::default();
        let (listener, _sink) = server.listen().await;
        // Lengths and gaps that fall all over the heartbeat and the back-off.
        for step in 0..100 {
            sleep(Duration::from_millis(step * 37 % 1000)).await;
            let (reports, reconnects) = {
                let world = lock(&server.0);
                (world.reports.len(), world.reconnects)
            };
            server.suffer(fault, Duration::from_millis(1 + step * 173)).await;
            sleep(Duration::from_millis(5200)).await;

            listener.announce(&[Identity::from_bytes([1; 32])]).await.unwrap();
            let world = lock(&server.0);
            assert_eq!(listener.health(), Health::Listening, "{fault:?}, step {step}");
            assert_eq!(
                world.wakes as u64,
                step + 1,
                "{fault:?}: probes wake nobody, and announcements do"
            );
            assert_eq!(world.reconnects, reconnects + 1, "{fault:?}, step {step}");
            assert!((1..=2).contains(&(world.reports.len() - reports)), "{:?}", world.reports);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_or_flaps_is_dialled_seldom() {
    for fault in [Fault::Refused, Fault::Flapping] {
        let server = Server::default();
        let _listening = server.listen().await;
        server.suffer(fault, Duration::from_secs(10)).await;
        let dials = lock(&server.0).dials;
        assert!((5..=15).contains(&dials), "{fault:?}: {dials} dials");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_publisher_does_not_cost_the_listener_its_connection() {
    let server = Server::default();
    let (listener, _sink) = server.listen().await;
    server.suffer(Fault::Mute, Duration::from_secs(30)).await;
    assert_eq!(listener.health(), Health::Listening);
    assert_eq!(lock(&server.0).dials, 1);
}

#[tokio::test(start_paused = true)]
async fn closing_during_an_outage_stops_the_dialling() {
    let server = Server::default();
    let (listener, _sink) = server.listen().await;
    server.suffer(Fault::HalfOpen, Duration::from_secs(10)).await;
    listener.close().await.unwrap();
    let dials = lock(&server.0).dials;
    sleep(Duration::from_secs(60)).await;
    assert_eq!((listener.health(), lock(&server.0).dials), (Health::Closed, dials));
}
