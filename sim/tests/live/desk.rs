//! A folder to run the program in, and trials that are ignored when a program they need is missing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use idemlab::live::databases::{Kind, servers_required};
use libtest_mimic::{Completion, Trial};
use serde_json::Value;
use tempfile::TempDir;

pub const IDEMLAB: &str = env!("CARGO_BIN_EXE_idemlab");
pub const VALKEY_ALONE: [&str; 4] = ["--store", "valkey", "--notifier", "none"];
/// Uses both databases.
pub const BOTH: [&str; 4] = ["--store", "postgres", "--notifier", "valkey"];
/// Only a hang takes this long, even on a heavily loaded machine.
const HANG: Duration = Duration::from_secs(180);

/// A trial that needs both databases and `programs` (or files). It must leave nothing behind.
pub fn trial(name: &str, programs: &[&str], test: impl FnOnce(&Desk) + Send + 'static) -> Trial {
    let servers = [Kind::Postgres, Kind::Valkey].map(|kind| kind.locate(None).err());
    let servers = servers.into_iter().flatten().map(|error| error.to_string());
    let is_there = |name: &str| which::which(name).is_ok() || Path::new(name).exists();
    let absent = programs.iter().filter(|program| !is_there(program));
    let missing = servers.chain(absent.map(|program| format!("{program} is not installed"))).next();
    Trial::ignorable_test(name, || match missing {
        Some(missing) if servers_required() => Err(missing.into()),
        Some(missing) => Ok(Completion::ignored_with(missing)),
        None => {
            let desk = Desk::new();
            test(&desk);
            assert_eq!(desk.leftovers(), [] as [PathBuf; 0]);
            Ok(Completion::Completed)
        }
    })
}

/// The program's working directory, with its `TMPDIR` inside.
pub struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("idemlab desk ").tempdir().unwrap());
        fs::create_dir(desk.path("tmp")).unwrap();
        for folder in [desk.path(""), desk.path("tmp")] {
            // Under root, Postgres runs as another user.
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
        }
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes `idemlab.toml`.
    pub fn profile(&self, command: &[&str], more: &str) {
        let command = Value::from(command);
        self.write("idemlab.toml", &format!("name = \"mine\"\ncommand = {command}\n{more}"));
    }

    pub fn idemlab(&self, args: &[&[&str]]) -> Command {
        let mut command = Command::new(IDEMLAB);
        command.args(args.concat()).current_dir(self.path("")).env("TMPDIR", self.path("tmp"));
        command.env_remove("GITHUB_ACTIONS");
        command
    }

    /// Runs the program, which must end with `status`, and gives all that it printed.
    pub fn run(&self, status: i32, args: &[&[&str]]) -> String {
        let output = self.output(status, args);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// The same, for its JSON report.
    pub fn json(&self, status: i32, args: &[&[&str]]) -> Value {
        serde_json::from_slice(&self.output(status, &[&args.concat(), &["--json"]]).stdout).unwrap()
    }

    fn output(&self, status: i32, args: &[&[&str]]) -> Output {
        let output = self.idemlab(args).output().unwrap();
        let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert_eq!(output.status.code(), Some(status), "{args:?}\n{out}\n{err}");
        output
    }

    /// The temporary folders, and the processes that work in this folder or below it.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries(&self.path("tmp")).map(|entry| entry.path()).filter(|path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"idemlab-"))
        });
        let works_here = |process: &PathBuf| {
            fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(self.0.path()))
        };
        let processes = entries("/proc".as_ref()).map(|entry| entry.path()).filter(works_here);
        folders.chain(processes).collect()
    }
}

/// Waits for something that another process brings about.
pub fn until(what: &str, has_happened: impl Fn() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < HANG, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_says(printed: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(printed.contains(phrase), "`{phrase}` is not in:\n{printed}");
    }
}

/// The verdict of each result in a JSON report.
pub fn verdicts(report: &Value) -> Vec<&str> {
    let results = report["results"].as_array().unwrap();
    results.iter().map(|result| result["verdict"].as_str().unwrap()).collect()
}

/// The rule of each violation in a JSON report.
pub fn rules(report: &Value) -> Vec<&str> {
    let results = report["results"].as_array().unwrap().iter();
    let violations = results.flat_map(|result| result["violations"].as_array().unwrap());
    violations.map(|violation| violation["rule"].as_str().unwrap()).collect()
}
