//! The steps that set and end faults. Those on the wire are the fault layer's to carry out, and
//! those on whole servers and databases the world's.

use tokio_util::sync::CancellationToken;

use super::disturbance::Disturbance;
use super::{Driver, World};
use crate::history::{Event, FaultId, What, WorldKind};
use crate::scenario::Heal;
use crate::terms::{Fault, Site};

/// A fault that has been set.
pub(super) struct Armed {
    pub id: FaultId,
    pub plan: Fault,
    /// Ends a fault that the world carries out.
    healing: Option<CancellationToken>,
}

impl<W: World> Driver<'_, W> {
    /// Sets a fault. One that the world carries out at once is in force when this returns.
    pub(super) async fn arm(&mut self, plan: &Fault) {
        let nth = if plan.each_nth { Some(self.round) } else { plan.nth };
        for plan in plan.aimed_in(self.setup.pair) {
            self.arm_aimed(Fault { nth, ..plan }).await;
        }
    }

    async fn arm_aimed(&mut self, plan: Fault) {
        let key_of = plan.key_of.as_ref().map(|name| self.named[name][0]);
        let id = self.stage.faults.arm(plan.clone(), key_of);
        let healing = (plan.kind.site() >= Site::Database).then(CancellationToken::new);
        self.armed.push(Armed { id, plan: plan.clone(), healing: healing.clone() });
        let Some(healing) = healing else { return };

        let in_force = CancellationToken::new();
        // A fault with a time of its own runs beside the steps, so that it shifts none of them.
        // So does a generated one, unless it is live and stays, where a request could outrun it.
        let stays_live = self.setup.world == WorldKind::Live && !plan.kind.is_momentary();
        let is_awaited = plan.at_message.is_none()
            && plan.lasts.is_none()
            && (!self.setup.generated || stays_live);
        let disturbance = Disturbance {
            servers: self.servers().filter(|&server| plan.targets(server)).collect(),
            key: key_of.and_then(|request| Some((request, self.sent.get(&request)?.identity?))),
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
