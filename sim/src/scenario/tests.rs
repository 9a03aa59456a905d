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
