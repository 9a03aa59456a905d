//! Bad options and URLs are refused by name, with no server, and never show a password.

use std::time::Duration;

use idemkeys::postgres::{PostgresNotifier, PostgresStore};
use idemkeys::valkey::{ValkeyNotifier, ValkeyStore};
use idemkeys::{postgres, valkey};
use libtest_mimic::Trial;

use crate::support::trials;

pub fn trials() -> Vec<Trial> {
    trials![[]; bad_options_are_named, bad_urls_are_explained_without_their_password, usual_urls_lead_to_the_right_place]
}

async fn bad_options_are_named() {
    // Sockets in an empty folder, in case an option were let through.
    let folder = tempfile::tempdir().unwrap();
    let postgres = postgres::Address::parse(&format!("host={}", folder.path().display())).unwrap();
    let valkey =
        valkey::Address::parse(&format!("unix://{}/none", folder.path().display())).unwrap();
    for name in ["", "a\0b", &"a".repeat(64), &"é".repeat(32)] {
        assert_eq!(
            PostgresStore::builder().table(name).connect(postgres.clone()).unwrap_err().option(),
            "table"
        );
        assert_eq!(
            PostgresNotifier::builder()
                .channel(name)
                .connect(postgres.clone())
                .await
                .unwrap_err()
                .option(),
            "channel"
        );
    }
    assert_eq!(
        PostgresStore::builder().max_connections(0).connect(postgres).unwrap_err().option(),
        "max_connections"
    );
    for size in [0, 1_025] {
        let refusal = ValkeyStore::builder().max_batch(size).connect(valkey.clone()).unwrap_err();
        assert_eq!(refusal.option(), "max_batch");
    }
    assert_eq!(
        ValkeyStore::builder().prefix("").connect(valkey.clone()).unwrap_err().option(),
        "prefix"
    );
    assert_eq!(
        ValkeyNotifier::builder().channel("").connect(valkey.clone()).await.unwrap_err().option(),
        "channel"
    );
    let restless = ValkeyNotifier::builder().heartbeat(Duration::ZERO, Duration::MAX);
    assert_eq!(restless.connect(valkey).await.unwrap_err().option(), "heartbeat");
}

async fn bad_urls_are_explained_without_their_password() {
    let postgres = [
        ("postgres://app:sesame@db:port/shop", "`port`"),
        ("postgres://app:sesame@db/shop?sslmode=maybe", "`sslmode`"),
        ("postgres://app:sesame@db/shop?schema=public", "unknown option `schema`"),
        ("postgres://app:open@sesame@db/shop", "%40"),
        ("postgres://db/shop?user=app@corp&password=sesame", "%40"),
        ("postgres://app@db/shop?password=open&sesame=1", "unknown option"),
        ("postgres://app:sesame@/shop", "must name a host"),
        (
            "postgres://app:sesame@db/shop?sslrootcert=missing.pem",
            "`sslrootcert` names missing.pem",
        ),
        ("postgres://app:sesame@db/shop?sslrootcert=Cargo.toml", "no PEM certificate"),
        ("postgres://app:sesame@db/shop?sslkey=key.pem", "together"),
        ("host=db password=open sesame=1", "badly quoted"),
        ("host=db password='open sesame", "badly quoted"),
        ("host=db password=sesame sslrootcert='no such.pem'", "`sslrootcert` names no such.pem"),
        ("mysql://app:sesame@db/shop?a=b", "postgres://"),
        ("", "must name a host"),
    ];
    let valkey = [
        ("redis://app:sesame@cache/first", "database number"),
        ("redis://app:sesame@cache:port", "cannot be read"),
        ("rediss://app:sesame@cache/#insecure", "#insecure"),
        ("http://app:sesame@cache", "cannot be read"),
    ];
    let postgres = postgres.map(|(url, words)| (postgres::Address::parse(url).unwrap_err(), words));
    let valkey = valkey.map(|(url, words)| (valkey::Address::parse(url).unwrap_err(), words));
    for (error, words) in postgres.into_iter().chain(valkey) {
        let text = format!("{error} {error:?}");
        assert!(text.contains(words) && !text.contains("sesame"), "wanted {words}: {text}");
    }
}

async fn usual_urls_lead_to_the_right_place() {
    let tcp = |host: &str, port: u16| format!("Tcp {{ host: {host:?}, port: {port} }}");
    let socket = r#"Unix("/sockets/.s.PGSQL.5432")"#.to_owned();
    for (url, place) in [
        (
            "postgresql://app:ses?ame@db/shop?sslmode=verify-ca&application_name=x\n",
            tcp("db", 5432),
        ),
        ("postgres://[::1]:6432/shop?sslrootcert=system", tcp("::1", 6432)),
        ("postgres://one:1,two/shop", format!("{}, {}", tcp("one", 1), tcp("two", 5432))),
        ("host=db hostaddr=127.0.0.1 port=7 password='open sesame'", tcp("127.0.0.1", 7)),
        ("postgres://one:1/shop?host=two", tcp("two", 1)),
        ("host=one port=1 host=two port=2", tcp("two", 2)),
        ("postgres://one:1/shop?port=2", tcp("one", 2)),
        (
            "postgres://one/?host=two,three&port=2,3",
            format!("{}, {}", tcp("two", 2), tcp("three", 3)),
        ),
        (r"host = 'd\b' sslmode=verify-full password=a\ b\' keepalives_count=2", tcp("db", 5432)),
        ("postgres://db/shop?host=/sockets", socket.clone()),
        ("postgres:///shop?host=/sockets", socket.clone()),
        ("postgres://%2Fsockets/shop", socket),
    ] {
        assert_eq!(
            format!("{:?}", postgres::Address::parse(url).unwrap()),
            format!("Address([{place}])")
        );
    }
    for (url, place) in [
        ("redis://:sesame@cache\n", tcp("cache", 6379)),
        ("valkeys://app:sesame@[::1]:6380/2", tcp("::1", 6380)),
        ("redis+unix:///sockets/valkey?pass=sesame", r#"Unix("/sockets/valkey")"#.to_owned()),
    ] {
        assert_eq!(
            format!("{:?}", valkey::Address::parse(url).unwrap()),
            format!("Address({place})")
        );
    }
}
