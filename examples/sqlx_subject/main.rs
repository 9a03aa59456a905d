//! The sqlx store and notifier as a server for `idemlab conform`. Its profile is beside this file,
//! and docs/conformance.md says what such a server must do.

use std::time::Duration;

use axum::body::Body;
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use idemkeys::layer::{CurrentAttempt, IdempotencyLayer};
use idemkeys::sqlx::{SqlxNotifier, SqlxStore};
use idemkeys::{BoxError, IdempotencyKeys};
use tokio::net::{TcpListener, TcpStream};
use tower::{Layer, ServiceExt};

/// The handler's way to say "throw".
const THROW: u16 = 599;
const WORK_DEADLINE: Duration = Duration::from_secs(5);

fn variable(name: &str) -> Result<String, BoxError> {
    std::env::var(name).map_err(|error| format!("{name}: {error}").into())
}

fn millis(name: &str) -> Result<Duration, BoxError> {
    let count = variable(name)?.parse().map_err(|error| format!("{name}: {error}"))?;
    Ok(Duration::from_millis(count))
}

/// Serves until it is killed.
#[tokio::main]
pub async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let pool = sqlx::PgPool::connect_lazy(&variable("DATABASE_URL")?)?;
    let store = SqlxStore::builder().table(variable("IK_TABLE")?).build_on(pool.clone())?;
    let mut keys = IdempotencyKeys::builder(store.clone())
        .lease(millis("IK_LEASE_MS")?)
        .wait(millis("IK_WAIT_MS")?)
        .ttl(millis("IK_TTL_MS")?);
    if variable("IK_NOTIFIER")? == "postgres" {
        let notifier = SqlxNotifier::builder().channel(variable("IK_CHANNEL")?);
        keys = keys.notifier(notifier.connect(&pool).await?);
    }
    let service = IdempotencyLayer::new(keys.build()?, |request| {
        Some(request.headers.get("x-scope")?.to_str().ok()?.to_owned())
    })
    .operation(|_| Some("conformance".into()))
    .layer(tower::service_fn(move |request: Request<_>| {
        let attempt = request.extensions().get::<CurrentAttempt>().cloned();
        handle(store.clone(), attempt, request.headers().get("x-request-id").cloned())
    }));
    let service = ServiceExt::<Request<hyper::body::Incoming>>::map_result(service, |answer| {
        answer.or_else(|_thrown| {
            Ok::<_, BoxError>(Response::builder().status(500).body(Default::default())?)
        })
    });

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening {}", listener.local_addr()?.port());
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (socket, service) = (TokioIo::new(socket), TowerToHyperService::new(service.clone()));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service));
    }
}

/// With `IK_WORK_TABLE`, a request that has a key commits one row of work with its response.
async fn handle(
    store: SqlxStore,
    attempt: Option<CurrentAttempt>,
    request_id: Option<HeaderValue>,
) -> Result<Response<Body>, BoxError> {
    let (Ok(table), Some(attempt), Some(id)) = (variable("IK_WORK_TABLE"), attempt, &request_id)
    else {
        return run(request_id).await;
    };
    let (once, id) = (attempt.exactly_once()?, id.to_str()?.parse::<i64>()?);
    let answer = run(request_id).await;
    let insert = format!("INSERT INTO \"{}\" (request) VALUES ($1)", table.replace('"', "\"\""));
    let write = async {
        let mut transaction = store.begin(&once).await?;
        sqlx::query(sqlx::AssertSqlSafe(insert)).bind(id).execute(&mut *transaction).await?;
        Ok::<_, sqlx::Error>(transaction)
    };
    let transaction = tokio::time::timeout(WORK_DEADLINE, write).await??;
    let response = answer?;
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        return Ok(response);
    }
    Ok(transaction.commit(response).await?.map(Body::new))
}

/// The harness plays the application.
async fn run(request_id: Option<HeaderValue>) -> Result<Response<Body>, BoxError> {
    let Some(request_id) = request_id else {
        let created = Response::builder().status(StatusCode::CREATED);
        return Ok(created.header("content-type", "application/json").body("{}".into())?);
    };
    let url: Uri = variable("IK_HANDLER_URL")?.parse()?;
    let host = url.authority().ok_or("IK_HANDLER_URL has no host")?.as_str();
    let socket = TokioIo::new(TcpStream::connect(host).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    let request = Request::post(url.path()).header("host", host).header("x-request-id", request_id);
    let response = sender.send_request(request.body(Body::empty())?).await?;
    if response.status() == THROW {
        return Err("the handler threw".into());
    }
    Ok(response.map(Body::new))
}
