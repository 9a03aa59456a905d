//! What became of a scenario's loads, second by second and in all.

mod plot;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Report;
use super::histogram::Histogram;
use super::results::Listed;
use super::svg::Picture;
use super::text::{number, plain, span};
use crate::history::{History, RequestId, What};

/// The heading of each column of the table, and whether it holds figures.
pub(super) const LOAD_COLUMNS: [(&str, bool); 12] = [
    ("scenario", false),
    ("store+notifier", false),
    ("load", false),
    ("requests", true),
    ("served", true),
    ("refused", true),
    ("conflicts", true),
    ("no answer", true),
    ("ran again", true),
    ("served p99", true),
    ("refused p90", true),
    ("connections", true),
];
/// A longer run has several seconds to a bar.
const MAX_BARS: u64 = 120;

/// The figures of one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LoadFigures {
    /// Each load by name.
    loads: Vec<(String, Answers)>,
    /// The requests of all loads, by when they were sent.
    bars: Vec<Answers>,
    bar_seconds: u64,
    /// Each fault, with when it began and ended.
    faults: Vec<(String, Duration, Duration)>,
    /// The most that one server had at one database.
    peak_connections: u64,
}

/// What became of some requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Answers {
    /// How long each took that got a handler's response.
    served: Histogram,
    /// The same for those that got an error.
    refused: Histogram,
    conflicts: u64,
    unanswered: u64,
    /// Those that ran, though an earlier one with their key had.
    ran_again: u64,
}

/// One request, as far as the figures need it.
#[derive(Clone, Copy)]
struct Seen {
    sent: Duration,
    conflict_status: u16,
    answer: Option<(Duration, u16)>,
    ran_again: bool,
}

impl Answers {
    fn add(&mut self, request: Seen) {
        self.ran_again += u64::from(request.ran_again);
        match request.answer {
            None => self.unanswered += 1,
            Some((at, ..300)) => self.served.add(at - request.sent),
            Some((_, status)) if status == request.conflict_status => self.conflicts += 1,
            Some((at, _)) => self.refused.add(at - request.sent),
        }
    }

    /// Served, refused, conflicts and unanswered.
    fn counts(&self) -> [u64; 4] {
        [self.served.count(), self.refused.count(), self.conflicts, self.unanswered]
    }

    fn json(&self) -> serde_json::Value {
        let [served, refused, conflicts, unanswered] = self.counts();
        let millis = |it: &Histogram, percent| {
            (it.count() > 0).then(|| it.percentile(percent).as_micros() as f64 / 1e3)
        };
        serde_json::json!({
            "served": served,
            "refused": refused,
            "conflicts": conflicts,
            "unanswered": unanswered,
            "ran_again": self.ran_again,
            "served_p50_ms": millis(&self.served, 50),
            "served_p99_ms": millis(&self.served, 99),
            "refused_p90_ms": millis(&self.refused, 90),
        })
    }
}

impl LoadFigures {
    /// `None` if the run had no load.
    pub fn of(history: &History) -> Option<Self> {
        let loads = Vec::from_iter(history.events.iter().filter_map(|event| match &event.what {
            What::Load { name, requests } => Some((name, requests)),
            _ => None,
        }));
        let seen = (!loads.is_empty()).then(|| requests(history))?;
        let of_load =
            |ids: &Vec<RequestId>| Vec::from_iter(ids.iter().map(|&id| seen[id as usize]));
        let all = Vec::from_iter(loads.iter().flat_map(|(_, ids)| of_load(ids)));
        let seconds = all.iter().map(|request| request.sent.as_secs() + 1).max()?;
        let bar_seconds = seconds.div_ceil(MAX_BARS);
        let mut bars = vec![Answers::default(); seconds.div_ceil(bar_seconds) as usize];
        all.iter().for_each(|&it| bars[(it.sent.as_secs() / bar_seconds) as usize].add(it));
        let total = |(name, ids): &(&String, &Vec<RequestId>)| {
            let mut answers = Answers::default();
            of_load(ids).into_iter().for_each(|request| answers.add(request));
            (plain(name), answers)
        };
        let (faults, peak_connections) = (faults(history), peak_connections(history));
        Some(Self {
            loads: loads.iter().map(total).collect(),
            bars,
            bar_seconds,
            faults,
            peak_connections,
        })
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({
            "loads": BTreeMap::from_iter(self.loads.iter().map(|(name, it)| (name, it.json()))),
            "over_time": Vec::from_iter(self.bars.iter().map(Answers::json)),
            "seconds_each": self.bar_seconds,
            "peak_connections": self.peak_connections,
        })
    }
}

