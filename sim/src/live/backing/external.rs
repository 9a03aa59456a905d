//! The way to a store that the subject brings. The harness cannot stop that store, and other runs
//! share it, so an outage is played by cutting one run off from it.

use std::cell::RefCell;
use std::io;

use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio_util::sync::CancellationToken;

use super::PATIENCE;
use crate::live::{LiveError, sockets};

const BUFFER_BYTES: usize = 64 << 10;

/// One run's way to the external store.
#[derive(Default)]
pub(in crate::live) struct ExternalStore {
    /// Cancelled for as long as the store is unreachable.
    outage: RefCell<CancellationToken>,
}

impl ExternalStore {
    /// A connection to the store at `address`, which ends with the next outage.
    pub async fn dial(&self, address: &str) -> io::Result<DuplexStream> {
        let outage = self.outage.borrow().clone();
        let dialled = outage.run_until_cancelled(sockets::dial(address)).await;
        let mut store = dialled.ok_or(io::ErrorKind::ConnectionRefused)??;
        let (near, mut far) = duplex(BUFFER_BYTES);
        let carry = async move { copy_bidirectional(&mut far, &mut store).await };
        tokio::task::spawn_local(outage.run_until_cancelled_owned(carry));
        Ok(near)
    }

    /// Closes every connection, and refuses new ones.
    pub fn cut_off(&self) {
        self.outage.borrow().cancel();
    }

    /// Lets new connections through again.
    pub fn restore(&self) {
        self.outage.take();
    }

    /// Checks that something listens at `address`, so that no subject is blamed if nothing does.
    pub async fn check(address: &str) -> Result<(), LiveError> {
        let cause = match tokio::time::timeout(PATIENCE, sockets::dial(address)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} s", PATIENCE.as_secs()),
        };
        Err(LiveError::Backing(format!(
            "could not connect to the store at {address}: {cause}. The harness does not start an \
             external store; check that it is running, and `store_address` in the profile."
        )))
    }
}
