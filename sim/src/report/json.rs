//! The report for programs. Keys may be added, but none is ever renamed or removed.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::checks::{CheckCounts, waived};
use super::findings::Finding;
use super::histogram::Histogram;
use super::load::LoadFigures;
use super::results::Listed;
use super::story::Story;
use super::tally::Tally;
use super::untested::{PartlyTested, Untested};
use super::{FORMAT, Report};
use crate::judge::{Checks, Situation, Violation};
use crate::terms::Pair;

impl Report {
    /// What `--json` prints and `report.json` holds. Paths start from the report's folder.
    pub fn json(&self) -> Value {
        self.json_in(None)
    }

    /// The same for a report that is saved in `folder`, which the commands of shrunk runs name.
    pub fn json_in(&self, folder: Option<&Path>) -> Value {
        let total = self.tallies.total();
        let listed = self.listed_in(folder);
        let not_tested = Vec::from_iter(self.untested().iter().map(untested));
        let mut report = json!({
            "format": FORMAT,
            "command": self.command(),
            "subjects": self.subjects.lines(),
            "verdict": self.verdict(),
            "runs": total.runs,
            "requests": total.requests,
            "verdicts": total.verdicts,
            "not_run": self.played_and_left_out().1,
            "findings": Vec::from_iter(self.findings(&listed).iter().map(finding)),
            "waiting": self.waiting_in_words(),
            "results": Vec::from_iter(listed.iter().map(result)),
            "pairs": Vec::from_iter(self.tallies.pairs().map(pair)),
            "coverage": BTreeMap::from_iter(Situation::ALL.iter().map(|&it| (it, self.reached(it)))),
            "second_runs": self.second_runs.json(),
            "warnings": self.advice.warnings(),
            "to_make_it_apply": self.remedies(),
            "failures": self.failures.lines(),
            "doubts": self.all_doubts(),
            "notes": ([self.notes.lines(), self.trade_offs.lines()].concat()),
            "counts": self.counts,
            "gone_since_baseline": self.gone_since_baseline,
            "seed_failures": self.seed_failures,
            "seeds": self.extent.seeds,
            "checks": total.recorded_checks().map(by_rule),
            "checks_total": total.recorded_checks().map(|counts| checks(&counts.total())),
            "runs_without_checks": self.runs_without_checks(),
            "not_tested": (!self.lacks_checks()).then_some(not_tested),
            "partly_tested": Vec::from_iter(self.partly_tested().iter().map(partly_tested)),
            "not_reproduced": Vec::from_iter(self.suspects.listed().iter().map(suspect)),
        });
        if let Some(simulated) = self.tallies.simulated {
            report["simulated_seconds"] = json!(simulated.time.as_secs_f64());
            report["trace_hash"] = json!(format!("{:016x}", simulated.trace_hash));
        }
        report
    }
}

fn result(listed: &Listed) -> Value {
    let entry = listed.entry;
    json!({
        "scenario": entry.scenario,
        "store": entry.pair.store,
        "notifier": entry.pair.notifier,
        "generated": entry.generated,
        "verdict": entry.verdict,
        "reason": entry.reason,
        "violations": Vec::from_iter(entry.violations.iter().map(violation)),
        "rerun": listed.rerun(),
        "history": listed.history_file(),
        "timeline": listed.timeline_file(),
        "shrunk": listed.shrunk_file(),
        "shrunk_run": listed.shrunk_run.as_deref().map(result),
        "checks": entry.checks.as_ref().map(by_rule),
        "meant_to_check": entry.meant_to_check,
        "load": entry.load.as_ref().map(LoadFigures::json),
        "ruled_out_by": entry.ruled_out_by,
        "profile_lines": entry.profile_lines,
        "not_reproduced": Vec::from_iter(listed.suspects.iter().map(suspect)),
    })
}

fn finding(finding: &Finding) -> Value {
    let example = finding.examples.first().map(|example| {
        let (listed, entry) = (example.listed, example.listed.entry);
        let steps = entry.history().map(Story::new).into_iter().flat_map(|story| {
            Vec::from_iter(story.steps(example.violation).into_iter().map(|step| {
                let said = story.said(step.event);
                json!({
                    "event": step.event,
                    "text": step.text,
                    "is_suspect": step.is_suspect,
                    "source": said.and_then(|said| said.source),
                })
            }))
        });
        json!({
            "scenario": entry.scenario,
            "store": entry.pair.store,
            "notifier": entry.pair.notifier,
            "is_shrunk": entry.is_shrunk,
            "message": example.violation.message,
            "steps": Vec::from_iter(steps),
            "rerun": listed.rerun(),
            "history": listed.history_file(),
            "timeline": listed.timeline_file(),
        })
    });
    json!({
        "cause": finding.cause,
        "seen": finding.seen(),
        "usual_cause": finding.cause.map(|cause| cause.usual()),
        "rule": finding.rule,
        "other_rules": finding.other_rules,
        "known": finding.is_known,
        "runs": finding.runs,
        "example": example,
    })
}

fn suspect(listed: &Listed) -> Value {
    let (entry, replays) = (listed.entry, listed.entry.replays.unwrap_or_default());
    json!({
        "scenario": entry.scenario,
        "store": entry.pair.store,
        "notifier": entry.pair.notifier,
        "rule": entry.chief().map(|chief| chief.rule),
        "message": listed.message(),
        "replays": replays.count,
        "replays_alone": replays.alone,
        "cut_short": replays.cut_short,
        "rerun": entry.rerun,
        "history": listed.history_file(),
        "timeline": listed.timeline_file(),
    })
}

fn by_rule(counts: &CheckCounts) -> Value {
    json!(BTreeMap::from_iter(counts.0.iter().map(|(rule, it)| (rule, checks(it)))))
}

fn checks(checks: &Checks) -> Value {
    json!({ "made": checks.made, "waived": waived(checks), "waived_for": checks.waived })
}

fn untested(it: &Untested) -> Value {
    json!({
        "rule": it.rule,
        "promise": it.rule.about(),
        "reasons": it.reasons(),
        "waived_for": it.checks.waived,
        "not_applicable": it.ruled_out,
        "played": it.played,
    })
}

fn partly_tested(it: &PartlyTested) -> Value {
    json!({ "reason": it.reason, "rules": it.rules, "scenarios": it.scenarios })
}

fn violation(violation: &Violation) -> Value {
    json!({
        "rule": violation.rule,
        "message": violation.message,
        "beyond_specification": violation.beyond_specification,
        "known": violation.known,
        "causes": violation.causes,
    })
}

fn pair((pair, tally): (Pair, &Tally)) -> Value {
    json!({
        "store": pair.store,
        "notifier": pair.notifier,
        "runs": tally.runs,
        "requests": tally.requests,
        "verdicts": tally.verdicts,
        "broken": tally.broken,
        "known": tally.known,
        "checks": tally.recorded_checks().map(by_rule),
        "waits": BTreeMap::from_iter(tally.waits.iter().map(|(state, it)| (state, waits(it)))),
    })
}

fn waits(waits: &Histogram) -> Value {
    let millis = |percent| waits.percentile(percent).as_micros() as f64 / 1e3;
    json!({ "count": waits.count(), "p50_ms": millis(50), "p99_ms": millis(99), "max_ms": millis(100) })
}
