//! Tells, from the outside, whether two answers come from one run.
//!
//! There are three signs, and a service may give any of them: the count of effects, bodies that
//! differ from run to run, and the header that marks a replay.

use serde_json::Value;

use super::plan::Round;
use super::play::{Exchange, Played, Transcript};
use super::profile::ServiceProfile;
use crate::profile::{Bodies, ReplayedHeaders};

/// Gateways add headers of their own to each answer, so only these and the listed ones are compared.
const COMPARED_HEADERS: [&str; 2] = ["content-type", "location"];

pub(super) struct Signs<'a> {
    pub profile: &'a ServiceProfile,
    /// By how much one run moves the count, if the count can be trusted.
    unit: Option<i64>,
    /// Whether two runs of one request answer differently.
    pub runs_differ: bool,
    /// Whether the service was seen to mark a replay.
    pub marks: bool,
}

impl<'a> Signs<'a> {
    pub fn new(profile: &'a ServiceProfile, transcript: &Transcript) -> Self {
        let round = |round| transcript.rounds.iter().find(|it| it.round == round);
        let unit = round(Round::Sample).and_then(|it| it.effects);
        let unit = unit.filter(|&unit| unit != 0 && transcript.doubt.is_none());
        let mut signs = Self { profile, unit, runs_differ: false, marks: false };
        if let Some([one, other]) = round(Round::TwoKeys).map(|it| &it.exchanges[..]) {
            signs.runs_differ =
                one.succeeded() && other.succeeded() && signs.difference(one, other).is_some();
        }
        signs.marks =
            transcript.rounds.iter().flat_map(|it| &it.exchanges).any(|it| signs.is_marked(it));
        signs
    }

    pub fn counts(&self) -> bool {
        self.unit.is_some()
    }

    /// How many runs the count shows for a round.
    pub fn runs(&self, played: &Played) -> Option<i64> {
        played.effects?.checked_div(self.unit?)
    }

    /// Some services send the header with every answer, and `false` in the first.
    pub fn is_marked(&self, exchange: &Exchange) -> bool {
        let name = self.profile.behaviour.replay_header.as_str();
        let value = exchange.response().and_then(|response| response.headers().get(name));
        value.is_some_and(|value| !value.as_bytes().eq_ignore_ascii_case(b"false"))
    }

    /// A header that `replay` has and `first` lacks, and that looks like a mark.
    pub fn likely_mark(&self, first: &Exchange, replay: &Exchange) -> Option<String> {
        let (first, replay) = (first.response()?.headers(), replay.response()?.headers());
        let is_likely =
            |name: &str| ["replay", "idempot", "cache"].iter().any(|it| name.contains(it));
        let mut names = replay.keys().filter(|name| first.get(*name) != replay.get(*name));
        names
            .find(|name| is_likely(name.as_str()))
            .map(|name| self.profile.secrets.mask(name.as_str()))
    }

    /// The first part in which two answers differ.
    pub fn difference(&self, one: &Exchange, other: &Exchange) -> Option<String> {
        let (a, b) = (one.response()?, other.response()?);
        if a.status() != b.status() {
            return Some(format!(
                "the status ({} and {})",
                a.status().as_u16(),
                b.status().as_u16()
            ));
        }
        let behaviour = &self.profile.behaviour;
        let listed = match &behaviour.replayed_headers {
            ReplayedHeaders::Only(names) => Vec::from_iter(names.iter().map(String::as_str)),
            ReplayedHeaders::All(_) => COMPARED_HEADERS.to_vec(),
        };
        // An answer may echo its key, which says nothing about the run.
        let keyless = |it: &Exchange, text: &[u8]| match one.key == other.key {
            true => text.to_vec(),
            false => String::from_utf8_lossy(text).replace(&it.key, "").into_bytes(),
        };
        let differs =
            |name: &&str| !a.headers().get_all(*name).iter().eq(b.headers().get_all(*name));
        let body = self.body_difference(&keyless(one, a.body()), &keyless(other, b.body()));
        body.or_else(|| listed.into_iter().find(differs).map(|name| format!("the header `{name}`")))
    }

    fn body_difference(&self, one: &[u8], other: &[u8]) -> Option<String> {
        let ServiceProfile { ignored_fields, behaviour, secrets, .. } = self.profile;
        let json = |body: &[u8]| {
            let mut json: Value = serde_json::from_slice(body).ok()?;
            ignored_fields.iter().for_each(|field| _ = json.pointer_mut(field).map(Value::take));
            Some(json)
        };
        match json(one).zip(json(other)).map(|(one, other)| differing_field(&one, &other)) {
            _ if one == other => None,
            Some(None) if behaviour.bodies == Bodies::Json || !ignored_fields.is_empty() => None,
            Some(None) => {
                Some("the spelling of equal JSON (`bodies = \"json\"` allows that)".to_owned())
            }
            Some(Some(field)) if !field.is_empty() => {
                Some(format!("the field `{}`", secrets.mask(&field)))
            }
            _ => Some("the body".to_owned()),
        }
    }
}

/// A JSON pointer to the first difference. It stops at a name that may be data, such as a token.
fn differing_field(one: &Value, other: &Value) -> Option<String> {
    let is_word = |name: &str| {
        name.len() <= 24 && name.chars().all(|it| it.is_ascii_alphabetic() || "_-".contains(it))
    };
    let within = |(name, value): (&String, &Value)| {
        let inner = differing_field(value, other.get(name)?)?;
        Some(if is_word(name) { format!("/{name}{inner}") } else { String::new() })
    };
    (one != other)
        .then(|| one.as_object().and_then(|it| it.iter().find_map(within)).unwrap_or_default())
}
