//! Comparing bodies through a hook, and JSON by value.

use http::Request;
use idemkeys::layer::json_by_value;
use proptest::prelude::*;
use serde_json::Value;

use crate::web::*;

/// What the fingerprint would hash.
fn hashed(body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    json_by_value(&Request::new(()).into_parts().0, body).unwrap_or(body.to_vec())
}

#[test]
fn bodies_are_equal_within_a_row_and_differ_between_rows() {
    let rows: &[&[&str]] = &[
        &[
            r#"{"a":1,"b":{"c":[],"d":{}}}"#,
            "\n{ \"b\" : {\"d\":{ },\"c\":[ ]},\t\"\\u0061\":1 }\r",
        ],
        &[r#""é/😀""#, r#""\u00e9\/\ud83d\ude00""#],
        &["100", "100.00", "1e2", "1E+2", "0.01e4", "1000e-1"],
        &[r#""100""#],
        &["-100"],
        &["0", "0.0", "0e9"],
        &["-0", "-0.0"],
        &["0.1", "0.10", "1e-1"],
        &["0.10000000000000001"],
        &["9007199254740992"],
        &["9007199254740993"],
        &["340282366920938463463374607431768211456"],
        &["340282366920938463463374607431768211457"],
        &["1e400", "10e399"],
        &["1e401"],
        &["1e-400"],
        &["10e9223372036854775807"],
        &["1e-9223372036854775808"],
        &["1e99999999999999999998"],
        &["1e99999999999999999999"],
        &["[1,2]"],
        &["[2,1]"],
        &["[12]"],
        &["[[],[]]"],
        &["[[[]]]"],
        &[r#"{"a":1,"b":0,"a":2}"#, r#"{"b":0,"a":1,"a":2}"#],
        &[r#"{"a":2,"b":0,"a":1}"#],
        &[r#"{"a":2,"b":0}"#],
        &[r#"{"a":2,"b":0,"c":null}"#],
        &[r#""\ud800""#],
        &[r#""\ud801""#],
    ];
    let bodies = rows.iter().enumerate().flat_map(|(row, all)| all.iter().map(move |b| (row, b)));
    for (row, body) in bodies.clone() {
        for (other_row, other) in bodies.clone() {
            assert_eq!(hashed(body) == hashed(other), row == other_row, "{body} and {other}");
        }
    }
}

#[test]
fn what_is_not_json_or_is_too_deep_is_left_as_it_is() {
    let head = Request::new(()).into_parts().0;
    let broken = "|01|1.|.5|+1|1e|1e+-1|- 1|1 2|[1,]|[,1]|[1|{\"a\"}|{\"a\":1,}|{1:1}|nul|truee|NaN|{}x|\"a|\"\n\"";
    let deep = ["[".repeat(1 << 20), "[".repeat(129) + &"]".repeat(129), "{\"a\":".repeat(1 << 16)];
    for body in broken.split('|').chain(deep.iter().map(String::as_str)) {
        assert_eq!(json_by_value(&head, body.as_bytes()), None, "{body:.20}");
    }
    assert_eq!(json_by_value(&head, b"\"\xff\""), None);
    assert!(json_by_value(&head, ("[".repeat(128) + &"]".repeat(128)).as_bytes()).is_some());
}

proptest! {
    #[test]
    fn it_accepts_what_serde_json_does(text in r#"(\[|\]|\{|\}|,|:| |"a"|"a":|0|1|-|\.|e1 |null){0,8}"#) {
        let rewritten = json_by_value(&Request::new(()).into_parts().0, text.as_bytes());
        prop_assert_eq!(rewritten.is_some(), serde_json::from_str::<Value>(&text).is_ok());
        prop_assert_eq!(hashed(hashed(&text)), hashed(&text));
    }

    #[test]
    fn numbers_are_equal_just_when_their_values_are(a in 0..120u64, b in 0..120u64, up in 0..4u32) {
        let (left, right) = (format!("{}.{:02}e{up}", a / 100, a % 100), format!("{b}e-1"));
        prop_assert_eq!(hashed(left) == hashed(right), a * 10u64.pow(up) == b * 10);
    }
}

#[tokio::test(start_paused = true)]
async fn reordered_json_is_replayed_and_the_handler_gets_what_was_sent() {
    let site = Site::new(|layer| layer.fingerprint_body(json_by_value));
    let (sent, reordered) = (r#"{"b": 2.50, "a": 1}"#, r#"{"a":1,"b":2.5}"#);
    for (kind, expected) in [
        ("Application/JSON; charset=utf-8", "201 replayed"),
        ("application/merge-patch+json", "201 replayed"),
        ("text/plain", "422"),
    ] {
        let request = |body| with(post("/echo", kind, body), "content-type", Some(kind));
        assert_eq!(site.send(request(sent)).await.body(), sent);
        assert_eq!(site.status(request(reordered)).await, expected);
        assert_eq!(site.status(request(r#"{"a":1,"b":2.51}"#)).await, "422");
    }
}
