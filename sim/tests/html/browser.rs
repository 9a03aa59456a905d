//! Headless Chromium, driven over a pair of pipes with the DevTools protocol. It opens no port.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use url::Url;

const PATIENCE: Duration = Duration::from_secs(120);
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// The browser to test with, or why there is none.
pub fn find() -> Result<PathBuf, String> {
    match std::env::var_os("IDEMLAB_CHROMIUM") {
        Some(program) => which::which(&program)
            .map_err(|error| format!("IDEMLAB_CHROMIUM={}: {error}", program.display())),
        None => ["chromium", "chromium-browser", "google-chrome"]
            .into_iter()
            .find_map(|name| which::which(name).ok())
            .ok_or_else(|| "no Chromium on PATH: install it, or set IDEMLAB_CHROMIUM".to_owned()),
    }
}

/// A browser with one tab.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn start(program: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        // Chromium takes the protocol on descriptors 3 and 4, which only a shell can arrange safely.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .arg(program)
            .args(FLAGS)
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let frames = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        std::thread::spawn(move || {
            frames
                .map(|frame| serde_json::from_slice(&frame).unwrap())
                .try_for_each(|it| sender.send(it))
        });

        let mut browser =
            Self { process, messages, events: vec![], session: None, calls: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser
            .call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Page.enable", json!({}));
        browser.call("Network.enable", json!({}));
        // The pages' security policy would hide a failure to escape.
        browser.call("Page.setBypassCSP", json!({ "enabled": true }));
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// Loads `file`, and gives whatever else the browser asked for on its account.
    pub fn open(&mut self, file: &Path) -> Vec<String> {
        let url = Url::from_file_path(file).unwrap().to_string();
        self.events.clear();
        let navigated = self.call("Page.navigate", json!({ "url": url }));
        assert!(navigated["errorText"].is_null(), "{url}: {navigated}");
        self.await_load();
        let requests =
            self.events.drain(..).filter(|event| event["method"] == "Network.requestWillBeSent");
        let urls =
            requests.map(|event| event["params"]["request"]["url"].as_str().unwrap().to_owned());
        urls.filter(|fetched| *fetched != url).collect()
    }

    /// Waits until a page has loaded since the last [`open`](Self::open) returned.
    pub fn await_load(&mut self) {
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let message = self.receive();
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut reply = self
            .call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    pub fn press(&mut self, key: &str, code: u8) {
        let text = char::from(code);
        self.call(
            "Input.dispatchKeyEvent",
            json!({ "type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": text }),
        );
    }

    fn send(&mut self, method: &str, params: Value) {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let pipe = self.process.stdin.as_mut().unwrap();
        pipe.write_all(format!("{message}\0").as_bytes()).expect("Chromium has exited");
    }

    fn receive(&mut self) -> Value {
        self.messages.recv_timeout(PATIENCE).expect("Chromium has exited or hung")
    }
}

impl Drop for Browser {
    /// Chromium shuts down when its input closes, and its output closes when it has.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
