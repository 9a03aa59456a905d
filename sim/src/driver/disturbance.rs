//! Carries out a fault on whole servers, their clocks or a whole database, by orders to the world.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::{Control, DatabaseControl, Stage, World};
use crate::history::{FaultId, RequestId, Setup, What};
use crate::terms::{Database, Fault, FaultKind, ServerId};

/// A kill that takes longer, as one by a command does, is recorded again once it has taken effect.
const PROMPT_KILL: Duration = Duration::from_millis(25);

/// A lock for each server and database, so that overlapping faults on one take turns.
#[derive(Clone)]
pub(super) struct Targets(Rc<[Mutex<()>]>);

impl Targets {
    pub fn new(setup: &Setup) -> Self {
        Self((0..Database::ALL.len() + setup.servers.len()).map(|_| Mutex::new(())).collect())
    }

    async fn database(&self, database: Database) -> MutexGuard<'_, ()> {
        self.0[database as usize].lock().await
    }

    async fn server(&self, server: ServerId) -> MutexGuard<'_, ()> {
        self.0[Database::ALL.len() + usize::from(server) - 1].lock().await
    }
}

pub(super) struct Disturbance<W> {
    pub id: FaultId,
    pub plan: Fault,
    pub servers: Vec<ServerId>,
    /// The request that `key_of` names, and its identity.
    pub key: Option<(RequestId, [u8; 32])>,
    pub healing: CancellationToken,
    pub in_force: CancellationToken,
    pub stage: Stage,
    pub world: Rc<W>,
    pub targets: Targets,
}

impl<W: World> Disturbance<W> {
    pub async fn carry_out(&self) -> io::Result<()> {
        let began = What::FaultBegan { fault: self.id };
        tokio::select! {
            biased;
            () = self.stage.recorder.find(|event| (event.what == began).then_some(())) => {}
            () = self.healing.cancelled() => return Ok(()),
        }
        let skew = self.plan.delay().as_millis() as i64;
        match (self.plan.database, self.plan.kind) {
            (Some(database), kind) if kind.fails_over() => self.fail_over(database).await,
            (Some(database), _) => self.on_database(database).await,
            (None, FaultKind::ClockAhead) => self.on_clocks(skew).await,
            (None, FaultKind::ClockBehind) => self.on_clocks(-skew).await,
            (None, FaultKind::RollingRestart) => self.restart_in_turn().await,
            (None, FaultKind::TerminateServer) => {
                let terminate = |&server| self.terminate(server, self.last());
                try_join_all(self.servers.iter().map(terminate)).await.map(drop)
            }
            (None, _) => {
                try_join_all(self.servers.iter().map(|&it| self.on_server(it))).await.map(drop)
            }
        }
    }

    async fn on_database(&self, database: Database) -> io::Result<()> {
        use DatabaseControl::*;
        let (first, then) = match (self.plan.kind, self.key) {
            (FaultKind::LockTable, _) => (Lock, Unlock),
            (FaultKind::LockRow, Some((_, identity))) => (LockRow(identity), Unlock),
            (FaultKind::CorruptRecord, Some((_, identity))) => {
                (Corrupt(identity), Repair(identity))
            }
            (kind, None) if kind.acts_on_a_record() => return Ok(()),
            (FaultKind::FillStore, _) => (Fill, MakeRoom),
            (FaultKind::WipeDatabase, _) => (Stop, StartEmpty),
            _ => (Stop, Start),
        };
        let _turn = self.targets.database(database).await;
        self.record_hits();
        self.world.control_database(database, first).await?;
        self.last().await;
        self.world.control_database(database, then).await
    }

    /// No server notices a replica that is behind, so the fault hits only when that is promoted.
    async fn fail_over(&self, database: Database) -> io::Result<()> {
        use DatabaseControl::*;
        let _turn = self.targets.database(database).await;
        let loses_writes = self.plan.kind == FaultKind::LoseWrites;
        if loses_writes {
            self.world.control_database(database, DetachReplica).await?;
            self.last().await;
        }
        self.record_hits();
        // A real Postgres cannot become a standby and keep its connections.
        if database == Database::Postgres {
            self.stage.faults.demote_postgres_connections();
        }
        match database {
            _ if loses_writes => self.world.control_database(database, PromoteReplica).await,
            Database::Valkey => self.world.control_database(database, FailOver).await,
            _ => Ok(()),
        }
    }

    async fn on_server(&self, server: ServerId) -> io::Result<()> {
        let (first, then) = match self.plan.kind {
            FaultKind::PauseServer => (Some(Control::Pause), Control::Resume),
            FaultKind::CloseNotifier => (Some(Control::CloseNotifier), Control::ReplaceNotifier),
            FaultKind::ReplaceNotifier => (None, Control::ReplaceNotifier),
            _ => (Some(Control::Kill), Control::Start),
        };
        let _turn = self.targets.server(server).await;
        self.record_hit(server);
        if let Some(first) = first {
            let began = self.stage.recorder.now();
            self.world.control(server, first).await?;
            if first == Control::Kill && self.stage.recorder.now() - began > PROMPT_KILL {
                self.record_hit(server);
            }
        }
        self.last().await;
        self.world.control(server, then).await
    }

    async fn restart_in_turn(&self) -> io::Result<()> {
        for &server in &self.servers {
            self.terminate(server, async { tokio::time::sleep(self.plan.delay()).await }).await?;
        }
        Ok(())
    }

    /// Gives `server` until the end of `grace` to shut down, and starts it again.
    async fn terminate(&self, server: ServerId, grace: impl Future<Output = ()>) -> io::Result<()> {
        let _turn = self.targets.server(server).await;
        self.record_hit(server);
        let mut grace = pin!(grace);
        let has_exited = tokio::select! {
            biased;
            exited = self.world.control(server, Control::Terminate) => exited.map(|()| true)?,
            () = &mut grace => false,
        };
        self.world.control(server, Control::Kill).await?;
        if has_exited && !self.plan.kind.is_momentary() {
            grace.await;
        }
        self.world.control(server, Control::Start).await
    }

    /// Skews add up, and a clock stays wrong across a restart, so these faults take no turns.
    async fn on_clocks(&self, skew: i64) -> io::Result<()> {
        self.record_hits();
        self.shift_clocks(skew).await?;
        self.last().await;
        self.shift_clocks(-skew).await
    }

    async fn shift_clocks(&self, by: i64) -> io::Result<()> {
        let shift = |&server| self.world.control(server, Control::ShiftClock(by));
        try_join_all(self.servers.iter().map(shift)).await.map(drop)
    }

    fn record_hits(&self) {
        self.servers.iter().for_each(|&server| self.record_hit(server));
    }

    fn record_hit(&self, server: ServerId) {
        let about = self.key.filter(|_| self.plan.kind.acts_on_a_record()).map(|(key, _)| key);
        self.stage.recorder.record(What::FaultHit { fault: self.id, server, about });
    }

    async fn last(&self) {
        if self.plan.kind.is_momentary() {
            return;
        }
        self.in_force.cancel();
        match self.plan.lasts {
            Some(lasts) => _ = tokio::time::timeout(lasts, self.healing.cancelled()).await,
            None => self.healing.cancelled().await,
        }
    }
}
