//! Measures how late a run's own thread wakes. When it is late, the servers may be as late, and the
//! judge allows for that.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::Instant;

use crate::history::{Recorder, What};

const BEAT: Duration = Duration::from_millis(10);
/// Less than this is part of an ordinary hop.
const TOO_LATE: Duration = Duration::from_millis(20);

pub(super) async fn record_stalls(recorder: &Recorder) -> Infallible {
    loop {
        let due = Instant::now() + BEAT;
        tokio::time::sleep_until(due).await;
        let late = due.elapsed();
        if late > TOO_LATE {
            // The stall may have begun at any time since the last beat.
            let length = Duration::from_millis((late + BEAT).as_millis() as u64);
            recorder.record(What::Stalled { length });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_late_wake_is_recorded_and_with_its_length() {
        let recorder = Recorder::start();
        let script = async {
            tokio::time::sleep(10 * BEAT).await;
            tokio::time::advance(30 * BEAT).await;
            tokio::time::sleep(10 * BEAT).await;
        };
        tokio::select! { biased; _ = record_stalls(&recorder) => {}, () = script => {} }
        let events = Vec::from_iter(recorder.finish().into_iter().map(|event| event.what));
        assert_eq!(events, [What::Stalled { length: 30 * BEAT }, What::End]);
    }
}
