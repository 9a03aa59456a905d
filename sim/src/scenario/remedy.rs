//! What would make a scenario apply.

use super::{Need, Scenario};
use crate::history::WorldKind;
use crate::terms::{Database, Pair};

impl Scenario {
    /// What to change, given that the scenario is not applicable on `pair` because of `reason`.
    /// `None` if the reason itself says so.
    pub fn remedy(&self, pair: Pair, reason: &str) -> Option<String> {
        // An empty fleet lacks nothing, so only the pair can be in its way.
        let obstacle = |pair| self.obstacle(&[], pair, WorldKind::Live);
        let lacks_notifier = |pair: Pair| {
            let needs_one =
                reason == Need::Notifier.about() || self.needs.contains(&Need::Notifier);
            needs_one && pair.notifier.database().is_none()
        };
        let fits = |&pair: &Pair| obstacle(pair).is_none() && !lacks_notifier(pair);
        if fits(&pair) {
            return Need::ALL.iter().find(|need| need.about() == reason).map(|need| need.remedy());
        }
        if let Some(Pair { store, notifier }) = Pair::all().find(fits) {
            return Some(format!("run it with `--store {store} --notifier {notifier}`"));
        }
        // Its own `store` or `notifier` rules out every pair that its steps can be played on.
        let free = Self { store: None, notifier: None, ..self.clone() };
        let is_open = |&pair: &Pair| free.obstacle(&[], pair, WorldKind::Live).is_none();
        let changes = |pair: &Pair| {
            let store = self.store.filter(|&it| it != pair.store);
            let notifier = self.notifier.filter(|&it| it != pair.notifier);
            let store = store.map(|_| format!("`store = \"{}\"`", pair.store));
            let notifier = notifier.map(|_| format!("`notifier = \"{}\"`", pair.notifier));
            Vec::from_iter(store.into_iter().chain(notifier))
        };
        let fewest = Pair::all().filter(is_open).map(|it| changes(&it)).min_by_key(Vec::len);
        let is_named = |pair: &Pair| changes(pair).is_empty();
        let why = Pair::all().filter(is_named).filter_map(obstacle).last().unwrap_or_default();
        Some(match fewest.filter(|changes| !changes.is_empty()) {
            Some(changes) => {
                format!("{why}, so give it {}, or take that step out", changes.join(" and "))
            }
            None => {
                "split it in two, as no one store and notifier suit all of its steps".to_owned()
            }
        })
    }
}

impl Need {
    fn remedy(self) -> String {
        let line = match self {
            Self::Live => return "run it with `idemlab conform`".to_owned(),
            Self::Simulated => return "run it with `idemlab sim`".to_owned(),
            Self::Transactions => {
                return "add `--real-postgres`, or use `idemlab conform`".to_owned();
            }
            Self::Reference => {
                return "run it on the reference, with no profile or mutant".to_owned();
            }
            Self::Methods => {
                return "list the method of each request under `methods` in the profile".to_owned();
            }
            Self::Libfaketime => return "install libfaketime".to_owned(),
            Self::MovableClock => {
                return "it needs a server that reads the time through the C library".to_owned();
            }
            Self::Waiting => r#"in_flight = "wait""#,
            Self::WaiterTakeover => "waiter_takes_over = true",
            Self::SparsePolls => r#"max_poll = "500ms""#,
            Self::PromptMismatch => "mismatch_waits = false",
            Self::Lease | Self::Freeing => r#"freed_by = "lease""#,
            Self::WaitLimit => r#"in_flight = "wait""#,
            Self::Expiry => "expires = true",
            Self::Renewal => "renews = true",
            Self::Release => r#"releases = ["429"]"#,
            Self::ThrowHolds | Self::ThrowNotStored => r#"on_throw = "hold""#,
            Self::ThrowReleases => r#"on_throw = "release""#,
            Self::ThrowStored => r#"on_throw = "store""#,
            Self::TtlFromClaim => r#"ttl_from = "claim""#,
            Self::Scopes => "scoped = true",
            Self::PathFingerprint => r#"path = "fingerprint""#,
            Self::KeySyntax => r#"key_syntax = "spec"` and no `key_shape"#,
            Self::Bytes => r#"bodies = "bytes""#,
            Self::ExactlyOnce => "exactly_once = true",
            Self::SharedLayout => r#"layout = "spec""#,
            _ => {
                let keys =
                    self.about().rsplit_once('(').map(|(_, keys)| keys.trim_end_matches(')'));
                return format!(
                    "it needs a profile that offers more under {}",
                    keys.unwrap_or(self.name())
                );
            }
        };
        format!("it needs a subject whose profile has `{line}`")
    }
}

impl Database {
    /// The name in a sentence.
    pub(super) fn title(self) -> String {
        let (initial, rest) = self.name().split_at(1);
        initial.to_uppercase() + rest
    }
}
