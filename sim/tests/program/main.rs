//! The `idemlab` program as users run it, in a folder of its own and with no database.

mod authors;
mod commands;
mod exemptions;
mod findings;
mod github;
mod input;
mod limits;
mod manual;
mod release_1;
mod sweeps;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const ONE_PAIR: &str = "--store valkey --notifier valkey";

const STORY: &str = r#"about = "A retry replays"
steps = [
  { send = "first", to = 1, key = "k" },
  { expect = "first", gets = "own" },
  { send = "retry", to = 2, key = "k" },
  { expect = "retry", replays = "first" },
]
"#;

struct Folder(TempDir);

#[derive(Debug)]
struct Exit {
    status: i32,
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn idemlab(&self, arguments: &str) -> Exit {
        self.idemlab_under(":", arguments)
    }

    /// Runs it from a shell that has first run `set_up`, such as a `ulimit`.
    fn idemlab_under(&self, set_up: &str, arguments: &str) -> Exit {
        let mut command = Command::new("sh");
        let script = format!(r#"unset GITHUB_ACTIONS; {set_up} && exec "$0" "$@""#);
        command.args(["-c", &script, env!("CARGO_BIN_EXE_idemlab")]);
        let output =
            command.args(shlex::split(arguments).unwrap()).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Exit {
            status: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// Runs a command that must end with `status`, and print one JSON object and nothing else.
    fn json(&self, arguments: &str, status: i32) -> Value {
        let outcome = self.idemlab(&format!("{arguments} --json"));
        assert_eq!((outcome.status, outcome.err.as_str()), (status, ""), "{}", outcome.out);
        serde_json::from_str(&outcome.out).unwrap()
    }

    /// Runs a command that must refuse to run, and gives its message.
    fn refusal(&self, arguments: &str) -> String {
        let outcome = self.idemlab(arguments);
        assert_eq!((outcome.status, outcome.out.as_str()), (2, ""), "{}", outcome.err);
        outcome.err
    }
}
