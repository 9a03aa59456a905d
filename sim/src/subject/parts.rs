//! A store or a notifier that is not the library's, under the library's engine.

use std::sync::Arc;
use std::time::Duration;

use idemkeys::{BoxError, BoxFuture, IdempotencyKeys, Notifier, Store};
use tokio::sync::oneshot;

use super::{Backends, remarks};

/// Makes a store or a notifier for one server.
pub type Make<T> =
    Arc<dyn Fn(Arc<Backends>) -> BoxFuture<'static, Result<Arc<T>, BoxError>> + Send + Sync>;

/// What takes the place of the library's own store or notifier.
#[derive(Clone, Default)]
pub struct Parts {
    /// The store.
    pub store: Option<Make<dyn Store>>,
    /// The notifier, on the pairs that have one.
    pub notifier: Option<Make<dyn Notifier>>,
}

/// A notifier that dials as it is made fails while its database is down. An application would serve
/// without it meanwhile, and try again.
pub(super) async fn install_notifier(
    make: Make<dyn Notifier>,
    backends: Arc<Backends>,
    keys: IdempotencyKeys,
) {
    // Dropping the sender says that the first try is over.
    let (tried, has_tried) = oneshot::channel::<()>();
    tokio::spawn(async move {
        let mut tried = Some(tried);
        while let Err(error) = make(backends.clone()).await.map(|it| keys.replace_notifier(it)) {
            remarks::add(|| format!("the notifier could not be made: {error}"));
            drop(tried.take());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    _ = has_tried.await;
}
