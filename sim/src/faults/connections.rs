//! The state of every proxied connection, for a live world that keeps its servers from one run to
//! the next.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::FaultLayer;
use crate::history::What;
use crate::terms::{Database, ServerId};

/// What one connection is doing.
#[derive(Clone, Copy)]
pub struct Status {
    pub server: ServerId,
    pub database: Database,
    pub is_listening: bool,
    /// Whether neither the server nor the proxy has ended it.
    pub is_open: bool,
    /// Whether it works, and has no message under way and no fault still to come.
    pub is_idle: bool,
}

#[derive(Clone, Default)]
pub struct Connections(Rc<RefCell<Vec<Weak<Cell<Status>>>>>);

impl Connections {
    /// Lists a new connection for as long as the result is kept.
    pub fn add(&self, server: ServerId, database: Database) -> Rc<Cell<Status>> {
        let status = Status { server, database, is_listening: false, is_open: true, is_idle: true };
        let (status, mut all) = (Rc::new(Cell::new(status)), self.0.borrow_mut());
        all.retain(|other| other.strong_count() > 0);
        all.push(Rc::downgrade(&status));
        status
    }

    fn all(&self) -> Vec<Status> {
        self.0.borrow().iter().filter_map(Weak::upgrade).map(|status| status.get()).collect()
    }
}

impl FaultLayer {
    /// How many connections `server` has open to the databases.
    pub fn connections_of(&self, server: ServerId) -> usize {
        self.connections.all().iter().filter(|it| it.server == server && it.is_open).count()
    }

    /// Whether every connection works and is idle. One that a fault has closed counts against this
    /// until its server has noticed.
    pub fn is_idle(&self) -> bool {
        self.connections.all().iter().all(|connection| connection.is_idle)
    }

    /// Forgets the last run's keys and faults, and records the connections that stay as if they were
    /// new. The layer must be [idle](Self::is_idle).
    pub fn begin_again(&self) {
        assert!(self.is_idle(), "a message under way would name a call of the last run");
        self.keys.borrow_mut().forget();
        self.latency.set(Duration::ZERO);
        self.schedule.begin_again();
        for Status { server, database, is_listening, .. } in self.connections.all() {
            self.recorder.record(What::Connected { server, database });
            if is_listening {
                self.recorder.record(What::SubscribeSent { server });
                self.recorder.record(What::Subscribed { server });
            }
        }
    }
}