fn requests(history: &History) -> Vec<Seen> {
    let (mut seen, mut keys, mut runs) = (Vec::new(), Vec::new(), BTreeMap::new());
    for event in &history.events {
        match event.what {
            What::Sent { server, ref sent, .. } => {
                let conflict_status = history.setup.server(server).behaviour.conflict_status;
                seen.push(Seen { sent: event.at, conflict_status, answer: None, ran_again: false });
                keys.push(&sent.key_headers);
            }
            What::Answered { request, ref response } => {
                seen[request as usize].answer = Some((event.at, response.status));
            }
            What::RunStarted { request, .. } => {
                seen[request as usize].ran_again =
                    runs.insert(keys[request as usize], request).is_some();
            }
            _ => {}
        }
    }
    seen
}

fn faults(history: &History) -> Vec<(String, Duration, Duration)> {
    let mut faults = Vec::new();
    for event in &history.events {
        match event.what {
            What::FaultArmed { ref plan, .. } => {
                faults.push((plan.kind.to_string(), event.at, event.at))
            }
            What::FaultBegan { fault } => faults[fault as usize].1 = event.at,
            What::FaultEnded { fault } => faults[fault as usize].2 = event.at,
            _ => {}
        }
    }
    faults.retain(|(_, began, ended)| began <= ended);
    faults
}

fn peak_connections(history: &History) -> u64 {
    let (mut open, mut peak) = (BTreeMap::<_, u64>::new(), 0);
    for event in &history.events {
        let (place, change) = match event.what {
            What::Connected { server, database } => ((server, database), 1),
            What::ConnectionEnded { server, database } => ((server, database), -1),
            _ => continue,
        };
        let count = open.entry(place).or_default();
        *count = count.saturating_add_signed(change);
        peak = peak.max(*count);
    }
    peak
}

/// The listed runs that had a load.
pub(super) fn with_load<'a>(
    listed: &'a [Listed],
) -> impl Iterator<Item = (&'a Listed<'a>, &'a LoadFigures)> {
    listed.iter().filter_map(|run| Some((run, run.entry.load.as_ref()?)))
}

/// A row for each load of each listed run.
pub(super) fn load_rows(listed: &[Listed]) -> Vec<[String; 12]> {
    let took = |it: &Histogram, percent| match it.count() {
        0 => String::new(),
        _ => span(it.percentile(percent)),
    };
    let mut rows = Vec::new();
    for (run, figures) in with_load(listed) {
        for (name, answers) in &figures.loads {
            let [served, refused, conflicts, unanswered] = answers.counts().map(number);
            rows.push([
                plain(&run.entry.scenario),
                run.entry.pair.to_string(),
                name.clone(),
                number(answers.counts().iter().sum()),
                served,
                refused,
                conflicts,
                unanswered,
                number(answers.ran_again),
                took(&answers.served, 99),
                took(&answers.refused, 90),
                number(figures.peak_connections),
            ]);
        }
    }
    rows
}

impl Report {
    /// One plot for each scenario and store, as the notifier plays no part in carrying a load.
    pub(super) fn load_plots(listed: &[Listed]) -> Option<Picture> {
        let mut runs = Vec::from_iter(with_load(listed));
        runs.dedup_by_key(|(run, _)| (&run.entry.scenario, run.entry.pair.store));
        let titled = |(run, figures): (&Listed, &LoadFigures)| {
            let title = format!("{} on {}", plain(&run.entry.scenario), run.entry.pair);
            Picture::heading(&title, &[]).above(figures.plot())
        };
        runs.into_iter().map(titled).reduce(Picture::above)
    }
}
