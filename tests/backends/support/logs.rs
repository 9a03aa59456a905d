//! Keeps everything that is traced or logged, so that tests can look for secrets in it.

use std::io;
use std::sync::Mutex;

use idemkeys::{IdempotencyKeys, Notifier, Store};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{HANG, Heard, REQUEST, new_identity};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn capture() {
    let all = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_writer(|| Writer);
    // The `log` records of the client crates hold no data below this level, and are legion.
    all.finish()
        .with(Targets::new().with_default(Level::DEBUG).with_target("idemkeys", Level::TRACE))
        .init();
}

pub fn so_far() -> String {
    String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned()
}

#[track_caller]
pub fn assert_lacks(text: &str, secret: &str) {
    assert_eq!(text.lines().find(|line| line.contains(secret)), None);
}

/// All that an engine returns, reports and logs when its store and notifier both fail with `cause`.
pub async fn failures_of(store: impl Store, notifier: impl Notifier, cause: &str) -> String {
    let heard = Heard::on(&notifier);
    let announcing = notifier.announce(&[new_identity()]).await.unwrap_err();
    let keys =
        IdempotencyKeys::builder(store).notifier(notifier).store_deadline(HANG).build().unwrap();
    let claiming = keys.begin(new_identity(), REQUEST).await.unwrap_err();
    let log = so_far();
    let texts = [
        heard.failure(cause).await,
        format!("{announcing} {announcing:?}"),
        format!("{claiming:#} {claiming:?}"),
        log,
    ];
    for text in &texts {
        assert!(text.contains(cause), "{text:.500}");
    }
    texts.concat()
}
