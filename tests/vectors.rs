//! Keys, identities, targets and fingerprints, against the file that `IDEMKEYS_VECTORS` names.

use http::{HeaderMap, HeaderName, HeaderValue};
use idemkeys::{Fingerprint, Identity, Key};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use serde_json::Value;
use sha2::{Digest, Sha256};

fn main() {
    let sections: [(_, fn(&Value)); 4] = [
        ("keys", key),
        ("identities", identity),
        ("targets", target),
        ("fingerprints", fingerprint),
    ];
    let trials = sections.map(|(section, check)| {
        Trial::ignorable_test(format!("vectors::{section}"), move || run(section, check))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn run(section: &str, check: fn(&Value)) -> Result<Completion, Failed> {
    let Some(path) = std::env::var_os("IDEMKEYS_VECTORS") else {
        return Ok(Completion::ignored_with("IDEMKEYS_VECTORS is not set"));
    };
    let bytes = std::fs::read(&path)
        .map_err(|error| format!("IDEMKEYS_VECTORS ({}): {error}", path.display()))?;
    let file: Value = serde_json::from_slice(&bytes)?;
    let Some(cases) = file.get(section) else {
        return Ok(Completion::ignored_with("the file has no such section"));
    };
    list(cases).iter().for_each(check);
    Ok(Completion::Completed)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// One byte for each character. `None` for a value that HTTP cannot carry.
fn header_value(value: &Value) -> Option<HeaderValue> {
    let bytes: Option<Vec<u8>> = text(value).chars().map(|c| u8::try_from(c).ok()).collect();
    bytes?.try_into().ok()
}

fn key(case: &Value) {
    let name = HeaderName::from_static("idempotency-key");
    let headers: Option<HeaderMap> = list(&case["header"])
        .iter()
        .map(|value| Some((name.clone(), header_value(value)?)))
        .collect();
    match headers.and_then(|headers| Key::from_headers(&headers).ok()) {
        Some(key) => {
            assert!(case.get("error").is_none(), "accepted {case}");
            assert_eq!(key.as_ref().map(Key::as_str), case["key"].as_str(), "{case}");
        }
        None => assert!(case.get("error").is_some(), "refused {case}"),
    }
}

fn identity(case: &Value) {
    let (scope, operation) = (text(&case["scope"]), case["operation"].as_str());
    let identity = Identity::new(scope, operation, &Key::new(text(&case["key"])).unwrap());
    // The encoding has room for empty fields, which no server may use.
    if scope.is_empty() || operation == Some("") {
        assert!(identity.is_err(), "{case}");
    } else {
        assert_eq!(identity.unwrap().to_string(), text(&case["identity"]), "{case}");
    }
}

/// A target shows only through the fingerprint, so the expected one is hashed here.
fn target(case: &Value) {
    let target = text(&case["target"]).as_bytes();
    let length = u32::try_from(target.len()).unwrap().to_be_bytes();
    let expected = Sha256::digest([b"\0\0\0\x04POST", &length[..], target, &[0; 8]].concat());
    let actual = Fingerprint::new("POST", text(&case["raw"]), &HeaderMap::new(), &[], b"");
    assert_eq!(actual.as_bytes()[..], expected[..], "{case}");
}

fn fingerprint(case: &Value) {
    let name = |name: &Value| text(name).parse::<HeaderName>().unwrap();
    let headers = list(&case["headers"])
        .iter()
        .map(|pair| (name(&pair[0]), header_value(&pair[1]).unwrap()))
        .collect();
    let named: Vec<_> = list(&case["named"]).iter().map(name).collect();
    let body = text(&case["body"]).as_bytes();
    let actual =
        Fingerprint::new(text(&case["method"]), text(&case["target"]), &headers, &named, body);
    assert_eq!(actual.to_string(), text(&case["fingerprint"]), "{case}");
}
