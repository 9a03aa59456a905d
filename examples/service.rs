//! A payments service that charges once, however often a request is sent.
//!
//! ```sh
//! cargo run --example service                                    # keys in memory
//! cargo run --example service -- postgres://me@localhost/shop    # or redis://localhost
//! curl -i localhost:3000/payments -H 'X-Account: ada' -H 'Idempotency-Key: 1' -d '12 EUR'
//! ```
//!
//! A charge takes two seconds, which leaves time to send a duplicate. Start a second copy with
//! `PORT=3001` on the same database, and the duplicate can go there.

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use idemkeys::layer::IdempotencyLayer;
use idemkeys::memory::{MemoryNotifier, MemoryStore};
use idemkeys::postgres::{self, PostgresNotifier, PostgresStore};
use idemkeys::valkey::{self, ValkeyNotifier, ValkeyStore};
use idemkeys::{BoxError, Builder, IdempotencyKeys};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    if let Err(error) = serve().await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn serve() -> Result<(), BoxError> {
    let port = std::env::var("PORT")
        .map_or(Ok(3000), |port| port.parse())
        .map_err(|error| format!("PORT: {error}"))?;
    let keys = backend(std::env::args().nth(1)).await?.build()?;

    // A real service takes the caller from its authentication, never from a bare header.
    let layer = IdempotencyLayer::new(keys.clone(), |request| {
        let account = request.headers.get("x-account")?.to_str().ok()?;
        (!account.is_empty()).then(|| account.to_owned())
    });
    let app = Router::new().route("/payments", post(charge).layer(layer.require_key(true)));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;

    // The server has waited for its connections, but not for handlers whose client went away.
    tokio::time::timeout(Duration::from_secs(30), keys.shutdown()).await?;
    println!("{:?}", keys.stats());
    Ok(())
}

async fn backend(url: Option<String>) -> Result<Builder, BoxError> {
    let Some(url) = url else {
        return Ok(IdempotencyKeys::builder(MemoryStore::new()).notifier(MemoryNotifier::new()));
    };
    if url.starts_with("postgres") {
        let address = postgres::Address::parse(&url)?;
        let store = PostgresStore::builder().connect(address.clone())?;
        store.create_table().await?;
        Ok(IdempotencyKeys::builder(store)
            .notifier(PostgresNotifier::builder().connect(address).await?))
    } else {
        let address = valkey::Address::parse(&url)?;
        let store = ValkeyStore::builder().connect(address.clone())?;
        Ok(IdempotencyKeys::builder(store)
            .notifier(ValkeyNotifier::builder().connect(address).await?))
    }
}

async fn charge(amount: String) -> (StatusCode, String) {
    static CHARGES: AtomicU64 = AtomicU64::new(0);
    tokio::time::sleep(Duration::from_secs(2)).await;
    let number = CHARGES.fetch_add(1, Ordering::Relaxed) + 1;
    (StatusCode::CREATED, format!("charge {number} of process {}: {amount}\n", std::process::id()))
}
