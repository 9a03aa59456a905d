//! Postgres as people run it: TLS, passwords, sockets, several hosts, pools and poolers.

use std::sync::Arc;

use idemkeys::contract::StoreContract;
use idemkeys::postgres::{PostgresNotifier, PostgresStore};
use idemkeys::{ErrorKind, Health, IdempotencyKeys, ListenError, Outcome};
use idemlab::live::databases::{Daemon, Signal, free_port};
use libtest_mimic::Trial;
use tokio_postgres::NoTls;

use super::{pool, scalar};
use crate::support::backend::{ALERT, Backend, PATIENT, Server};
use crate::support::tls::Authority;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    [
        trials![[Need::Postgres];
            tls_verifies_the_certificate_and_its_name,
            an_untrusted_certificate_is_done_without_only_if_nothing_asks_for_tls,
            a_host_that_outlasts_a_deadline_is_passed_over,
            scram_works_and_no_password_is_ever_shown,
            every_form_of_address_connects,
            a_read_only_server_is_refused_or_passed_over,
            a_terminated_listener_is_reported_in_the_servers_words,
            the_callers_pool_serves_store_and_notifier_and_loses_a_hung_connection,
            a_bad_channel_leaves_the_callers_connection_open,
        ],
        trials![[Need::Postgres, Need::PgBouncer]; behind_pgbouncer_the_store_works_and_the_listener_is_deaf],
    ]
    .into_iter().flatten().collect()
}

async fn assert_both_work(server: &Server) {
    assert_works(&*server.store(&unique_name()).await).await;
    let notifier = server.notifier(&unique_name(), PATIENT).await;
    assert_eq!(notifier.health(), Health::Listening, "{}", server.url);
    Heard::on(&*notifier).hears(&*notifier).await;
}

async fn tls_verifies_the_certificate_and_its_name() {
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    let ((certificate, key), (client_certificate, client_key)) =
        (authority.issue("localhost"), authority.issue("app"));
    let rules = "local all all trust\nhostssl all app 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
    let server = Backend::Postgres.launch(|options| {
        let options = options
            .file("server.crt", certificate)
            .file("server.key", key)
            .file("ca.crt", authority.pem());
        options.file("pg_hba.conf", rules).setting("ssl", "on").setting("ssl_ca_file", "ca.crt")
    });
    let roles = "ALTER ROLE postgres PASSWORD 'pass'; CREATE ROLE app LOGIN SUPERUSER";
    over_socket(&server).client().await.batch_execute(roles).await.unwrap();
    let save = |name: &str, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string().replace(' ', "%20")
    };
    let (ours, theirs) = (
        save("our ca.pem", authority.pem().replace('\n', "\r\n")),
        save("theirs.pem", Authority::new().pem()),
    );
    let (certificate, key) = (save("app.crt", client_certificate), save("app.key", client_key));
    let at = |who: &str, query: &str| {
        server.at(format!(
            "postgres://{who}:{}/postgres?hostaddr=127.0.0.1&{query}",
            server.database.port()
        ))
    };

    for (who, query) in [
        (
            "postgres:pass@localhost",
            format!("sslmode=verify-full&sslrootcert={ours}&channel_binding=require"),
        ),
        ("postgres:pass@localhost", format!("sslrootcert={ours}")),
        (
            "app@localhost",
            format!("sslmode=require&sslrootcert={ours}&sslcert={certificate}&sslkey={key}"),
        ),
    ] {
        assert_both_work(&at(who, &query)).await;
    }
    let pairs = format!(
        "host=localhost hostaddr=127.0.0.1 port={} user=app dbname=postgres sslmode=verify-full \
         sslrootcert='{}' sslcert={certificate} sslkey={key}",
        server.database.port(),
        ours.replace("%20", " "),
    );
    let by_pairs = server.at(pairs);
    assert_both_work(&by_pairs).await;
    let store = by_pairs.postgres_store("locked").await;
    super::locks::assert_cancels(&over_socket(&server), store, "locked").await;
    let address = at("postgres:pass@localhost", "sslmode=require")
        .postgres_address()
        .tls(authority.trusted());
    PostgresStore::builder().connect(address).unwrap().create_table().await.unwrap();

    for (who, query, cause) in [
        (
            "postgres:pass@localhost",
            format!("sslmode=require&sslrootcert={theirs}"),
            "UnknownIssuer",
        ),
        ("postgres:pass@localhost", "sslmode=require".to_owned(), "UnknownIssuer"),
        ("postgres:pass@localhost", String::new(), "UnknownIssuer; and without TLS"),
        (
            "postgres:pass@127.0.0.1",
            format!("sslmode=require&sslrootcert={ours}"),
            "not valid for name",
        ),
        ("postgres:pass@localhost", "sslmode=disable".to_owned(), "no encryption"),
    ] {
        let error = refusal(&*at(who, &query).cold_store("keys")).await.to_string();
        assert!(error.contains(cause), "{query}: {error}");
    }
    let plain = Backend::Postgres.shared();
    let error =
        refusal(&*plain.at(format!("{}?sslmode=verify-full", plain.url)).cold_store("keys")).await;
    assert!(error.to_string().contains("does not support TLS"), "{error}");
}

