//! Runs a subject for a long time, on two fleets at once.
//!
//! One plays a long scenario with faults, which is judged. The other serves as many keys as it takes
//! for a small leak to stand out from a garbage collector's ups and downs. Both are watched for growth.

mod growth;
mod verdict;
mod volume;

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use self::growth::Sample;
use super::census::Census;
use super::fleet::Fleet;
use super::{Case, Lab, LiveError};
use crate::report::Report;
use crate::scenario::Scenario;

const SAMPLE_GAP: Duration = Duration::from_secs(1);

impl Lab {
    /// Plays `case` for `length` at most, and adds all that it shows to `report`, also if it is stopped
    /// or fails. It must never kill server 1. `on_second` is called about once a second.
    pub fn soak(
        &self,
        case: &Case,
        length: Duration,
        report: &mut Report,
        on_second: impl Fn(),
    ) -> Result<(), LiveError> {
        let scenario = Scenario { settings: case.scenario.settings, ..Scenario::default() };
        let (plain, done) = (Case { scenario, ..case.clone() }, self.stop.child_token());
        let (mut under_faults, mut at_volume) = (Vec::new(), Vec::new());
        let (played, served) = std::thread::scope(|scope| {
            let serving = scope.spawn(|| {
                let _end_both = done.clone().drop_guard();
                self.with_fleet(&plain, async |fleet| {
                    volume::serve(fleet, &done, &mut at_volume).await
                })
            });
            let end_both = done.clone().drop_guard();
            let played = self.with_fleet(case, async |fleet| {
                let performed = tokio::select! {
                    performed = fleet.perform(case) => performed,
                    never = watch(fleet, &done, length, &mut under_faults, on_second) => match never {},
                };
                done.cancel();
                verdict::add_run(fleet, case, performed, report)
            });
            drop(end_both);
            (played, serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        growth::of_server_1(&under_faults, &case.fleet[0], report);
        growth::at_volume(&at_volume, report);
        if let Ok(Some(crash)) = &served {
            report.fail(crash.clone());
        }
        played.and(served.map(drop))?;
        if self.stop.is_cancelled() { Err(LiveError::Interrupted) } else { Ok(()) }
    }
}

/// Samples server 1, and ends the scenario once the soak is `done` or has had its `length`. On a busy
/// machine the steps fall behind.
async fn watch(
    fleet: &Fleet<'_>,
    done: &CancellationToken,
    length: Duration,
    samples: &mut Vec<Sample>,
    on_second: impl Fn(),
) -> std::convert::Infallible {
    let (mut census, end) = (Census::default(), Instant::now() + length);
    while Instant::now() < end
        && done.run_until_cancelled(tokio::time::sleep(SAMPLE_GAP)).await.is_some()
    {
        // The judge tells of a server that has gone.
        samples.extend(Sample::take(fleet, &fleet.world.servers[..1], &mut census, 0).await);
        on_second();
    }
    done.cancel();
    fleet.stage.cut_short.cancel();
    std::future::pending().await
}
