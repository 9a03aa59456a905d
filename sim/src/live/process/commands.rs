//! Runs the commands of a subject's profile.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::Server;
use crate::live::LiveError;
use crate::profile::Instance;

/// How long a command of `[control]` may take.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_QUOTED_CHARS: usize = 300;
/// Runs its arguments when its input ends. Only the harness holds that open, so it ends even if the
/// harness is killed.
const AT_END_OF_INPUT: &str = r#"trap '' HUP INT PIPE TERM; read -r _; exec "$@""#;

impl Server {
    /// The profile's `words` for `key`, as a command with the variables of `instance`.
    pub(super) fn command(
        &self,
        key: &str,
        words: &[String],
        instance: &Instance,
    ) -> Result<Command, LiveError> {
        let (program, args) = words.split_first().expect("profiles are checked");
        let mut command = self.in_its_setting(self.locate(key, program)?, instance);
        command.args(args.iter().map(|arg| instance.fill_in(arg)));
        Ok(command)
    }

    /// A shell that runs the profile's `kill`, if it has one, once it is awaited or dropped.
    pub(super) fn prepare_kill(&self, instance: &Instance) -> Result<Option<Child>, LiveError> {
        let Some(words) = &self.profile.control.kill else { return Ok(None) };
        let kill = self.command("kill", words, instance)?;
        let mut shell = self.in_its_setting("/bin/sh", instance);
        shell.args(["-c", AT_END_OF_INPUT, "idemlab"]);
        shell.arg(kill.as_std().get_program()).args(kill.as_std().get_args());
        Ok(Some(shell.stdout(Stdio::null()).spawn()?))
    }

    /// Runs a command of `[control]`. If it fails, says how.
    pub(super) async fn run(&self, key: &str, words: &[String], instance: &Instance) -> String {
        let child = self.command(key, words, instance).and_then(|mut command| {
            Ok(command.stdout(Stdio::null()).kill_on_drop(true).spawn()?)
        });
        match child {
            Ok(child) => self.outcome(key, child).await,
            Err(error) => format!("the profile's `{key}` command did not start ({error})"),
        }
    }

    /// Waits for a command of `[control]`, and says how it ended. Only its effect counts, so this
    /// is for the message that tells of there being none.
    pub(super) async fn outcome(&self, key: &str, child: Child) -> String {
        let ending = match timeout(PATIENCE, child.wait_with_output()).await {
            Ok(Ok(output)) if output.status.success() => "succeeded".to_owned(),
            Ok(Ok(output)) => {
                let said = self.censor(String::from_utf8_lossy(&output.stderr).trim().to_owned());
                let said = String::from_iter(said.chars().take(MAX_QUOTED_CHARS));
                format!("failed ({}) and printed {said:?}", output.status)
            }
            Ok(Err(error)) => format!("failed ({error})"),
            Err(_) => format!("did not end in {} s", PATIENCE.as_secs()),
        };
        format!("the profile's `{key}` command {ending}")
    }

    /// `program` in the profile's folder and a group of its own, with the server's variables.
    fn in_its_setting(&self, program: impl AsRef<OsStr>, instance: &Instance) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.profile.folder).process_group(0);
        for (name, value) in self.variables.iter().chain(&instance.variables()) {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(super) fn locate(&self, key: &str, program: &str) -> Result<PathBuf, LiveError> {
        let folder = &self.profile.folder;
        let beside_profile = || Some(folder.join(program)).filter(|path| path.is_file());
        let found = which::which_in(program, std::env::var_os("PATH"), folder).ok();
        found.or_else(beside_profile).ok_or_else(|| {
            self.blame(format!(
                "could not be started: `{program}` was not found on PATH or in {}. \
                 Install or build it, or correct `{key}` in the profile.",
                folder.display()
            ))
        })
    }
}
