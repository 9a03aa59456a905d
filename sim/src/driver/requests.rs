//! The steps that send requests, and that act on them.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::answers::Reply;
use super::gate::Plan;
use super::sender::Begun;
use super::{Driver, World, work};
use crate::history::What;
use crate::scenario::{Finish, Plant, Send};
use crate::terms::{HARNESS, ServerId};

/// A request that is or was under way.
pub(super) struct Sent {
    pub server: ServerId,
    pub identity: Option<[u8; 32]>,
    /// How to repeat it, in a run that ends with that.
    pub again: Option<Send>,
    hang_up: Rc<Notify>,
}

impl<W: World> Driver<'_, W> {
    pub(super) fn send(&mut self, send: &Send) {
        let copies = send.copies.unwrap_or(1);
        for (copy, in_turn) in (1..=copies).zip(self.servers().cycle()) {
            let name =
                if copies == 1 { send.name.clone() } else { format!("{}.{copy}", send.name) };
            let begun = self.begin(send, name, send.to.unwrap_or(in_turn));
            let (hang_up, after) = (self.sent[&begun.id].hang_up.clone(), send.hangs_up);
            let hung_up = async move {
                match after {
                    Some(after) => _ = tokio::time::timeout(after, hang_up.notified()).await,
                    None => hang_up.notified().await,
                }
            };
            let asked = self.stage.clone().ask(self.world.clone(), begun, hung_up);
            self.clients.spawn_local(async { _ = asked.await });
        }
    }

    /// Begins a request that later steps can name.
    fn begin(&mut self, send: &Send, name: String, server: ServerId) -> Begun {
        let behaviour = &self.setup.server(server).behaviour;
        let is_held = self.held.contains(send.name.as_str());
        let plan = Plan {
            reply: Reply::kept(behaviour).with(send.status, send.answer, behaviour),
            takes: send.takes.or((!is_held).then_some(Duration::ZERO)),
        };
        let (name, suffix) = match self.trial {
            Some(trial) => (format!("{name}#{trial}"), format!("{trial}t{}", self.key_suffix)),
            None => (name, self.key_suffix.to_owned()),
        };
        let is_repeated = self.commits_work() && self.trial.is_none();
        let again = is_repeated.then(|| work::repetition(send, &name));
        let begun = self.stage.begin(send, name, server, &suffix, plan);
        self.named.entry(send.name.clone()).or_default().push(begun.id);
        self.sent.insert(
            begun.id,
            Sent { server, identity: begun.identity, again, hang_up: Rc::default() },
        );
        begun
    }

    pub(super) async fn finish(&self, finish: &Finish) {
        for &id in &self.named[&finish.name] {
            let behaviour = &self.setup.server(self.sent[&id].server).behaviour;
            let reply =
                self.stage.gate.plan(id).reply.with(finish.status, finish.answer, behaviour);
            self.stage.gate.let_go(id, reply);
        }
        tokio::task::yield_now().await;
    }

    pub(super) async fn disconnect(&self, name: &str) {
        for &id in &self.named[name] {
            self.sent[&id].hang_up.notify_one();
        }
        tokio::task::yield_now().await;
    }

    /// Plays the part of a server that ran the request and stored its response.
    pub(super) async fn plant(&mut self, plant: &Plant) -> io::Result<()> {
        let send = Send { takes: Some(Duration::ZERO), ..plant.as_send() };
        let Begun { id, request, identity, .. } = self.begin(&send, plant.name.clone(), HARNESS);
        if let Some((identity, response)) = identity.zip(self.stage.gate.run(id).await) {
            self.world.plant(identity, &request, &response).await?;
            self.stage
                .recorder
                .record(What::Answered { request: id, response: Box::new(response) });
        }
        Ok(())
    }

    pub(super) async fn inspect(&self, name: &str) -> io::Result<()> {
        let request = self.named[name][0];
        if let Some(identity) = self.sent[&request].identity {
            let record = self.world.inspect(identity).await?.map(Box::new);
            self.stage.recorder.record(What::Inspected { request, record });
        }
        Ok(())
    }
}
