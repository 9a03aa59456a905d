//! Fan-out from one notifier to every engine that shares it.

use std::sync::{Arc, Mutex, Weak};

use crate::{BoxError, Identity, Sink, lock};

/// The sinks of one notifier, as one sink.
#[derive(Default)]
pub(crate) struct Sinks(Mutex<Attached>);

#[derive(Default)]
struct Attached {
    /// Replaced whole, so that a sink is never called under the lock.
    sinks: Arc<[Weak<dyn Sink>]>,
    /// A listener starts before an engine has it, and can fail in between.
    unreported: Option<BoxError>,
}

impl Sinks {
    pub fn attach(&self, sink: Weak<dyn Sink>) {
        let mut attached = lock(&self.0);
        let others =
            attached.sinks.iter().filter(|other| other.strong_count() > 0 && !other.ptr_eq(&sink));
        attached.sinks = others.cloned().chain([sink.clone()]).collect();
        let unreported = attached.unreported.take();
        drop(attached);
        if let (Some(error), Some(sink)) = (unreported, sink.upgrade()) {
            sink.failed(error);
        }
    }

    fn each(&self, deliver: impl Fn(&dyn Sink)) {
        let sinks = Arc::clone(&lock(&self.0).sinks);
        sinks.iter().filter_map(Weak::upgrade).for_each(|sink| deliver(&*sink));
    }
}

impl Sink for Sinks {
    fn wake(&self, identity: Identity) {
        self.each(|sink| sink.wake(identity));
    }

    fn reconnected(&self) {
        self.each(|sink| sink.reconnected());
    }

    fn health_changed(&self) {
        self.each(|sink| sink.health_changed());
    }

    fn failed(&self, error: BoxError) {
        let mut attached = lock(&self.0);
        if attached.sinks.is_empty() {
            attached.unreported = Some(error);
            return;
        }
        drop(attached);
        let error: Arc<dyn std::error::Error + Send + Sync> = error.into();
        self.each(|sink| sink.failed(Box::new(Arc::clone(&error))));
    }
}
