//! Broken implementations, to show that the rules catch what they are meant to.
//!
//! They are one plain engine, which keeps the protocol until it is given a [`Mutant`]. It has none
//! of the library's waiting code, and borrows its stores and notifiers where the bug is elsewhere.

mod batches;
mod bodies;
mod catalogue;
mod engine;
mod listener;
mod overload;
mod pool;
mod records;
mod wakes;
mod work;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use catalogue::Mutant;

use crate::subject::Implementation;
use crate::terms::unknown;

impl Mutant {
    /// The mutant called `name`.
    pub fn named(name: &str) -> Result<Self, String> {
        name.parse()
            .map_err(|_| unknown("mutant", name, Self::ALL.iter().map(|mutant| mutant.name())))
    }

    /// The engine with this bug.
    pub fn implementation(self) -> Implementation {
        let start = move |config, surroundings| {
            Box::pin(engine::Engine::start(self, config, surroundings)) as _
        };
        Implementation::new(self.profile(), Arc::new(start))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
