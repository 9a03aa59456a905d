//! One private server, from run to run: its clock, its spare backends, and what it says of waits.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::RealPostgresError;
use super::connection::Connection;
use super::timeouts::Timeouts;
use crate::databases::{Database, Kind, Options};
use crate::simulated::switchboard::EPOCH;
use crate::terms::zones::POSTGRES_TIME_ZONE;
use crate::wire::postgres::{BackendFrame, encode};
use crate::wire::sql::classify;

/// Each run leaves dead rows in the catalogue.
const RUNS_PER_VACUUM: u64 = 50;
const MAX_SPARE_BACKENDS: usize = 64;

const SETTINGS: [(&str, &str); 12] = [
    // Nothing may happen unasked, or on the real clock.
    ("autovacuum", "off"),
    ("max_parallel_workers", "0"),
    ("jit", "off"),
    ("deadlock_timeout", "24d"),
    ("max_connections", "500"),
    ("timezone", POSTGRES_TIME_ZONE),
    // Sessions are short and tables small, so planning would be most of the work.
    ("plan_cache_mode", "force_generic_plan"),
    ("shared_buffers", "32MB"),
    ("synchronous_commit", "off"),
    ("wal_level", "minimal"),
    ("max_wal_senders", "0"),
    // Subjects' errors would fill the log. The line that says "ready" ranks above them.
    ("log_min_messages", "log"),
];

pub struct Cluster {
    control: Connection,
    /// Starting a backend costs as much as a hundred statements, so they are used again.
    spare: Vec<Connection>,
    /// The functions in `install.sql` read this file, which is quicker to change than a table.
    clock: File,
    shown: Option<Clock>,
    runs: u64,
    database: Database,
}

/// What the backend that runs next is told. Times count from the start of the run.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Clock {
    pub now: Duration,
    pub statement_began: Duration,
    pub transaction_began: Duration,
    pub backend: u32,
}

/// What a backend is doing.
pub enum Activity {
    Working,
    Sleeping,
    Blocked,
}

pub fn own_startup() -> Bytes {
    encode::startup(&[("user", "idemlab"), ("database", "idemlab")])
}

impl Cluster {
    pub fn launch() -> Result<Self, RealPostgresError> {
        let options =
            SETTINGS.iter().fold(Options::new(Kind::Postgres), |options, (name, value)| {
                options.setting(name, value)
            });
        let options = Timeouts::defaults()
            .fold(options, |options, (name, value)| options.setting(&name, value));
        let database = options.launch()?;
        let open = |startup| {
            let opened = Connection::open(&database, startup)?;
            opened.map_err(|refusal| io::Error::other(format!("{:?}", refusal.message())))
        };
        let mut first = open(encode::startup(&[("user", "postgres")]))?;
        first.query("CREATE ROLE idemlab LOGIN SUPERUSER")?;
        first.query("CREATE DATABASE idemlab")?;
        let clock = File::create(database.data_folder().join("idemlab_clock"))?;
        clock.set_permissions(Permissions::from_mode(0o644))?;
        let mut control = open(own_startup())?;
        control.query(include_str!("install.sql"))?;
        Ok(Self { control, spare: Vec::new(), clock, shown: None, runs: 0, database })
    }

    /// Empties the database, and runs `schema`.
    pub fn reset(&mut self, schema: &str) -> Result<(), RealPostgresError> {
        self.set_clock(Clock::default())?;
        self.query(include_str!("reset.sql"))?;
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_PER_VACUUM) {
            self.query("VACUUM")?;
        }
        // One by one, as `psql` would: some statements refuse to share a transaction.
        for (statement, _) in classify(schema) {
            self.query(statement).map_err(|cause| RealPostgresError::Schema {
                statement: statement.trim().to_owned(),
                cause,
            })?;
        }
        if !schema.is_empty() {
            self.query("COMMIT; RESET SESSION AUTHORIZATION; RESET ALL")?;
        }
        Ok(())
    }

    /// Runs the harness's own SQL, which must wait for no lock.
    pub fn query(&mut self, sql: &str) -> io::Result<Vec<String>> {
        self.control.query(sql)
    }

    pub fn set_clock(&mut self, clock: Clock) -> io::Result<()> {
        if self.shown.replace(clock) == Some(clock) {
            return Ok(());
        }
        let [now, statement, transaction] =
            [clock.now, clock.statement_began, clock.transaction_began].map(|time| {
                humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + EPOCH + time)
            });
        let text = format!("{now}{statement}{transaction}{:010}", clock.backend);
        self.clock.write_all_at(text.as_bytes(), 0)
    }

    /// A backend that is as new. The inner error is the frame with which Postgres refused one.
    pub fn connect(&mut self, startup: Bytes) -> io::Result<Result<Connection, BackendFrame>> {
        match self.spare.iter().rposition(|spare| spare.startup == startup) {
            Some(index) => Ok(Ok(self.spare.remove(index))),
            None => Connection::open(&self.database, startup),
        }
    }

    /// Takes back a backend that is idle, and in no transaction.
    pub fn keep(&mut self, mut connection: Connection) -> io::Result<()> {
        connection.query("DISCARD ALL")?;
        self.spare.push(connection);
        if self.spare.len() > MAX_SPARE_BACKENDS {
            self.spare.remove(0).terminate()?;
        }
        Ok(())
    }

    pub fn activity(&mut self, process: u32) -> io::Result<Activity> {
        let activity = self.query(&format!("SELECT idemlab_activity({process})"))?;
        Ok(match activity.first().map(String::as_str) {
            Some("blocked") => Activity::Blocked,
            Some("sleeping") => Activity::Sleeping,
            _ => Activity::Working,
        })
    }

    /// The processes that `process` waits for.
    pub fn blockers(&mut self, process: u32) -> io::Result<Vec<u32>> {
        let blockers = self.query(&format!("SELECT unnest(idemlab_blockers({process}))"))?;
        blockers.iter().map(|blocker| blocker.parse().map_err(io::Error::other)).collect()
    }
}
