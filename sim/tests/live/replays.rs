//! A subject that is late in some runs of a scenario, and not in others.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::desk::{BOTH, Desk, IDEMLAB, rules, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("replays::late_once_passes_and_is_listed", &[], late_once_passes_and_is_listed),
        trial(
            "replays::late_again_after_clean_replays_fails",
            &[],
            late_again_after_clean_replays_fails,
        ),
    ]
}

/// Plays one scenario on a subject that only polls in the runs that match the shell pattern `runs`.
fn conform(desk: &Desk, runs: &str, status: i32) -> Value {
    // One server is started for the first check, and then two for each run.
    let server = format!(
        r#"echo >> starts
        case $(( $(wc -l < starts) / 2 )) in {runs}) export IK_NOTIFIER=none;; esac
        exec "$0" serve"#
    );
    desk.profile(&["sh", "-c", &server, IDEMLAB], "");
    desk.json(
        status,
        &[&["conform", "wakes/complete", "--profile", "idemlab.toml", "--out", "out"], &BOTH],
    )
}

fn late_once_passes_and_is_listed(desk: &Desk) {
    let report = conform(desk, "1", 0);
    let listed = &report["not_reproduced"][0];
    assert_eq!(
        json!([listed["rule"], listed["replays"], listed["replays_alone"]]),
        json!(["prompt-wake", 5, 5])
    );
    let history = format!("out/{}", listed["history"].as_str().unwrap());
    assert_eq!(rules(&desk.json(1, &[&["check", &history]]))[0], "prompt-wake");
}

fn late_again_after_clean_replays_fails(desk: &Desk) {
    let report = conform(desk, "1|[4-6]", 1);
    assert_eq!((rules(&report)[0], &report["not_reproduced"]), ("prompt-wake", &json!([])));
}
