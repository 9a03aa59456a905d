//! The cause that each lawful second run is given.

use super::story::{Story, story};
use crate::terms::SecondRunCause::{self, *};

fn second_runs(story: &Story) -> Vec<(SecondRunCause, bool)> {
    story.judged().second_runs.iter().map(|run| (run.cause, run.overlapped)).collect()
}

#[test]
fn each_lawful_second_run_has_its_cause() {
    let cases = [
        ("0 a starts 1; 20 a returns 429", Released, false),
        ("0 a starts 1; 20 a throws; 30 a gets 500", HandlerThrew, false),
        ("0 a starts 1; 2500 a returns 201", LeaseEnded, true),
        (
            "0 a starts 1; 20 fault kill-server 1 100; 21 a abandoned; 21 a breaks",
            HolderDied,
            false,
        ),
        (
            "0 a starts 1; 20 fault pause-server 1 2400; 30 a ends 201; 2410 a gets own",
            HolderPaused,
            false,
        ),
        ("0 a starts 1; 15 fault refuse-writes 1 100; 20 a returns 201", SaveFailed, false),
        ("0 a served 1; 100 fault wipe-database 1 200", DataLoss, false),
    ];
    for (first, cause, overlapped) in cases {
        let twice = story(first).and("2000 b served 2");
        twice.holds();
        assert_eq!(second_runs(&twice), [(cause, overlapped)], "{first}");
    }
    assert_eq!(second_runs(&story("0 a served 1; 21000 b served 2")), [(KeyExpired, false)]);
}

#[test]
fn an_unlawful_run_and_a_different_request_are_not_counted() {
    assert_eq!(second_runs(&story("0 a served 1; 100 b served 2")), []);
    assert_eq!(second_runs(&story("0 a starts 1; 20 a returns 429; 100 b served 2 body=b")), []);
}
