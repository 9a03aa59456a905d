//! Finds all the processes of one server, and what they use.

use std::ffi::OsString;
use std::ops::Add;
use std::time::Duration;

use nix::unistd::{Pid, getpgid};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::profile::{INSTANCE, Instance};

/// What the processes of a server use together.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub resident_kib: u64,
    /// Sockets included.
    pub open_files: u64,
    /// Since each began.
    pub cpu: Duration,
}

impl Usage {
    fn of(process: &Process) -> Self {
        Self {
            resident_kib: process.memory() / 1024,
            open_files: process.open_files().unwrap_or(0) as u64,
            cpu: Duration::from_millis(process.accumulated_cpu_time()),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            resident_kib: self.resident_kib + other.resident_kib,
            open_files: self.open_files + other.open_files,
            cpu: self.cpu + other.cpu,
        }
    }
}

/// The processes of this machine. Keeping it makes the next look cheaper.
pub(super) struct Census(System);

impl Default for Census {
    fn default() -> Self {
        Self(System::new().expect("every Unix that the databases run on is supported"))
    }
}

impl Census {
    /// Looks on another thread, since that takes long enough to make a proxy late.
    pub async fn usage(&mut self, group: Option<Pid>, instance: Instance) -> Usage {
        let mut census = std::mem::take(self);
        let look = tokio::task::spawn_blocking(move || {
            let usage =
                census.members(group, &instance).map(Usage::of).fold(Usage::default(), Add::add);
            (census, usage)
        });
        let usage;
        (*self, usage) = look.await.expect("looking does not panic");
        usage
    }

    /// Kills the processes that have inherited `instance`'s name.
    pub fn kill(&mut self, instance: &Instance) {
        self.members(None, instance).for_each(|process| _ = process.kill());
    }

    /// Those in `group`, and those that have left it but still have `instance`'s name.
    fn members(
        &mut self,
        group: Option<Pid>,
        instance: &Instance,
    ) -> impl Iterator<Item = &Process> + use<'_> {
        let facts = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        let facts = facts.with_environ(UpdateKind::OnlyIfNotSet);
        self.0.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
        let mark = OsString::from(format!("{INSTANCE}={}", instance.name));
        self.0.processes().values().filter(move |process| {
            let id = Pid::from_raw(process.pid().as_u32() as i32);
            process.environ().contains(&mark) || group.is_some_and(|it| getpgid(Some(id)) == Ok(it))
        })
    }
}
