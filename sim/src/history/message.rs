//! Requests, responses and stored records, as a history keeps them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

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

/// A `POST` with a JSON body.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Request {
    /// The `x-scope` header.
    pub scope: String,
    /// The value of each `Idempotency-Key` header, exactly as sent.
    pub key_headers: Vec<Octets>,
    /// The path and query, already in normal form.
    pub target: String,
    /// The body.
    pub body: String,
}

/// What a handler gave, or what a client got.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Response {
    /// The status.
    pub status: u16,
    /// Lower-case names and their values, less `date` and those that frame the message.
    pub headers: Vec<(String, Octets)>,
    /// The body.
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
