//! `true-replay`: what a response must keep of the handler's.

use super::story::{Story, breaks, holds, story};
use crate::history::{History, Octets, Response, What};
use crate::terms::Rule::*;

fn replayed() -> Story {
    story("0 a served 1; 100 b sent 2; 110 b replays a")
}

/// The story, with the answers to these requests changed.
fn altered(story: &Story, requests: &[u32], change: impl Fn(&mut Response)) -> History {
    let mut history = story.history();
    alter(&mut history, requests, change);
    history
}

fn alter(history: &mut History, requests: &[u32], change: impl Fn(&mut Response)) {
    for event in &mut history.events {
        if let What::Answered { request, response } = &mut event.what
            && requests.contains(request)
        {
            change(response);
        }
    }
}

fn set(name: &'static str, values: &'static [&str]) -> impl Fn(&mut Response) {
    move |response| {
        response.headers.retain(|(has, _)| has != name);
        response.headers.extend(values.iter().map(|value| (name.to_owned(), Octets::copy(value))));
    }
}

#[test]
fn a_replay_has_the_status_and_the_body() {
    replayed().holds();
    breaks(&altered(&replayed(), &[1], |response| response.status = 200), TrueReplay);
    breaks(&altered(&replayed(), &[1], |response| response.body = Octets::default()), TrueReplay);
    let half_written =
        |response: &mut Response| (response.headers, response.body) = Default::default();
    breaks(&altered(&replayed(), &[1], half_written), TrueReplay);
    let respaced = |response: &mut Response| response.body = Octets::copy(r#"{"run": 0}"#);
    breaks(&altered(&replayed(), &[1], respaced), TrueReplay);
    holds(&altered(&replayed().behaving("bodies = 'json'"), &[1], respaced));
}

#[test]
fn a_replay_has_the_handlers_headers() {
    let lost = breaks(&altered(&replayed(), &[1], set("set-cookie", &["b=2"])), TrueReplay);
    assert!(
        lost.message
            .ends_with("its `set-cookie` is `b=2` where the original's was `a=1` and `b=2`")
    );
    breaks(&altered(&replayed(), &[1], set("set-cookie", &["a=1, b=2"])), TrueReplay);
    breaks(&altered(&replayed(), &[1], set("x-tag", &["y", "z"])), TrueReplay);
    holds(&altered(&replayed(), &[1], set("x-tag", &["z,y"])));
    holds(&altered(&replayed(), &[1], set("x-powered-by", &["steam"])));
    holds(&altered(&replayed(), &[0, 1], set("content-type", &["text/json"])));
    breaks(&altered(&replayed(), &[1], set("x-run", &[])), TrueReplay);
    holds(&altered(
        &replayed().behaving("replayed_headers = ['Content-Type']"),
        &[1],
        set("x-run", &[]),
    ));
}

#[test]
fn a_replay_is_marked_and_nothing_else_is() {
    breaks(&altered(&replayed(), &[1], set("idempotent-replayed", &[])), TrueReplay);
    holds(&altered(
        &replayed().behaving("replay_header = ''"),
        &[1],
        set("idempotent-replayed", &[]),
    ));
    breaks(&altered(&replayed(), &[0], set("idempotent-replayed", &["true"])), TrueReplay);
    holds(&altered(&replayed(), &[0], set("idempotent-replayed", &["false"])));
}

/// The story, with nothing in any response that tells which run gave it.
fn nameless(story: &Story) -> History {
    let mut history = story.behaving("replayed_headers = []").history();
    for event in &mut history.events {
        if let What::Answered { response, .. } | What::RunEnded { response: Some(response), .. } =
            &mut event.what
        {
            response.body = Octets::default();
            set("x-run", &[])(response);
        }
    }
    history
}

#[test]
fn a_replay_that_names_no_run_is_matched_by_what_it_has() {
    holds(&nameless(&replayed()));
    let twice = story("0 a served 1; 21000 c served 1; 21100 b sent 2; 21110 b replays c");
    holds(&nameless(&twice));
    let mut unmarked = nameless(&twice);
    alter(&mut unmarked, &[2], set("idempotent-replayed", &[]));
    breaks(&unmarked, TrueReplay);
}

#[test]
fn a_runs_own_client_gets_what_the_handler_gave() {
    let changed = |response: &mut Response| response.body = Octets::copy(r#"{"run":0,"x":1}"#);
    let told = breaks(&altered(&story("0 a served 1"), &[0], changed), TrueReplay).message;
    assert!(told.ends_with("15 bytes where the handler gave 9, and differs from byte 8 on"));
}

#[test]
fn a_success_that_no_handler_gave_is_a_false_replay() {
    story("0 a sent 1; 10 a gets 399").breaks(TrueReplay);
    story("0 a sent 1; 10 a gets 404").breaks(Survives);
}

#[test]
fn a_mixed_fleet_keeps_what_both_servers_keep() {
    let respaced = |response: &mut Response| response.body = Octets::copy(r#"{"run": 0}"#);
    for server in [0, 1] {
        let lossy = replayed().set(|setup| {
            let table = "bodies = 'json'\nreplayed_headers = []";
            setup.servers[server].behaviour = toml::from_str(table).unwrap();
        });
        holds(&altered(&lossy, &[1], respaced));
        holds(&altered(&lossy, &[1], set("x-tag", &[])));
    }
}

#[test]
fn a_charset_may_be_added_only_if_nobody_saw_the_first_answer() {
    const REWORKED: &[&str] = &["application/json; charset=utf-8"];
    let unseen = replayed().but("0 a served 1", "0 a starts 1; 15 a leaves; 20 a ends 201");
    holds(&altered(&unseen, &[1], set("content-type", REWORKED)));
    breaks(&altered(&replayed(), &[1], set("content-type", REWORKED)), TrueReplay);
    breaks(&altered(&unseen, &[1], set("content-type", &["text/plain"])), TrueReplay);
    breaks(&altered(&unseen, &[1], set("x-run", &["0; charset=utf-8"])), TrueReplay);
}

#[test]
fn a_throw_is_replayed_only_where_the_profile_stores_it() {
    let thrown = story("0 a starts 1; 50 a throws; 60 a gets 500; 100 b sent 2; 110 b gets 500");
    let stored = thrown.behaving("on_throw = 'store'");
    let mark = set("idempotent-replayed", &["true"]);
    holds(&altered(&stored, &[1], &mark));
    breaks(&altered(&thrown, &[1], &mark), TrueReplay);
    stored.breaks(Survives);
    thrown.behaving("on_throw = 'store'\nreplay_header = ''").holds();

    let reworded = |response: &mut Response| {
        mark(response);
        response.body = Octets::copy("another error");
    };
    breaks(&altered(&stored, &[1], reworded), TrueReplay);
}

#[test]
fn a_stored_throw_does_not_run_again_after_its_lease() {
    let again = story("0 a starts 1; 50 a throws; 60 a gets 500; 2000 b served 2");
    again.holds();
    again.behaving("on_throw = 'store'").breaks(RunOnce);
}
