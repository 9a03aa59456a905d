//! One server as a child process: starting it, and what is known of it.

mod commands;
mod control;
mod watch;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(super) use control::NoEffect;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::control::Pause;
use super::LiveError;
use super::census::{Census, Usage};
use super::databases::free_port;
use super::reaper::{Group, Reaper};
use crate::driver::Stage;
use crate::faults::FaultLayer;
use crate::history::{Recorder, What};
use crate::profile::{Instance, Profile};
use crate::terms::{ServerId, duration};

const LINES_KEPT: usize = 200;
const LINES_SHOWN: usize = 20;
/// Longer than the reference takes to close or replace a notifier whose database hangs.
const ORDER_PATIENCE: Duration = Duration::from_secs(20);

/// One place in the fleet, which one process after another may fill.
pub(super) struct Server {
    pub id: ServerId,
    pub profile: Profile,
    /// An empty value unsets the variable, so that the user's own `DATABASE_URL` never gets through.
    variables: Vec<(&'static str, String)>,
    recorder: Recorder,
    faults: FaultLayer,
    /// Passwords, which are kept out of the log.
    secrets: Vec<String>,
    log: RefCell<VecDeque<String>>,
    process: RefCell<Option<Rc<Process>>>,
}

struct Process {
    instance: Instance,
    /// `None` once it has been killed or is empty, since the id may then be given to another.
    group: RefCell<Option<Group>>,
    /// Runs the profile's `kill` command.
    kill: RefCell<Option<Child>>,
    /// How that command went.
    killed_by: RefCell<Option<String>>,
    pause: RefCell<Option<Rc<Pause>>>,
    input: Mutex<Option<ChildStdin>>,
    /// Its host and port.
    socket: OnceCell<String>,
    listening: CancellationToken,
    done: Notify,
    is_to_end: CancellationToken,
    /// Whether it has been asked to shut down, so that its exit is no crash.
    is_terminating: Cell<bool>,
    output_ended: CancellationToken,
    exit: RefCell<String>,
    ended: CancellationToken,
}

impl Server {
    pub fn new(
        id: ServerId,
        profile: Profile,
        variables: Vec<(&'static str, String)>,
        stage: &Stage,
        secrets: Vec<String>,
    ) -> Rc<Self> {
        let (log, process) = Default::default();
        let (recorder, faults) = (stage.recorder.clone(), stage.faults.clone());
        Rc::new(Self { id, profile, variables, recorder, faults, secrets, log, process })
    }

    /// Starts a process, and waits until it says that it is listening.
    pub async fn start(
        self: &Rc<Self>,
        reaper: &Arc<Reaper>,
        patience: Duration,
    ) -> Result<(), LiveError> {
        let name = format!("idemlab-{:016x}", rand::random::<u64>());
        let instance = Instance { name, port: free_port()? };
        for (key, words) in self.profile.control.given() {
            self.locate(key, &words[0])?;
        }
        let mut command = self.command("command", &self.profile.command, &instance)?;
        let kill = self.prepare_kill(&instance)?;
        let mut child = command.spawn().inspect_err(super::resources::note).map_err(|error| {
            let program = &self.profile.command[0];
            self.blame(format!(
                "could not be started: `{program}`: {error}. Check `command` in its profile."
            ))
        })?;
        let process = Rc::new(Process {
            instance,
            group: RefCell::new(child.id().map(|leader| reaper.adopt(leader))),
            kill: RefCell::new(kill),
            killed_by: RefCell::default(),
            pause: RefCell::default(),
            input: Mutex::new(child.stdin.take()),
            socket: OnceCell::new(),
            listening: CancellationToken::new(),
            done: Notify::new(),
            is_to_end: CancellationToken::new(),
            is_terminating: Cell::new(false),
            output_ended: CancellationToken::new(),
            exit: RefCell::default(),
            ended: CancellationToken::new(),
        });
        self.process.replace(Some(process.clone()));
        tokio::task::spawn_local(self.clone().watch(process.clone(), child));
        let problem = tokio::select! {
            biased;
            () = process.listening.cancelled() => return Ok(()),
            () = process.ended.cancelled() => format!(
                "exited ({}) before it printed `listening <port>`. It must keep running: \
                 see what stopped it, and check `command` in its profile. A command that only \
                 launches the server needs `kill` under [control].",
                process.exit.borrow()
            ),
            () = tokio::time::sleep(patience) => format!(
                "did not print `listening <port>` within {}. Print exactly that line on standard \
                 output, and flush it; if it is only slow, raise --start-timeout.",
                duration::spell(patience)
            ),
        };
        self.remove().await?;
        Err(self.blame(problem))
    }

    /// Takes the passwords out of something that it said.
    pub fn censor(&self, text: String) -> String {
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "***"))
    }

    pub fn record_crash(&self, detail: String) {
        self.recorder.record(What::Crashed { server: self.id, detail: detail.trim().to_owned() });
    }

    fn living(&self) -> Option<Rc<Process>> {
        self.process.borrow().clone().filter(|process| !process.is_to_end.is_cancelled())
    }

    /// Its host and port. A dead server has none: another run's may have been given the same.
    pub fn socket(&self) -> io::Result<String> {
        let socket = self.living().and_then(|process| process.socket.get().cloned());
        socket.ok_or(io::ErrorKind::ConnectionRefused.into())
    }

    /// What all its processes use, unless it is dead.
    pub async fn usage(&self, census: &mut Census) -> Option<Usage> {
        let process = self.living()?;
        let group = process.group.borrow().as_ref().map(Group::leader);
        Some(census.usage(group, process.instance.clone()).await)
    }

    /// Gives a built-in subject an order, and waits until it has been carried out.
    pub async fn order(&self, order: &str) -> io::Result<()> {
        let Some(process) = self.living() else { return Ok(()) };
        if let Some(input) = &mut *process.input.lock().await {
            // A process that has died is recorded as crashed.
            let _ = input.write_all(format!("{order}\n").as_bytes()).await;
        }
        let done = process.ended.run_until_cancelled(process.done.notified());
        let ignored = |_| io::Error::other(format!("server {} did not {order}", self.id));
        timeout(ORDER_PATIENCE, done).await.map(drop).map_err(ignored)
    }

    /// The end of what its processes have printed.
    pub fn log(&self) -> String {
        self.log_ending(LINES_KEPT)
    }

    pub fn clear_log(&self) {
        self.log.take();
    }

    fn log_ending(&self, lines: usize) -> String {
        let mut log = self.log.borrow_mut();
        let log = log.make_contiguous();
        log[log.len().saturating_sub(lines)..].join("\n")
    }

    /// An error that lays `problem` at this subject's door.
    pub fn blame(&self, problem: String) -> LiveError {
        let name = format!("the subject `{}`", self.profile.name);
        LiveError::Subject { name, problem, log: self.log_ending(LINES_SHOWN) }
    }
}
