//! A fault that has healed excuses nothing: the shrunk cases in `reports/mutants` still fail a
//! minute later. `idemlab mutants --healed` plays every case after every fault; this is a slice.

use std::path::Path;

use idemlab::mutants::Mutant;
use idemlab::scenario::Scenario;
use idemlab::search::{AfterHealing, Target, healed_faults};
use idemlab::terms::{FaultKind, Pair};

fn case(mutant: Mutant) -> (Scenario, Pair) {
    let case = Scenario::load(Path::new(&format!("../reports/mutants/{mutant}.toml"))).unwrap();
    let pair = Pair { store: case.store.unwrap(), notifier: case.notifier.unwrap() };
    (case, pair)
}

/// The faults of `kinds` after which `mutant`'s case, played on `target`, has another outcome.
fn exceptions(
    target: &Target,
    mutant: Mutant,
    kinds: impl Fn(FaultKind) -> bool,
    expected: AfterHealing,
) -> Vec<String> {
    let (case, pair) = case(mutant);
    let mut faults = healed_faults(target, pair);
    faults.retain(|fault| kinds(fault.kind));
    assert!(!faults.is_empty(), "no such fault applies to {mutant}");
    let exceptions = faults.iter().filter_map(|fault| {
        let outcome = AfterHealing::of(target, &case, pair, fault).unwrap();
        (outcome != expected).then(|| format!("{mutant} after {}: {outcome}", fault.kind))
    });
    exceptions.collect()
}

fn assert_caught(mutants: &[Mutant], kinds: impl Fn(FaultKind) -> bool) {
    let missed = mutants.iter().flat_map(|&mutant| {
        exceptions(&Target::mutant(mutant), mutant, &kinds, AfterHealing::Caught)
    });
    assert_eq!(Vec::from_iter(missed), Vec::<String>::new());
}

#[test]
fn a_second_run_is_caught_after_any_fault_of_a_store_or_a_server() {
    assert_caught(&[Mutant::RecordEndsWithLease], |kind| {
        !kind.is_notifier_fault() && kind != FaultKind::ForgetScripts
    });
}

#[test]
fn a_missed_wake_is_caught_after_faults_of_the_notifier() {
    use FaultKind::*;
    assert_caught(&[Mutant::ReleaseNotAnnounced], |kind| {
        [DropNotifications, HalfOpenListener, DeafenListener, HangPublish].contains(&kind)
    });
}

#[test]
fn every_case_is_caught_after_a_restart_of_its_databases() {
    // As in the command, a case that depends on exact timing may be missed.
    let table = std::fs::read_to_string("../reports/mutants/README.md").unwrap();
    let (_, fragile) = table.split_once("depend on exact timing: ").unwrap_or_default();
    let fragile = Vec::from_iter(fragile.split('.').take(1).flat_map(|names| names.split(", ")));
    // A restart crashes this one by itself.
    let is_wanted = |it: &Mutant| {
        it.rule().is_some()
            && *it != Mutant::ListenerErrorIsFatal
            && !it.needs_real_postgres()
            && !fragile.contains(&it.name())
    };
    let mutants = Vec::from_iter(Mutant::ALL.iter().copied().filter(is_wanted));
    assert_caught(&mutants, |kind| kind == FaultKind::RestartDatabase);
}

/// What is caught above is the bug, and not the fault in front of it.
#[test]
fn the_reference_is_not_caught_in_the_same_runs() {
    use FaultKind::*;
    let kinds = |kind| [RestartDatabase, KillServer, HoldCalls].contains(&kind);
    let accused =
        exceptions(&Target::reference(), Mutant::RecordEndsWithLease, kinds, AfterHealing::Missed);
    assert_eq!(accused, Vec::<String>::new());
}
