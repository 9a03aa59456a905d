//! The contract kit finds each bug in a store or notifier that has one, and accuses none that is
//! only slow or coarse. The clock is paused, so every run is the same.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use idemkeys::contract::{NotifierContract, StoreContract};
use idemkeys::{
    BoxError, BoxFuture, Claim, Fingerprint, Health, Identity, Lifetimes, Notifier, Sink, Store,
    StoreError, StoredResponse, Token,
};
use libtest_mimic::Trial;
use tokio::time::{Instant, sleep};

const STORE_BUGS: [(&str, &str); 17] = [
    ("checks_then_claims", "no order"),
    ("checks_then_completes", "no order"),
    ("completes_without_the_token", "should have answered false"),
    ("releases_without_the_token", "should have answered false"),
    ("has_no_lease", "should have answered claimed"),
    ("ends_leases_early", "should have answered"),
    ("lets_another_request_take_over", "should have answered running"),
    ("loses_to_its_own_claim", "should have answered claimed"),
    ("refuses_a_late_holder", "should have answered true"),
    ("never_forgets", "should have answered"),
    ("restarts_the_key_on_completion", "should have answered"),
    ("renews_only_the_lease", "should have answered"),
    ("renews_only_the_key", "should have answered"),
    ("keeps_the_body_as_text", "altered"),
    ("keeps_the_headers_in_a_map", "should have answered completed"),
    ("cuts_identities_short", "should have answered"),
    ("hangs", "no answer"),
];

const NOTIFIER_BUGS: [(&str, &str); 6] = [
    ("sends_only_the_first_of_a_batch", "of 2 announced"),
    ("keeps_only_the_last_sink", "attached first missed 1"),
    ("never_repeats_itself", "announced before"),
    ("hears_after_close", "still wakes"),
    ("is_mute_after_close", "what a closed notifier announced"),
    ("hides_that_it_is_closed", "after close"),
];

pub fn trials() -> Vec<Trial> {
    let stores = STORE_BUGS.map(|(bug, words)| {
        paused(format!("kit::finds_a_store_that_{bug}"), move || async move {
            let violation =
                StoreContract::new(Table::with(bug)).check().await.unwrap_err().to_string();
            assert!(violation.contains(words), "{violation}");
        })
    });
    let notifiers = NOTIFIER_BUGS.map(|(bug, words)| {
        paused(format!("kit::finds_a_notifier_that_{bug}"), move || async move {
            let violation = bus(bug).check().await.unwrap_err().to_string();
            assert!(violation.contains(words), "{violation}");
        })
    });
    let lawful = paused("kit::accepts_what_is_lawful".to_owned(), || async {
        for seed in 0..2 {
            StoreContract::new(Table::with("is_slow")).seed(seed).check().await.unwrap();
        }
        StoreContract::new(Table::with("counts_seconds"))
            .clock_grain(Duration::from_secs(1))
            .check()
            .await
            .unwrap();
        StoreContract::new(Table::with("renews_only_the_key"))
            .without_renew()
            .check()
            .await
            .unwrap();
        bus("").check().await.unwrap();
    });
    stores.into_iter().chain(notifiers).chain([lawful]).collect()
}

fn paused<F: Future<Output = ()>>(
    name: String,
    test: impl FnOnce() -> F + Send + 'static,
) -> Trial {
    Trial::test(name, || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?
            .block_on(test());
        Ok(())
    })
}

struct Table {
    quirk: &'static str,
    rows: Mutex<BTreeMap<Vec<u8>, Row>>,
    calls: AtomicU64,
    epoch: Instant,
}

#[derive(Clone)]
struct Row {
    fingerprint: Fingerprint,
    token: Token,
    lease_end: Duration,
    end: Duration,
    response: Option<StoredResponse>,
}

impl Table {
    fn with(quirk: &'static str) -> Self {
        Self { quirk, rows: Mutex::default(), calls: AtomicU64::new(0), epoch: Instant::now() }
    }

    fn does(&self, quirk: &str) -> bool {
        self.quirk == quirk
    }

    fn now(&self) -> Duration {
        let now = self.epoch.elapsed();
        if self.does("counts_seconds") { Duration::from_secs(now.as_secs()) } else { now }
    }

    async fn travel(&self) {
        if self.does("is_slow") {
            sleep(Duration::from_millis(self.calls.fetch_add(1, Ordering::Relaxed) * 37 % 101))
                .await;
        }
    }

