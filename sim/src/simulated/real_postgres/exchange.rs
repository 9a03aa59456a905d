//! The lock-step: a backend runs only inside [`Backend::exchange`], and no other does meanwhile.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use nix::sys::signal::Signal;

use super::backend::{Backend, End};
use super::cluster::Activity;
use super::connection::{PATIENCE, texts, too_slow};
use crate::wire::postgres::{Backend as Message, BackendFrame, Report};

/// How long a backend is silent, on the real clock, before Postgres is asked whether it waits.
const FIRST_LOOK: Duration = Duration::from_millis(1);
/// The SQLSTATE of the notice from `pg_sleep` in `install.sql`.
const SLEEPS: &str = "IK001";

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

    fn show_the_time(&mut self) -> io::Result<()> {
        self.clock.now = self.state.now();
        self.state.cluster().set_clock(self.clock)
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
}
