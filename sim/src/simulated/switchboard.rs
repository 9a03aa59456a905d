//! What the simulated Postgres and Valkey have in common: a clock, connections, and channels.
//!
//! A protocol is a [`Session`], which turns bytes into bytes and never awaits, so every command is
//! atomic. All the waiting is in [`Line::serve`].

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::Instant;

/// 2026-01-01T00:00:00Z.
pub const EPOCH: Duration = Duration::from_secs(1_767_225_600);

/// A subscriber that falls this many messages behind is hung up on.
const MAX_BACKLOG: usize = 100_000;

/// The least room that a read is given.
const READ_SIZE: usize = 2048;

/// One connection's side of a protocol.
pub(super) trait Session {
    /// Answers every whole frame in `input`, and breaks to close the connection.
    fn answer(&mut self, input: &mut BytesMut, out: &mut BytesMut) -> ControlFlow<()>;

    /// Passes on the messages that were published to this connection, if now is a time for that.
    fn deliver(&mut self, out: &mut BytesMut);

    /// Whether it waits for a lock. It then reads nothing, and so does not notice a close.
    fn is_blocked(&self) -> bool {
        false
    }

    /// Says what the real server says when it shuts down.
    fn farewell(&self, _out: &mut BytesMut) {}
}

#[derive(Clone, Debug)]
pub(super) struct Message {
    pub(super) sender: u32,
    pub(super) channel: Bytes,
    pub(super) payload: Bytes,
}

#[derive(Debug, Default)]
pub(super) struct Switchboard {
    /// Set on first use: each turmoil host has its own clock, and a server is made outside them.
    started: OnceCell<Instant>,
    stopped: Cell<bool>,
    last_id: Cell<u32>,
    /// The last connection that was opened before each failover.
    failovers: RefCell<Vec<u32>>,
    mailboxes: RefCell<BTreeMap<u32, Rc<Mailbox>>>,
}

#[derive(Debug, Default)]
struct Mailbox {
    channels: RefCell<BTreeSet<Bytes>>,
    messages: RefCell<Vec<Message>>,
    hung_up: Cell<bool>,
    cancelled: Cell<bool>,
    changed: Notify,
}

impl Mailbox {
    fn post(&self, message: &Message) {
        let mut messages = self.messages.borrow_mut();
        if messages.len() < MAX_BACKLOG {
            messages.push(message.clone());
        } else {
            self.hung_up.set(true);
        }
        self.changed.notify_one();
    }
}

impl Switchboard {
    /// The time since the Unix epoch.
    pub(super) fn now(&self) -> Duration {
        EPOCH + self.started.get_or_init(Instant::now).elapsed()
    }

    /// A line for a new connection, unless the server is stopped.
    pub(super) fn connect(self: &Rc<Self>) -> Option<Line> {
        if self.stopped.get() {
            return None;
        }
        let (id, mailbox) = (self.last_id.get() + 1, Rc::<Mailbox>::default());
        self.last_id.set(id);
        self.mailboxes.borrow_mut().insert(id, mailbox.clone());
        Some(Line { id, mailbox, switchboard: self.clone() })
    }

    pub(super) fn connections(&self) -> usize {
        self.mailboxes.borrow().len()
    }

    pub(super) fn stop(&self) {
        self.stopped.set(true);
        for mailbox in self.mailboxes.take().values() {
            mailbox.hung_up.set(true);
            mailbox.changed.notify_one();
        }
    }

    pub(super) fn start(&self) {
        self.stopped.set(false);
    }

    /// Has every session look again at what it waits for.
    pub(super) fn wake_all(&self) {
        self.mailboxes.borrow().values().for_each(|mailbox| mailbox.changed.notify_one());
    }

    pub(super) fn cancel(&self, id: u32) {
        if let Some(mailbox) = self.mailboxes.borrow().get(&id) {
            mailbox.cancelled.set(true);
            mailbox.changed.notify_one();
        }
    }

    /// Leaves the open connections on a replica.
    pub(super) fn fail_over(&self) {
        self.failovers.borrow_mut().push(self.last_id.get());
    }

    /// How many failovers ago the connection's node was the primary.
    pub(super) fn demotions(&self, id: u32) -> usize {
        self.failovers.borrow().iter().filter(|&&last| id <= last).count()
    }

    /// A primary passes messages on to its replicas, and a replica tells only its own subscribers.
    /// Returns how many of the sender's own node there were.
    pub(super) fn publish(&self, message: &Message) -> usize {
        let (mut receivers, from) = (0, self.demotions(message.sender));
        for (&id, mailbox) in self.mailboxes.borrow().iter() {
            let is_local = self.demotions(id) == from;
            if (is_local || from == 0) && mailbox.channels.borrow().contains(&message.channel) {
                mailbox.post(message);
                receivers += usize::from(is_local);
            }
        }
        receivers
    }
}

/// One connection. Its subscriptions end when it is dropped.
#[derive(Debug)]
pub(super) struct Line {
    pub(super) id: u32,
    pub(super) switchboard: Rc<Switchboard>,
    mailbox: Rc<Mailbox>,
}

impl Line {
    /// The channels that this connection is subscribed to.
    pub(super) fn channels(&self) -> &RefCell<BTreeSet<Bytes>> {
        &self.mailbox.channels
    }

    pub(super) fn take_messages(&self) -> Vec<Message> {
        self.mailbox.messages.take()
    }

    /// Whether a cancel request has come since this was last asked.
    pub(super) fn take_cancellation(&self) -> bool {
        self.mailbox.cancelled.take()
    }

    /// Runs `session` until either side closes. A broken stream is just another way to close.
    pub(super) async fn serve(
        &self,
        session: impl Session,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ) {
        _ = self.converse(session, &mut stream).await;
        _ = stream.shutdown().await;
    }

    async fn converse(
        &self,
        mut session: impl Session,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (mut input, mut out) = (BytesMut::new(), BytesMut::new());
        let mut flow = ControlFlow::Continue(());
        while flow.is_continue() {
            input.reserve(READ_SIZE);
            tokio::select! {
                biased;
                () = self.mailbox.changed.notified() => {}
                read = stream.read_buf(&mut input), if !session.is_blocked() => if read? == 0 { break },
            }
            session.deliver(&mut out);
            flow = if self.mailbox.hung_up.get() {
                session.farewell(&mut out);
                ControlFlow::Break(())
            } else {
                session.answer(&mut input, &mut out)
            };
            stream.write_all_buf(&mut out).await?;
            stream.flush().await?;
        }
        Ok(())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.switchboard.mailboxes.borrow_mut().remove(&self.id);
    }
}
