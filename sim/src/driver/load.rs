//! The `load` step: clients that come at a steady rate, and retry until they are served.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::answers::Reply;
use super::gate::Plan;
use super::{Driver, Stage, World};
use crate::history::{RequestId, What};
use crate::scenario::{Load, Send};
use crate::terms::{ServerId, Size};

/// A load that has been started.
pub(super) struct Started {
    /// What its keys begin with.
    prefix: String,
    pub done: CancellationToken,
}

/// What the clients of one load share.
struct Clients<W> {
    load: Load,
    prefix: String,
    suffix: String,
    /// The servers that they take in turn, and what the handler answers on each.
    servers: Vec<(ServerId, Reply)>,
    requests: RefCell<Vec<RequestId>>,
    stage: Stage,
    world: Rc<W>,
}

impl<W: World> Driver<'_, W> {
    pub(super) fn start_load(&mut self, load: &Load) {
        let prefix = match &load.keys_of {
            Some(earlier) => self.loads[earlier].prefix.clone(),
            None => format!("load{}", self.loads.len()),
        };
        let servers = self.servers().filter(|&server| load.to.is_none_or(|to| to == server));
        let clients = Rc::new(Clients {
            load: load.clone(),
            prefix: prefix.clone(),
            suffix: self.key_suffix.to_owned(),
            servers: servers
                .map(|it| (it, Reply::kept(&self.setup.server(it).behaviour)))
                .collect(),
            requests: RefCell::default(),
            stage: self.stage.clone(),
            world: self.world.clone(),
        });
        let done = CancellationToken::new();
        let on_end = done.clone().drop_guard();
        self.loads.insert(load.name.clone(), Started { prefix, done });
        self.clients.spawn_local(async move {
            let _on_end = on_end;
            clients.come().await;
        });
    }

    /// Every client hangs up in the end, so this has a bound.
    pub(super) async fn finish_loads(&self) {
        for load in self.loads.values() {
            load.done.cancelled().await;
        }
    }
}

impl<W: World> Clients<W> {
    /// Each client is due at a fixed time, so neither slow answers nor a late timer lower the rate.
    async fn come(self: Rc<Self>) {
        let (began, mut clients) = (Instant::now(), JoinSet::new());
        for client in 0..self.load.clients() {
            sleep_until(began + Duration::from_secs(client as u64) / self.load.rate).await;
            clients.spawn_local(self.clone().keep_asking(client));
        }
        clients.join_all().await;
        let (name, requests) = (self.load.name.clone(), self.requests.take());
        self.stage.recorder.record(What::Load { name, requests });
    }

    async fn keep_asking(self: Rc<Self>, client: usize) {
        let load = &self.load;
        let send = Send { key: Some(format!("{}-{client}", self.prefix)), ..Send::default() };
        for retry in 0..load.tries() {
            let mut name = format!("{}.{}", load.name, client + 1);
            if retry > 0 {
                sleep(load.pause()).await;
                name += &format!(" retry {retry}");
            }
            let (server, reply) = self.servers[(client + retry) % self.servers.len()];
            let plan = Plan { reply, takes: Some(load.takes.unwrap_or_default()) };
            let begun =
                self.stage.begin(&send, name, server, &self.suffix, plan, Size::CONTRACT_BODY);
            self.requests.borrow_mut().push(begun.id);
            let asked = self.stage.clone().ask(self.world.clone(), begun, sleep(load.patience()));
            if asked.await.is_some_and(|status| status < 300) {
                return;
            }
        }
    }
}
