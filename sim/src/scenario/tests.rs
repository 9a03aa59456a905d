use super::*;

const STORY: &str = r#"about = "A story"
steps = [
  { send = "first", to = 1, key = "k" },
  { running = "first" },
  { fault = "drop-notifications", on = 2 },
  { wait = "1.5s" },
  { finish = "first", status = 201 },
  { expect = "first", gets = "own" },
]
"#;

fn refusal(from: &str, to: &str) -> String {
    assert!(STORY.contains(from));
    Scenario::parse("story.toml", &STORY.replace(from, to)).unwrap_err().to_string()
}

#[test]
fn a_file_with_crlf_and_a_byte_order_mark_reads_the_same() {
    let saved = format!("\u{feff}{}", STORY.replace('\n', "\r\n"));
    assert_eq!(Scenario::parse("s", &saved).unwrap(), Scenario::parse("s", STORY).unwrap());
}

#[test]
fn durations_take_the_usual_spellings() {
    for (spelling, millis) in
        [("500ms", 500), ("1.5s", 1_500), ("2 min", 120_000), ("1m 30s", 90_000)]
    {
        let scenario = Scenario::parse("s", &STORY.replace("1.5s", spelling)).unwrap();
        assert_eq!(scenario.steps[3], Step::wait(Duration::from_millis(millis)));
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_nearest_name() {
    let cases = [
        ("about", "abuot", "story.toml:1: unknown key `abuot`; did you mean `about`?"),
        ("key =", "kye =", "story.toml:3: unknown key `kye`; did you mean `key`?"),
        ("running", "runing", "story.toml:4: unknown step `runing`; did you mean `running`?"),
        (
            "drop-notifications",
            "drop-notification",
            "story.toml:5: unknown name `drop-notification`; did you mean `drop-notifications`?",
        ),
        (
            "finish = \"first\"",
            "finish = \"frist\"",
            "story.toml:7: this step names no earlier request: unknown request `frist`; did you mean `first`?",
        ),
    ];
    for (from, to, message) in cases {
        assert_eq!(refusal(from, to), message);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    assert!(refusal("1.5s", "2h").contains("limit of 1 hour"));
    assert!(refusal("to = 1", "to = 17").contains("1 to 16"));
    assert!(refusal("to = 1", "copies = 1000000").contains("limit of 20000 requests"));
}

#[test]
fn every_built_in_scenario_survives_being_written_and_read() {
    for scenario in built_in() {
        assert!(!scenario.about.is_empty(), "{} does not say what it shows", scenario.name);
        assert!(!scenario.checks.is_empty(), "{} names no rule to check", scenario.name);
        assert_eq!(Scenario::parse(&scenario.name, &scenario.to_toml()).unwrap(), scenario);
    }
}

#[test]
fn every_fault_has_a_built_in_scenario() {
    let steps: Vec<Step> = built_in().into_iter().flat_map(|scenario| scenario.steps).collect();
    for &kind in crate::terms::FaultKind::ALL {
        let is_set =
            steps.iter().any(|step| matches!(step, Step::Fault(fault) if fault.kind == kind));
        assert!(is_set, "no scenario sets {kind}");
    }
}

#[test]
fn an_option_with_no_effect_gets_a_warning_and_no_built_in_scenario_has_one() {
    let cases = [
        ("on = 2", r#"on = 2, by = "1s""#, "step 3: `by`"),
        ("on = 2", r#"key_of = "first""#, "step 3: `key_of`"),
        (r#""drop-notifications""#, r#""kill-server", nth = 2"#, "step 3: `nth`"),
        (r#""drop-notifications""#, r#""close-listener", times = 2"#, "step 3: `times`"),
        (r#""drop-notifications""#, r#""restart-server", lasts = "1s""#, "step 3: `lasts`"),
        (r#"wait = "1.5s""#, r#"heal = "drop-notifications", on = 1"#, "step 4: `on`"),
        (r#"key = "k""#, "quoted = true", "step 1: `quoted`"),
        ("to = 1", "status = 500", "step 1: `status`"),
        ("to = 1", r#"header = ["a"]"#, "step 1: `key`"),
        ("status = 201", r#"status = 500, answer = "throw""#, "step 5: `status`"),
    ];
    for (from, to, start) in cases {
        let warnings = Scenario::parse("s", &STORY.replace(from, to)).unwrap().warnings();
        assert!(
            matches!(&warnings[..], [one] if one.starts_with(&format!("s: {start}"))),
            "{warnings:?}"
        );
    }
    assert_eq!(Vec::from_iter(built_in().iter().flat_map(Scenario::warnings)), [""; 0]);
}

#[test]
fn a_request_or_an_expectation_that_cannot_be_meant_is_refused() {
    assert!(refusal("to = 1", "json = '{'").contains("`json` is not JSON"));
    assert!(refusal("to = 1", r#"body_length = "1 GiB""#).contains("limit of 16 MiB"));
    assert!(
        refusal("to = 1", r#"answer_length = "8 MiB", keys = 64"#).contains("limit is 128 MiB")
    );
    assert!(refusal(r#", gets = "own""#, "").contains("`expect` needs"));
    assert!(refusal(r#"gets = "own""#, r#"after = "2s", within = "1s""#).contains("no answer can"));
}
