//! One backend in lock-step: it runs only inside [`Backend::exchange`], and no other does meanwhile.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use nix::sys::signal::Signal;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cluster::{Activity, Clock};
use super::connection::{Connection, PATIENCE, texts, too_slow};
use super::rewrite::Traits;
use super::server::{Mailbox, State};
use super::timeouts::Timeouts;
use crate::wire::postgres::{Backend as Message, BackendFrame, Report, TransactionStatus};

/// How long a backend is silent, on the real clock, before Postgres is asked whether it waits.
const FIRST_LOOK: Duration = Duration::from_millis(1);
/// The SQLSTATE of the notice from `pg_sleep` in `install.sql`.
const SLEEPS: &str = "IK001";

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
    connection: Option<Connection>,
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

/// What ends the answer to some messages.
#[derive(Clone, Copy)]
pub enum Until {
    Ready,
    /// This many replies of the extended protocol, or an error.
    Replies(usize),
}

#[derive(Default)]
pub struct Answer {
    pub has_failed: bool,
    /// `COPY … FROM STDIN` has begun.
    pub wants_data: bool,
    /// The values of the rows that the client does not get.
    pub values: Vec<String>,
}

/// An exchange that is under way.
struct Progress {
    until: Until,
    hidden: &'static [u8],
    answer: Answer,
    sleep: Option<Duration>,
    /// The backend was told to cancel, and this is why.
    interruption: Option<Report<'static>>,
    has_notified: bool,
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

    /// Runs messages of the harness's own, of which the client learns nothing.
    pub async fn run_own(&mut self, messages: &[u8], until: Until) -> Result<Answer, End> {
        self.exchange(messages, until, b"123TDCEZ").await
    }

    /// Sends `messages`, and waits in simulated time until they are answered. The replies go to
    /// [`out`](Self::out), but for those whose type is in `hidden`.
    pub async fn exchange(
        &mut self,
        messages: &[u8],
        until: Until,
        hidden: &'static [u8],
    ) -> Result<Answer, End> {
        let answer = Answer::default();
        let mut progress = Progress {
            until,
            hidden,
            answer,
            sleep: None,
            interruption: None,
            has_notified: false,
        };
        self.connection().send(messages);
        self.is_ready = false;
        // A cancel request that finds nothing running is forgotten.
        self.mailbox.is_cancelled.set(false);
        self.show_the_time()?;
        while !self.run(&mut progress)? {
            self.connection().signal(Signal::SIGSTOP)?;
            self.wake_the_blocked();
            progress.interruption = self.wait(progress.sleep.take()).await?;
            self.show_the_time()?;
            if progress.interruption.is_some() {
                self.connection().signal(Signal::SIGINT)?;
            }
            self.connection().signal(Signal::SIGCONT)?;
        }
        self.wake_the_blocked();
        if progress.has_notified {
            self.state.wake(|listener| {
                listener.may_have_notifications.set(listener.has_listened.get());
                listener.has_listened.get()
            });
        }
        Ok(progress.answer)
    }

    fn connection(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a session ends with its process")
    }

    fn show_the_time(&mut self) -> io::Result<()> {
        self.clock.now = self.state.now();
        self.state.cluster().set_clock(self.clock)
    }

    /// Whatever this backend did may have let others go on.
    fn wake_the_blocked(&self) {
        self.state.wake(|other| other.blockers.borrow().contains(&self.process));
    }

    /// Reads until the answer is whole (`true`), or the backend waits.
    fn run(&mut self, progress: &mut Progress) -> Result<bool, End> {
        let mut silence = Duration::ZERO;
        while silence < PATIENCE {
            let patience = FIRST_LOOK.max(silence / 2);
            match self.connection().frame_within(patience) {
                Ok(Some(frame)) if self.take(&frame, progress) => return Ok(true),
                Ok(Some(_)) => continue,
                Ok(None) => silence += patience,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.connection = None;
                    return Err(End::Closed(Bytes::new()));
                }
                Err(error) => return Err(error.into()),
            }
            // One that was told to cancel still looks blocked until it gets to run.
            if progress.interruption.is_none() {
                match self.state.cluster().activity(self.process)? {
                    Activity::Blocked => return Ok(false),
                    Activity::Sleeping if progress.sleep.is_some() => return Ok(false),
                    _ => {}
                }
            }
        }
        Err(too_slow().into())
    }

    /// Says whether the frame was the answer's last.
    fn take(&mut self, frame: &BackendFrame, progress: &mut Progress) -> bool {
        let (tag, mut bytes) = (frame.tag(), frame.raw().clone());
        let is_shown = !progress.hidden.contains(&tag);
        let is_telling = matches!(tag, b'A' | b'E' | b'N' | b'Z') || !is_shown;
        match is_telling.then(|| frame.message().ok()).flatten() {
            Some(Message::Notification { process_id, channel, payload }) => {
                let process_id = self.state.ids.borrow().get(&process_id).copied().unwrap_or(0);
                bytes = Message::Notification { process_id, channel, payload }.to_bytes();
            }
            Some(Message::Notice(Report { code: SLEEPS, message, .. })) => {
                progress.sleep = message.parse().ok().map(Duration::from_micros);
                return false;
            }
            // The fault layer has every session trace its notifications.
            Some(Message::Notice(Report { severity: "DEBUG" | "LOG", message, .. })) => {
                progress.has_notified |= message == "PreCommit_Notify";
                if message.starts_with("Async_Listen(") {
                    self.mailbox.has_listened.set(true);
                }
                // When the others come depends on the operating system.
                if message != "PreCommit_Notify" && !message.starts_with("Async_Notify(") {
                    return false;
                }
            }
            Some(Message::Error(_)) => {
                bytes =
                    progress.interruption.take().map_or(bytes, |it| Message::Error(it).to_bytes());
            }
            Some(Message::ReadyForQuery(status)) => (self.status, self.is_ready) = (status, true),
            Some(Message::DataRow(row)) => progress.answer.values.extend(texts(&row)),
            _ => {}
        }
        if is_shown {
            self.out.extend_from_slice(&bytes);
        }
        progress.answer.has_failed |= tag == b'E';
        progress.answer.wants_data = tag == b'G';
        match (&mut progress.until, tag) {
            (_, b'G' | b'Z') | (Until::Replies(_), b'E') => true,
            (Until::Replies(left), b'1' | b'2' | b'3' | b'T' | b'n' | b'C' | b'I' | b's') => {
                *left -= 1;
                *left == 0
            }
            _ => false,
        }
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
