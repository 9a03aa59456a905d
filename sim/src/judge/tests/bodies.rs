//! Large, slow and broken-off bodies, numbers in JSON, and other methods.

use super::story::{Story, breaks, story};
use crate::history::{History, Octets, What};
use crate::judge::judge;
use crate::profile::Layout;
use crate::terms::Rule;

/// The story, with `bodies` in turn in place of each that names a run.
fn with_bodies(story: &Story, bodies: &[&str]) -> History {
    let (mut history, mut bodies) = (story.history(), bodies.iter().cycle());
    for event in &mut history.events {
        if let What::Answered { response, .. } | What::RunEnded { response: Some(response), .. } =
            &mut event.what
            && response.header("x-run").next().is_some()
        {
            response.body = Octets::copy(bodies.next().unwrap());
        }
    }
    history
}

#[test]
fn the_retry_of_a_large_response_may_be_refused_and_may_not_run() {
    let [limit, large] = [0, 1].map(|more| "x".repeat((256 << 10) + more));
    for status in ["409", "413", "422", "500"] {
        let refused = story(&format!("0 a served 1; 2000 b sent 2; 2010 b gets {status}"));
        assert_eq!(judge(&with_bodies(&refused, &[&large])).violations, []);
        assert_ne!(judge(&with_bodies(&refused, &[&limit])).violations, []);
    }
    breaks(&with_bodies(&story("0 a served 1; 2000 b served 2"), &[&large]), Rule::RunOnce);
}

#[test]
fn a_large_request_may_be_refused_and_may_not_run_twice() {
    let body = format!("body={}", "x".repeat((256 << 10) + 1));
    story(&format!("0 a sent 1 {body}; 10 a gets 413; 20 b sent 2 {body}; 30 b breaks")).holds();
    story("0 a sent 1; 10 a gets 413").breaks(Rule::Survives);
    story(&format!("0 a served 1 {body}; 100 b served 2 {body}")).breaks(Rule::RunOnce);
}

#[test]
fn nothing_is_due_until_a_slow_body_has_come() {
    let slow = story("0 a served 1; 100 b sent 2 upload=5000; 5110 b replays a");
    slow.holds();
    assert_ne!(slow.but("upload=5000", "upload=3000").judged().violations, []);
}

#[test]
fn a_body_that_broke_off_must_not_spoil_its_key() {
    let broken = story("0 a sent 1 upload=50 breaks-off; 50 a leaves");
    broken.and("300 b served 2").holds();
    let spoilt = broken.and("300 b sent 2; 310 b gets 422").breaks(Rule::Mismatch);
    assert!(spoilt.message.contains("broke off"), "{}", spoilt.message);
}

#[test]
fn a_replay_of_json_keeps_the_digits_that_the_first_client_got() {
    let (exact, rounded) = (r#"{"id":9007199254740993}"#, r#"{ "id": 9007199254740992 }"#);
    let retried =
        story("0 a served 1; 100 b sent 2; 110 b replays a").behaving(r#"bodies = "json""#);
    assert_eq!(judge(&with_bodies(&retried, &[exact, rounded, rounded])).violations, []);
    breaks(&with_bodies(&retried, &[exact, exact, rounded]), Rule::TrueReplay);
}

#[test]
fn another_method_never_gets_the_response_and_is_another_key_only_in_a_layout_of_its_own() {
    let own_layout = |story: &Story| {
        story.set(|setup| setup.servers.iter_mut().for_each(|it| it.layout = Layout::Own))
    };
    let refused = story("0 a served 1; 100 b sent 2 method=PATCH; 110 b gets 422");
    let (replayed, ran) =
        (refused.but("gets 422", "replays a"), story("0 a served 1; 100 b served 2 method=PATCH"));
    refused.holds();
    own_layout(&refused).holds();
    replayed.breaks(Rule::Mismatch);
    own_layout(&replayed).breaks(Rule::Mismatch);
    ran.breaks(Rule::Mismatch);
    own_layout(&ran).holds();
}
