//! `honest-conflict`: a conflict comes only while the key is held, and only after the whole wait.

use crate::judge::case::{Case, Exchange, Outcome};
use crate::judge::finding::Finding;
use crate::judge::ledger::{Hold, Ledger};
use crate::judge::time::{Ms, micros};
use crate::terms::Rule;

pub(super) fn of_key(case: &Case<'_>, ledger: &Ledger<'_>, found: &mut Vec<Finding>) {
    found.extend(ledger.missed_under(case, Rule::HonestConflict, |opening| match opening.after {
        _ if ledger.lost_own_claim(opening.request) => {
            "; a claim that is retried must not lose to itself".to_owned()
        }
        Some(_) if !opening.is_on_arrival() => {
            "; a waiter must try once more when its wait runs out".to_owned()
        }
        _ => String::new(),
    }));
    found.extend(ledger.requests.iter().find_map(|request| too_early(case, ledger, request)));
}

fn too_early(case: &Case<'_>, ledger: &Ledger<'_>, request: &Exchange<'_>) -> Option<Finding> {
    let (server, life) = (request.server, request.life());
    let is_conflict = request.outcome == Outcome::Conflict
        || request.outcome == Outcome::Refusal && ledger.rivals(request, life).next().is_none();
    let wait = case.wait(server);
    // Timers in whole milliseconds round, whatever the store's grain.
    if !is_conflict || life.length() >= wait - micros(case.setup.precision.clock) - 1_000 {
        return None;
    }
    let may_have_left =
        |hold: &Hold<'_>| hold.run.is_none() || hold.gone().min(hold.lease_end.from) <= life.to;
    let is_let_off = !case.behaviour(server).waiter_takes_over
        && ledger.present(life).any(may_have_left)
        || request.response()?.status >= 500 && case.may_have_failed(server, life);
    (!is_let_off).then(|| {
        let message = format!(
            "{request} {}, after only {} of its wait of {}",
            case.answer(request),
            Ms(life.length()),
            Ms(wait)
        );
        Finding::new(Rule::HonestConflict, request, request.closed, message).cosmetic()
    })
}
