//! The file that describes a running service.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;
use url::Url;

use super::secrets::{Secrets, Text};
use crate::profile::Behaviour;
use crate::source::{FileError, Source};
use crate::terms::{Rule, duration};

/// Stands for a value that is new in each round of requests.
pub(super) const UNIQUE: &str = "{unique}";
const MAX_DURATION: Duration = Duration::from_secs(600);
/// The client sets these itself.
const FRAMING: [&str; 3] = ["connection", "content-length", "transfer-encoding"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<String>,
    url: String,
    method: Option<String>,
    key_header: Option<String>,
    #[serde(default)]
    body: String,
    other_body: Option<String>,
    #[serde(default, with = "duration::optional")]
    timeout: Option<Duration>,
    #[serde(default)]
    ignored_fields: Vec<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    other_caller: BTreeMap<String, String>,
    effects: Option<EffectsTable>,
    #[serde(default)]
    behaviour: Behaviour,
    #[serde(default)]
    known: BTreeMap<Rule, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EffectsTable {
    url: String,
    method: Option<String>,
    #[serde(default)]
    body: String,
    #[serde(default)]
    pointer: String,
    #[serde(default, with = "duration::optional")]
    settles_within: Option<Duration>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

/// Header values by their lower-case names.
pub(super) type Headers = BTreeMap<String, Text>;

/// A request, in which [`UNIQUE`] has yet to be filled in.
#[derive(Clone)]
pub(super) struct Template {
    pub method: Method,
    pub url: Text,
    pub headers: Headers,
    pub body: Text,
}

/// How to count what the sample request brings about.
pub(super) struct Effects {
    pub request: Template,
    pub pointer: String,
    pub settles_within: Duration,
}

/// Where a running service is, what to send it, and which lawful choices it made.
pub struct ServiceProfile {
    pub(super) name: String,
    /// Every connection goes to this scheme, host and port.
    pub(super) origin: Url,
    pub(super) sample: Template,
    pub(super) key_header: String,
    pub(super) other_body: Option<Text>,
    pub(super) other_caller: Headers,
    pub(super) effects: Option<Effects>,
    pub(super) timeout: Duration,
    pub(super) ignored_fields: Vec<String>,
    pub(super) behaviour: Behaviour,
    pub(super) known: BTreeMap<Rule, String>,
    pub(super) secrets: Secrets,
}

/// A key, and what is wrong with its value. It never quotes the value.
type Refusal = (String, String);

fn refusal(key: &str, problem: impl ToString) -> Refusal {
    (key.to_owned(), problem.to_string())
}

fn require(holds: bool, key: &str, problem: &str) -> Result<(), Refusal> {
    holds.then_some(()).ok_or_else(|| refusal(key, problem))
}

impl ServiceProfile {
    /// Reads and checks the file, and takes its secrets from the environment.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let source = Source::read(path)?;
        if source.parse::<toml::Table>()?.contains_key("command") {
            let problem = "this profile starts a server of its own, so give it to `idemlab conform`. \
                           `idemlab init service` writes one for a running service";
            return Err(source.error_at_key("command", problem));
        }
        Self::from_file(source.parse()?)
            .map_err(|(key, problem)| source.error_at_key(&key, format!("`{key}` {problem}")))
    }

    fn from_file(file: File) -> Result<Self, Refusal> {
        let mut secrets = Secrets::default();
        let mut expand = |key, text: &str| secrets.expand(text).map_err(|it| refusal(key, it));
        let (url, body) = (expand("url", &file.url)?, expand("body", &file.body)?);
        let other_body = file.other_body.map(|text| expand("other_body", &text)).transpose()?;
        let differs = other_body.as_ref().is_none_or(|other| other.sent != body.sent);
        require(differs, "other_body", "must differ from `body`")?;

        let origin =
            Url::parse(&url.sent).map_err(|it| refusal("url", format!("is no URL: {it}")))?;
        require(
            matches!(origin.scheme(), "http" | "https"),
            "url",
            "must begin with http:// or https://",
        )?;
        let has_no_user = origin.username().is_empty() && origin.password().is_none();
        require(
            has_no_user,
            "url",
            "must not hold credentials; put `authorization` under [headers]",
        )?;

        let key_header =
            file.key_header.unwrap_or("Idempotency-Key".to_owned()).to_ascii_lowercase();
        require(HeaderName::try_from(&key_header).is_ok(), "key_header", "is not a header's name")?;
        let mut read = |table| headers(table, &key_header, &mut secrets);
        let (headers_of_sample, other_caller) = (read(file.headers)?, read(file.other_caller)?);
        let is_other = |(name, other): (&String, &Text)| {
            headers_of_sample.get(name).is_none_or(|own| own.sent != other.sent)
        };
        let is_another = other_caller.is_empty() || other_caller.iter().any(is_other);
        require(
            is_another,
            "other_caller",
            "has the same values as [headers], so it is the same caller",
        )?;
        let method = method(file.method, Method::POST)?;
        let sample = Template { method, url, headers: headers_of_sample, body };
        let effects = file.effects.map(|it| it.read(&sample, &origin, &key_header, &mut secrets));

        let timeout = file.timeout.unwrap_or(Duration::from_secs(15));
        let is_fit = !timeout.is_zero() && timeout <= MAX_DURATION;
        require(is_fit, "timeout", "must be above zero, and 10 minutes at most")?;
        let are_pointers = file.ignored_fields.iter().all(|field| field.starts_with('/'));
        require(
            are_pointers,
            "ignored_fields",
            "must list JSON pointers, such as \"/request_id\"",
        )?;
        Ok(Self {
            name: file.name.unwrap_or_else(|| "the service".to_owned()),
            effects: effects.transpose()?,
            ignored_fields: file.ignored_fields,
            behaviour: file.behaviour,
            known: file.known,
            origin,
            sample,
            key_header,
            other_body,
            other_caller,
            timeout,
            secrets,
        })
    }
}

impl EffectsTable {
    fn read(
        self,
        sample: &Template,
        origin: &Url,
        key_header: &str,
        secrets: &mut Secrets,
    ) -> Result<Effects, Refusal> {
        let url = secrets.expand(&self.url).map_err(|it| refusal("effects.url", it))?;
        let is_beside = origin.join(&url.sent).is_ok_and(|url| url.origin() == origin.origin());
        require(
            is_beside,
            "effects.url",
            "must be a path, or have the scheme, host and port of `url`: requests go nowhere else",
        )?;
        let is_pointer = self.pointer.is_empty() || self.pointer.starts_with('/');
        require(is_pointer, "pointer", "must be a JSON pointer, such as \"/count\"")?;
        let settles_within = self.settles_within.unwrap_or(Duration::from_millis(100));
        require(settles_within <= MAX_DURATION, "settles_within", "must be 10 minutes at most")?;
        let mut all = sample.headers.clone();
        all.extend(headers(self.headers, key_header, secrets)?);
        let body = secrets.expand(&self.body).map_err(|it| refusal("effects.body", it))?;
        let request =
            Template { method: method(self.method, Method::GET)?, url, headers: all, body };
        Ok(Effects { request, pointer: self.pointer, settles_within })
    }
}

fn method(written: Option<String>, default: Method) -> Result<Method, Refusal> {
    let parsed = written.map_or(Ok(default), |name| name.to_ascii_uppercase().parse());
    parsed.map_err(|_| refusal("method", "is not an HTTP method"))
}

fn headers(
    table: BTreeMap<String, String>,
    key_header: &str,
    secrets: &mut Secrets,
) -> Result<Headers, Refusal> {
    let read = |(name, written): (String, String)| {
        let lower = name.to_ascii_lowercase();
        require(HeaderName::try_from(&name).is_ok(), &name, "is not a header's name")?;
        let is_ours = lower == key_header || FRAMING.contains(&lower.as_str());
        require(!is_ours, &name, "is set by the harness; leave it out")?;
        let value = secrets.expand_header(&name, &written).map_err(|it| refusal(&name, it))?;
        let is_fit = HeaderValue::try_from(&value.sent).is_ok();
        require(is_fit, &name, "has a line break or another character that no header may have")?;
        Ok((lower, value))
    };
    table.into_iter().map(read).collect()
}
