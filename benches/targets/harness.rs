//! The harness's targets. Each job runs on one thread and never waits, so its time is CPU time.

use std::hint::black_box;
use std::time::{Duration, Instant};

use idemlab::judge::judge;

use crate::jobs::harness::{idle_twin, short_and_long_history, sweep_one};
use crate::sheet::{Sheet, Target, percentile};

/// As many as bare `idemlab` runs.
const SEEDS: u64 = 300;
const JUDGINGS: usize = 9;

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = Instant::now();
    (black_box(work()), began.elapsed())
}

pub fn measure(sheet: &mut Sheet) {
    if sheet.begins("Simulation, over the default sweep") {
        simulation(sheet);
    }
    if sheet.begins("Judge, for ten times the events") {
        judging(sheet);
    }
}

fn simulation(sheet: &mut Sheet) {
    let ([mut busy, mut idle, mut simulated], mut requests) = ([Duration::ZERO; 3], 0);
    for seed in 0..SEEDS {
        let (run, time) = timed(|| sweep_one(seed));
        (busy, simulated, requests) =
            (busy + time, simulated + run.length, requests + run.requests);
        idle += timed(idle_twin(run)).1;
    }
    sheet.ratio("CPU, as a multiple of idle turmoil", [busy, idle], Target::AtMost(2.0));
    let (speed, rate) = (simulated.div_duration_f64(busy), requests as f64 / busy.as_secs_f64());
    sheet.row(
        "Simulated seconds a CPU second",
        format!("{simulated:.0?} in all; the aim is 1,000"),
        speed,
        Target::AtLeast(500.0),
    );
    sheet.row(
        "Judged requests a CPU second",
        format!("{requests} in all; the aim is 10,000"),
        rate,
        Target::AtLeast(5_000.0),
    );
}

fn judging(sheet: &mut Sheet) {
    let histories = short_and_long_history();
    let [few, many] = histories.each_ref().map(|history| history.events.len() as f64);
    let to_tenfold = 10.0 * few / many;
    let mut times = [Vec::new(), Vec::new()];
    for side in [0, 1].into_iter().cycle().take(2 * JUDGINGS) {
        times[side].push(timed(|| judge(&histories[side])).1);
    }
    let [short, long] = times.map(|times| percentile(&times, 50));
    let measured = format!("{long:.1?} for {many} against {short:.1?} for {few}");
    sheet.row("Time", measured, to_tenfold * long.div_duration_f64(short), Target::AtMost(12.0));
    let [small, large] = histories.each_ref().map(|history| {
        allocation_counter::measure(|| drop(black_box(judge(history)))).bytes_max as f64 / 1e6
    });
    let measured = format!("{large:.1} MB against {small:.1} MB");
    sheet.row("Peak memory", measured, to_tenfold * large / small, Target::AtMost(12.0));
}
