//! Puts a store or a notifier that lives in memory where Valkey's own would be.
//!
//! Every server then shares it, it reads one clock, and the fault layer acts on each call of its
//! trait. `FCALL` calls the store, `PUBLISH` calls `announce`, and each subscriber is a sink.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use idemkeys::{BoxError, Identity, Notifier, Sink, Store};
use tokio::sync::{Notify, mpsc};

use super::commands::Data;
use super::session::ValkeySession;
use crate::simulated::panics;
use crate::simulated::switchboard::{Line, Session};
use crate::subject::{InMemory, remarks, remote_store};
use crate::wire::resp::{Protocol, Splitter, Value};

pub(super) struct Hosted {
    makers: InMemory,
    store: RefCell<Option<Arc<dyn Store>>>,
    notifier: Option<Arc<dyn Notifier>>,
    data: Rc<Data>,
    /// Has every session look at its call and its sink again.
    waker: Waker,
}

struct Signal(Notify);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Hosted {
    pub(super) fn start(makers: &InMemory, data: &Rc<Data>) -> Option<Rc<Self>> {
        let store = makers.store.as_ref().map(|make| make());
        let notifier = makers.notifier.as_ref().map(|make| make());
        if store.is_none() && notifier.is_none() {
            return None;
        }
        let (signal, switchboard) = (Arc::new(Signal(Notify::new())), data.switchboard.clone());
        let waker = Waker::from(signal.clone());
        tokio::task::spawn_local(async move {
            loop {
                signal.0.notified().await;
                switchboard.wake_all();
            }
        });
        let (makers, store, data) = (makers.clone(), store.into(), data.clone());
        Some(Rc::new(Self { makers, store, notifier, data, waker }))
    }

    pub(super) fn lose_data(&self) {
        self.store.replace(self.makers.store.as_ref().map(|make| make()));
    }

    /// Starts the call that `commands` begin with, if they do, and takes its commands off.
    fn call(&self, commands: &mut VecDeque<Vec<Bytes>>) -> Option<Call> {
        if let Some(store) = self.store.borrow().clone()
            && let Some(words) = commands.pop_front_if(|words| remote_store::is_call(words))
        {
            let room = if remote_store::is_claim(&words) { self.data.find_room() } else { Ok(()) };
            return Some(Box::pin(async move {
                let Ok(()) = room else { return Vec::from_iter(room.err()) };
                let reply = caught(remote_store::answer(&*store, &words)).await;
                vec![reply.unwrap_or_else(remote_store::panicked)]
            }));
        }
        let notifier = self.notifier.clone()?;
        let batch = Vec::from_iter(commands.iter().map_while(|words| announced(words)));
        commands.drain(..batch.len());
        (!batch.is_empty()).then(|| announce(notifier, batch).boxed_local())
    }
}

/// Gives the replies to the commands that it stands for.
type Call = LocalBoxFuture<'static, Vec<Value>>;

fn announced(words: &[Bytes]) -> Option<Identity> {
    let [name, _channel, payload] = words else { return None };
    Identity::from_hex(payload).filter(|_| name.eq_ignore_ascii_case(b"publish"))
}

async fn announce(notifier: Arc<dyn Notifier>, batch: Vec<Identity>) -> Vec<Value> {
    let outcome = caught(async { notifier.announce(&batch).await }).await;
    let reply = match outcome.and_then(|sent| sent.map_err(|error| error.to_string())) {
        Ok(()) => Value::Integer(1),
        Err(error) => Value::error(format!("ERR {}", error.replace(['\r', '\n'], " "))),
    };
    vec![reply; batch.len()]
}

/// A panic in `work` is its author's, and not the harness's.
async fn caught<T>(work: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| panics::take_latest())
}

/// Sends `None` when the notifier may have missed something, which ends the connection.
struct Subscriber(mpsc::UnboundedSender<Option<Identity>>);

impl Sink for Subscriber {
    fn wake(&self, identity: Identity) {
        _ = self.0.send(Some(identity));
    }

    fn reconnected(&self) {
        _ = self.0.send(None);
    }

    fn failed(&self, error: BoxError) {
        remarks::add(|| format!("the notifier failed: {error}"));
    }
}

/// A connection that closes drops the call that is under way, as the engine would.
pub(super) struct HostingSession<'a> {
    valkey: ValkeySession<'a>,
    line: &'a Line,
    hosted: &'a Hosted,
    splitter: Splitter,
    commands: VecDeque<Vec<Bytes>>,
    call: Option<Call>,
    sink: Option<(Arc<Subscriber>, mpsc::UnboundedReceiver<Option<Identity>>)>,
}

impl<'a> HostingSession<'a> {
    pub(super) fn new(valkey: ValkeySession<'a>, line: &'a Line, hosted: &'a Hosted) -> Self {
        let (splitter, commands) = (Splitter::commands(), VecDeque::new());
        Self { valkey, line, hosted, splitter, commands, call: None, sink: None }
    }

    fn work(&mut self, context: &mut Context<'_>, out: &mut BytesMut) {
        loop {
            self.call = self.call.take().or_else(|| self.hosted.call(&mut self.commands));
            if let Some(call) = &mut self.call {
                let Poll::Ready(replies) = call.poll_unpin(context) else { return };
                replies.iter().for_each(|reply| reply.encode(Protocol::Resp2, out));
                self.call = None;
            } else {
                let Some(words) = self.commands.pop_front() else { return };
                self.valkey.respond(&words, out);
            }
        }
    }

    fn pass_wakes_on(&mut self, context: &mut Context<'_>, out: &mut BytesMut) -> ControlFlow<()> {
        let channel = self.line.channels().borrow().first().cloned();
        let Some((notifier, channel)) = self.hosted.notifier.as_ref().zip(channel) else {
            return ControlFlow::Continue(());
        };
        let (_, wakes) = self.sink.get_or_insert_with(|| {
            let (sender, wakes) = mpsc::unbounded_channel();
            let sink = Arc::new(Subscriber(sender));
            notifier.attach(Arc::downgrade(&sink) as Weak<dyn Sink>);
            (sink, wakes)
        });
        while let Poll::Ready(wake) = wakes.poll_recv(context) {
            let Some(identity) = wake.flatten() else { return ControlFlow::Break(()) };
            self.valkey.push(channel.clone(), identity.to_string().into(), out);
        }
        ControlFlow::Continue(())
    }
}

impl Session for HostingSession<'_> {
    fn answer(&mut self, input: &mut BytesMut, out: &mut BytesMut) -> ControlFlow<()> {
        while let Some(frame) = self.splitter.split(input).transpose() {
            match frame.and_then(|frame| frame.arguments()) {
                Ok(words) => self.commands.push_back(words),
                Err(_) => return ControlFlow::Break(()),
            }
        }
        let mut context = Context::from_waker(&self.hosted.waker);
        self.work(&mut context, out);
        self.pass_wakes_on(&mut context, out)
    }

    fn deliver(&mut self, out: &mut BytesMut) {
        self.valkey.deliver(out);
    }
}
