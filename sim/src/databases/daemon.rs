//! A temporary folder and at most one program running in it, neither of which outlives its owner.
//!
//! `Drop` does not run when a process is killed, and Linux's parent-death signal follows a thread
//! and not the process, so a small shell script (`guard.sh`) watches over both instead.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
use nix::unistd::{Pid, Uid};

use super::DatabaseError;

/// Long enough for a heavily loaded machine. A program that fails is noticed at once.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(5);
const LOG_LINES_SHOWN: usize = 15;
/// The user and group ID of `nobody`.
const NOBODY: u32 = 65_534;

/// The program tells the guard about itself before it starts, so no moment is unguarded.
const ENROL_AND_RUN: &str = r#"echo $$ >&0 && exec "$@" </dev/null"#;

/// A loopback port that is free now.
///
/// It lies below the range that outgoing connections draw from, so none of those takes it while
/// its server is stopped.
pub fn free_port() -> Result<u16, DatabaseError> {
    std::iter::repeat_with(|| rand::random_range(10_000..32_000))
        .take(1000)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or(io::ErrorKind::AddrInUse)
        .map_err(DatabaseError::to("find a free port on 127.0.0.1"))
}

/// Runs a server, or a helper of one such as a pooler, in a folder of its own. Every call blocks.
#[derive(Debug)]
pub struct Daemon {
    folder: PathBuf,
    user: Option<u32>,
    abort: Signal,
    guard: Child,
    to_guard: Option<io::PipeWriter>,
    running: Option<Child>,
    program: String,
    /// Where the current program's output begins in the log.
    log_start: usize,
}

impl Daemon {
    /// Makes the folder. `abort` is the signal that ends the program and its children at once.
    ///
    /// With `unprivileged`, and when this process is root, programs run as `nobody`.
    pub fn new(abort: Signal, unprivileged: bool) -> Result<Self, DatabaseError> {
        let folder = tempfile::Builder::new()
            .prefix("idemlab-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(DatabaseError::to("make a temporary folder"))?;
        let (guard, to_guard) =
            spawn_guard(abort, folder.path()).map_err(DatabaseError::to("run /bin/sh"))?;
        let daemon = Self {
            folder: folder.keep(),
            user: (unprivileged && Uid::effective().is_root()).then_some(NOBODY),
            abort,
            guard,
            to_guard: Some(to_guard),
            running: None,
            program: String::new(),
            log_start: 0,
        };
        daemon.hand_over(&daemon.folder)?;
        daemon.check_reach(&daemon.folder)?;
        Ok(daemon)
    }

    /// The programs' working directory. Their output is in its file `log`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Leaves the folder behind at the end. The program is still ended.
    pub fn keep_folder(&self) {
        self.tell_guard("keep");
    }

    /// Writes a file, below the folder, that only the programs' user can read.
    pub fn write_file(&self, name: impl AsRef<Path>, content: &[u8]) -> Result<(), DatabaseError> {
        let path = self.folder.join(name);
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        let written = options.open(&path).and_then(|mut file| file.write_all(content));
        written.map_err(DatabaseError::to("write a server's file"))?;
        self.hand_over(&path)
    }

    /// Runs a program to its end, which must be a success.
    pub fn run(&mut self, program: &Path, args: &[impl AsRef<OsStr>]) -> Result<(), DatabaseError> {
        self.spawn(program, args)?;
        match self.wait_until("did not finish", Self::exit_status)? {
            status if status.success() => Ok(()),
            status => Err(self.failure(format!("failed ({status})"))),
        }
    }

    /// Starts a program, and waits until it prints `ready`.
    ///
    /// Its own word is better than a probe of its port, which another process may have taken.
    pub fn start(
        &mut self,
        program: &Path,
        args: &[impl AsRef<OsStr>],
        ready: &str,
    ) -> Result<(), DatabaseError> {
        self.spawn(program, args)?;
        self.wait_until("did not get ready", |daemon| match daemon.exit_status()? {
            Some(status) => Err(daemon.failure(format!("did not start ({status})"))),
            None => Ok(daemon.log().contains(ready).then_some(())),
        })
    }

    /// Sends `signal` to the program, if one is running, and waits for its end.
    pub fn stop(&mut self, signal: Signal) -> Result<(), DatabaseError> {
        let Some(id) = self.process_id() else {
            return Ok(());
        };
        nix::sys::signal::killpg(Pid::from_raw(id as i32), signal)
            .map_err(DatabaseError::to("signal a server"))?;
        self.wait_until("did not stop", Self::exit_status).map(drop)
    }

    /// The program's process, while it runs.
    pub fn process_id(&mut self) -> Option<u32> {
        _ = self.exit_status();
        self.running.as_ref().map(Child::id)
    }

    /// What the latest program has printed.
    pub fn log(&self) -> String {
        let log = fs::read(self.folder.join("log")).unwrap_or_default();
        String::from_utf8_lossy(log.get(self.log_start..).unwrap_or_default()).into_owned()
    }

    fn spawn(&mut self, program: &Path, args: &[impl AsRef<OsStr>]) -> Result<(), DatabaseError> {
        self.stop(self.abort)?;
        self.check_reach(program)?;
        self.program = program.file_name().unwrap_or_default().display().to_string();
        let mut command = self.shell(ENROL_AND_RUN);
        command.arg(program).args(args).current_dir(&self.folder);
        let child = self.connect_and_spawn(command);
        self.running = Some(child.map_err(DatabaseError::to("start a server"))?);
        Ok(())
    }

    fn connect_and_spawn(&mut self, mut command: Command) -> io::Result<Child> {
        let log = self.folder.join("log");
        let log = File::options().append(true).create(true).open(log)?;
        self.log_start = log.metadata()?.len() as usize;
        if let Some(to_guard) = &self.to_guard {
            command.stdin(to_guard.try_clone()?);
        }
        command.stdout(log.try_clone()?).stderr(log).spawn()
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = shell(script);
        // Logs are searched for English text, and these would move the server or alter its setup.
        command.env("LC_ALL", "C");
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(name);
            }
        }
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    fn hand_over(&self, path: &Path) -> Result<(), DatabaseError> {
        std::os::unix::fs::chown(path, self.user, self.user)
            .map_err(DatabaseError::to("give a file to the user `nobody`"))
    }

