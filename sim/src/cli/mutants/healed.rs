//! What `idemlab mutants --healed` says of each shrunk case.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::search::{AfterHealing, Hunt};
use crate::terms::Fault;

fn names(hunt: &Hunt, outcome: AfterHealing) -> Vec<String> {
    let name = |fault: &Fault| match fault.database {
        Some(database) => format!("{} of {database}", fault.kind),
        None => fault.kind.to_string(),
    };
    hunt.faults_with(outcome).map(name).collect()
}

/// The faults, by what became of the case after them.
pub fn as_json(hunt: &Hunt) -> Value {
    json!(BTreeMap::from_iter(AfterHealing::ALL.iter().map(|&it| (it, names(hunt, it)))))
}

/// The totals, and a line for each mutant that was missed after some fault.
pub fn summary(hunts: &[Hunt]) -> String {
    let [caught, crashed, not_hit, missed] =
        [AfterHealing::Caught, AfterHealing::Crashed, AfterHealing::NotHit, AfterHealing::Missed]
            .map(|outcome| hunts.iter().flat_map(|hunt| hunt.faults_with(outcome)).count());
    let totals = format!(
        "A minute after a healed fault: {caught} caught, {missed} missed. In {crashed} more the \
         fault itself crashed the mutant, and {not_hit} were caught after a fault that found nothing to act on.\n"
    );
    let miss = |hunt: &Hunt| {
        let faults = names(hunt, AfterHealing::Missed);
        let why =
            if hunt.is_right() { "depends on exact timing, and is missed" } else { "is HIDDEN" };
        (!faults.is_empty())
            .then(|| format!("- `{}` {why} after {}\n", hunt.mutant, faults.join(", ")))
    };
    totals + &String::from_iter(hunts.iter().filter_map(miss))
}

pub fn markdown(hunts: &[Hunt]) -> String {
    let row = |hunt: &Hunt| {
        let [crashed, not_hit, missed] =
            [AfterHealing::Crashed, AfterHealing::NotHit, AfterHealing::Missed]
                .map(|outcome| names(hunt, outcome).join(", "));
        let (caught, all) = (hunt.faults_with(AfterHealing::Caught).count(), hunt.healed.len());
        format!("| `{}` | {all} | {caught} | {missed} | {crashed} | {not_hit} |\n", hunt.mutant)
    };
    format!(
        "# Shrunk cases after a healed fault\n\nWritten by `idemlab mutants --healed`. {}\n\
         | Mutant | Faults | Caught | Missed after | Crashed by | Caught, but not hit by |\n\
         |---|--:|--:|---|---|---|\n{}",
        summary(hunts),
        String::from_iter(hunts.iter().filter(|hunt| !hunt.healed.is_empty()).map(row))
    )
}
