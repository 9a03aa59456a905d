//! Finds out whether a user's code does the same each time, without which no failure can be
//! repeated or shrunk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Failure;
use crate::history::History;
use crate::scenario::Scenario;
use crate::search::{Target, pair_of_seed};
use crate::terms::Pair;

/// How far a run in real time may get ahead of the real clock.
const PACE: Duration = Duration::from_millis(20);
/// The most real time that is spent on such a run.
const MOST_REAL_TIME: Duration = Duration::from_secs(10);

const CAUSES: &str = "\
The likely causes, in your code or in a crate that it uses:
- `std::time::Instant`, `SystemTime` or `chrono`: use `tokio::time`, or `Server::now`
- `tokio::select!` without `biased;`, or a `watch` channel with several receivers
- iterating over a `HashMap` or a `HashSet`: use an ordered one
- randomness from the system, as in jitter: use `Server::fill`
- threads, `spawn_blocking` or real I/O
- state that outlives a run: a `static`, or a store made outside the function that you pass
";

/// `evidence` says how it showed.
pub(super) fn failure(target: &Target, evidence: &str) -> Failure {
    let in_sql = String::from_iter(target.postgres.caveats().iter().map(|it| format!("- {it}\n")));
    Failure::new(format!(
        "The code under test is not deterministic.\n{evidence}\n\n{CAUSES}{in_sql}"
    ))
}

/// Plays each of `seeds` twice.
pub(super) fn check(
    target: &Target,
    pairs: &[Pair],
    seeds: impl Iterator<Item = u64>,
) -> Result<(), Failure> {
    for seed in seeds {
        let pair = pair_of_seed(seed, pairs);
        let scenario = target.generate(seed, pair);
        let first = target.run(&scenario, pair, &["--seed", &seed.to_string()])?;
        if let Some(at) = parting(&first.history, &target.play(&scenario, pair)?) {
            let evidence = format!("Two runs of seed {seed} parted after {at:?} of simulated time");
            return Err(failure(target, &format!("{evidence}:\n\n    {}", first.rerun)));
        }
    }
    Ok(())
}

/// How a failing scenario shows that it is not deterministic, if it does by the time `until`.
///
/// Code that reads the real clock can fail the same way every time, since almost no real time
/// passes and no lease ends. It shows when the simulation is slowed to real time.
pub(super) fn of_failure(
    target: &Target,
    scenario: &Scenario,
    pair: Pair,
    until: Duration,
) -> Result<Option<&'static str>, Failure> {
    let play = |real_time| slowed(target, real_time).play(scenario, pair);
    let usual = play(Duration::ZERO)?;
    Ok(if parting(&usual, &play(Duration::ZERO)?).is_some() {
        Some("This scenario does not go the same way twice.")
    } else if parting(&usual, &play(until.min(MOST_REAL_TIME))?).is_some() {
        Some(
            "This scenario goes another way when it is slowed down, so something reads the real clock.",
        )
    } else {
        None
    })
}

/// `target`, with each server keeping the first `real_time` of the run in step with the real clock.
fn slowed(target: &Target, real_time: Duration) -> Target {
    let (mut slowed, start) = (target.clone(), target.implementation.start.clone());
    let began = Arc::new(std::sync::OnceLock::new());
    slowed.implementation.start = Arc::new(move |config, surroundings| {
        let began: Instant = *began.get_or_init(Instant::now);
        tokio::spawn(async move {
            while let Some(simulated) = turmoil::sim_elapsed().filter(|&it| it < MOST_REAL_TIME) {
                std::thread::sleep(simulated.min(real_time).saturating_sub(began.elapsed()));
                tokio::time::sleep(PACE).await;
            }
        });
        start(config, surroundings)
    });
    slowed
}

/// When two histories first differ.
fn parting(first: &History, second: &History) -> Option<Duration> {
    let different = first.events.iter().zip(&second.events).find(|(one, other)| one != other);
    different.map(|(one, other)| one.at.min(other.at))
}
