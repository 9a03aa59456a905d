//! Sends one request, and records what comes of it.

use std::rc::Rc;

use super::gate::Plan;
use super::{Stage, World, client};
use crate::history::{Request, RequestId, What};
use crate::scenario::Send;
use crate::terms::{ServerId, Size};

/// A request that the gate, the history and the fault layer know of.
pub(super) struct Begun {
    pub id: RequestId,
    pub server: ServerId,
    pub request: Request,
    pub identity: Option<[u8; 32]>,
}

impl Stage {
    /// Takes note of one more request. Its key ends in `suffix`.
    pub(super) fn begin(
        &self,
        send: &Send,
        name: String,
        server: ServerId,
        suffix: &str,
        plan: Plan,
        largest_body: Size,
    ) -> Begun {
        let id = self.gate.expect(plan);
        let key = client::key_text(send, suffix);
        let key = key.map(|key| self.key_shape.as_ref().map(|it| it.key_for(&key)).unwrap_or(key));
        let request = client::request_for(send, key.as_deref(), largest_body);
        let sent = Box::new(request.clone());
        self.recorder.record(What::Sent { request: id, name, server, sent });
        let identity = key.as_ref().map(|key| client::identity(&request.scope, key));
        if let (Some(identity), Some(key), None) = (identity, key, &send.header) {
            self.faults.introduce(id, identity, &key);
        }
        Begun { id, server, request, identity }
    }

    /// Plays its client, which hangs up when `hung_up` is ready. Gives the answer's status.
    pub(super) async fn ask(
        self,
        world: Rc<impl World>,
        Begun { id, server, request, .. }: Begun,
        hung_up: impl Future,
    ) -> Option<u16> {
        let (what, status) = tokio::select! {
            biased;
            _ = hung_up => (What::Disconnected { request: id }, None),
            answer = client::exchange(&*world, &self.connections, server, id, request) => match answer {
                Ok(None) => (What::Disconnected { request: id }, None),
                Ok(Some(response)) => {
                    let status = Some(response.status);
                    (What::Answered { request: id, response: Box::new(response) }, status)
                }
                Err(error) => (What::Broken { request: id, cause: error.to_string() }, None),
            },
        };
        self.recorder.record(what);
        status
    }
}
