//! One backend process, for the length of one session.

use std::io;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cluster::Clock;
use super::connection::Connection;
use super::rewrite::Traits;
use super::server::{Mailbox, State};
use super::timeouts::Timeouts;
use crate::wire::postgres::{Backend as Message, TransactionStatus};

pub struct Backend {
    pub state: Rc<State>,
    pub mailbox: Rc<Mailbox>,
    pub clock: Clock,
    pub timeouts: Timeouts,
    pub traits: Traits,
    pub status: TransactionStatus,
    /// Whether the last thing that it said was `ReadyForQuery`.
    pub is_ready: bool,
    /// What the client is to get.
    pub out: BytesMut,
    pub process: u32,
    /// `None` once the process has exited.
    pub connection: Option<Connection>,
}

/// Why a session is over.
pub enum End {
    /// In one of the ways that sessions end, with what is left to tell the client.
    Closed(Bytes),
    /// The harness failed.
    Broken(io::Error),
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

impl Backend {
    pub fn connect(state: &Rc<State>, startup: Bytes) -> Result<Self, End> {
        let opened = state.cluster().connect(startup)?;
        let mut connection = opened.map_err(|refusal| End::Closed(refusal.raw().clone()))?;
        let (id, mailbox) = (state.last_id.get() + 1, Rc::<Mailbox>::default());
        state.last_id.set(id);
        let mut random = ChaCha8Rng::seed_from_u64(state.seed);
        random.set_stream(u64::from(id) << 32);
        connection.query(&format!("SET seed = {:.15}", random.random::<f64>()))?;
        state.mailboxes.borrow_mut().insert(id, mailbox.clone());
        state.ids.borrow_mut().insert(connection.process, id);

        let mut out = BytesMut::new();
        connection.greeting.iter().for_each(|frame| out.extend_from_slice(frame.raw()));
        Message::BackendKeyData { process_id: id, secret: &[0; 4] }.encode(&mut out);
        Ok(Self {
            state: state.clone(),
            mailbox,
            clock: Clock { backend: id, ..Clock::default() },
            timeouts: Timeouts::default(),
            traits: state.owner.0.schema_traits.clone(),
            status: TransactionStatus::Idle,
            is_ready: true,
            out,
            process: connection.process,
            connection: Some(connection),
        })
    }

    pub async fn commit_time(&self) {
        tokio::time::sleep(self.state.commit_time).await;
    }

    pub fn connection(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a session ends with its process")
    }

    /// Whatever this backend did may have let others go on.
    pub fn wake_the_blocked(&self) {
        self.state.wake(|other| other.blockers.borrow().contains(&self.process));
    }

    /// Rolls back what is open, and returns only once its locks are free.
    fn close(&mut self) -> io::Result<()> {
        let Some(mut connection) = self.connection.take() else { return Ok(()) };
        if !self.is_ready || self.traits.invents_settings {
            return connection.terminate();
        }
        if self.status != TransactionStatus::Idle {
            connection.query("ROLLBACK")?;
        }
        self.state.cluster().keep(connection)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.state.mailboxes.borrow_mut().remove(&self.clock.backend);
        if let Err(error) = self.close() {
            self.state.fail(&error);
        }
        self.wake_the_blocked();
        super::lock(&self.state.owner.0.caveats).append(&mut self.traits.caveats);
    }
}
