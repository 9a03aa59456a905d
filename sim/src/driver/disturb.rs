//! The steps that set and end faults. Those on the wire are the fault layer's to carry out, and
//! those on whole servers and databases the world's.

use std::io;
use std::rc::Rc;

use futures_util::future::try_join_all;
use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::{Control, DatabaseControl, Driver, Stage, World};
use crate::history::{Event, FaultId, Setup, What};
use crate::scenario::Heal;
use crate::terms::{Database, Fault, FaultKind, ServerId, Site};

/// A fault that has been set.
pub(super) struct Armed {
    pub id: FaultId,
    pub plan: Fault,
    /// Ends a fault that the world carries out.
    healing: Option<CancellationToken>,
}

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

impl<W: World> Driver<'_, W> {
    /// Sets a fault. One that the world carries out at once is in force when this returns.
    pub(super) async fn arm(&mut self, plan: &Fault) {
        let plan = Fault { database: plan.database_in(self.setup.pair), ..plan.clone() };
        let key_of = plan.key_of.as_ref().map(|name| self.named[name][0]);
        let id = self.stage.faults.arm(plan.clone(), key_of);
        let healing = (plan.kind.site() >= Site::Database).then(CancellationToken::new);
        self.armed.push(Armed { id, plan: plan.clone(), healing: healing.clone() });
        let Some(healing) = healing else { return };

        let in_force = CancellationToken::new();
        // A fault with a time of its own runs beside the steps, so that it shifts none of them.
        let is_awaited = plan.at_message.is_none() && plan.lasts.is_none() && !self.setup.generated;
        let disturbance = Disturbance {
            servers: self.servers().filter(|&server| plan.targets(server)).collect(),
            id,
            plan,
            healing,
            in_force: in_force.clone(),
            stage: self.stage.clone(),
            world: self.world.clone(),
            targets: self.targets.clone(),
        };
        let failure = self.failure.clone();
        self.disturbances.spawn_local(async move {
            if let Err(error) = disturbance.carry_out().await {
                failure.borrow_mut().get_or_insert(error);
            }
            disturbance.stage.faults.heal(id);
            disturbance.in_force.cancel();
        });
        if is_awaited {
            let _ = tokio::time::timeout(
                self.patience() + self.world.control_patience(),
                in_force.cancelled(),
            )
            .await;
        }
    }

    pub(super) async fn heal(&self, heal: &Heal) {
        let is_meant = |armed: &&Armed| {
            armed.plan.kind == heal.kind && (heal.on.is_none() || armed.plan.on == heal.on)
        };
        for armed in self.armed.iter().filter(is_meant) {
            self.end(armed);
        }
        for armed in self.armed.iter().filter(is_meant) {
            self.ended(armed.id).await;
        }
    }

    pub(super) async fn heal_all(&mut self) {
        for armed in &self.armed {
            self.end(armed);
        }
        while self.disturbances.join_next().await.is_some() {}
        for armed in &self.armed {
            self.ended(armed.id).await;
        }
    }

    fn end(&self, armed: &Armed) {
        match &armed.healing {
            Some(healing) => healing.cancel(),
            None => self.stage.faults.heal(armed.id),
        }
    }

    pub(super) async fn ended(&self, fault: FaultId) {
        let recorder = &self.stage.recorder;
        let began = |event: &Event| event.what == What::FaultBegan { fault };
        if recorder.read(|events| events.iter().any(began)) {
            let ended =
                recorder.find(|event| (event.what == What::FaultEnded { fault }).then_some(()));
            let patience = self.patience() + self.world.control_patience();
            let _ = tokio::time::timeout(patience, ended).await;
        }
    }
}

/// A fault on whole servers or a whole database.
struct Disturbance<W> {
    id: FaultId,
    plan: Fault,
    servers: Vec<ServerId>,
    healing: CancellationToken,
    in_force: CancellationToken,
    stage: Stage,
    world: Rc<W>,
    targets: Targets,
}

impl<W: World> Disturbance<W> {
    async fn carry_out(&self) -> io::Result<()> {
        let began = What::FaultBegan { fault: self.id };
        tokio::select! {
            biased;
            () = self.stage.recorder.find(|event| (event.what == began).then_some(())) => {}
            () = self.healing.cancelled() => return Ok(()),
        }
        match self.plan.database {
            Some(database) => self.on_database(database).await,
            None => try_join_all(self.servers.iter().map(|&server| self.on_server(server)))
                .await
                .map(drop),
        }
    }

    async fn on_database(&self, database: Database) -> io::Result<()> {
        use DatabaseControl::*;
        let (first, then) = match self.plan.kind {
            FaultKind::LockTable => (Some(Lock), Unlock),
            FaultKind::FillStore => (Some(Fill), MakeRoom),
            FaultKind::FailOver => (None, FailOver),
            FaultKind::WipeDatabase => (Some(Stop), StartEmpty),
            _ => (Some(Stop), Start),
        };
        let _turn = self.targets.database(database).await;
        self.servers.iter().for_each(|&server| self.record_hit(server));
        if let Some(first) = first {
            self.world.control_database(database, first).await?;
        }
        self.last().await;
        self.world.control_database(database, then).await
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
            self.world.control(server, first).await?;
        }
        self.last().await;
        self.world.control(server, then).await
    }

    fn record_hit(&self, server: ServerId) {
        self.stage.recorder.record(What::FaultHit { fault: self.id, server, about: None });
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
