//! `takeover`: when a holder dies, its key runs again within a poll of the lease's end.

use crate::judge::case::Case;
use crate::judge::finding::Finding;
use crate::judge::ledger::Ledger;
use crate::terms::Rule;

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(ledger.missed_under(case, Rule::Takeover, |_| {
        "; a duplicate must take over a key whose lease has ended".to_owned()
    }));
}
