//! Requests, responses and stored records, as a history keeps them.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::terms::{Encoding, Method, duration};

/// Bytes that need not be text. In JSON each byte is one character, U+0000 to U+00FF.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Octets(pub Bytes);

impl From<Octets> for String {
    fn from(octets: Octets) -> Self {
        octets.0.iter().copied().map(char::from).collect()
    }
}

impl TryFrom<String> for Octets {
    type Error = std::char::TryFromCharError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.chars().map(u8::try_from).collect::<Result<_, _>>().map(Self)
    }
}

impl Octets {
    /// A copy of `bytes`.
    pub fn copy(bytes: impl AsRef<[u8]>) -> Self {
        Self(Bytes::copy_from_slice(bytes.as_ref()))
    }
}

impl std::ops::Deref for Octets {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// A request with a JSON body.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Request {
    /// The `x-scope` header.
    pub scope: String,
    /// The value of each `Idempotency-Key` header, exactly as sent.
    pub key_headers: Vec<Octets>,
    /// The path and query, already in normal form.
    pub target: String,
    /// The body.
    pub body: String,
    /// `POST` if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// The `Accept-Encoding` header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accept_encoding: Option<Encoding>,
    /// How long after the head the body ended, or broke off.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    pub uploads_for: Option<Duration>,
    /// Whether the client hung up before the body's end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub breaks_off: bool,
}

impl Request {
    /// The method.
    pub fn method(&self) -> Method {
        self.method.unwrap_or(Method::Post)
    }
}

/// What an `expect` step says that the judge can check by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Expectation {
    /// The answer's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// How many runs the request's key has had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<usize>,
    /// The longest time from the request to its answer.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    pub within: Option<Duration>,
    /// The shortest.
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    pub after: Option<Duration>,
}

/// What a handler gave, or what a client got.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Response {
    /// The status.
    pub status: u16,
    /// Lower-case names and their values, less `date` and those that frame the message.
    pub headers: Vec<(String, Octets)>,
    /// The body, decoded if it came in an encoding that the client had asked for.
    pub body: Octets,
}

impl Response {
    /// The values of header `name`, in order.
    pub fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Octets> {
        let named = self.headers.iter().filter(|(has, _)| has.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value)
    }

    /// The response as a handler gives it.
    pub fn to_http(&self) -> http::Result<http::Response<Bytes>> {
        let head = http::Response::builder().status(self.status);
        let head =
            self.headers.iter().fold(head, |head, (name, value)| head.header(name, &**value));
        head.body(self.body.0.clone())
    }
}

/// A row or a hash as it lies in the store. What is null or absent there is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    /// The fingerprint: a Valkey field as it is, a Postgres column in hex.
    pub fingerprint: Option<String>,
    /// The holder's token.
    pub token: Option<String>,
    /// Milliseconds until the lease ends, by the store's clock.
    pub lease_left_ms: Option<i64>,
    /// Milliseconds until the key ends, by the store's clock.
    pub ttl_left_ms: Option<i64>,
    /// The status, in decimal.
    pub status: Option<String>,
    /// The headers, as JSON text.
    pub headers: Option<String>,
    /// The body.
    pub body: Option<Octets>,
}
