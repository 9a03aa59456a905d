//! Any SQL runs, and all that it waits for, it waits for in simulated time.

use idemlab::simulated::{Postgres, RealPostgres};

use super::postgres;
use super::script::{Line, run};

pub const TESTS: [(&str, fn()); 10] = [
    ("the_clock_is_simulated", the_clock_is_simulated),
    ("a_commit_takes_time", a_commit_takes_time),
    ("the_blocked_resume_in_one_order", the_blocked_resume_in_one_order),
    ("a_deadlock_is_broken_on_time", a_deadlock_is_broken_on_time),
    ("timeouts_keep_simulated_time", timeouts_keep_simulated_time),
    ("a_statement_can_set_its_own_lock_timeout", a_statement_can_set_its_own_lock_timeout),
    ("a_wait_can_be_cancelled", a_wait_can_be_cancelled),
    ("transactions_are_the_real_ones", transactions_are_the_real_ones),
    ("ids_and_randomness_repeat", ids_and_randomness_repeat),
    ("a_schema_is_made_anew_for_each_run", a_schema_is_made_anew_for_each_run),
];

const TABLE: Line =
    (0, "a", "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, ''), (2, '')");

fn the_clock_is_simulated() {
    let lines = [
        (0, "a", "SET search_path = pg_catalog; SELECT CURRENT_DATE"),
        (1_000, "a", "BEGIN"),
        (2_000, "a", "SELECT pg_sleep(1)"),
        (
            2_000,
            "a",
            "SELECT to_char(CURRENT_TIMESTAMP, 'SS') || to_char(clock_timestamp(), ' SS')",
        ),
        (2_500, "b", "SELECT to_char(pg_catalog.now(), $1) <- SS"),
    ];
    run(&postgres(), &lines).assert_is(&[
        (0, "a: 2026-01-01"),
        (2_500, "b: 02"),
        (3_000, "a: 01 03"),
    ]);
}

fn a_commit_takes_time() {
    for write in [
        "UPDATE t SET v = 'new'",
        "UPDATE t SET v = $1 <- new",
        "BEGIN; UPDATE t SET v = 'new'; COMMIT",
    ] {
        let read = "SELECT count(*) FROM (SELECT FROM t WHERE v = 'new') AS seen";
        let is_locked = "SELECT count(*) FROM (SELECT FROM t FOR UPDATE SKIP LOCKED) AS free";
        let lines =
            [TABLE, (50, "a", write), (50, "b", read), (50, "c", is_locked), (60, "b", read)];
        run(&postgres(), &lines).assert_is(&[(50, "b: 0"), (50, "c: 0"), (60, "b: 2")]);
    }
}

/// Postgres lets all of these go at once, and left to themselves they would race.
fn the_blocked_resume_in_one_order() {
    let holds = ["LOCK t", "INSERT INTO t VALUES (3, '')", "SELECT pg_advisory_xact_lock(7)"];
    let wait = "INSERT INTO t SELECT 3, $1 FROM pg_advisory_xact_lock_shared(7) \
                ON CONFLICT (id) DO UPDATE SET v = t.v || $1 RETURNING v <- x";
    for hold in holds {
        let mut lines = vec![TABLE, (20, "a", "BEGIN"), (20, "a", hold), (500, "a", "ROLLBACK")];
        lines.extend(["b", "c", "d", "e", "f"].map(|session| (40, session, wait)));
        let log = run(&postgres(), &lines);
        log.assert_is(&["b: x", "c: xx", "d: xxx", "e: xxxx", "f: xxxxx"].map(|it| (500, it)));
        assert_eq!(run(&postgres(), &lines), log);
    }
}

fn a_deadlock_is_broken_on_time() {
    for (setting, broken) in [
        ("", [(1_100, "a: 40P01"), (1_100, "b: 1")]),
        ("SET deadlock_timeout = 50", [(250, "a: 2"), (250, "b: 40P01")]),
    ] {
        let lines = [
            TABLE,
            (0, "b", setting),
            (20, "a", "BEGIN; UPDATE t SET v = 'a' WHERE id = 1"),
            (20, "b", "BEGIN; UPDATE t SET v = 'b' WHERE id = 2"),
            (100, "a", "UPDATE t SET v = 'a' WHERE id = 2 RETURNING id"),
            (200, "b", "UPDATE t SET v = 'b' WHERE id = 1 RETURNING id"),
        ];
        run(&postgres(), &lines).assert_is(&broken);
    }
}

