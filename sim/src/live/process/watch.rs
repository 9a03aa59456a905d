//! Reads what a server prints, and notices its end.

use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Child;
use tokio::time::timeout;

use super::{LINES_KEPT, LINES_SHOWN, Process, Server};
use crate::history::What;
use crate::live::contract::Remark;

const MAX_LINE_BYTES: u64 = 4096;
/// How long the output of a group that has been killed gets to end.
const LAST_WORDS: Duration = Duration::from_secs(1);

impl Server {
    /// Reads the process's output until it ends, and records an end that nobody asked for.
    pub(super) async fn watch(self: Rc<Self>, process: Rc<Process>, mut child: Child) {
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let server = self.clone();
        let speaker = process.clone();
        tokio::task::spawn_local(async move {
            let remarks = server.read(stdout, |line| server.hear(&speaker, line));
            tokio::join!(remarks, server.read(stderr, |_| {}));
            speaker.output_ended.cancel();
        });
        let status = child.wait().await;
        // With a command to kill it, a server may outlive the program that launched it.
        if self.profile.control.kill.is_some() && status.as_ref().is_ok_and(|it| it.success()) {
            process.group.borrow_mut().take_if(|group| group.is_empty());
            process.is_to_end.run_until_cancelled(process.end_of_detached()).await;
        }
        if process.is_terminating.get() {
            // A wrapper may die of SIGTERM at once, while the server behind it is still shutting down.
            process.is_to_end.run_until_cancelled(process.output_ended.cancelled()).await;
            process.is_to_end.cancel();
        }
        let was_unasked = !process.is_to_end.is_cancelled();
        if was_unasked {
            process.is_to_end.cancel();
            process.group.take();
        }
        let _ = timeout(LAST_WORDS, process.output_ended.cancelled()).await;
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

    fn hear(&self, process: &Process, line: &str) {
        match Remark::parse(line) {
            Some(Remark::Listening(port)) if !process.listening.is_cancelled() => {
                process
                    .socket
                    .get_or_init(|| self.profile.network.server_socket(&process.instance, port));
                process.listening.cancel();
            }
            Some(Remark::Done) => process.done.notify_one(),
            Some(Remark::Reported(kind)) if self.profile.is_reference => {
                self.recorder.record(What::Reported { server: self.id, kind: kind.to_owned() });
            }
            _ => {}
        }
    }
}

impl Process {
    /// A server that has closed its output and still answers gives no sign of its end.
    async fn end_of_detached(&self) {
        self.output_ended.cancelled().await;
        if self.answers().await {
            std::future::pending().await
        }
    }
}
