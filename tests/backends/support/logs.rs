//! Keeps everything that is traced, at every level, so that tests can look for secrets in it.

use std::io;
use std::sync::Mutex;

use idemkeys::{IdempotencyKeys, Notifier, Store};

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
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(|| Writer).init();
}

/// All that an engine returns, reports and logs when its store and notifier both fail with `cause`.
pub async fn failures_of(store: impl Store, notifier: impl Notifier, cause: &str) -> String {
    let heard = Heard::on(&notifier);
    let announcing = notifier.announce(&[new_identity()]).await.unwrap_err();
    let keys =
        IdempotencyKeys::builder(store).notifier(notifier).store_deadline(HANG).build().unwrap();
    let claiming = keys.begin(new_identity(), REQUEST).await.unwrap_err();
    let log = String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned();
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
