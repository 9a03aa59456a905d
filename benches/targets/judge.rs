//! The judge's targets. It runs on one thread and never waits, so its time is CPU time.

use std::hint::black_box;
use std::time::{Duration, Instant};

use idemlab::judge::judge;

use crate::jobs::harness::short_and_long_history;
use crate::sheet::{Sheet, Target, percentile};

const JUDGINGS: usize = 9;

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = Instant::now();
    (black_box(work()), began.elapsed())
}

pub fn measure(sheet: &mut Sheet) {
    if !sheet.begins("Judge, for ten times the events") {
        return;
    }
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
