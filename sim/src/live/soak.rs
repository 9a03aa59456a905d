//! Plays one long scenario, and watches whether memory or connections grow meanwhile.

use std::time::Duration;

use super::world::LiveWorld;
use super::{Lab, LiveError, Played};
use crate::judge::{Judgement, Verdict, judge};
use crate::profile::Profile;
use crate::report::{Report, Run};
use crate::scenario::Scenario;
use crate::terms::Pair;

const SAMPLE_GAP: Duration = Duration::from_secs(1);
/// Allocators and pools settle a little higher after a rare burst; a leak goes on rising.
const GROWTH_PERCENT: u64 = 20;

impl Lab {
    /// Plays `scenario`, which must never kill server 1, and adds all that it shows to `report`.
    /// `on_second` is called about once a second.
    pub fn soak(
        &self,
        scenario: &Scenario,
        profile: &Profile,
        pair: Pair,
        rerun: String,
        report: &mut Report,
        on_second: impl Fn(),
    ) -> Result<(), LiveError> {
        let (mut memory, mut connections) = (Vec::new(), Vec::new());
        let watch = async |world: &LiveWorld| loop {
            match world.servers[0].resident_kib().await {
                Ok(kib) => memory.push(kib),
                // The judge tells of a server that has gone.
                Err(_) if !memory.is_empty() => {}
                Err(error) => return error.into(),
            }
            connections.push(world.connections.len() as u64);
            on_second();
            tokio::time::sleep(SAMPLE_GAP).await;
        };
        let Played { history, logs, .. } =
            self.play_watched(scenario, std::slice::from_ref(profile), pair, watch)?;
        let judgement = with_lateness_in_doubt(judge(&history));
        let mut run = Run::new(history, judgement, rerun);
        run.logs = logs;
        report.add(run);
        for (what, samples) in
            [("KiB resident in server 1", memory), ("Database connections", connections)]
        {
            let peaks @ [first, second, last] = peaks(&samples);
            let line =
                format!("{what}, at most, in each third of the soak: {first}, {second}, {last}.");
            if has_grown(peaks) {
                report.fail(format!("{line} That is not flat."))
            } else {
                report.note(line)
            }
        }
        Ok(())
    }
}

/// Lateness convicts only if it shows twice, and a soak is played once.
fn with_lateness_in_doubt(mut judgement: Judgement) -> Judgement {
    let late = Vec::from_iter(judgement.violations.extract_if(.., |it| it.rests_on_timing));
    if let (Some(first), true) = (late.first(), judgement.violations.is_empty()) {
        judgement.verdict = Verdict::Inconclusive;
        judgement.reason = Some(format!(
            "something was late, which a busy machine can cause ({}): {}",
            first.rule, first.message
        ));
    }
    judgement
}

fn peaks(samples: &[u64]) -> [u64; 3] {
    let third = |n: usize| &samples[n * samples.len() / 3..(n + 1) * samples.len() / 3];
    [0, 1, 2].map(|n| third(n).iter().copied().max().unwrap_or(0))
}

/// Whether it rose from each third to the next, and by a margin in all.
fn has_grown([first, second, last]: [u64; 3]) -> bool {
    first < second && second < last && 100 * last > (100 + GROWTH_PERCENT) * first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rise_is_growth_and_a_single_step_is_not() {
        assert!(has_grown(peaks(&Vec::from_iter(1_000..1_400))));
        assert!(!has_grown(peaks(&[10, 10, 10, 10, 30, 30])));
        assert!(!has_grown(peaks(&[10, 40, 10, 30, 10, 40])));
        assert!(!has_grown(peaks(&[])));
    }
}
