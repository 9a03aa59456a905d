//! Finds out which lawful choices a subject has made, so that nobody has to guess its profile.
//!
//! A probe is a short scenario with no expectations, and a reading of its history. It records a
//! value only if the subject behaves as that choice says. Anything else is left at its default and
//! described, so that `conform` still finds a bug.

mod explain;
mod finding;
mod pairs;
mod print;
mod prober;
mod probes;
mod seen;

pub use explain::explanations;
use finding::{Finding, Untold};
use prober::{Prober, side_by_side};

use crate::live::{Lab, LiveError};
use crate::profile::{Behaviour, Profile};
use crate::terms::Pair;

/// A subject's profile as it was found, with what was seen.
pub struct Discovery {
    /// The profile that was given, with the values that were found.
    profile: Profile,
    given: Profile,
    findings: Vec<Finding>,
    probed_on: Pair,
}

/// Probes `given`'s server on those of `pairs` that it turns out to support.
pub fn discover(lab: &Lab, given: &Profile, pairs: &[Pair]) -> Result<Discovery, LiveError> {
    // What the profile says of the library's behaviour must not steer the probes.
    let mut blank = given.clone();
    blank.behaviour = Behaviour::default();
    blank.behaviour.key_shape = given.behaviour.key_shape.clone();
    let (pairs, mut findings) = pairs::find(lab, &blank, pairs)?;
    let mut prober = Prober { lab, given, profile: finding::apply(&blank, &mut findings), pairs };
    lab.check(&prober.profile, prober.usual_pair(), &[])?;

    // Every other probe needs a status that is stored.
    let (keys, statuses) = probes::FIRST;
    let first = statuses(&prober);
    let obstacle = if let Err(Untold::Because(why)) = &first { Some(why.clone()) } else { None };
    findings.extend(finding::complete(keys, first)?);
    prober.profile = finding::apply(&blank, &mut findings);

    let outcomes = side_by_side(lab, probes::REST, |(keys, probe)| {
        let outcome =
            obstacle.clone().map_or_else(|| probe(&prober), |why| Err(Untold::Because(why)));
        finding::complete(keys, outcome)
    });
    for outcome in outcomes {
        findings.extend(outcome?);
    }
    let profile = finding::apply(given, &mut findings);
    Ok(Discovery { profile, given: given.clone(), findings, probed_on: prober.usual_pair() })
}
