//! What needs no server. `tests/differential/lockstep` has the rest.

use std::time::Duration;

use super::rewrite::{Traits, rewrite};
use super::timeouts::Timeouts;

fn rewritten(sql: &str) -> String {
    rewrite(sql, &mut Traits::default())
}

#[test]
fn clock_keywords_and_timeouts_are_replaced_wherever_they_are_code() {
    for (sql, expected) in [
        ("SELECT CURRENT_TIMESTAMP", r#"SELECT pg_catalog."current_timestamp"()"#),
        ("SELECT localtime(3)", r#"SELECT pg_catalog."localtime"(3)"#),
        ("set local LOCK_TIMEOUT = 5", "set local idemlab.lock_timeout = 5"),
        (
            "UPDATE t SET a = 1; SET lock_timeout = 5",
            "UPDATE t SET a = 1; SET idemlab.lock_timeout = 5",
        ),
        (
            "SELECT set_config('lock_timeout', $1, true)",
            "SELECT set_config('idemlab.lock_timeout', $1, true)",
        ),
        ("DO $x$ PERFORM current_date $x$", r#"DO $x$ PERFORM pg_catalog."current_date"() $x$"#),
        (
            "CREATE FUNCTION f() AS 'SELECT ''a'', current_date'",
            r#"CREATE FUNCTION f() AS 'SELECT ''a'', pg_catalog."current_date"()'"#,
        ),
    ] {
        assert_eq!(rewritten(sql), expected);
    }
}

#[test]
fn strings_names_and_comments_are_left_alone() {
    for sql in [
        "INSERT INTO t VALUES ('CURRENT_TIMESTAMP', $$SET lock_timeout = 1$$, 'lock_timeout')",
        "UPDATE t SET lock_timeout = 5 -- current_date",
        r#"SELECT "current_date", t.current_time, 1 AS localtime, lock_timeout FROM t"#,
    ] {
        assert_eq!(rewritten(sql), sql);
    }
}

#[test]
fn timeouts_are_read_in_the_units_of_postgres() {
    let timeouts = Timeouts::read(&["250", "1.5 s", "2min", "0", "0ms"]).unwrap();
    let millis = |count| Some(Duration::from_millis(count));
    assert_eq!(
        [timeouts.statement, timeouts.lock, timeouts.deadlock, timeouts.idle],
        [millis(250), millis(1_500), millis(120_000), None]
    );
    let refusal = Timeouts::read(&["0", "soon", "1s", "0", "0"]).err().unwrap();
    assert!(refusal.contains("`lock_timeout` was set to `soon`"), "{refusal}");
}

proptest::proptest! {
    #[test]
    fn no_text_panics(sql in r#"(do |set |current_date|[-/*'"$\\;().eé\n a1]){0,16}"#) {
        rewritten(&sql);
    }
}
