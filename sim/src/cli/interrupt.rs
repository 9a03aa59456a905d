//! Turns Ctrl-C, `SIGTERM` and a closed terminal into an orderly end, for commands that have
//! something to clear up or to save. A second signal ends the process at once.

use std::io;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::simulated::Breakdown;

const KINDS: [SignalKind; 3] =
    [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];

/// The exit status that the first signal calls for, once there has been one.
pub struct Interrupt(Arc<OnceLock<u8>>);

impl Interrupt {
    /// From now on, a signal cancels `stop`.
    pub fn cancels(stop: CancellationToken) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listen = async { KINDS.map(signal).into_iter().collect::<io::Result<Vec<_>>>() };
        let mut signals = runtime.block_on(listen)?;
        let status = Arc::new(OnceLock::new());
        let first = Arc::clone(&status);
        std::thread::spawn(move || {
            let _ = first.set(runtime.block_on(next(&mut signals)));
            stop.cancel();
            std::process::exit(runtime.block_on(next(&mut signals)).into());
        });
        Ok(Self(status))
    }

    pub fn status(&self) -> Option<ExitCode> {
        self.0.get().copied().map(ExitCode::from)
    }
}

/// Turns a bug in the harness into an error, so that what was found before it can still be saved.
pub fn catch_panic(work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(Breakdown::panicked().into()))
}

/// Waits for a signal, and gives the status that a shell would report for it.
async fn next(signals: &mut [Signal]) -> u8 {
    let (_, which, _) = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    128 + KINDS[which].as_raw_value() as u8
}
