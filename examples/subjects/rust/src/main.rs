//! A subject for idemlab: an idempotency middleware around a handler that the harness plays.
//! To test your own library, change the lines marked YOUR LIBRARY.

mod connections;
mod idempotency;
mod notifiers;
mod protocol;
mod stores;

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{BoxError, Extension, Router, middleware};
use hyper_util::rt::TokioIo;
use idempotency::{Failed, Idempotency, Options};
use notifiers::Notifier;
use stores::Store;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

/// The status with which the harness tells the handler to throw.
const THROW: u16 = 599;

fn variable(name: &str) -> Result<String, BoxError> {
    std::env::var(name).map_err(|error| format!("{name}: {error}").into())
}

fn milliseconds(name: &str) -> Result<Duration, BoxError> {
    Ok(Duration::from_millis(variable(name)?.parse()?))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // YOUR LIBRARY: set it up from the harness's variables.
    let layer = Idempotency::start(Options {
        store: match variable("IK_STORE")?.as_str() {
            "postgres" => Store::postgres(&variable("DATABASE_URL")?, &variable("IK_TABLE")?),
            _ => Store::valkey(&variable("VALKEY_URL")?, &variable("IK_PREFIX")?),
        },
        notifier: match variable("IK_NOTIFIER")?.as_str() {
            "postgres" => {
                Some(Notifier::postgres(&variable("DATABASE_URL")?, variable("IK_CHANNEL")?))
            }
            "valkey" => Some(Notifier::valkey(&variable("VALKEY_URL")?, variable("IK_CHANNEL")?)),
            _ => None,
        },
        scope_header: "x-scope",
        operation: "conformance",
        lease: milliseconds("IK_LEASE_MS")?,
        wait: milliseconds("IK_WAIT_MS")?,
        ttl: milliseconds("IK_TTL_MS")?,
    });
    let app = Router::new()
        .fallback(application)
        .layer(DefaultBodyLimit::disable())
        // YOUR LIBRARY: put each request through it.
        .layer(middleware::from_fn_with_state(layer, idempotency::protect));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut sigterm = signal(SignalKind::terminate())?;
    println!("listening {}", listener.local_addr()?.port());
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    // Requests that are under way get to finish, and to store their responses.
    let terminated = async move { _ = sigterm.recv().await };
    Ok(axum::serve(listener, app).with_graceful_shutdown(terminated).await?)
}

/// The application. It takes the body so that a request which breaks off never gets here.
async fn application(headers: HeaderMap, _body: Bytes) -> Response {
    let Some(id) = headers.get("x-request-id") else {
        return (StatusCode::CREATED, [("content-type", "application/json")], "{}").into_response();
    };
    ask_the_harness(id).await.unwrap_or_else(|error| {
        eprintln!("a request failed: {error}");
        // YOUR LIBRARY: this is the throw. If yours sees only a 500, set `on_throw` to match.
        (StatusCode::INTERNAL_SERVER_ERROR, Extension(Failed)).into_response()
    })
}

/// Asks once, with no timeout, and passes the body on as it arrives.
async fn ask_the_harness(id: &HeaderValue) -> Result<Response, BoxError> {
    let url: Uri = variable("IK_HANDLER_URL")?.parse()?;
    let host = url.authority().ok_or("IK_HANDLER_URL has no host")?.as_str();
    let socket = TokioIo::new(TcpStream::connect(host).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    let request = Request::post(url.path()).header("host", host).header("x-request-id", id);
    let mut response = sender.send_request(request.body(Body::empty())?).await?;
    if response.status() == THROW {
        return Err("the harness said to throw".into());
    }
    // It describes this connection, and not the response.
    response.headers_mut().remove("transfer-encoding");
    Ok(response.map(Body::new))
}