    fn check_reach(&self, path: &Path) -> Result<(), DatabaseError> {
        if self.user.is_none() {
            return Ok(());
        }
        let status = self.shell(r#"test -x "$1""#).arg(path).status();
        let status = status.map_err(DatabaseError::to("run /bin/sh as the user `nobody`"))?;
        let out_of_reach = || DatabaseError::OutOfReach { path: path.into() };
        status.success().then_some(()).ok_or_else(out_of_reach)
    }

    /// The program's status, the first time that it is found to have ended.
    fn exit_status(&mut self) -> Result<Option<ExitStatus>, DatabaseError> {
        let status = self.running.as_mut().map_or(Ok(None), Child::try_wait);
        let status = status.map_err(DatabaseError::to("wait for a server"))?;
        if status.is_some() {
            self.running = None;
            self.tell_guard("");
        }
        Ok(status)
    }

    fn tell_guard(&self, line: &str) {
        if let Some(mut to_guard) = self.to_guard.as_ref() {
            // A guard that somebody killed is no reason to stop serving.
            _ = to_guard.write_all(format!("{line}\n").as_bytes());
        }
    }

    fn wait_until<T>(
        &mut self,
        otherwise: &str,
        check: impl Fn(&mut Self) -> Result<Option<T>, DatabaseError>,
    ) -> Result<T, DatabaseError> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(outcome) = check(self)? {
                return Ok(outcome);
            }
            std::thread::sleep(POLL);
        }
        Err(self.failure(format!("{otherwise} in {} s", PATIENCE.as_secs())))
    }

    fn failure(&self, what: String) -> DatabaseError {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        DatabaseError::Failed {
            program: self.program.clone(),
            what,
            log: lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"),
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Whatever fails here is left to the guard.
        _ = self.stop(self.abort);
        self.to_guard = None;
        _ = self.guard.wait();
    }
}

/// In a process group of its own, which Ctrl-C in the terminal does not reach.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "idemlab"]).process_group(0);
    command
}

fn spawn_guard(abort: Signal, folder: &Path) -> io::Result<(Child, io::PipeWriter)> {
    let (from_owner, to_guard) = io::pipe()?;
    let guard = shell(include_str!("guard.sh"))
        .arg(abort.as_str().trim_start_matches("SIG"))
        .arg(folder)
        .stdin(from_owner)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((guard, to_guard))
}
