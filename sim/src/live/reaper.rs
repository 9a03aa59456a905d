//! Process groups that do not outlive the harness, even if it is killed.
//!
//! A process that leaves its group, as `setsid` or a container does, is left to the `kill`
//! command of its profile.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// A shell that waits for this process to end, and then kills the groups that are left.
#[derive(Debug)]
pub(super) struct Reaper {
    shell: Child,
    input: Option<PipeWriter>,
}

impl Reaper {
    /// It removes `folder` too.
    pub fn start(folder: Option<&Path>) -> io::Result<Arc<Self>> {
        let (output, input) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", include_str!("reaper.sh"), "idemlab"])
            .args(folder)
            .process_group(0)
            .stdin(output)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Arc::new(Self { shell, input: Some(input) }))
    }

    /// Takes charge of the group that `leader` leads.
    pub fn adopt(self: &Arc<Self>, leader: u32) -> Group {
        let id = Pid::from_raw(leader as i32);
        self.tell('+', id);
        Group { id, reaper: self.clone() }
    }

    fn tell(&self, change: char, group: Pid) {
        if let Some(mut input) = self.input.as_ref() {
            // One short write is atomic. If the shell is gone, `Group` still cleans up.
            let _ = input.write_all(format!("{change} {group}\n").as_bytes());
        }
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.input = None;
        let _ = self.shell.wait();
    }
}

/// A server and whatever wraps it or was started by it. Dropping it kills them all.
#[derive(Debug)]
pub(super) struct Group {
    id: Pid,
    reaper: Arc<Reaper>,
}

impl Group {
    pub fn leader(&self) -> Pid {
        self.id
    }

    pub fn is_empty(&self) -> bool {
        killpg(self.id, None).is_err()
    }

    pub fn signal(&self, signal: Signal) {
        // The only failure is that they have all ended.
        let _ = killpg(self.id, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        self.reaper.tell('-', self.id);
    }
}
