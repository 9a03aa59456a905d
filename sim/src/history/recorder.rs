//! Collects a run's events on one clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Event, Transcript, What};

/// A shared handle to the events so far. It belongs to the harness's own runtime: in turmoil,
/// every other host has another clock.
#[derive(Clone, Debug)]
pub struct Recorder(Rc<Tape>);

#[derive(Debug)]
struct Tape {
    began: Cell<Instant>,
    events: RefCell<Vec<Event>>,
    grew: Notify,
    transcript: RefCell<Transcript>,
}

impl Recorder {
    /// Starts the clock.
    pub fn start() -> Self {
        Self(Rc::new(Tape {
            began: Cell::new(Instant::now()),
            events: RefCell::default(),
            grew: Notify::new(),
            transcript: RefCell::default(),
        }))
    }

    /// Drops the events so far, and starts the clock again.
    pub fn begin_again(&self) {
        self.0.began.set(Instant::now());
        self.0.events.take();
        self.0.transcript.take();
    }

    /// The time since the start, in the whole microseconds that a saved history keeps.
    pub fn now(&self) -> Duration {
        let elapsed = self.0.began.get().elapsed();
        Duration::new(elapsed.as_secs(), elapsed.subsec_micros() * 1_000)
    }

    /// Notes that `what` happens now.
    pub fn record(&self, what: What) {
        self.0.events.borrow_mut().push(Event { at: self.now(), what });
        self.0.grew.notify_waiters();
    }

    /// Shows `visit` every event in turn, past and future, until it gives an answer.
    pub async fn find<T>(&self, mut visit: impl FnMut(&Event) -> Option<T>) -> T {
        let mut seen = 0;
        loop {
            let grew = self.0.grew.notified();
            if let Some(found) = self.read(|events| events[seen..].iter().find_map(&mut visit)) {
                return found;
            }
            seen = self.read(<[Event]>::len);
            grew.await;
        }
    }

    /// Looks at the events so far.
    pub fn read<T>(&self, look: impl FnOnce(&[Event]) -> T) -> T {
        look(&self.0.events.borrow())
    }

    /// Looks at the transcript, or changes it.
    pub fn transcribe<T>(&self, edit: impl FnOnce(&mut Transcript) -> T) -> T {
        edit(&mut self.0.transcript.borrow_mut())
    }

    /// Ends the history and takes its events.
    pub fn finish(&self) -> Vec<Event> {
        self.record(What::End);
        self.0.events.take()
    }
}
