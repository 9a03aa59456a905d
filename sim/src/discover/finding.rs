//! What a probe found out about one key of a profile.

use serde::Serialize;
use toml::{Table, Value};

use crate::live::LiveError;
use crate::profile::Profile;

/// The keys that stand outside `[behaviour]`.
pub(super) const TOP_LEVEL: [&str; 4] = ["stores", "notifiers", "notifier_follows_store", "layout"];

pub(super) struct Finding {
    pub key: &'static str,
    /// `None` leaves the key as it was.
    pub value: Option<Value>,
    /// What was seen, in a sentence.
    pub seen: String,
}

impl Finding {
    pub fn new(key: &'static str, value: impl Serialize, seen: impl Into<String>) -> Self {
        let value = Value::try_from(value).expect("a profile's values are plain data");
        Self { key, value: Some(value), seen: seen.into() }
    }

    /// For a key that the subject's other choices make pointless.
    pub fn unused(key: &'static str, why: &str) -> Self {
        Self { key, value: None, seen: format!("Not used: {why}.") }
    }

    pub fn untold(key: &'static str, why: impl std::fmt::Display) -> Self {
        Self { key, value: None, seen: format!("Could not tell: {why}.") }
    }
}

/// Why a whole probe found nothing.
pub(super) enum Untold {
    Because(String),
    /// The harness failed, which ends the discovery.
    Trouble(LiveError),
}

impl<T: Into<String>> From<T> for Untold {
    fn from(why: T) -> Self {
        Self::Because(why.into())
    }
}

pub(super) type Found = Result<Vec<Finding>, Untold>;

/// The findings of a probe, or else one for each of its `keys` that says why there are none.
pub(super) fn complete(keys: &[&'static str], found: Found) -> Result<Vec<Finding>, LiveError> {
    found.or_else(|untold| match untold {
        Untold::Because(why) => Ok(keys.iter().map(|key| Finding::untold(key, &why)).collect()),
        Untold::Trouble(error) => Err(error),
    })
}

/// `profile` with the values of `findings`. One that no profile can hold beside the others is withdrawn.
pub(super) fn apply(profile: &Profile, findings: &mut [Finding]) -> Profile {
    let mut profile = profile.clone();
    // A value may fit only once a later one has replaced what the given profile had.
    for is_last_pass in [false, true] {
        for finding in findings.iter_mut() {
            match finding.value.as_ref().map(|value| with(&profile, finding.key, value)) {
                Some(Ok(amended)) => profile = amended,
                Some(Err(problem)) if is_last_pass => {
                    finding.value = None;
                    finding.seen = format!("Could not tell: {} But {problem}.", finding.seen);
                }
                _ => {}
            }
        }
    }
    profile
}

/// `profile` with one key set, or why that cannot be.
pub(super) fn with(profile: &Profile, key: &str, value: &Value) -> Result<Profile, String> {
    let mut old = profile.clone();
    if matches!(key, "releases" | "keeps") {
        (old.behaviour.releases, old.behaviour.keeps) = (None, None);
    }
    let mut table = Table::from_iter([(key.to_owned(), value.clone())]);
    if !TOP_LEVEL.contains(&key) {
        table = Table::from_iter([("behaviour".to_owned(), table.into())]);
    }
    let mut amended = old.amended(&table.to_string()).map_err(|error| error.problem)?;
    amended.folder = old.folder;
    Ok(amended)
}
