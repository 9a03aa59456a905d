//! How a private server is set up, and the files and arguments that this comes to.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Daemon, Database, DatabaseError, Kind};

/// The data folder, below the daemon's. It is the server's working directory.
pub(super) const DATA: &str = "data";
pub(super) const VALKEY_SOCKET: &str = "valkey.sock";

/// The setup of a private server.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) kind: Kind,
    pub(super) path: Option<PathBuf>,
    pub(super) keep_folder: bool,
    fsync: bool,
    settings: Vec<(String, String)>,
    files: Vec<(String, Vec<u8>)>,
}

impl Options {
    /// The defaults: programs are searched for, `fsync` is off, and the folder is removed.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            path: None,
            keep_folder: false,
            fsync: false,
            settings: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Where the server is installed, in the sense that [`Kind`] gives.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Whether a write waits for the disk. Either way it survives the server's death.
    pub fn fsync(mut self, fsync: bool) -> Self {
        self.fsync = fsync;
        self
    }

    /// Whether the folder, with the data and the log, is left behind.
    pub fn keep_folder(mut self, keep: bool) -> Self {
        self.keep_folder = keep;
        self
    }

    /// Adds or overrides a setting: `-c name=value` for Postgres, a configuration line for Valkey.
    ///
    /// Leave the port and the log's destination alone, and do not quieten the log.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Puts a file, such as `pg_hba.conf` or a key, in the data folder before the first start.
    ///
    /// Only the server's user can read it. A setting can refer to it by `name` alone.
    pub fn file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), content.into()));
        self
    }

    /// Starts the server on a free port, and blocks until it is ready.
    pub fn launch(self) -> Result<Database, DatabaseError> {
        Database::launch(self)
    }

    /// [`launch`](Self::launch), without blocking the runtime.
    pub async fn launch_async(self) -> Result<Database, DatabaseError> {
        super::database::unblock(|| self.launch()).await
    }

    pub(super) fn create_data(
        &self,
        daemon: &mut Daemon,
        server: &Path,
    ) -> Result<(), DatabaseError> {
        match self.kind {
            Kind::Postgres => {
                let args = [
                    "--username=postgres",
                    "--auth=trust",
                    "--encoding=UTF8",
                    "--no-locale",
                    "--no-sync",
                    DATA,
                ];
                daemon.run(&server.with_file_name("initdb"), &args)?;
            }
            Kind::Valkey => fs::create_dir(daemon.folder().join(DATA))
                .map_err(DatabaseError::to("make a data folder"))?,
        }
        self.files
            .iter()
            .try_for_each(|(name, content)| daemon.write_file(Path::new(DATA).join(name), content))
    }

    /// Sockets get relative paths, because their length is limited and `TMPDIR`'s is not.
    pub(super) fn start(
        &self,
        daemon: &mut Daemon,
        server: &Path,
        port: u16,
    ) -> Result<(), DatabaseError> {
        match self.kind {
            Kind::Postgres => daemon.start(server, &self.postgres_args(port), "ready to accept"),
            Kind::Valkey => {
                daemon.write_file("valkey.conf", self.valkey_config(port).as_bytes())?;
                daemon.start(server, &["valkey.conf"], "Ready to accept")
            }
        }
    }

    fn postgres_args(&self, port: u16) -> Vec<String> {
        let port = port.to_string();
        let defaults = [
            ("listen_addresses", "127.0.0.1"),
            ("port", &port),
            ("unix_socket_directories", ".."),
            ("max_connections", "300"),
            ("fsync", if self.fsync { "on" } else { "off" }),
        ];
        let settings = self.after(&defaults);
        let settings = settings.map(|(name, value)| format!("--{name}={value}"));
        [format!("-D{DATA}")].into_iter().chain(settings).collect()
    }

    fn valkey_config(&self, port: u16) -> String {
        let (port, socket) = (port.to_string(), format!("../{VALKEY_SOCKET}"));
        let defaults = [
            ("bind", "127.0.0.1"),
            ("port", &port),
            ("dir", DATA),
            ("unixsocket", &socket),
            ("save", "\"\""),
            ("appendonly", "yes"),
            ("appendfsync", if self.fsync { "always" } else { "no" }),
        ];
        let settings = self.after(&defaults);
        settings.map(|(name, value)| format!("{name} {value}\n")).collect()
    }

    /// In both servers, the last mention of a setting wins.
    fn after<'a>(
        &'a self,
        defaults: &'a [(&str, &str)],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let own = self.settings.iter().map(|(name, value)| (&**name, &**value));
        defaults.iter().copied().chain(own)
    }
}
