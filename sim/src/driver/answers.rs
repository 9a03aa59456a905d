//! The handler's responses. Each names its run, so that a client's answer shows whose it is.

use std::time::Duration;

use crate::history::{Octets, Response, RunId};
use crate::profile::Behaviour;
use crate::scenario::{Answer, releasing_status};

/// A response, short of the run that it will name.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub status: u16,
    pub answer: Answer,
    /// The size that a JSON body is padded to.
    pub length: usize,
    /// If the body comes in chunks: the time from the first to the last.
    pub streams_for: Option<Duration>,
}

/// Valid JSON that `jsonb` refuses, that a double rounds, and that is not ASCII.
const ODD_JSON: &str = concat!(
    r#","nul":"a\u0000b","id":9007199254740993,"least":-9223372036854775807"#,
    r#","huge":123456789012345678901234567890,"escaped":"\ud83d\ude00","text":"żółć 雪 😀""#,
);

impl Reply {
    /// What a step asks for, with the gaps filled in from `self`.
    pub fn with(self, status: Option<u16>, answer: Option<Answer>, behaviour: &Behaviour) -> Self {
        let releasing = answer
            .filter(|&answer| answer == Answer::Release)
            .and_then(|_| releasing_status(behaviour));
        let status = status.or(releasing).unwrap_or(self.status);
        // A library may free the key as soon as it sees the status, which would look like a second
        // run beside one that is still streaming.
        let streams_for = self.streams_for.filter(|_| !behaviour.frees(status));
        Self { status, answer: answer.unwrap_or(self.answer), streams_for, ..self }
    }

    /// JSON, with a status that the subject stores.
    pub fn kept(behaviour: &Behaviour) -> Self {
        let status = [201, 200].into_iter().find(|&status| !behaviour.frees(status));
        Self { status: status.unwrap_or(201), answer: Answer::Json, length: 0, streams_for: None }
    }

    /// `None` if the handler throws.
    pub fn for_run(self, run: RunId) -> Option<Response> {
        let json = |more: &str| {
            let mut text = format!(r#"{{"run":{run}{more}"#);
            if let Some(padding) = self.length.checked_sub(text.len() + r#","pad":""}"#.len()) {
                text += &format!(r#","pad":"{}""#, "x".repeat(padding));
            }
            ("application/json", (text + "}").into_bytes())
        };
        let (content_type, body) = match self.answer {
            Answer::Throw => return None,
            _ if matches!(self.status, 204 | 205 | 304) => ("", Vec::new()),
            Answer::Empty => ("text/plain", Vec::new()),
            Answer::Binary => {
                let body = (0..=u8::MAX).rev().chain(format!("run {run}\r\n\0").into_bytes());
                ("application/octet-stream", body.collect())
            }
            Answer::Large => json(&format!(r#","text":"{}""#, "żółć 雪 ".repeat(15_750))),
            Answer::OddJson => json(ODD_JSON),
            _ => json(""),
        };
        let mut headers = Vec::with_capacity(3);
        let mut add =
            |name: &str, value: &[u8]| headers.push((name.to_owned(), Octets::copy(value)));
        if !content_type.is_empty() {
            add("content-type", content_type.as_bytes());
        }
        add("location", format!("/orders/{run}").as_bytes());
        add("x-run", run.to_string().as_bytes());
        match self.answer {
            Answer::RepeatedHeaders => {
                add(
                    "set-cookie",
                    format!("run={run}; Expires=Fri, 01 Jan 2100 00:00:00 GMT").as_bytes(),
                );
                add("set-cookie", b"basket=full; Path=/");
                add("x-tag", b"zebra");
                add("x-tag", b"aardvark");
            }
            Answer::OddHeaders => {
                add("x-empty", b"");
                add("x-bytes", b"caf\xe9 \"\\ \xff");
            }
            _ => {}
        }
        Some(Response { status: self.status, headers, body: Octets(body.into()) })
    }
}
