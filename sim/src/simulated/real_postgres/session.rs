//! One client's session, from its first message to its end.

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::backend::{Backend, End};
use super::client::{Client, Stream};
use super::exchange::{Answer, Until};
use super::extended::Pipeline;
use super::server::State;
use super::startup::open;
use super::timeouts::{NAMES, PREFIX, Timeouts};
use crate::wire::postgres::{
    Backend as Message, Frontend, FrontendFrame, Report, TransactionStatus, encode,
};

/// The harness's own statement and portal. The client's unnamed ones must survive.
const OWN: &str = "idemlab_timeouts";

pub struct Session<'a, S> {
    client: &'a mut Client<S>,
    pub backend: &'a mut Backend,
    pub pipeline: Pipeline,
    /// Whether a transaction has begun, be it only that of one statement.
    pub is_in_transaction: bool,
}

pub async fn serve(state: &Rc<State>, stream: impl Stream, stopped: &CancellationToken) {
    let (mut client, mut backend) = (Client::new(stream), None);
    let converse = async {
        let backend = backend.insert(open(state, &mut client).await?);
        let pipeline = Pipeline::default();
        Session { client: &mut client, backend, pipeline, is_in_transaction: false }.run().await
    };
    let end = tokio::select! {
        biased;
        () = stopped.cancelled() => End::Closed(Message::Error(Report::TERMINATED).to_bytes()),
        Err(end) = converse => end,
    };
    let mut last_words = backend.map(|mut backend| backend.out.split()).unwrap_or_default();
    match end {
        End::Closed(words) => last_words.extend_from_slice(&words),
        End::Broken(error) => state.fail(&error),
    }
    client.close(&last_words).await;
}

impl<S: Stream> Session<'_, S> {
    async fn run(&mut self) -> Result<(), End> {
        self.read_timeouts().await?;
        self.say_ready().await?;
        loop {
            let frame = self.next_message().await?;
            match frame.message() {
                Ok(Frontend::Terminate) => return Err(End::silently()),
                Ok(Frontend::Sync) => self.sync().await?,
                _ if self.pipeline.has_failed => {}
                Ok(Frontend::Query(sql)) => self.query(sql).await?,
                // Postgres, too, ignores the rest of a `COPY` that has failed.
                Ok(Frontend::Other(b'd' | b'c' | b'f')) => {}
                Ok(Frontend::Other(_)) => return Err(End::fatal("08P01", "unknown message type")),
                Ok(message) => self.extend(&message, frame.raw()).await?,
                Err(error) => return Err(End::fatal("08P01", &error.to_string())),
            }
        }
    }

    /// Passes notifications on meanwhile, and ends a session that is idle for too long.
    async fn next_message(&mut self) -> Result<FrontendFrame, End> {
        let Backend { timeouts, status, is_ready, .. } = *self.backend;
        let is_idle = status == TransactionStatus::Idle;
        let (limit, code, name) = match is_idle {
            true => (timeouts.idle, "57P05", "idle-session"),
            false => (timeouts.idle_in_transaction, "25P03", "idle-in-transaction"),
        };
        let end = limit.filter(|_| is_ready).map(|limit| tokio::time::Instant::now() + limit);
        let mailbox = self.backend.mailbox.clone();
        loop {
            // Postgres signals a listener before it confirms the commit, so a `Sync` brings them all.
            if is_idle && is_ready && mailbox.may_have_notifications.take() {
                self.backend.run_own(&encode::sync(), Until::Ready).await?;
                self.flush().await?;
            }
            let too_long = async {
                tokio::time::sleep_until(end?).await;
                Some(())
            };
            tokio::select! {
                biased;
                () = mailbox.changed.notified() => {}
                frame = self.client.next() => return frame,
                Some(()) = too_long => {
                    return Err(End::fatal(code, &format!("terminating connection due to {name} timeout")));
                }
            }
        }
    }

    pub async fn flush(&mut self) -> Result<(), End> {
        self.client.send(&mut self.backend.out).await
    }

    pub async fn say_ready(&mut self) -> Result<(), End> {
        self.is_in_transaction = self.backend.status != TransactionStatus::Idle;
        Message::ReadyForQuery(self.backend.status).encode(&mut self.backend.out);
        self.flush().await
    }

    /// Runs messages of the client's, with the data for any `COPY` among them.
    pub async fn run_statement(&mut self, messages: &[u8], until: Until) -> Result<Answer, End> {
        let clock = &mut self.backend.clock;
        clock.statement_began = self.backend.state.now();
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            clock.transaction_began = clock.statement_began;
        }
        let answer = self.backend.exchange(messages, until, b"Z").await?;
        if !answer.wants_data {
            return Ok(answer);
        }
        self.flush().await?;
        let mut data = Vec::new();
        loop {
            let frame = self.client.next().await?;
            if !matches!(frame.tag(), Some(b'S' | b'H')) {
                data.extend_from_slice(frame.raw());
            }
            if !matches!(frame.tag(), Some(b'S' | b'H' | b'd')) {
                break;
            }
        }
        data.extend_from_slice(&encode::flush());
        let until = if let Until::Ready = until { until } else { Until::Replies(1) };
        self.backend.exchange(&data, until, b"Z").await
    }

    /// Asks for the session's timeouts, if it may have any. `SHOW` takes no snapshot.
    pub async fn read_timeouts(&mut self) -> Result<(), End> {
        if !self.backend.traits.sets_timeouts || self.backend.status == TransactionStatus::Failed {
            return Ok(());
        }
        let show = |name| {
            let parse = encode::parse(OWN, &format!("SHOW {PREFIX}{name}"));
            let (bind, execute) = (encode::bind(OWN, OWN), encode::execute(OWN));
            [parse, bind, execute, encode::close_portal(OWN), encode::close_statement(OWN)]
        };
        let mut messages = Vec::from_iter(NAMES.into_iter().flat_map(show));
        let (last, until) = match self.backend.is_ready {
            true => (encode::sync(), Until::Ready),
            false => (encode::flush(), Until::Replies(messages.len())),
        };
        messages.push(last);
        let values = self.backend.run_own(&messages.concat(), until).await?.values;
        self.backend.timeouts = Timeouts::read(&values).map_err(|it| End::fatal("22023", &it))?;
        Ok(())
    }
}