fn timeouts_keep_simulated_time() {
    const READ: &str = "SELECT count(*) FROM t";
    let lines = [
        TABLE,
        (20, "a", "SET idle_in_transaction_session_timeout = '1s'; BEGIN; LOCK t"),
        (100, "b", "SET LOCAL lock_timeout = 100; SELECT count(*) FROM t"),
        (100, "b", READ),
        (50, "c", "SELECT set_config($1, '0.2s', false) <- statement_timeout"),
        (100, "c", READ),
        (100, "d&options=-c%20lock_timeout%3D300", "SELECT v FROM t WHERE v = $1 <- x"),
        // This takes much longer than a millisecond of real time, and no simulated time.
        (500, "e", "SET statement_timeout = 1; SELECT count(*) FROM generate_series(1, 300000)"),
        (600, "e", "SELECT pg_sleep(60)"),
        (1_100, "a", "COMMIT"),
    ];
    run(&postgres(), &lines).assert_is(&[
        (50, "c: 0.2s"),
        (200, "b: 55P03"),
        (300, "c: 57014"),
        (400, "d: 55P03"),
        (500, "e: 300000"),
        (600, "e: 57014"),
        (1_020, "b: 2"),
        (1_100, "a: closed"),
    ]);
}

fn a_statement_can_set_its_own_lock_timeout() {
    let impatient = "UPDATE t SET v = $1 WHERE id = 1 \
                     AND (SELECT set_config('lock_timeout', '30ms', true)) IS NOT NULL RETURNING v <- x";
    let lines = [
        TABLE,
        (20, "a", "BEGIN; UPDATE t SET v = 'a'"),
        (100, "b", impatient),
        (200, "b", "UPDATE t SET v = $1 WHERE id = 1 RETURNING v <- y"),
        (500, "a", "ROLLBACK"),
    ];
    run(&postgres(), &lines).assert_is(&[(130, "b: 55P03"), (500, "b: y")]);
}

fn a_wait_can_be_cancelled() {
    let lines = [
        TABLE,
        (20, "a", "BEGIN; LOCK t"),
        (30, "c", "cancel b"),
        (50, "b", "UPDATE t SET v = $1 <- late"),
        (200, "c", "cancel b"),
        (300, "a", "COMMIT"),
        (400, "b", "SELECT count(*) FROM t WHERE v = 'late'"),
    ];
    run(&postgres(), &lines).assert_is(&[(200, "b: 57014"), (400, "b: 0")]);
}

fn transactions_are_the_real_ones() {
    const BEGIN: &str = "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t WHERE v = ''";
    let lines = [
        TABLE,
        (20, "a", BEGIN),
        (30, "b", BEGIN),
        (40, "a", "UPDATE t SET v = 'a' WHERE id = 1"),
        (50, "b", "UPDATE t SET v = 'b' WHERE id = 2"),
        (60, "a", "COMMIT"),
        (70, "b", "COMMIT"),
        // The statements of one query stand or fall together.
        (100, "a", "INSERT INTO t VALUES (3, ''); INSERT INTO t VALUES (1, '')"),
        (120, "a", "VACUUM t"),
        (140, "a", "copy 3\tc\n4\td\n"),
        (200, "b", "SELECT string_agg(v, '' ORDER BY id) FROM t"),
    ];
    run(&postgres(), &lines).assert_is(&[
        (20, "a: 2"),
        (30, "b: 2"),
        (70, "b: 40001"),
        (100, "a: 23505"),
        (140, "a: 2"),
        (200, "b: acd"),
    ]);
}

fn ids_and_randomness_repeat() {
    const DRAW: &str = "SELECT pg_backend_pid(); SELECT random(); SELECT gen_random_uuid()";
    let lines = [(0, "a", DRAW), (10, "b", DRAW)];
    let log = run(&postgres(), &lines);
    assert_eq!(run(&postgres(), &lines), log);
    let results = log.results();
    assert_eq!([&results[0], &results[3]], ["a: 1", "b: 2"]);
    assert!(results[1][1..] != results[4][1..] && results[2][1..] != results[5][1..], "{log:?}");
}

fn a_schema_is_made_anew_for_each_run() {
    let schema = "CREATE SCHEMA app; CREATE ROLE clerk;
        CREATE TABLE app.orders (id serial, at timestamptz DEFAULT CURRENT_TIMESTAMP);";
    let real = RealPostgres::start(schema).unwrap();
    let order =
        "INSERT INTO app.orders DEFAULT VALUES RETURNING id || to_char(at, ' YYYY-MM-DD SS')";
    for _ in 0..2 {
        run(&Postgres::Real(real.clone()), &[(1_500, "a", order)])
            .assert_is(&[(1_500, "a: 1 2026-01-01 01")]);
    }
    assert_eq!(real.caveats(), [""; 0]);
    run(&Postgres::Real(real.clone()), &[(0, "a", "SELECT timeofday()")]);
    assert_eq!(real.caveats(), ["`timeofday` uses the real clock"]);

    let refusal = RealPostgres::start("SELECT 1; CREATE TABLE t (a nonsense)").err().unwrap();
    assert!(refusal.to_string().ends_with("(42704), in: CREATE TABLE t (a nonsense)"), "{refusal}");
}
