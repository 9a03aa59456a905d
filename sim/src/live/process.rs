//! One server as a child process: starting it, signalling it, and reading what it prints.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::LiveError;
use super::contract::Remark;
use super::reaper::{Group, Reaper};
use crate::history::{Recorder, What};
use crate::profile::Profile;
use crate::terms::{ServerId, duration};

const MAX_LINE_BYTES: u64 = 4096;
const LINES_KEPT: usize = 200;
const LINES_SHOWN: usize = 20;
/// How long the output of a group that has been killed gets to end.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Longer than the reference takes to close or replace a notifier whose database hangs.
const ORDER_PATIENCE: Duration = Duration::from_secs(20);

/// One place in the fleet, which one process after another may fill.
pub(super) struct Server {
    pub id: ServerId,
    pub profile: Profile,
    /// An empty value unsets the variable, so that the user's own `DATABASE_URL` never gets through.
    variables: Vec<(&'static str, String)>,
    recorder: Recorder,
    /// Passwords, which are kept out of the log.
    secrets: Vec<String>,
    log: RefCell<VecDeque<String>>,
    process: RefCell<Option<Rc<Process>>>,
}

struct Process {
    /// `None` once it has been killed, since the id may then be given to another.
    group: RefCell<Option<Group>>,
    input: Mutex<Option<ChildStdin>>,
    port: Cell<Option<u16>>,
    listening: CancellationToken,
    done: Notify,
    exit: RefCell<String>,
    ended: CancellationToken,
}

impl Server {
    pub fn new(
        id: ServerId,
        profile: Profile,
        variables: Vec<(&'static str, String)>,
        recorder: Recorder,
        secrets: Vec<String>,
    ) -> Rc<Self> {
        let (log, process) = Default::default();
        Rc::new(Self { id, profile, variables, recorder, secrets, log, process })
    }

    /// Starts a process, and waits until it says that it is listening.
    pub async fn start(
        self: &Rc<Self>,
        reaper: &Arc<Reaper>,
        patience: Duration,
    ) -> Result<(), LiveError> {
        let mut child = self.spawn()?;
        let process = Rc::new(Process {
            group: RefCell::new(child.id().map(|leader| reaper.adopt(leader))),
            input: Mutex::new(child.stdin.take()),
            port: Cell::new(None),
            listening: CancellationToken::new(),
            done: Notify::new(),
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
                 see what stopped it, and check `command` in its profile.",
                process.exit.borrow()
            ),
            () = tokio::time::sleep(patience) => format!(
                "did not print `listening <port>` within {}. Print exactly that line on standard \
                 output, and flush it; if it is only slow, raise --start-timeout.",
                duration::spell(patience)
            ),
        };
        self.kill().await;
        Err(self.blame(problem))
    }

    fn spawn(&self) -> Result<Child, LiveError> {
        let (program, args) = self.profile.command.split_first().expect("profiles are checked");
        let mut command = Command::new(self.locate(program)?);
        command.args(args).current_dir(&self.profile.folder).process_group(0);
        for (name, value) in &self.variables {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().inspect_err(super::resources::note).map_err(|error| {
            self.blame(format!(
                "could not be started: `{program}`: {error}. Check `command` in its profile."
            ))
        })
    }

    fn locate(&self, program: &str) -> Result<PathBuf, LiveError> {
        let folder = &self.profile.folder;
        let beside_profile = || Some(folder.join(program)).filter(|path| path.is_file());
        let found = which::which_in(program, std::env::var_os("PATH"), folder).ok();
        found.or_else(beside_profile).ok_or_else(|| {
            self.blame(format!(
                "could not be started: `{program}` was not found on PATH or in {}. \
                 Install or build it, or correct `command` in the profile.",
                folder.display()
            ))
        })
    }

    /// Reads the process's output until it ends, and records an end that nobody asked for.
    async fn watch(self: Rc<Self>, process: Rc<Process>, mut child: Child) {
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let server = self.clone();
        let speaker = process.clone();
        let output = tokio::task::spawn_local(async move {
            let remarks = server.read(stdout, |line| server.hear(&speaker, line));
            tokio::join!(remarks, server.read(stderr, |_| {}));
        });
        let status = child.wait().await;
        let was_unasked = process.group.take().is_some();
        let _ = timeout(LAST_WORDS, output).await;
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        if was_unasked && process.listening.is_cancelled() {
            self.record_crash(format!("{status}\n{}", self.log_ending(LINES_SHOWN)));
        }
        process.exit.replace(status);
        process.ended.cancel();
    }

    async fn read(&self, pipe: Option<impl AsyncRead + Unpin>, hear: impl Fn(&str)) {
        let Some(mut pipe) = pipe.map(BufReader::new) else { return };
        let mut bytes = Vec::new();
        while let Ok(1..) = (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            bytes.clear();
            hear(&line);
            let mut log = self.log.borrow_mut();
            if log.len() == LINES_KEPT {
                log.pop_front();
            }
            log.push_back(self.censor(line));
        }
    }

    /// Takes the passwords out of something that it said.
    pub fn censor(&self, text: String) -> String {
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "***"))
    }

    fn hear(&self, process: &Process, line: &str) {
        match Remark::parse(line) {
            Some(Remark::Listening(port)) if !process.listening.is_cancelled() => {
                process.port.set(Some(port));
                process.listening.cancel();
            }
            Some(Remark::Done) => process.done.notify_one(),
            Some(Remark::Reported(kind)) if self.profile.is_reference => {
                self.recorder.record(What::Reported { server: self.id, kind: kind.to_owned() });
            }
            _ => {}
        }
    }

    pub fn record_crash(&self, detail: String) {
        self.recorder.record(What::Crashed { server: self.id, detail: detail.trim().to_owned() });
    }

    fn living(&self) -> Option<Rc<Process>> {
        self.process.borrow().clone().filter(|process| process.group.borrow().is_some())
    }

    /// A dead server has no port: another run's server may have been given the same one.
    pub fn port(&self) -> io::Result<u16> {
        let port = self.living().and_then(|process| process.port.get());
        port.ok_or(io::ErrorKind::ConnectionRefused.into())
    }

    /// How much memory its first process has resident, in KiB.
    pub async fn resident_kib(&self) -> io::Result<u64> {
        let leader =
            self.living().and_then(|process| process.group.borrow().as_ref().map(Group::leader));
        let leader =
            leader.ok_or_else(|| io::Error::other(format!("server {} is gone", self.id)))?;
        let listing =
            Command::new("ps").args(["-o", "rss=", "-p", &leader.to_string()]).output().await;
        let listing =
            listing.map_err(|error| io::Error::other(format!("running `ps`: {error}")))?;
        String::from_utf8_lossy(&listing.stdout).trim().parse().map_err(io::Error::other)
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(process) = self.living() {
            process.group.borrow().iter().for_each(|group| group.signal(signal));
        }
    }

    /// Kills the whole group, and waits until it is gone.
    pub async fn kill(&self) {
        let process = self.process.borrow().clone();
        if let Some(process) = process {
            process.group.take();
            process.ended.cancelled().await;
        }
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
