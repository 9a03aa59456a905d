//! The step that sends a request.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answer, Length};
use crate::terms::{Encoding, Method, ServerId, Size, duration};

/// Sends a request. Its handler answers by itself, unless a `running` or `finish` step names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Send {
    /// What later steps call it.
    #[serde(rename = "send")]
    pub name: String,
    /// The server. If left out, server 1, and copies go to each server in turn.
    pub to: Option<ServerId>,
    /// The key, to which a suffix is added that is unique to the run. No header if left out.
    pub key: Option<String>,
    /// Pads the key at its front to this many bytes.
    pub key_length: Option<usize>,
    /// Sends the key as a quoted string.
    #[serde(default, skip_serializing_if = "is_false")]
    pub quoted: bool,
    /// The exact value of each `Idempotency-Key` header, where `{key}` stands for the key.
    pub header: Option<Vec<String>>,
    /// The caller. `alice` if left out.
    pub scope: Option<String>,
    /// The method. `POST` if left out.
    pub method: Option<Method>,
    /// The `Accept-Encoding` header. None if left out.
    pub accept_encoding: Option<Encoding>,
    /// The path and query. `/orders` if left out.
    pub path: Option<String>,
    /// A value for the JSON body, so that requests can differ. `a` if left out.
    pub body: Option<String>,
    /// Pads that value at its front to this size, or to `"largest"`: what the servers can carry.
    pub body_length: Option<Length>,
    /// Instead of `body`: the whole body, which is sent exactly as it is written.
    pub json: Option<String>,
    /// Sends the body in pieces, over this time.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub uploads_for: Option<Duration>,
    /// The client hangs up in place of sending the body's last piece.
    #[serde(default, skip_serializing_if = "is_false")]
    pub breaks_off: bool,
    /// Sends this many at once. Later steps then mean all of them, and `running` any one.
    pub copies: Option<usize>,
    /// Sends this many at once, each with a key of its own. Later steps treat them as copies.
    pub keys: Option<usize>,
    /// How long the handler takes. No time if left out.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub takes: Option<Duration>,
    /// The handler's status. 201 if left out.
    pub status: Option<u16>,
    /// What the handler answers. JSON if left out.
    pub answer: Option<Answer>,
    /// Pads a JSON answer to this size, or to `"largest"`.
    pub answer_length: Option<Length>,
    /// The handler gives its body in chunks, over this time.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub streams_for: Option<Duration>,
    /// The client hangs up after this long.
    #[serde(default, with = "duration::optional", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hangs_up: Option<Duration>,
}

fn is_false(value: &bool) -> bool {
    !value
}

impl Send {
    /// How many requests it sends.
    pub fn count(&self) -> usize {
        self.copies.unwrap_or(1).saturating_mul(self.keys.unwrap_or(1))
    }

    /// The request's body, in a fleet that carries bodies up to `largest_body`.
    pub fn body_text(&self, largest_body: Size) -> String {
        self.json.clone().unwrap_or_else(|| {
            let value = self.body.as_deref().unwrap_or("a");
            let length = self.body_length.map_or(0, |length| length.bytes(largest_body));
            let padding = "x".repeat(length.saturating_sub(value.len()));
            let quoted = serde_json::Value::from(value).to_string();
            format!(r#"{{"item":"{padding}{}}}"#, &quoted[1..])
        })
    }

    /// Roughly what a history keeps of one of its requests, with the answer.
    pub(super) fn most_bytes(&self) -> usize {
        let length = |length: Option<Length>| length.map_or(0, |it| it.bytes(Size::MAX_BODY));
        let texts = [&self.key, &self.scope, &self.path, &self.body, &self.json];
        let texts = texts.into_iter().flatten().chain(self.header.iter().flatten());
        let sizes = [
            texts.chain([&self.name]).map(String::len).sum(),
            self.key_length.unwrap_or(0),
            length(self.body_length),
            length(self.answer_length),
            self.answer.map_or(0, Answer::rough_size),
        ];
        sizes.into_iter().fold(0, usize::saturating_add)
    }

    /// The size of its body or its answer's, whichever is greater, if the step states it.
    pub(super) fn stated_size(&self) -> Size {
        let stated = |length| match length {
            Some(Length::Of(size)) => size.0,
            _ => 0,
        };
        let unpadded = Self { body_length: None, ..self.clone() }.body_text(Size::CONTRACT_BODY);
        let value = self.body.as_ref().map_or(1, String::len);
        let padding = stated(self.body_length).saturating_sub(value);
        Size(unpadded.len().saturating_add(padding).max(stated(self.answer_length)))
    }
}
