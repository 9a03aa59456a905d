//! The report for programs. Keys may be added, but none is ever renamed or removed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::histogram::Histogram;
use super::results::Listed;
use super::tally::Tally;
use super::{FORMAT, Report};
use crate::judge::{Situation, Violation};
use crate::terms::Pair;

impl Report {
    /// What `--json` prints and `report.json` holds. Paths start from the report's folder.
    pub fn json(&self) -> Value {
        let total = self.tallies.total();
        let listed = self.results.listed();
        let mut report = json!({
            "format": FORMAT,
            "command": self.command(),
            "subjects": self.subjects.lines(),
            "verdict": self.verdict(),
            "runs": total.runs,
            "requests": total.requests,
            "verdicts": total.verdicts,
            "results": Vec::from_iter(listed.iter().map(result)),
            "pairs": Vec::from_iter(self.tallies.pairs().map(pair)),
            "coverage": BTreeMap::from_iter(Situation::ALL.iter().map(|&it| (it, self.reached(it)))),
            "failures": self.failures.lines(),
            "doubts": self.all_doubts(),
            "notes": self.notes.lines(),
            "counts": self.counts,
            "seeds": self.extent.seeds,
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
        "rerun": entry.rerun,
        "history": listed.history_file(),
        "timeline": listed.timeline_file(),
        "shrunk": listed.shrunk_file(),
    })
}

fn violation(violation: &Violation) -> Value {
    json!({
        "rule": violation.rule,
        "message": violation.message,
        "beyond_specification": violation.beyond_specification,
        "known": violation.known,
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
        "waits": BTreeMap::from_iter(tally.waits.iter().map(|(state, it)| (state, waits(it)))),
    })
}

fn waits(waits: &Histogram) -> Value {
    let millis = |percent| waits.percentile(percent).as_micros() as f64 / 1e3;
    json!({ "count": waits.count(), "p50_ms": millis(50), "p99_ms": millis(99), "max_ms": millis(100) })
}