async fn an_untrusted_certificate_is_done_without_only_if_nothing_asks_for_tls() {
    let (certificate, key) = Authority::new().issue("127.0.0.1");
    let server = Backend::Postgres.launch(|options| {
        options.file("server.crt", certificate).file("server.key", key).setting("ssl", "on")
    });
    assert_both_work(&server).await;
    let required = server.at(format!("{}?sslmode=require", server.url)).postgres_address();
    for address in [required, server.postgres_address().tls(Authority::new().trusted())] {
        let error = refusal(&PostgresStore::builder().connect(address).unwrap()).await;
        assert!(error.to_string().contains("UnknownIssuer"), "{error}");
    }
}

async fn a_host_that_outlasts_a_deadline_is_passed_over() {
    let server = Backend::Postgres.shared();
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hosts = format!("{},{}", silent.local_addr().unwrap(), server.database.address());
    let either = server.at(format!("postgres://postgres@{hosts}/postgres?connect_timeout=3600"));
    let builder = PostgresStore::builder().table(unique_name());
    let store = builder.connect(either.postgres_address()).unwrap();
    let _unanswered = tokio::select! {
        _ = hold(&store, LASTING) => panic!("the first host never answers"),
        accepted = silent.accept() => accepted,
    };
    store.create_table().await.unwrap();
}

fn over_socket(server: &Server) -> Server {
    server.at(format!(
        "postgres://postgres@/postgres?host={}&port={}",
        server.database.folder().display(),
        server.database.port()
    ))
}

async fn scram_works_and_no_password_is_ever_shown() {
    let rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
    let server = Backend::Postgres.launch(|options| options.file("pg_hba.conf", rules));
    // The first letter is escaped, since this statement is itself logged.
    over_socket(&server)
        .client()
        .await
        .batch_execute(r"ALTER ROLE postgres PASSWORD E'\x73esame @/:é'")
        .await
        .unwrap();
    let port = server.database.port();
    assert_both_work(
        &server
            .at(format!("postgres://postgres:sesame%20%40%2F%3A%C3%A9@127.0.0.1:{port}/postgres")),
    )
    .await;
    assert_both_work(
        &server.at(format!("host=127.0.0.1 port={port} user=postgres password='sesame @/:é'")),
    )
    .await;

    let wrong = server.at(format!("postgres://postgres:sesame@127.0.0.1:{port}/postgres"));
    let store = PostgresStore::builder().connect(wrong.postgres_address()).unwrap();
    let notifier = PostgresNotifier::builder().connect(wrong.postgres_address()).await.unwrap();
    let mut shown = format!("{store:?} {notifier:?} {:?}", wrong.postgres_address());
    shown += &logs::failures_of(store, notifier, "password authentication failed").await;
    logs::assert_lacks(&shown, "sesame");
}

async fn every_form_of_address_connects() {
    let server = Backend::Postgres.shared();
    let (port, folder) = (server.database.port(), server.database.folder().display().to_string());
    // It accepts connections and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for url in [
        over_socket(&server).url,
        format!(
            "postgresql://postgres@{}:{port}/postgres?sslmode=require",
            folder.replace('/', "%2F")
        ),
        format!("host={folder} port={port} user=postgres"),
        format!(
            "postgresql://127.0.0.1:{port}/postgres?user=postgres&application_name=a%20b&connect_timeout=170"
        ),
    ] {
        assert_both_work(&server.at(url)).await;
    }
    let second_host = server.at(format!(
        "postgres://postgres@{},127.0.0.1:{port}/postgres",
        silent.local_addr().unwrap()
    ));
    assert_works(&*second_host.store(&unique_name()).await).await;
}

async fn a_read_only_server_is_refused_or_passed_over() {
    let (primary, table) = (Backend::Postgres.shared(), unique_name());
    let standby = Backend::Postgres.private();
    let (store, admin) = (standby.store(&table).await, standby.client().await);
    admin.batch_execute("ALTER SYSTEM SET default_transaction_read_only = on").await.unwrap();
    admin.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    until(async || store.claim(new_identity(), REQUEST, new_token(), LASTING).await.is_err()).await;
    let error = refusal(&*store).await;
    assert!(
        error.is_retryable() && !error.is_unknown() && error.to_string().contains("read-only"),
        "{error}"
    );

    let hosts = format!("{},{}", standby.database.address(), primary.database.address());
    let either =
        primary.at(format!("postgres://postgres@{hosts}/postgres?target_session_attrs=read-write"));
    assert_works(&*either.store(&table).await).await;
}

