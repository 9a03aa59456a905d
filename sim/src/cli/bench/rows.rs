//! What `idemlab bench` says of each subject on each pair.

use std::time::Duration;

use serde::Serialize;

use crate::cli::console::plain_text;
use crate::live::{LiveError, Measurement};
use crate::profile::Profile;
use crate::terms::Pair;

/// A figure is `None` if its phase failed.
#[derive(Serialize)]
pub struct Row {
    subject: String,
    #[serde(flatten)]
    pair: Pair,
    keys_per_second: Option<f64>,
    /// The reference's keys a second, over this subject's.
    lead: Option<Spread>,
    wake_ms: Wakes,
    pub failures: Vec<String>,
    #[serde(skip)]
    has_wakes: bool,
}

/// Also `None` for a subject whose duplicates do not wait.
#[derive(Serialize)]
struct Wakes {
    p50: Option<f64>,
    p99: Option<f64>,
}

/// A ratio over all rounds, and in the two rounds where it was lowest and highest.
#[derive(Serialize)]
struct Spread {
    ratio: f64,
    lowest: f64,
    highest: f64,
}

impl Spread {
    fn of(above: &[f64], below: &[f64]) -> Self {
        let rounds = above.iter().zip(below).map(|(above, below)| above / below);
        Self {
            ratio: mean(above) / mean(below),
            lowest: rounds.clone().fold(f64::INFINITY, f64::min),
            highest: rounds.fold(0.0, f64::max),
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn of_pair(
    profiles: &[Profile],
    pair: Pair,
    measured: Vec<Result<Measurement, LiveError>>,
) -> Vec<Row> {
    let rates = |index: usize| measured[index].as_ref().ok()?.keys_per_second.as_deref().ok();
    let reference = profiles.iter().position(|profile| profile.is_reference).and_then(rates);
    let row = |(index, profile): (usize, &Profile)| {
        let (wakes, errors) = match &measured[index] {
            Ok(it) => (
                it.wakes.as_deref().ok(),
                [it.keys_per_second.as_ref().err(), it.wakes.as_ref().err()],
            ),
            Err(error) => (None, [Some(error), None]),
        };
        let percentile = |percent: usize| {
            let wakes: &[Duration] = wakes?;
            let rank = (wakes.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(wakes[rank].as_micros() as f64 / 1_000.0)
        };
        let compared = reference.zip(rates(index)).filter(|_| !profile.is_reference);
        Row {
            subject: profile.name.clone(),
            pair,
            keys_per_second: rates(index).map(|rates| mean(rates).round()),
            lead: compared.map(|(reference, own)| Spread::of(reference, own)),
            wake_ms: Wakes { p50: percentile(50), p99: percentile(99) },
            failures: errors.iter().flatten().map(|error| format!("on {pair}: {error}")).collect(),
            has_wakes: wakes.is_some(),
        }
    };
    profiles.iter().enumerate().map(row).collect()
}

/// Aligned for a terminal, and Markdown as well.
pub fn table(rows: &[Row]) -> String {
    let line = |[subject, pair, keys, lead, p50, p99]: [&str; 6]| {
        format!("| {subject:20} | {pair:17} | {keys:>13} | {lead:>25} | {p50:>10} | {p99:>10} |\n")
    };
    let mut table = line([
        "Subject",
        "Store+notifier",
        "Keys a second",
        "Reference's lead (spread)",
        "Wake, p50",
        "Wake, p99",
    ]);
    table += &line(["---", "---", "--:", "--:", "--:", "--:"]);
    for row in rows {
        let name = format!("`{}`", plain_text(&row.subject).replace(['`', '|', '\n'], " "));
        let keys = row.keys_per_second.map_or("failed".to_owned(), |keys| keys.to_string());
        let lead = row.lead.as_ref().map(|Spread { ratio, lowest, highest }| {
            format!("{ratio:.1} times ({lowest:.1} to {highest:.1})")
        });
        let absent = if row.has_wakes { "no waiting" } else { "failed" };
        let [p50, p99] = [row.wake_ms.p50, row.wake_ms.p99]
            .map(|wake| wake.map_or(absent.to_owned(), |ms| format!("{ms:.1} ms")));
        table +=
            &line([&name, &row.pair.to_string(), &keys, &lead.unwrap_or_default(), &p50, &p99]);
    }
    table
}
