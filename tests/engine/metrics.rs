//! What reaches a `metrics` recorder.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ::metrics::*;
use idemkeys::memory::MemoryNotifier;

use crate::fakes::{Fault, Op};
use crate::rig::*;

/// Every value of one series.
#[derive(Default)]
struct Series(Mutex<Vec<f64>>);

#[derive(Default)]
struct Recorded(Mutex<BTreeMap<String, Arc<Series>>>);

impl Recorded {
    fn series(&self, key: &Key) -> Arc<Series> {
        let labels = key.labels().map(|label| format!(" {}={}", label.key(), label.value()));
        let name = format!("{}{}", key.name(), labels.collect::<String>());
        Arc::clone(self.0.lock().unwrap().entry(name).or_default())
    }

    fn values(&self, name: &str) -> Vec<f64> {
        self.0.lock().unwrap().entry(name.to_owned()).or_default().0.lock().unwrap().clone()
    }
}

impl Recorder for Recorded {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.series(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.series(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.series(key))
    }
}

impl HistogramFn for Series {
    fn record(&self, value: f64) {
        self.0.lock().unwrap().push(value);
    }
}

impl CounterFn for Series {
    fn increment(&self, value: u64) {
        self.record(value as f64);
    }

    fn absolute(&self, _: u64) {
        unreachable!("counters only go up");
    }
}

impl GaugeFn for Series {
    fn set(&self, value: f64) {
        self.record(value);
    }

    fn increment(&self, _: f64) {
        unreachable!("gauges are only set");
    }

    fn decrement(&self, _: f64) {
        unreachable!("gauges are only set");
    }
}

#[tokio::test(start_paused = true)]
async fn outcomes_waits_and_store_calls_are_recorded() {
    let recorded = Recorded::default();
    let _installed = set_default_local_recorder(&recorded);
    let rig = Rig::new();
    let attempt = rig.run_here().await;
    let waiter = rig.send();
    pass(100).await;
    rig.store.script(Op::Complete, [Fault::SlowRequest(20)]);
    attempt.complete(response("done")).await.unwrap();
    assert_eq!(waiter.answer().await, "replay done at 120");
    rig.send_as(KEY, OTHER_REQUEST).answer().await;
    rig.store.script(Op::Claim, [Fault::Reject]);
    rig.send().answer().await;

    for outcome in ["run", "replay", "mismatch", "claim-failed"] {
        assert_eq!(recorded.values(&format!("idemkeys_requests_total outcome={outcome}")), [1.0]);
    }
    assert_eq!(recorded.values("idemkeys_wait_seconds outcome=replay"), [0.12]);
    assert_eq!(recorded.values("idemkeys_store_seconds operation=complete result=ok"), [0.02]);
    assert_eq!(recorded.values("idemkeys_store_seconds operation=claim result=error"), [0.0]);
    assert_eq!(recorded.values("idemkeys_errors_total kind=claim-failed"), [1.0]);
}

#[tokio::test(start_paused = true)]
async fn the_notifiers_health_is_current_with_no_traffic() {
    let recorded = Recorded::default();
    let _installed = set_default_local_recorder(&recorded);
    let listening = || recorded.values("idemkeys_notifier_listening").pop();
    let rig = Rig::polling(|options| options.notifier(MemoryNotifier::new()));
    assert_eq!(listening(), Some(1.0));
    rig.keys.replace_notifier(MemoryNotifier::new()).unwrap().close().await.unwrap();
    assert_eq!(listening(), Some(1.0));
    rig.keys.notifier().unwrap().close().await.unwrap();
    assert_eq!(listening(), Some(0.0));
}
