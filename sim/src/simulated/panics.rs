//! Notices panics in spawned tasks, which tokio swallows unless it is built with unstable flags.

use std::cell::RefCell;
use std::sync::{Arc, Once};

use tokio::runtime::{Handle, Id};

use super::host::Host;

/// The runtime that it happened on, and its message.
type Panic = (Option<Id>, String);

thread_local! {
    /// `Some` while this thread runs a simulation.
    static CAUGHT: RefCell<Option<Vec<Panic>>> = const { RefCell::new(None) };
}

/// Collects this thread's panics while it lives. Those of other threads are shown as ever.
pub struct Watch(());

impl Watch {
    pub fn start() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                let runtime = Handle::try_current().ok().map(|handle| handle.id());
                CAUGHT.with_borrow_mut(|caught| match caught {
                    Some(caught) if runtime.is_some() => caught.push((runtime, panic.to_string())),
                    _ => usual(panic),
                });
            }));
        });
        CAUGHT.set(Some(Vec::new()));
        Self(())
    }

    /// Hands each new panic to the server whose it is. Returns one that is no server's.
    pub fn blame(&self, hosts: &[Arc<Host>]) -> Option<String> {
        for (runtime, message) in
            CAUGHT.with_borrow_mut(|caught| caught.as_mut().map(std::mem::take))?
        {
            match hosts.iter().find(|host| host.runtime() == runtime) {
                Some(host) => host.crashed(message),
                None => return Some(message),
            }
        }
        None
    }
}

/// Takes back the panic that was just caught, for its catcher to blame.
pub fn take_latest() -> String {
    let latest = CAUGHT.with_borrow_mut(|caught| caught.as_mut()?.pop());
    latest.map_or_else(|| "panicked".to_owned(), |(_, message)| message)
}

impl Drop for Watch {
    fn drop(&mut self) {
        CAUGHT.set(None);
    }
}
