//! What becomes of a run that did not pass on a fleet that had played other scenarios.

use crate::judge::Verdict;
use crate::report::Run;
use crate::terms::shell_words;

const MAX_NAMED: usize = 3;

/// Says in each violation of `run` that only a used fleet showed it. `earlier` is what that played.
pub(super) fn label(run: &mut Run, earlier: &[String]) {
    let (unnamed, named) = earlier.split_at(earlier.len().saturating_sub(MAX_NAMED));
    let more = match unnamed.len() {
        0 => String::new(),
        count => format!("{count} others and then "),
    };
    for violation in run.judgement.violations.iter_mut().filter(|it| it.known.is_none()) {
        let (named, message) = (named.join(", "), &violation.message);
        violation.message =
            format!("seen only on a used fleet, which had played {more}{named}: {message}");
    }
    // One job plays them on one fleet again, and in this order.
    let name = &run.history.setup.scenario;
    let command = |names: &[String]| {
        shell_words(["idemlab", "conform"].into_iter().chain(names.iter().map(String::as_str)))
    };
    if let Some(flags) = run.rerun.strip_prefix(&command(std::slice::from_ref(name))) {
        let names = [earlier, std::slice::from_ref(name)].concat();
        run.rerun = format!("{}{flags} --jobs 1", command(&names));
    } else {
        run.rerun += " # on a new fleet, where it passed";
    }
}

/// Whether `run` has a wrong outcome, which no busy machine explains.
pub(super) fn has_wrong_outcome(run: &Run) -> bool {
    run.judgement.verdict == Verdict::Fail
        && run.judgement.violations.iter().any(|it| it.known.is_none() && !it.rests_on_timing)
}
