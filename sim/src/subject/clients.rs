//! A server's connections from clients, which a shutdown lets finish.

use std::sync::Arc;

use idemkeys::Stream;
use tokio_util::task::TaskTracker;

use super::{Subject, serve_connection};

/// The connections that one subject is serving. Clones share them.
#[derive(Clone)]
pub struct Clients {
    subject: Arc<dyn Subject>,
    open: TaskTracker,
}

impl Clients {
    /// None yet.
    pub fn new(subject: Arc<dyn Subject>) -> Self {
        Self { subject, open: TaskTracker::new() }
    }

    /// Serves one more, on a task of its own.
    pub fn serve(&self, stream: impl Stream + 'static) {
        self.open.spawn(serve_connection(self.subject.clone(), stream));
    }

    /// Returns once the server may exit.
    pub async fn shut_down(self) {
        self.open.close();
        self.subject.shut_down().await;
        self.open.wait().await;
    }
}
