//! The steps that send requests, and that act on them.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::answers::Reply;
use super::gate::Plan;
use super::{Driver, World, client};
use crate::history::{Request, RequestId, What};
use crate::scenario::{Finish, Plant, Send};
use crate::terms::{HARNESS, ServerId};

/// A request that is or was under way.
pub(super) struct Sent {
    pub server: ServerId,
    pub identity: Option<[u8; 32]>,
    hang_up: Rc<Notify>,
}

impl<W: World> Driver<'_, W> {
    pub(super) fn send(&mut self, send: &Send) {
        let copies = send.copies.unwrap_or(1);
        for (copy, in_turn) in (1..=copies).zip(self.servers().cycle()) {
            let name =
                if copies == 1 { send.name.clone() } else { format!("{}.{copy}", send.name) };
            let server = send.to.unwrap_or(in_turn);
            let (id, request) = self.begin(send, name, server);
            self.spawn_client(id, request, send.hangs_up);
        }
    }

    /// Tells the gate, the history and the fault layer of one more request.
    fn begin(&mut self, send: &Send, name: String, server: ServerId) -> (RequestId, Request) {
        let behaviour = &self.setup.server(server).behaviour;
        let is_held = self.held.contains(send.name.as_str());
        let id = self.stage.gate.expect(Plan {
            reply: Reply::kept(behaviour).with(send.status, send.answer, behaviour),
            takes: send.takes.or((!is_held).then_some(Duration::ZERO)),
        });
        let (name, suffix) = match self.trial {
            Some(trial) => (format!("{name}#{trial}"), format!("{trial}t{}", self.key_suffix)),
            None => (name, self.key_suffix.to_owned()),
        };
        let key = client::key_text(send, &suffix);
        let request = client::request_for(send, key.as_deref());
        self.stage.recorder.record(What::Sent {
            request: id,
            name,
            server,
            sent: Box::new(request.clone()),
        });
        let identity = key.as_ref().map(|key| client::identity(&request.scope, key));
        if let (Some(identity), Some(key)) = (identity, key)
            && send.header.is_none()
            && self.introduced.insert(identity)
        {
            self.stage.faults.introduce(id, identity, &key);
        }
        self.named.entry(send.name.clone()).or_default().push(id);
        self.sent.push(Sent { server, identity, hang_up: Rc::default() });
        (id, request)
    }

    fn spawn_client(&mut self, id: RequestId, request: Request, hangs_up: Option<Duration>) {
        let (world, recorder) = (self.world.clone(), self.stage.recorder.clone());
        let Sent { server, hang_up, .. } = &self.sent[id as usize];
        let (server, hang_up) = (*server, hang_up.clone());
        self.clients.spawn_local(async move {
            let hung_up = async {
                match hangs_up {
                    Some(after) => _ = tokio::time::timeout(after, hang_up.notified()).await,
                    None => hang_up.notified().await,
                }
            };
            recorder.record(tokio::select! {
                biased;
                () = hung_up => What::Disconnected { request: id },
                answer = client::exchange(&*world, server, id, request) => match answer {
                    Ok(response) => {
                        What::Answered { request: id, response: Box::new(response) }
                    }
                    Err(error) => What::Broken { request: id, cause: error.to_string() },
                },
            });
        });
    }

    pub(super) async fn finish(&self, finish: &Finish) {
        for &id in &self.named[&finish.name] {
            let behaviour = &self.setup.server(self.sent[id as usize].server).behaviour;
            let reply =
                self.stage.gate.plan(id).reply.with(finish.status, finish.answer, behaviour);
            self.stage.gate.let_go(id, reply);
        }
        tokio::task::yield_now().await;
    }

    pub(super) async fn disconnect(&self, name: &str) {
        for &id in &self.named[name] {
            self.sent[id as usize].hang_up.notify_one();
        }
        tokio::task::yield_now().await;
    }

    /// Plays the part of a server that ran the request and stored its response.
    pub(super) async fn plant(&mut self, plant: &Plant) -> io::Result<()> {
        let send = Send { takes: Some(Duration::ZERO), ..plant.as_send() };
        let (id, request) = self.begin(&send, plant.name.clone(), HARNESS);
        let identity = self.sent[id as usize].identity;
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
        if let Some(identity) = self.sent[request as usize].identity {
            let record = self.world.inspect(identity).await?.map(Box::new);
            self.stage.recorder.record(What::Inspected { request, record });
        }
        Ok(())
    }
}
