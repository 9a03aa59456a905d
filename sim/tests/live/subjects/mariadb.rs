//! A private MariaDB, for subjects that bring their own store.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub const PROGRAMS: [&str; 2] = ["mariadbd", "mariadb-install-db"];
const ACCOUNTS: &str = "CREATE DATABASE test;
CREATE USER plain@'127.0.0.1';
CREATE USER tls@'127.0.0.1' REQUIRE SSL;
GRANT ALL ON test.* TO plain@'127.0.0.1', tls@'127.0.0.1';
";

pub struct MariaDb {
    pub address: String,
    server: Child,
    folder: TempDir,
}

impl MariaDb {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(path("certificate.pem"), identity.cert.pem()).unwrap();
        fs::write(path("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        fs::write(path("accounts.sql"), ACCOUNTS).unwrap();
        let command = |program| {
            let mut command = Command::new(program);
            command.args(["--no-defaults", &format!("--datadir={}", path("data"))]);
            // A server that starts deletes the temporary tables in its folder, whoever made them.
            command.env("TMPDIR", folder.path());
            command.args(["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]);
            command.args(nix::unistd::geteuid().is_root().then_some("--user=root"));
            command
        };
        let installed = command("mariadb-install-db").arg("--skip-test-db").output().unwrap();
        assert!(installed.status.success(), "{installed:?}");

        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = command("mariadbd")
            .args(["--bind-address=127.0.0.1", &format!("--port={port}"), "--skip-name-resolve"])
            .args(["--log-warnings=1", "--max-connections=1000"])
            .arg(format!("--socket={}", path("socket")))
            .arg(format!("--init-file={}", path("accounts.sql")))
            .arg(format!("--ssl-cert={}", path("certificate.pem")))
            .arg(format!("--ssl-key={}", path("key.pem")))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
        let started = Self { address: format!("127.0.0.1:{port}"), server, folder };
        let is_ready = log.by_ref().any(|it| it.contains("ready for"));
        assert!(is_ready, "MariaDB did not start");
        std::thread::spawn(move || log.count());
        started
    }

    /// The variables by which a subject finds it.
    pub fn variables(&self) -> [String; 2] {
        let certificate = self.folder.path().join("certificate.pem");
        [
            format!("MARIADB_ADDRESS={}", self.address),
            format!("MARIADB_CA={}", certificate.display()),
        ]
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
