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
        ("store_address = \"db:3306\"", "3: `store_address` is only for"),
        ("stores = [\"external\"]\nstore_address = \"db\"", "4: `store_address` must be a host"),
        (
            "stores = [\"external\"]\nstore_address = \"mysql://me:secret@db:3306\"",
            "4: `store_address` must be a host and a port, as in \"127.0.0.1:3306\"",
        ),
        ("[behaviour]\nkey_shape = \"req_###\"", "4: `key_shape` must be \"uuid\", or a pattern"),
        ("[behaviour]\nkey_shape = \"a b################\"", "4: `key_shape` can have 255"),
        ("[behaviour]\nfreed_by = \"connection\"\nrenews = true", "5: `renews` cannot be true"),
        ("[behaviour]\nfreed_by = \"ttl\"\nexpires = false", "4: `freed_by` cannot be"),
    ];
    for (lines, message) in cases {
        let error = load(&format!("{HEAD}{lines}")).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_lock_and_an_external_store_have_no_notifier() {
    let pairs = |lines: &str| {
        let profile = load(&format!("{HEAD}{lines}")).unwrap();
        let supported = Pair::with_external().filter(|&pair| profile.supports(pair));
        Vec::from_iter(supported.map(|pair| pair.to_string()))
    };
    assert_eq!(pairs("").len(), 6);
    assert_eq!(pairs("stores = [\"external\"]"), ["external+none"]);
    let lock = "stores = [\"postgres\"]\n[behaviour]\nfreed_by = \"connection\"";
    assert_eq!(pairs(lock), ["postgres+none"]);
}

#[test]
fn keys_of_one_shape_are_equal_only_for_equal_names() {
    let uuid = KeyShape::uuid().key_for("k");
    assert_eq!(Vec::from_iter(uuid.split('-').map(str::len)), [8, 4, 4, 4, 12]);
    assert!(uuid.chars().all(|it| matches!(it, '-' | '0'..='9' | 'a'..='f')), "{uuid}");
    assert_eq!((&uuid[14..15], &uuid[19..20]), ("4", "a"));
    assert_eq!(uuid, KeyShape::uuid().key_for("k"));
    assert_ne!(uuid, KeyShape::uuid().key_for("K"));

    let key = KeyShape::try_from(format!("req_{}", "#".repeat(40))).unwrap().key_for("k");
    let digits = key.strip_prefix("req_").unwrap();
    assert!(digits.len() == 40 && digits.bytes().all(|it| it.is_ascii_digit()), "{key}");
}

#[test]
fn each_choice_that_departs_from_the_specification_has_its_trade_off() {
    let said = |line: &str| {
        let trade_offs = load(&format!("{HEAD}[behaviour]\n{line}")).unwrap().trade_offs();
        Vec::from_iter(trade_offs.iter().map(|it| format!("{} = {}", it.key, it.value)))
    };
    assert_eq!(said(""), [""; 0]);
    assert_eq!(Profile::reference(Vec::new()).trade_offs(), []);
    let choices = [
        r#"fingerprint = "none""#,
        r#"fingerprint = "lease""#,
        "expires = false",
        r#"in_flight = "block""#,
        r#"key_shape = "uuid""#,
        r#"releases = ["5xx"]"#,
        r#"keeps = ["2xx"]"#,
        r#"store_deadline = "never""#,
        "conflict_status = 425",
        r#"max_clock_skew = "2s""#,
    ];
    for choice in choices {
        assert_eq!(said(choice), [choice]);
    }
    let lock = [r#"freed_by = "connection""#, r#"on_throw = "release""#, "mismatch_waits = true"];
    assert_eq!(said(lock[0]), lock);
}
