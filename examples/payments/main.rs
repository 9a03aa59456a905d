//! A payments service on axum and sqlx. A payment enters the ledger exactly once, however often it
//! is sent and wherever a server dies.
//!
//! ```sh
//! export DATABASE_URL=postgres://me@localhost/shop
//! cargo run --example payments
//! psql $DATABASE_URL -c "INSERT INTO accounts VALUES ('ada', sha256('secret'))"
//! curl -i localhost:3000/sellers/7/payments --oauth2-bearer secret -H 'Idempotency-Key: 1' \
//!     --json '{"cents": 1200}'
//! ```

use std::path::Path;
use std::time::Duration;

use axum::extract::{self, Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use idemkeys::layer::{ExactlyOnce, IdempotencyLayer, LegacyFingerprints, json_by_value};
use idemkeys::sql::Sweep;
use idemkeys::sqlx::{SqlxNotifier, SqlxStore};
use idemkeys::{BoxError, IdempotencyKeys};
use sqlx::PgPool;
use sqlx::migrate::Migrator;
use sqlx::postgres::PgPoolOptions;
use tokio::signal::unix::{SignalKind, signal};

/// With sqlx's `macros` feature, `sqlx::migrate!` puts them in the program instead.
const MIGRATIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/payments/migrations");

/// Serves on `ADDRESS` until it is told to stop.
#[tokio::main]
pub async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let url = std::env::var("DATABASE_URL").map_err(|error| format!("DATABASE_URL: {error}"))?;
    let address = std::env::var("ADDRESS").unwrap_or("127.0.0.1:3000".into());

    let pool = PgPoolOptions::new().max_connections(10).connect(&url).await?;
    Migrator::new(Path::new(MIGRATIONS)).await?.run(&pool).await?;
    let store = SqlxStore::builder().build_on(pool.clone())?;
    store.check_table().await?;
    let _sweeper = store.start_sweep(Sweep::default())?;
    let notifier = SqlxNotifier::builder().connect(&pool).await?;
    let keys = IdempotencyKeys::builder(store.clone()).notifier(notifier).build()?;

    let idempotency = IdempotencyLayer::new(keys.clone(), |request| {
        Some(request.extensions.get::<Account>()?.0.clone())
    })
    .require_key(true)
    .fingerprint_body(json_by_value)
    .legacy_fingerprints(LegacyFingerprints::Reject);
    let seller = Router::new().route("/payments", post(pay)).route_layer(idempotency);
    let app = Router::new()
        .nest("/sellers/{seller}", seller)
        .route_layer(from_fn_with_state(pool, authenticate))
        .with_state(store);

    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    // The server has waited for its connections, but not for handlers whose client went away.
    Ok(tokio::time::timeout(Duration::from_secs(30), keys.shutdown()).await?)
}

#[derive(Clone)]
struct Account(String);

async fn authenticate(
    State(pool): State<PgPool>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let header = request.headers().get(AUTHORIZATION);
    let token = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    let query = sqlx::query_scalar("SELECT name FROM accounts WHERE token_hash = sha256($1)");
    let Some(name) = query.bind(token).fetch_optional(&pool).await? else {
        return Ok((StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")]).into_response());
    };
    request.extensions_mut().insert(Account(name));
    Ok(next.run(request).await)
}

#[derive(serde::Deserialize)]
struct Payment {
    cents: i64,
}

/// Since it takes an `ExactlyOnce`, every way out but the commit frees the key for a retry.
async fn pay(
    once: ExactlyOnce,
    State(store): State<SqlxStore>,
    Extension(Account(account)): Extension<Account>,
    extract::Path(seller): extract::Path<String>,
    Json(Payment { cents }): Json<Payment>,
) -> Result<Response, Failure> {
    if cents <= 0 {
        return Ok((StatusCode::UNPROCESSABLE_ENTITY, "cents must be above zero").into_response());
    }
    let mut transaction = store.begin(&once).await?;
    let insert = "INSERT INTO ledger (account, seller, cents) VALUES ($1, $2, $3) RETURNING id";
    let insert = sqlx::query_scalar(insert).bind(account).bind(&seller).bind(cents);
    let id: i64 = insert.fetch_one(&mut *transaction).await?;
    let receipt = Json(serde_json::json!({ "id": id, "seller": seller, "cents": cents }));
    Ok(transaction.commit((StatusCode::CREATED, receipt).into_response()).await?.into_response())
}

/// The database failed. The client may retry with the same key.
struct Failure(BoxError);

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        tracing::error!("{:#}", self.0);
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
