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
use crate::terms::{HARNESS, ServerId, Size};

/// A request that is or was under way.
pub(super) struct Sent {
    pub server: ServerId,
    pub identity: Option<[u8; 32]>,
    /// How to repeat it, in a run that ends with that.
    pub again: Option<Send>,
    pub uploads_for: Option<Duration>,
    hang_up: Rc<Notify>,
}

impl<W: World> Driver<'_, W> {
    pub(super) fn send(&mut self, send: &Send) {
        let (count, copies) = (send.count(), send.copies.unwrap_or(1));
        for (index, in_turn) in (0..count).zip(self.servers().cycle()) {
            let name =
                if count == 1 { send.name.clone() } else { format!("{}.{}", send.name, index + 1) };
            let numbered = send.keys.zip(send.key.as_ref()).map(|(_, key)| Send {
                key: Some(format!("{key}-{}", index / copies + 1)),
                keys: None,
                ..send.clone()
            });
            let send = numbered.as_ref().unwrap_or(send);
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
        let sizes = self.setup.servers.iter().map(|server| server.behaviour.largest_body);
        let largest_body = sizes.min().unwrap_or(Size::CONTRACT_BODY);
        let length = send.answer_length.map_or(0, |length| length.bytes(largest_body));
        let reply = Reply { length, streams_for: send.streams_for, ..Reply::kept(behaviour) };
        let plan = Plan {
            reply: reply.with(send.status, send.answer, behaviour),
            takes: send.takes.or((!is_held).then_some(Duration::ZERO)),
        };
        let (name, suffix) = match self.trial {
            Some(trial) => (format!("{name}#{trial}"), format!("{trial}t{}", self.key_suffix)),
            None => (name, self.key_suffix.to_owned()),
        };
        let is_repeated = self.commits_work() && self.trial.is_none();
        let again = is_repeated.then(|| work::repetition(send, &name));
        let begun = self.stage.begin(send, name, server, &suffix, plan, largest_body);
        self.named.entry(send.name.clone()).or_default().push(begun.id);
        self.sent.insert(
            begun.id,
            Sent {
                server,
                identity: begun.identity,
                again,
                uploads_for: begun.request.uploads_for,
                hang_up: Rc::default(),
            },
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
        let send = plant.as_send();
        let Begun { id, request, identity, .. } = self.begin(&send, plant.name.clone(), HARNESS);
        if let Some((identity, response)) = identity.zip(self.stage.gate.run_at_once(id)) {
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
