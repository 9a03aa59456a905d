//! One fault does not hide another.

use super::story::{Story, breaks, holds, story};
use crate::history::{Octets, What};
use crate::judge::Verdict;
use crate::terms::Rule::{self, *};

fn knowing(story: &Story, rule: Rule) -> Story {
    story.set(|setup| {
        setup.servers.iter_mut().for_each(|it| _ = it.known.insert(rule, "known".into()))
    })
}

fn new_rules(story: &Story) -> Vec<Rule> {
    story.judged().violations.iter().filter(|it| it.known.is_none()).map(|it| it.rule).collect()
}

#[test]
fn a_known_early_answer_does_not_hide_a_second_run_on_its_key() {
    let early = story("0 a starts 1; 4 a calls 5 replied; 20 a returns 201; 32 a calls 34 replied");
    let early = knowing(&early, StoredBeforeAnswer);
    assert_eq!(early.judged().verdict, Verdict::Known);
    assert_eq!(new_rules(&early.and("3000 b starts 2; 3004 b calls 3005 replied")), [RunOnce]);
}

#[test]
fn what_follows_from_a_known_failure_stays_known() {
    let unsaved = story(
        "0 a starts 1; 4 a calls 5 replied; 20 a returns 201; 3000 b starts 2; 3004 b calls 3005 replied",
    );
    assert_eq!(knowing(&unsaved, StoredBeforeAnswer).judged().verdict, Verdict::Known);
}

#[test]
fn a_double_run_does_not_hide_what_needs_no_record() {
    let twice =
        knowing(&story("0 a starts 1; 0 b starts 2; 50 a returns 201; 90 b returns 201"), RunOnce);
    assert_eq!(new_rules(&twice.and("200 c sent 3 body=b; 210 c replays a")), [Mismatch]);
    assert_eq!(new_rules(&twice.and("200 c sent 3; 210 c gets 503")), [Survives]);
}

#[test]
fn a_wrong_record_does_not_hide_a_later_one_under_its_key() {
    let twice =
        knowing(&story("0 a starts 1; 0 b starts 2; 50 a returns 429; 90 b returns 429"), RunOnce);
    let unfenced =
        "5000 c starts 1; 6100 d served 2; 6200 c returns 201; 6300 e sent 3; 6310 e replays c";
    assert_eq!(new_rules(&twice.and(unfenced)), [Fencing]);
}

#[test]
fn a_known_lack_of_fingerprints_does_not_hide_a_second_run() {
    let careless = knowing(&story("0 a served 1; 100 b sent 2 body=b; 110 b replays a"), Mismatch);
    assert_eq!(new_rules(&careless.and("3000 c served 2")), [RunOnce]);
}

#[test]
fn an_error_that_keeps_the_handlers_headers_is_an_error() {
    let with_error_page = |story: Story| {
        let mut history = story.history();
        for event in &mut history.events {
            if let What::Answered { response, .. } = &mut event.what {
                (response.status, response.body) = (500, Octets::copy("Internal Server Error"));
            }
        }
        history
    };
    holds(&with_error_page(story("0 a served 1; 24 fault refuse-writes 1 100")));
    breaks(&with_error_page(story("0 a served 1")), Survives);
}
