//! One HTTP request on a connection of its own.

use std::error::Error;

use bytes::Bytes;
use http::HeaderValue;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use sha2::{Digest, Sha256};

use super::World;
use crate::history::{Octets, Request, RequestId, Response};
use crate::scenario::Send;
use crate::terms::ServerId;

/// Well above any response that the handler gives, so that only an endless one is cut off.
const MAX_RESPONSE_SIZE: usize = 1 << 20;
const UNCOMPARED_HEADERS: [&str; 5] =
    ["date", "content-length", "transfer-encoding", "connection", "keep-alive"];

/// The key that `send` means in the run whose keys end in `suffix`.
pub(super) fn key_text(send: &Send, suffix: &str) -> Option<String> {
    let key = format!("{}-{suffix}", send.key.as_ref()?);
    Some(padded(&key, send.key_length))
}

pub(super) fn request_for(send: &Send, key: Option<&str>) -> Request {
    let key_headers = match (&send.header, key) {
        (Some(values), _) => {
            values.iter().map(|value| value.replace("{key}", key.unwrap_or_default())).collect()
        }
        (None, Some(key)) if send.quoted => {
            vec![format!("\"{}\"", key.replace('\\', r"\\").replace('"', "\\\""))]
        }
        (None, key) => Vec::from_iter(key.map(str::to_owned)),
    };
    let item = padded(send.body.as_deref().unwrap_or("a"), send.body_length);
    Request {
        scope: send.scope.as_deref().unwrap_or("alice").to_owned(),
        key_headers: key_headers.into_iter().map(|value: String| Octets(value.into())).collect(),
        target: send.path.as_deref().unwrap_or("/orders").to_owned(),
        body: format!(r#"{{"item":{}}}"#, serde_json::Value::String(item)),
    }
}

fn padded(text: &str, length: Option<usize>) -> String {
    "x".repeat(length.unwrap_or(0).saturating_sub(text.len())) + text
}

/// The identity under which the shared layout keeps `key`.
pub(super) fn identity(scope: &str, key: &str) -> [u8; 32] {
    let mut hash = Sha256::new();
    for field in [scope, "conformance", key] {
        hash.update((field.len() as u32).to_be_bytes());
        hash.update(field);
    }
    hash.finalize().into()
}

pub(super) async fn exchange(
    world: &impl World,
    server: ServerId,
    id: RequestId,
    request: Request,
) -> Result<Response, Box<dyn Error>> {
    let mut outgoing = http::Request::post(request.target)
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("x-request-id", id)
        .header("x-scope", request.scope);
    for value in request.key_headers {
        outgoing = outgoing.header("idempotency-key", HeaderValue::from_maybe_shared(value.0)?);
    }
    let outgoing = outgoing.body(Full::new(Bytes::from(request.body)))?;

    let stream = TokioIo::new(world.dial(server).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let answer = async move {
        let (head, body) = sender.send_request(outgoing).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_SIZE).collect().await;
        let body = body.map_err(|error| error as Box<dyn Error>)?.to_bytes();
        let headers =
            head.headers.iter().filter(|(name, _)| !UNCOMPARED_HEADERS.contains(&name.as_str()));
        Ok(Response {
            status: head.status.as_u16(),
            headers: headers.map(|(name, value)| (name.to_string(), Octets::copy(value))).collect(),
            body: Octets::copy(body),
        })
    };
    // The connection's own end decides nothing: its error reaches `answer` too.
    let connection = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        answer = answer => answer,
        never = connection => never,
    }
}
