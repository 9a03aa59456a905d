//! Kills and pauses a server, by a signal or by its profile's command, and confirms the effect from
//! outside: a dead server refuses connections and has closed its own, and a paused one is silent.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Process, Server};
use crate::live::census::Census;
use crate::live::world::order;
use crate::live::{LiveError, sockets};

/// How long a kill or a resumption gets to show.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a server that is no longer needed gets to go, before its processes are searched for.
const BEFORE_SEARCHING: Duration = Duration::from_secs(1);
/// How long a server may go on answering after `SIGSTOP`, and after a `pause` command.
const SIGNAL_LAG: Duration = Duration::from_millis(250);
const COMMAND_LAG: Duration = Duration::from_secs(2);
/// A server that leaves a request unanswered for this long is taken to be paused, until it answers.
const SILENCE: Duration = Duration::from_millis(100);
const PROBE_GAP: Duration = Duration::from_millis(10);

/// A server did not do what a signal or a command should have made it do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(in crate::live) struct NoEffect(String);

impl NoEffect {
    /// The one that ended a run with `error`, if that is what happened.
    pub fn behind(error: &LiveError) -> Option<&Self> {
        let LiveError::System(error) = error else { return None };
        error.get_ref()?.downcast_ref()
    }
}

impl From<NoEffect> for std::io::Error {
    fn from(no_effect: NoEffect) -> Self {
        Self::other(no_effect)
    }
}

/// What is known of a pause that is under way.
#[derive(Default)]
pub(super) struct Pause {
    /// What was done to bring it about, in words.
    means: String,
    /// Set once the server has fallen silent, or has shown that it will not.
    decided: CancellationToken,
    has_answered: Cell<bool>,
    is_over: Cell<bool>,
}

impl Server {
    /// Kills it, and waits until it is gone.
    pub async fn kill(&self) -> Result<(), NoEffect> {
        let Some(process) = self.process.borrow().clone() else { return Ok(()) };
        let means = self.order_end(&process).await;
        let gone = timeout(PATIENCE, self.gone(&process)).await;
        gone.map_err(|_| self.no_effect("kill", &means, "is still there"))
    }

    /// Asks it to shut down, and waits until it has exited.
    pub async fn terminate(&self) {
        let Some(process) = self.living() else { return };
        process.is_terminating.set(true);
        let command = self.profile.control.terminate.as_deref();
        self.signal_or_run(&process, Signal::SIGTERM, "terminate", command).await;
        process.ended.cancelled().await;
    }

    /// Kills it for good. What its signal or command does not reach is searched for by its name.
    pub async fn remove(&self) -> Result<(), LiveError> {
        let Some(process) = self.process.take() else { return Ok(()) };
        let means = self.order_end(&process).await;
        let is_gone = timeout(BEFORE_SEARCHING, self.gone(&process)).await.is_ok();
        // One that never listened shows itself only by keeping its output open.
        if is_gone && (process.listening.is_cancelled() || process.output_ended.is_cancelled()) {
            return Ok(());
        }
        Census::default().kill(&process.instance);
        timeout(PATIENCE, self.gone(&process)).await.map_err(|_| {
            let name = &process.instance.name;
            let problem = self.no_effect("kill", &means, "is still there");
            self.blame(format!("cannot be ended, and `{name}` is left running: {problem}."))
        })
    }

    /// Says what was done.
    async fn order_end(&self, process: &Process) -> String {
        process.is_to_end.cancel();
        if !process.listening.is_cancelled() {
            // Or it might start a container after the command that was to end it.
            process.group.take();
        }
        if let Some(kill) = process.kill.take() {
            process.killed_by.replace(Some(self.outcome("kill", kill).await));
        }
        process.group.take();
        process.killed_by.borrow().clone().unwrap_or_else(|| by_signal(Signal::SIGKILL))
    }

    async fn gone(&self, process: &Process) {
        process.ended.cancelled().await;
        while self.faults.connections_of(self.id) > 0 || process.answers().await {
            sleep(PROBE_GAP).await;
        }
    }

    /// Freezes it. Whether that held throughout is known when it is resumed.
    pub async fn pause(&self) -> Result<(), NoEffect> {
        let Some(process) = self.living() else { return Ok(()) };
        let command = self.profile.control.pause.as_deref();
        let means = self.signal_or_run(&process, Signal::SIGSTOP, "pause", command).await;
        let pause = Rc::new(Pause { means, ..Pause::default() });
        process.pause.replace(Some(pause.clone()));
        let lag = if command.is_some() { COMMAND_LAG } else { SIGNAL_LAG };
        tokio::task::spawn_local(pause.clone().watch(process, lag));
        if command.is_some() {
            pause.decided.cancelled().await;
        }
        self.check(&pause)
    }

    pub async fn resume(&self) -> Result<(), NoEffect> {
        let Some(process) = self.living() else { return Ok(()) };
        let Some(pause) = process.pause.take() else { return Ok(()) };
        pause.decided.cancelled().await;
        pause.is_over.set(true);
        let command = self.profile.control.resume.as_deref();
        let means = self.signal_or_run(&process, Signal::SIGCONT, "resume", command).await;
        if command.is_some() && timeout(PATIENCE, process.answers()).await.is_err() {
            return Err(self.no_effect("resume", &means, "is still silent"));
        }
        self.check(&pause)
    }

    async fn signal_or_run(
        &self,
        process: &Process,
        signal: Signal,
        key: &str,
        command: Option<&[String]>,
    ) -> String {
        if let Some(words) = command {
            return self.run(key, words, &process.instance).await;
        }
        process.group.borrow().iter().for_each(|group| group.signal(signal));
        by_signal(signal)
    }

    fn check(&self, pause: &Pause) -> Result<(), NoEffect> {
        match pause.has_answered.get() {
            true => Err(self.no_effect("pause", &pause.means, "still answers")),
            false => Ok(()),
        }
    }

    fn no_effect(&self, key: &str, means: &str, sign: &str) -> NoEffect {
        let advice = match self.profile.control.given().any(|(given, _)| given == key) {
            true => String::new(),
            false => format!("; one that leaves that group needs `{key}` under [control]"),
        };
        NoEffect(format!("the {key} did not take effect: {means}, but the server {sign}{advice}"))
    }
}

fn by_signal(signal: Signal) -> String {
    format!("its process group was sent {signal}")
}

impl Process {
    /// Whether it answers a request, which has no key and so leaves the store alone. For a paused
    /// server this waits.
    pub(super) async fn answers(&self) -> bool {
        let Some(socket) = self.socket.get() else { return false };
        let (Ok(stream), Ok(request)) = (sockets::dial(socket).await, order(None, None)) else {
            return false;
        };
        sockets::send(stream, request).await.is_ok()
    }
}

impl Pause {
    /// Keeps one request on its way to `process`, which may answer for `lag` before it falls silent.
    async fn watch(self: Rc<Self>, process: Rc<Process>, lag: Duration) {
        let (began, _decide) = (Instant::now(), self.decided.clone().drop_guard());
        loop {
            let mut answer = pin!(process.answers());
            let has_answered = match timeout(SILENCE, &mut answer).await {
                Ok(has_answered) => has_answered,
                Err(_) => {
                    self.decided.cancel();
                    answer.await
                }
            };
            if !has_answered || self.is_over.get() {
                return;
            }
            if self.decided.is_cancelled() || began.elapsed() > lag {
                return self.has_answered.set(true);
            }
            sleep(PROBE_GAP).await;
        }
    }
}
