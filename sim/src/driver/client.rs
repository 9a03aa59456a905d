//! One HTTP request, and its response.

use std::error::Error;
use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::HeaderValue;
use http_body_util::{BodyExt, Limited};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::connections::Connections;
use super::{World, pieces};
use crate::history::{Octets, Request, RequestId, Response};
use crate::scenario::Send;
use crate::terms::{Encoding, ServerId, Size};

/// Well above any response that the handler gives, so that only an endless one is cut off.
const MAX_RESPONSE_SIZE: usize = Size::MAX_BODY.0 + (1 << 20);
/// Long enough for a server to have read what came before a body breaks off.
const BEFORE_BREAKING_OFF: Duration = Duration::from_millis(60);
/// A server may answer before it has read a longer body, and then closes the connection.
const SHORT_BODY: usize = 1 << 10;
const UNCOMPARED_HEADERS: [&str; 5] =
    ["date", "content-length", "transfer-encoding", "connection", "keep-alive"];

/// The key that `send` means in the run whose keys end in `suffix`.
pub(super) fn key_text(send: &Send, suffix: &str) -> Option<String> {
    let key = format!("{}-{suffix}", send.key.as_ref()?);
    Some(padded(&key, send.key_length))
}

pub(super) fn request_for(send: &Send, key: Option<&str>, largest_body: Size) -> Request {
    let key_headers = match (&send.header, key) {
        (Some(values), _) => {
            values.iter().map(|value| value.replace("{key}", key.unwrap_or_default())).collect()
        }
        (None, Some(key)) if send.quoted => {
            vec![format!("\"{}\"", key.replace('\\', r"\\").replace('"', "\\\""))]
        }
        (None, key) => Vec::from_iter(key.map(str::to_owned)),
    };
    Request {
        scope: send.scope.as_deref().unwrap_or("alice").to_owned(),
        key_headers: key_headers.into_iter().map(|value: String| Octets(value.into())).collect(),
        target: send.path.as_deref().unwrap_or("/orders").to_owned(),
        body: send.body_text(largest_body),
        method: send.method,
        accept_encoding: send.accept_encoding,
        uploads_for: send.uploads_for.or(send.breaks_off.then_some(BEFORE_BREAKING_OFF)),
        breaks_off: send.breaks_off,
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

/// Gives `None` if the request broke off as planned.
pub(super) async fn exchange(
    world: &impl World,
    connections: &Connections,
    server: ServerId,
    id: RequestId,
    request: Request,
) -> Result<Option<Response>, Box<dyn Error>> {
    let began = Instant::now();
    let mut outgoing = http::Request::builder()
        .method(request.method().name())
        .uri(request.target)
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("x-request-id", id)
        .header("x-scope", request.scope);
    for value in request.key_headers {
        outgoing = outgoing.header("idempotency-key", HeaderValue::from_maybe_shared(value.0)?);
    }
    if let Some(encoding) = request.accept_encoding {
        outgoing = outgoing.header("accept-encoding", encoding.name());
    }
    let is_sent_at_once = request.uploads_for.is_none() && request.body.len() <= SHORT_BODY;
    let (bytes, mut slow) = (Bytes::from(request.body), None);
    let outgoing = match request.uploads_for {
        None => outgoing.body(pieces::whole(bytes))?,
        Some(over) => {
            let (to, body) = pieces::channel(bytes.len());
            let outgoing = outgoing.header("content-length", bytes.len()).body(body)?;
            slow = Some((to, pieces::spread(bytes, over)));
            outgoing
        }
    };

    let mut connection = connections.to(world, server).await?;
    let answer = async {
        let (head, body) = connection.sender.send_request(outgoing).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_SIZE).collect().await;
        let body = body.map_err(|error| error as Box<dyn Error>)?.to_bytes();
        let headers =
            head.headers.iter().filter(|(name, _)| !UNCOMPARED_HEADERS.contains(&name.as_str()));
        let response = Response {
            status: head.status.as_u16(),
            headers: headers.map(|(name, value)| (name.to_string(), Octets::copy(value))).collect(),
            body: Octets::copy(body),
        };
        Ok(Some(decoded(response, request.accept_encoding)))
    };
    let broken_off = async {
        if let Some((to, pieces)) = slow {
            upload(&to, pieces, began, request.breaks_off).await;
        }
        if !request.breaks_off {
            std::future::pending().await
        }
    };
    let answer = tokio::select! {
        biased;
        answer = answer => answer,
        () = broken_off => Ok(None),
        () = &mut connection.driver => unreachable!("a connection's driver never ends"),
    };
    if is_sent_at_once && matches!(answer, Ok(Some(_))) {
        connections.give_back(connection);
    }
    answer
}

/// Sends each piece at its time. One that `breaks_off` returns in place of sending the last.
async fn upload(
    to: &mpsc::UnboundedSender<Bytes>,
    pieces: Vec<(Duration, Bytes)>,
    began: Instant,
    breaks_off: bool,
) {
    let sent = pieces.len() - usize::from(breaks_off);
    for (index, (after, piece)) in pieces.into_iter().enumerate() {
        sleep_until(began + after).await;
        if index < sent {
            let _ = to.send(piece);
        }
    }
}

/// What the client's application sees. A body that the client did not ask for in that encoding, or
/// cannot decode, stays as it came, for the judge to object to.
fn decoded(mut response: Response, accepted: Option<Encoding>) -> Response {
    let is_gzip = response.header("content-encoding").any(|it| it.eq_ignore_ascii_case(b"gzip"));
    if is_gzip
        && accepted == Some(Encoding::Gzip)
        && let Ok(body) = gunzip(&response.body)
    {
        response.body = Octets(body.into());
        response.headers.retain(|(name, _)| name != "content-encoding");
    }
    response
}

fn gunzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(bytes).take(MAX_RESPONSE_SIZE as u64).read_to_end(&mut plain)?;
    Ok(plain)
}
