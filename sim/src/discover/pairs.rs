//! Finds where a subject runs at all: on which stores and notifiers, with whose table, and with which keys.

use super::finding::{Finding, Untold};
use super::prober::{Script, side_by_side};
use super::seen::Seen;
use crate::history::{Record, What};
use crate::live::{Lab, LiveError};
use crate::profile::{KeyShape, Layout, Profile};
use crate::terms::{Database, Notifier, Pair};

/// What one request and its duplicate showed on each pair where the server started.
struct Survey {
    profile: Profile,
    seen: Vec<(Pair, Seen)>,
}

/// The pairs among `candidates` that the subject supports, and the keys that say so.
pub(super) fn find(
    lab: &Lab,
    profile: &Profile,
    candidates: &[Pair],
) -> Result<(Vec<Pair>, Vec<Finding>), LiveError> {
    let mut survey = Survey::of(lab, profile.clone(), candidates)?;
    let mut findings = Vec::new();
    let refusal =
        survey.seen.iter().find_map(|(_, seen)| seen.of("first").refusal().filter(|&it| it < 500));
    if let Some(status) =
        refusal.filter(|_| survey.served().is_empty() && profile.behaviour.key_shape.is_none())
    {
        let mut profile = profile.clone();
        profile.behaviour.key_shape = Some(KeyShape::uuid());
        survey = Survey::of(lab, profile, candidates)?;
        let seen = format!("A key of letters, digits and hyphens got {status}, and a UUID ran.");
        findings.push(Finding::new("key_shape", KeyShape::uuid(), seen));
    }
    // The table that the harness creates may be in the way of a library that makes its own.
    if survey.profile.layout == Layout::Spec && !survey.has_spec_record() {
        let mut profile = survey.profile.clone();
        profile.layout = Layout::Own;
        let own = Survey::of(lab, profile, candidates)?;
        if own.served().len() >= survey.served().len() {
            survey = own;
        }
    }
    let (served, mut pairs) = (survey.served(), survey.supported());
    if served.is_empty() {
        // The first check has the words for what is wrong.
        lab.check(profile, candidates[0], &[])?;
        let problem = "ran no request that had a key.".to_owned();
        return Err(LiveError::Subject { name: profile.name.clone(), problem, log: String::new() });
    }
    if pairs.is_empty() {
        pairs = vec![Pair::EXTERNAL];
    }
    findings.extend(keys_for(&mut pairs, candidates));
    let layout = survey.profile.layout;
    findings.push(Finding::new("layout", layout, match layout {
        Layout::Spec if survey.has_spec_record() => "A stored response was where the protocol puts it.",
        Layout::Spec => "No record was where the protocol puts it, but the server needs the protocol's table.",
        Layout::Own if profile.layout == Layout::Own => "As given. The server ran with no table from the harness.",
        Layout::Own => "No record was where the protocol puts it.",
    }));
    Ok((pairs, findings))
}

impl Survey {
    fn of(lab: &Lab, profile: Profile, pairs: &[Pair]) -> Result<Self, LiveError> {
        let play = |pair: &Pair| {
            // Some libraries subscribe only for their first waiter.
            let mut script = Script::new(1, "wait = '1s'");
            script.hold("first", 1).send("duplicate", 1, "first", "").wait(300);
            script.step("finish = 'first', status = 200").answered("first").wait(200);
            if profile.layout == Layout::Spec && pair.store != Database::External {
                script.step("inspect = 'first'");
            }
            script.play(lab, &profile, *pair)
        };
        let mut seen = Vec::new();
        for (pair, outcome) in pairs.iter().zip(side_by_side(lab, pairs, play)) {
            match outcome {
                Ok(it) => seen.push((*pair, it)),
                Err(Untold::Because(_)) => {}
                Err(Untold::Trouble(error)) => return Err(error),
            }
        }
        Ok(Self { profile, seen })
    }

    fn served(&self) -> Vec<&(Pair, Seen)> {
        self.seen.iter().filter(|(_, seen)| seen.of("first").ran()).collect()
    }

    /// The pairs whose databases it really used. A server may ignore a variable, and still serve.
    fn supported(&self) -> Vec<Pair> {
        let is_used = |(pair, seen): &&(Pair, Seen)| {
            let reached = |it| {
                seen.has(|what| matches!(what, What::Connected { database, .. } if *database == it))
            };
            let notifies = seen
                .has(|what| matches!(what, What::SubscribeSent { .. } | What::Announced { .. }));
            let uses_notifier =
                pair.notifier.database().map_or(!notifies, |it| notifies && reached(it));
            reached(pair.store)
                && seen.has(|what| matches!(what, What::CallSent { .. }))
                && uses_notifier
        };
        self.served().into_iter().filter(is_used).map(|(pair, _)| *pair).collect()
    }

    fn has_spec_record(&self) -> bool {
        let is_stored = |it: &Record| it.fingerprint.is_some() && it.status.is_some();
        self.seen.iter().any(|(_, seen)| {
            seen.has(
                |what| matches!(what, What::Inspected { record: Some(it), .. } if is_stored(it)),
            )
        })
    }
}

/// The keys that come nearest to `pairs`, which is cut down to what they can express.
fn keys_for(pairs: &mut Vec<Pair>, candidates: &[Pair]) -> Vec<Finding> {
    let mut stores = Vec::from_iter(pairs.iter().map(|pair| pair.store));
    stores.dedup();
    let with_every_store = |&notifier: &Notifier| {
        stores.iter().all(|&store| pairs.contains(&Pair { store, notifier }))
    };
    let mut notifiers = Vec::from_iter(Notifier::ALL.iter().copied().filter(with_every_store));
    let follows = notifiers.is_empty();
    if follows {
        notifiers = stores.iter().map(|&store| store.into()).collect();
    }
    let names = |pairs: &[Pair]| Vec::from_iter(pairs.iter().map(Pair::to_string)).join(", ");
    let unused = Vec::from_iter(candidates.iter().copied().filter(|pair| !pairs.contains(pair)));
    let (of_stores, of_notifiers) = match &pairs[..] {
        [Pair::EXTERNAL] => (
            "It served without any database of the harness. Add `store_address` for faults on its store.".to_owned(),
            "The harness sees no notifier of an external store.".to_owned(),
        ),
        _ if unused.is_empty() => ("It sent store calls to each.".to_owned(), "It used each as it was told to.".to_owned()),
        _ => ("It sent store calls to each.".to_owned(), format!("It did not start on, or did not use, {}.", names(&unused))),
    };
    let of_following = match follows {
        true => "It notifies on its store's database, and on no other.",
        false => "Each of these notifiers went with each of these stores.",
    };
    if follows && pairs.iter().any(|pair| pair.notifier == pair.store.into()) {
        pairs.retain(|pair| pair.notifier == pair.store.into());
    } else {
        pairs.retain(|pair| notifiers.contains(&pair.notifier) || follows);
    }
    vec![
        Finding::new("stores", stores, of_stores),
        Finding::new("notifiers", notifiers, of_notifiers),
        Finding::new("notifier_follows_store", follows, of_following),
    ]
}