async fn a_terminated_listener_is_reported_in_the_servers_words() {
    let (server, channel) = (Backend::Postgres.shared(), unique_name());
    let notifier = server
        .at(format!("{}?application_name={channel}", server.url))
        .notifier(&channel, (HOUR, HANG))
        .await;
    let heard = Heard::on(&*notifier);
    heard.hears(&*notifier).await;
    let terminate = format!(
        "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = '{channel}'"
    );
    assert_eq!(scalar::<i64>(&server.client().await, &terminate).await, 2);
    heard.failure("57P01").await;
    heard.hears(&*notifier).await;
}

async fn the_callers_pool_serves_store_and_notifier_and_loses_a_hung_connection() {
    let (server, name) = (Backend::Postgres.shared(), unique_name());
    let (pool, (client, connection)) =
        (pool(&server, 1), tokio_postgres::connect(&server.url, NoTls).await.unwrap());
    let store = PostgresStore::builder().table(&name).build_on(pool.clone()).unwrap();
    let builder = PostgresNotifier::builder().channel(&name).heartbeat(HANG, HANG);
    let notifier = builder.listen(pool.clone(), Arc::new(client), connection).await.unwrap();
    let session =
        async || scalar::<i32>(&pool.get().await.unwrap(), "SELECT pg_backend_pid()").await;
    let first = session().await;
    store.create_table().await.unwrap();
    assert_works(&store).await;
    Heard::on(&notifier).hears(&notifier).await;
    assert_eq!(session().await, first);

    let admin = server.client().await;
    admin.batch_execute(&format!("BEGIN; LOCK TABLE {name}")).await.unwrap();
    let waiting = format!("SELECT cardinality(pg_blocking_pids({first})) > 0");
    tokio::select! {
        _ = hold(&store, LASTING) => panic!("the table is locked"),
        () = until(async || scalar(&admin, &waiting).await) => {}
    }
    assert_ne!(session().await, first);
}

async fn a_bad_channel_leaves_the_callers_connection_open() {
    let (client, connection) =
        tokio_postgres::connect(&Backend::Postgres.shared().url, NoTls).await.unwrap();
    let client = Arc::new(client);
    let refused = PostgresNotifier::builder()
        .channel("c".repeat(64))
        .listen(client.clone(), client.clone(), connection)
        .await;
    assert!(matches!(refused, Err(ListenError::Option(error)) if error.option() == "channel"));
    assert_eq!(scalar::<i32>(&client, "SELECT 7").await, 7);
}

fn pgbouncer(server: &Server) -> (Daemon, Server) {
    let (mut daemon, port) = (Daemon::new(Signal::SIGKILL, true).unwrap(), free_port().unwrap());
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n",
        server.database.port()
    );
    daemon.write_file("pgbouncer.ini", settings.as_bytes()).unwrap();
    daemon.start(&Need::PgBouncer.locate().unwrap(), &["pgbouncer.ini"], "process up").unwrap();
    (daemon, server.at(format!("postgres://postgres@127.0.0.1:{port}/postgres")))
}

async fn behind_pgbouncer_the_store_works_and_the_listener_is_deaf() {
    let ((_daemon, pooled), name) = (pgbouncer(&Backend::Postgres.shared()), unique_name());
    let store = PostgresStore::builder()
        .table(&name)
        .prepared(false)
        .connect(pooled.postgres_address())
        .unwrap();
    store.create_table().await.unwrap();
    StoreContract::new(store.clone()).seed(4).check().await.unwrap();

    let (notifier, (reports, mut reported)) =
        (pooled.notifier(&name, ALERT).await, tokio::sync::mpsc::unbounded_channel());
    let engine =
        || IdempotencyKeys::builder(store.clone()).lease(HOUR).wait(HANG).store_deadline(HANG);
    let keys = engine()
        .notifier(notifier.clone())
        .on_error(move |error| drop(reports.send(error.clone())))
        .build()
        .unwrap();
    while !reported.recv().await.is_some_and(|error| {
        error.kind() == ErrorKind::ListenerFailed && format!("{error:#}").contains("deaf")
    }) {}
    until(async || notifier.health() == Health::Deaf).await;

    let (holder, identity) = (engine().build().unwrap(), new_identity());
    let attempt = run(&holder, identity).await;
    let (outcome, ()) = tokio::join!(keys.begin(identity, REQUEST), async {
        until(async || keys.stats().polls > 0).await;
        attempt.complete(response("done")).await.unwrap();
    });
    assert!(matches!(outcome.unwrap(), Outcome::Replay(_)));
}
