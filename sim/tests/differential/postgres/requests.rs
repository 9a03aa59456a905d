//! Draws requests from small pools of values, so that they collide often.
//!
//! A real server's clock cannot be set, so every lease and ttl has either ended already or lasts
//! an hour.

use rand::Rng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::client::{Flight, Parameter, bytea, byteas, int2, int2s, int8, sql, text, texts};
use crate::trial::pick;

const NOTIFY_EACH: &str = "SELECT pg_notify($1, payload) FROM unnest($2) AS payload";
const SPANS_MS: [i64; 3] = [-1000, 3_600_000, 3_600_000];
const HEADERS: [&str; 4] = [
    "[]",
    r#"[["set-cookie","a"],["set-cookie","b"]]"#,
    r#" [ ["x", "\u00e9ÿ\t\"\\\/\u0001\u007f"] ]"#,
    r#"[["",""]]"#,
];

/// The flights of one request.
pub fn draw(random: &mut ChaCha8Rng) -> Vec<Flight> {
    match random.random_range(0..20) {
        0..13 => {
            let (name, sql, parameters) = match random.random_ratio(1, 3) {
                true => batch(random),
                false => store_statement(random),
            };
            sent_either_way(random, name, sql, &parameters)
        }
        13..16 => vec![notify(random)],
        16..19 => {
            let verb = pick(random, &["LISTEN", "LISTEN", "UNLISTEN"]);
            let channel = pick(random, &channels()[1..]).replace('"', "\"\"");
            vec![Flight::query(&format!("{verb} \"{channel}\""))]
        }
        _ => vec![oddity(random)],
    }
}

fn store_statement(random: &mut ChaCha8Rng) -> (&'static str, &'static str, Vec<Parameter>) {
    let identity = bytea([random.random_range(0..3); 32]);
    let fingerprint = bytea([pick(random, b"fffg"); 32]);
    let token = text(pick(random, &["first", "second"]));
    let (lease, ttl) = (int8(pick(random, &SPANS_MS)), int8(pick(random, &SPANS_MS)));
    match random.random_range(0..20) {
        0..9 => ("claim", sql!("claim"), vec![identity, fingerprint, token, lease, ttl]),
        9..11 => {
            let status = int2(random.random_range(200..600));
            let headers = text(pick(random, &HEADERS));
            let body = bytea(&random.random::<[u8; 8]>()[random.random_range(0..=8)..]);
            ("complete", sql!("complete"), vec![identity, token, status, headers, body])
        }
        11..14 => ("release", sql!("release"), vec![identity, token]),
        14..18 => ("renew", sql!("renew"), vec![identity, token, lease, ttl]),
        _ => {
            let parameters =
                vec![pick(random, &[identity, bytea([])]), int8(random.random_range(0..3))];
            ("delete_expired", sql!("delete_expired"), parameters)
        }
    }
}

fn batch(random: &mut ChaCha8Rng) -> (&'static str, &'static str, Vec<Parameter>) {
    let mut identities = Vec::from_iter((0..3).map(|byte| vec![byte; 32]));
    identities.shuffle(random);
    identities.truncate(random.random_range(2..=3));
    let lifetimes = [int8(pick(random, &SPANS_MS)), int8(pick(random, &SPANS_MS))];
    let is_claim = random.random();
    let mut each =
        |pool: &[&'static str]| Vec::from_iter(identities.iter().map(|_| pick(random, pool)));
    let tokens = texts(&each(&["first", "second"]));
    let repeated = |texts: Vec<&str>, times| {
        byteas(&Vec::from_iter(texts.iter().map(|it| it.repeat(times).into())))
    };
    if is_claim {
        let columns = [byteas(&identities), repeated(each(&["f", "f", "f", "g"]), 32), tokens];
        return ("claim_batch", sql!("claim_batch"), [&columns[..], &lifetimes].concat());
    }
    let columns = [
        byteas(&identities),
        tokens,
        texts(&each(&["complete", "release", "renew"])),
        int2s(&vec![201; identities.len()]),
        texts(&each(&HEADERS)),
        // The longest body that a batch of claims gives back, and one that is longer.
        repeated(each(&["", "x", "xy"]), 16_384),
    ];
    ("update_batch", sql!("update_batch"), [&columns[..], &lifetimes].concat())
}

/// A named statement is prepared and closed at random, so some are missing and some made twice.
fn sent_either_way(
    random: &mut ChaCha8Rng,
    name: &str,
    sql: &str,
    parameters: &[Parameter],
) -> Vec<Flight> {
    let prepare = Flight::default().parse(name, sql, parameters).sync();
    let run = Flight::default().run(name, parameters, random.random()).sync();
    match random.random_range(0..10) {
        0..4 => vec![Flight::unnamed(sql, parameters)],
        4..7 => vec![prepare, run],
        7..9 => vec![run],
        _ => vec![run, Flight::default().close(name).sync()],
    }
}

/// The empty name is first. `LISTEN` cuts the last down to the one before it.
fn channels() -> [String; 6] {
    ["".into(), "keys".into(), "Keys".into(), "a \"b\"; é".into(), "c".repeat(63), "c".repeat(64)]
}

fn notify(random: &mut ChaCha8Rng) -> Flight {
    let channel = text(&pick(random, &channels()));
    let (longest, too_long) = ("p".repeat(7999), "p".repeat(8000));
    let pool = ["one", "one", "two", "two", "", "é", "nul\0", &longest, &too_long];
    let payloads: Vec<&str> = (0..random.random_range(0..4)).map(|_| pick(random, &pool)).collect();
    match payloads[..] {
        [payload] => Flight::unnamed("SELECT pg_notify($1, $2)", &[channel, text(payload)]),
        _ => Flight::unnamed(NOTIFY_EACH, &[channel, texts(&payloads)]),
    }
}

fn oddity(random: &mut ChaCha8Rng) -> Flight {
    let complete = |headers| {
        let parameters = [bytea([0; 32]), text("first"), int2(200), text(headers), bytea([])];
        Flight::unnamed(sql!("complete"), &parameters)
    };
    let held = [bytea([0; 32]), text("first")];
    let flights = [
        Flight::query(""),
        Flight::query("SELECT 1"),
        Flight::unnamed("SELECT 1", &[]),
        Flight::query(sql!("create_table")),
        Flight::default().sync(),
        complete("[[\"unclosed\""),
        complete(r#"[["nul","\u0000"]]"#),
        Flight::unnamed(&sql!("release").replace("\"name\"", "\"Missing\""), &held),
        Flight::default().parse("", sql!("release"), &held).run("", &held[..1], true).sync(),
    ];
    pick(random, &flights)
}
