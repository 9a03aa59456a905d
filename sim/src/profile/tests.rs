use super::*;

fn load(text: &str) -> Result<Profile, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("idemlab.toml");
    std::fs::write(&path, text).unwrap();
    let mut profile = Profile::load(&path)
        .map_err(|error| format!("{}: {}", error.line.unwrap_or(0), error.problem))?;
    assert_eq!(std::mem::take(&mut profile.folder), folder.path());
    Ok(profile)
}

const HEAD: &str = "name = \"mine\"\ncommand = [\"node\"]\n";

#[test]
fn a_profile_with_only_a_command_follows_the_protocol() {
    let expected =
        Profile { folder: PathBuf::new(), ..Profile::new("mine", vec!["node".to_owned()]) };
    assert_eq!(load(HEAD), Ok(expected.clone()));
    assert_eq!(load(&format!("\u{feff}{}", HEAD.replace('\n', "\r\n"))), Ok(expected));
}

#[test]
fn statuses_are_freed_by_list_by_class_or_by_not_being_kept() {
    let freed = |line: &str| {
        let behaviour = load(&format!("{HEAD}[behaviour]\n{line}")).unwrap().behaviour;
        [201, 404, 429, 503]
            .into_iter()
            .filter(|&status| behaviour.frees(status))
            .collect::<Vec<_>>()
    };
    assert_eq!(freed(""), [429]);
    assert_eq!(freed("releases = [404, \"5xx\"]"), [404, 503]);
    assert_eq!(freed("keeps = [\"2xx\"]"), [404, 429, 503]);
    assert_eq!(freed("releases = []"), [0; 0]);
}

#[test]
fn a_mistake_is_refused_with_its_line_and_its_cause() {
    let cases = [
        ("[behavior]", "3: unknown key `behavior`; did you mean `behaviour`?"),
        (
            "[behaviour]\nin_flight = \"rejected\"",
            "4: unknown name `rejected`; did you mean `reject`?",
        ),
        ("[known]\nrun_once = \"why\"", "4: unknown name `run_once`; did you mean `run-once`?"),
        ("[behaviour]\nmax_poll = \"soon\"", "4: `soon` is not a duration"),
        (
            "[behaviour]\nmax_poll = \"1h\"",
            "4: `max_poll` must be above zero, and 10 minutes at most",
        ),
        ("[behaviour]\nreleases = [\"6xx\"]", "4: `6xx` is not a status"),
        ("[behaviour]\nreleases = []\nkeeps = []", "5: `keeps` and `releases` say the same thing"),
        ("[behaviour]\nreleases = [\"5xx\"]\non_throw = \"store\"", "5: `on_throw` cannot be"),
        ("[behaviour]\nmethods = [\"patch\"]", "4: unknown name `patch`; did you mean `PATCH`?"),
        ("[behaviour]\nmethods = [\"PUT\"]", "4: `methods` must include \"POST\""),
        ("[behaviour]\nlargest_body = \"big\"", "4: `big` is not a size"),
        ("[behaviour]\nlargest_body = \"64 KiB\"", "4: `largest_body` must be at least 256 KiB"),
        ("stores = []", "3: `stores` leaves no pair"),
    ];
    for (lines, message) in cases {
        let error = load(&format!("{HEAD}{lines}")).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}
