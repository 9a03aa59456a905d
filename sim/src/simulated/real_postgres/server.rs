//! Real Postgres for the length of one run: its backends, and the faults that act on all of it.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backend::{Backend, End};
use super::cluster::{Cluster, own_startup};
use super::exchange::Until;
use super::{RealPostgres, RealPostgresError, session};
use crate::wire::postgres::encode;

/// Clones share it. Its clock is that of the one runtime on which its connections are served.
#[derive(Clone)]
pub struct Server(pub(super) Rc<State>);

pub(super) struct State {
    pub owner: RealPostgres,
    pub seed: u64,
    /// How long a transaction keeps its locks, and stays unseen, once it is told to commit.
    pub commit_time: Duration,
    /// By the id that clients are told.
    pub mailboxes: RefCell<BTreeMap<u32, Rc<Mailbox>>>,
    /// The latest of those ids for each real process.
    pub ids: RefCell<BTreeMap<u32, u32>>,
    pub last_id: Cell<u32>,
    /// `None` only while this is dropped.
    cluster: RefCell<Option<Cluster>>,
    started: OnceCell<Instant>,
    stopped: RefCell<CancellationToken>,
    unlocked: RefCell<CancellationToken>,
    failure: RefCell<Option<String>>,
}

/// How other tasks reach a backend's.
#[derive(Default)]
pub(super) struct Mailbox {
    /// The real processes that it waits for.
    pub blockers: RefCell<BTreeSet<u32>>,
    pub is_cancelled: Cell<bool>,
    pub has_listened: Cell<bool>,
    pub may_have_notifications: Cell<bool>,
    pub changed: Notify,
}

impl Server {
    /// A running server, with the owner's schema and then the harness's `tables`.
    pub fn new(
        owner: &RealPostgres,
        tables: &str,
        seed: u64,
        commit_time: Duration,
    ) -> Result<Self, RealPostgresError> {
        let mut cluster = owner.lend()?;
        cluster.query(tables)?;
        Ok(Self(Rc::new(State {
            owner: owner.clone(),
            seed,
            commit_time,
            mailboxes: RefCell::default(),
            ids: RefCell::default(),
            last_id: Cell::new(0),
            cluster: RefCell::new(Some(cluster)),
            started: OnceCell::new(),
            stopped: RefCell::default(),
            unlocked: RefCell::default(),
            failure: RefCell::default(),
        })))
    }

    /// Serves one connection to its end. A stopped server drops it at once.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let stopped = self.0.stopped.borrow().clone();
        if !stopped.is_cancelled() {
            session::serve(&self.0, stream, &stopped).await;
        }
    }

    /// Ends every backend, as a fast shutdown does.
    pub fn stop(&self) {
        self.0.stopped.borrow().cancel();
    }

    /// Takes connections again. The first call starts the clock.
    pub fn start(&self) {
        self.0.started.get_or_init(Instant::now);
        self.0.stopped.take();
    }

    /// Has a session of the harness's run `sql`, which takes locks, and keep them. Like any other
    /// it may have to wait, and the statements that come after it wait behind it.
    pub fn lock(&self, sql: String) {
        let (state, unlocked) = (self.0.clone(), CancellationToken::new());
        self.0.unlocked.replace(unlocked.clone());
        let hold = async move || -> Result<(), End> {
            let mut backend = Backend::connect(&state, own_startup())?;
            // It may be the one that a deadlock fails.
            while backend.run_own(&encode::query(&sql), Until::Ready).await?.has_failed {
                backend.run_own(&encode::query("ROLLBACK"), Until::Ready).await?;
                backend.commit_time().await;
            }
            std::future::pending().await
        };
        let state = self.0.clone();
        tokio::task::spawn_local(async move {
            tokio::select! {
                biased;
                () = unlocked.cancelled() => {}
                Err(End::Broken(error)) = hold() => state.fail(&error),
            }
        });
    }

    pub fn unlock(&self) {
        self.0.unlocked.borrow().cancel();
    }

    /// Reads what is committed, past the network and in no time.
    pub fn query(&self, sql: &str) -> io::Result<Vec<String>> {
        self.0.cluster().query(sql)
    }

    /// Why the harness can no longer keep Postgres in step, if it cannot.
    pub fn failure(&self) -> Option<String> {
        self.0.failure.borrow().clone()
    }
}

impl State {
    pub fn cluster(&self) -> RefMut<'_, Cluster> {
        RefMut::map(self.cluster.borrow_mut(), |it| it.as_mut().expect("it is not being dropped"))
    }

    /// The time since the run began.
    pub fn now(&self) -> Duration {
        self.started.get_or_init(Instant::now).elapsed()
    }

    pub fn fail(&self, error: &io::Error) {
        self.failure.borrow_mut().get_or_insert_with(|| format!("real Postgres: {error}"));
    }

    /// Wakes the backends for which `is_concerned` holds, oldest first.
    pub fn wake(&self, is_concerned: impl Fn(&Mailbox) -> bool) {
        let mailboxes = self.mailboxes.borrow();
        mailboxes.values().filter(|it| is_concerned(it)).for_each(|it| it.changed.notify_one());
    }

    pub fn cancel(&self, id: u32) {
        if let Some(mailbox) = self.mailboxes.borrow().get(&id) {
            mailbox.is_cancelled.set(true);
            mailbox.changed.notify_one();
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(cluster) = self.cluster.take().filter(|_| self.failure.borrow().is_none()) {
            self.owner.take_back(cluster);
        }
    }
}