    /// Reads, changes and writes a row: atomically, unless `race` is the quirk.
    fn change<'a, T: Send>(
        &'a self,
        identity: Identity,
        race: &'static str,
        change: impl FnOnce(&mut Option<Row>) -> T + Send + 'a,
    ) -> BoxFuture<'a, Result<T, StoreError>> {
        Box::pin(async move {
            self.travel().await;
            if self.does("hangs") {
                std::future::pending::<()>().await;
            }
            let key = identity.as_bytes()
                [..if self.does("cuts_identities_short") { 16 } else { 32 }]
                .to_vec();
            let mut row = self.rows.lock().unwrap().get(&key).cloned();
            row.take_if(|row| row.end <= self.now() && !self.does("never_forgets"));
            if self.does(race) {
                tokio::task::yield_now().await;
            }
            let answer = change(&mut row);
            match row {
                Some(row) => self.rows.lock().unwrap().insert(key, row),
                None => self.rows.lock().unwrap().remove(&key),
            };
            self.travel().await;
            Ok(answer)
        })
    }

    fn holds(&self, row: &Row, token: Token) -> bool {
        row.response.is_none()
            && row.token == token
            && !(self.does("refuses_a_late_holder") && row.lease_end <= self.now())
    }

    fn spoil(&self, response: StoredResponse) -> StoredResponse {
        let mut headers: http::HeaderMap = response.headers().iter().cloned().collect();
        let mut body = response.body().to_vec();
        if self.does("keeps_the_body_as_text") {
            body = String::from_utf8_lossy(&body).into_owned().into();
        } else if self.does("keeps_the_headers_in_a_map") {
            headers.insert("set-cookie", headers["set-cookie"].clone());
        }
        StoredResponse::new(response.status(), &headers, body).unwrap()
    }
}

impl Store for Table {
    fn claim(
        &self,
        identity: Identity,
        fingerprint: Fingerprint,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<Claim, StoreError>> {
        self.change(identity, "checks_then_claims", move |slot| {
            let now = self.now();
            if let Some(row) = slot {
                let lapsed = row.lease_end <= now && !self.does("has_no_lease");
                let own = row.token == token && !self.does("loses_to_its_own_claim");
                let same =
                    row.fingerprint == fingerprint || self.does("lets_another_request_take_over");
                match &row.response {
                    Some(response) => return Claim::Completed(row.fingerprint, response.clone()),
                    None if same && (lapsed || own) => {}
                    None => return Claim::Running(row.fingerprint),
                }
            }
            let lease = lifetimes.lease / if self.does("ends_leases_early") { 2 } else { 1 };
            *slot = Some(Row {
                fingerprint,
                token,
                lease_end: now + lease,
                end: now + lifetimes.ttl,
                response: None,
            });
            Claim::Claimed
        })
    }

    fn complete(
        &self,
        identity: Identity,
        token: Token,
        response: StoredResponse,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.change(identity, "checks_then_completes", move |slot| {
            let held = slot
                .as_mut()
                .filter(|row| self.holds(row, token) || self.does("completes_without_the_token"));
            let Some(row) = held else { return false };
            row.response = Some(self.spoil(response));
            if self.does("restarts_the_key_on_completion") {
                row.end = row.end.max(self.now() + Duration::from_millis(150));
            }
            true
        })
    }

    fn release(&self, identity: Identity, token: Token) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.change(identity, "", move |slot| {
            slot.take_if(|row| self.holds(row, token) || self.does("releases_without_the_token"))
                .is_some()
        })
    }

    fn renew(
        &self,
        identity: Identity,
        token: Token,
        lifetimes: Lifetimes,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.change(identity, "", move |slot| {
            let Some(row) = slot.as_mut().filter(|row| self.holds(row, token)) else {
                return false;
            };
            if !self.does("renews_only_the_key") {
                row.lease_end = self.now() + lifetimes.lease;
            }
            if !self.does("renews_only_the_lease") {
                row.end = self.now() + lifetimes.ttl;
            }
            true
        })
    }
}

#[derive(Default)]
struct Station {
    sinks: Mutex<Vec<Weak<dyn Sink>>>,
    sent: Mutex<Vec<Identity>>,
    closed: AtomicBool,
}

struct Bus {
    bug: &'static str,
    here: Arc<Station>,
    there: Arc<Station>,
}

fn bus(bug: &'static str) -> NotifierContract {
    let (first, second) = (Arc::<Station>::default(), Arc::<Station>::default());
    NotifierContract::new(
        Bus { bug, here: first.clone(), there: second.clone() },
        Bus { bug, here: second, there: first },
    )
}

impl Notifier for Bus {
    fn attach(&self, sink: Weak<dyn Sink>) {
        let mut sinks = self.here.sinks.lock().unwrap();
        sinks.retain(|_| self.bug != "keeps_only_the_last_sink");
        sinks.push(sink);
    }

    fn announce<'a>(&'a self, identities: &'a [Identity]) -> BoxFuture<'a, Result<(), BoxError>> {
        let mute = self.here.closed.load(Ordering::Relaxed) && self.bug == "is_mute_after_close";
        let deaf = self.there.closed.load(Ordering::Relaxed) && self.bug != "hears_after_close";
        let mut sent = self.here.sent.lock().unwrap();
        for identity in identities.iter().take(if self.bug == "sends_only_the_first_of_a_batch" {
            1
        } else {
            usize::MAX
        }) {
            if !(mute || deaf || self.bug == "never_repeats_itself" && sent.contains(identity)) {
                self.there
                    .sinks
                    .lock()
                    .unwrap()
                    .iter()
                    .filter_map(Weak::upgrade)
                    .for_each(|sink| sink.wake(*identity));
            }
            sent.push(*identity);
        }
        Box::pin(async { Ok(()) })
    }

    fn health(&self) -> Health {
        let closed =
            self.here.closed.load(Ordering::Relaxed) && self.bug != "hides_that_it_is_closed";
        if closed { Health::Closed } else { Health::Listening }
    }

    fn close(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        self.here.closed.store(true, Ordering::Relaxed);
        Box::pin(async { Ok(()) })
    }
}
