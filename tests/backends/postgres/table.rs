//! The table: its layout, its creation and upkeep, and what reading it costs.

use futures_util::future::join_all;
use idemkeys::postgres::PostgresStore;
use idemkeys::{Claim, Store};
use libtest_mimic::Trial;

use super::{isolated, scalar};
use crate::support::backend::Backend;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![[Need::Postgres];
        rows_have_the_shared_layout,
        a_corrupt_row_or_a_missing_table_is_an_error_that_shows_no_body,
        the_client_crate_logs_no_header_and_no_body,
        many_servers_create_it_at_once,
        one_that_is_there_is_found_by_a_user_who_may_create_nothing,
        an_ending_goes_before_the_claims_that_wait_for_a_connection,
        ended_rows_are_deleted_in_batches_that_skip_locked_ones,
        polls_and_replays_take_no_xid_no_row_lock_and_no_wal,
    ]
}

async fn rows_have_the_shared_layout() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let (store, client) = (server.postgres_store(&table).await, server.client().await);
    let (identity, token) = hold(&store, LASTING).await;
    let row = format!(
        "SELECT concat_ws(' ', encode(identity, 'hex'), encode(fingerprint, 'hex'), token, \
         round(extract(epoch FROM lease_expires_at - now()) / 3600), round(extract(epoch FROM expires_at - now()) / 3600), \
         status, headers, encode(body, 'escape')) FROM {table}"
    );
    assert_eq!(scalar::<String>(&client, &row).await, format!("{identity} {REQUEST} {token} 1 2"));

    let stored =
        idemkeys::StoredResponse::decode(201, r#"[["a","é"]]"#.as_bytes(), "body").unwrap();
    assert!(store.complete(identity, token, stored).await.unwrap());
    assert_eq!(
        scalar::<String>(&client, &row).await,
        format!(r#"{identity} {REQUEST} 2 201 [["a", "é"]] body"#)
    );
}

async fn a_corrupt_row_or_a_missing_table_is_an_error_that_shows_no_body() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    assert!(refusal(&*server.cold_store(&table)).await.to_string().contains("create_table"));

    let (store, client) = (server.postgres_store(&table).await, server.client().await);
    for damage in
        ["fingerprint = 'short'", "status = -1", "headers = '{}'", "headers = NULL", "body = NULL"]
    {
        let (identity, token) = hold(&store, LASTING).await;
        assert!(store.complete(identity, token, response("private")).await.unwrap());
        client.batch_execute(&format!("UPDATE {table} SET {damage}")).await.unwrap();
        let error = store.claim(identity, REQUEST, new_token(), LASTING).await.unwrap_err();
        assert!(
            !error.is_retryable() && error.to_string().contains("cannot be read"),
            "{damage}: {error}"
        );
    }

    // Postgres quotes the row, with the body in hex, when a constraint refuses it.
    client
        .batch_execute(&format!("ALTER TABLE {table} ADD CHECK (status <> 201) NOT VALID"))
        .await
        .unwrap();
    let (identity, token) = hold(&store, LASTING).await;
    let error =
        format!("{:?}", store.complete(identity, token, response("private")).await.unwrap_err());
    assert!(error.contains("23514") && !error.contains(&hex::encode("private")), "{error}");
}

async fn the_client_crate_logs_no_header_and_no_body() {
    let store = Backend::Postgres.shared().postgres_store(&unique_name()).await;
    let (identity, token) = hold(&store, LASTING).await;
    let stored = idemkeys::StoredResponse::decode(201, br#"[["a","hush"]]"#, "hush").unwrap();
    assert!(store.complete(identity, token, stored).await.unwrap());
    let log = logs::so_far();
    assert!(log.contains(&format!(r#""{token}", 201"#)), "the statement's parameters are logged");
    logs::assert_lacks(&log, "hush");
    logs::assert_lacks(&log, &format!("{:?}", b"hush"));
}

async fn one_that_is_there_is_found_by_a_user_who_may_create_nothing() {
    let (server, name) = (Backend::Postgres.shared(), unique_name());
    server.postgres_store(&name).await;
    let user = format!("CREATE ROLE {name} LOGIN; GRANT ALL ON {name} TO {name}");
    server.client().await.batch_execute(&user).await.unwrap();
    let as_user = server.at(format!("postgres://{name}@{}/postgres", server.database.address()));
    assert_works(&as_user.postgres_store(&name).await).await;
}

async fn an_ending_goes_before_the_claims_that_wait_for_a_connection() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let builder = PostgresStore::builder().table(table).max_connections(1);
    let store = builder.connect(server.postgres_address()).unwrap();
    store.create_table().await.unwrap();
    let (identity, token) = hold(&store, LASTING).await;
    let polls = join_all((0..20).map(|_| poll(&store, identity)));
    let (polls, completed) = tokio::join!(polls, store.complete(identity, token, response("done")));
    assert!(completed.unwrap());
    assert_eq!(polls[19], Claim::Completed(REQUEST, response("done")));
}

async fn many_servers_create_it_at_once() {
    let server = Backend::Postgres.shared();
    for server in [isolated(&server, "serializable"), server] {
        let clients =
            join_all((0..8).map(async |_| std::sync::Arc::new(server.client().await))).await;
        for _ in 0..5 {
            let builder = PostgresStore::builder().table(unique_name());
            let stores: Vec<_> = clients
                .iter()
                .map(|client| builder.clone().build_on(client.clone()).unwrap())
                .collect();
            join_all(stores.iter().map(async |store| store.create_table().await.unwrap())).await;
            assert_works(&stores[0]).await;
        }
    }
}

async fn ended_rows_are_deleted_in_batches_that_skip_locked_ones() {
    let (server, table) = (Backend::Postgres.shared(), unique_name());
    let (store, client) = (server.postgres_store(&table).await, server.client().await);
    let set_up = format!(
        "INSERT INTO {table} (identity, fingerprint, expires_at) \
           SELECT sha256(n::text::bytea), '', now() - interval '1 s' FROM generate_series(1, 251) n; \
         CREATE TABLE {table}_log AS SELECT txid_current() AS xid WITH NO DATA; \
         CREATE FUNCTION {table}() RETURNS trigger LANGUAGE plpgsql \
           AS 'BEGIN INSERT INTO {table}_log VALUES (txid_current()); RETURN NULL; END'; \
         CREATE TRIGGER log AFTER DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {table}()"
    );
    client.batch_execute(&set_up).await.unwrap();
    let (kept, token) = hold(&store, BRIEF_LEASE).await;

    client
        .batch_execute(&format!(
            "BEGIN; SELECT FROM {table} WHERE fingerprint = '' LIMIT 1 FOR UPDATE"
        ))
        .await
        .unwrap();
    assert_eq!(store.delete_expired(100).await.unwrap(), 250);
    client.batch_execute("COMMIT").await.unwrap();
    assert_eq!(store.delete_expired(0).await.unwrap(), 1);

    let batches =
        format!("SELECT array(SELECT count(*) FROM {table}_log GROUP BY xid ORDER BY xid)");
    assert_eq!(scalar::<Vec<i64>>(&client, &batches).await, [100, 100, 50, 1]);
    assert!(store.release(kept, token).await.unwrap());
}

async fn polls_and_replays_take_no_xid_no_row_lock_and_no_wal() {
    // With these, an idle server writes nothing of its own.
    let quiet = [("autovacuum", "off"), ("wal_level", "minimal"), ("max_wal_senders", "0")];
    let server = Backend::Postgres.launch(|options| {
        quiet.iter().fold(options, |options, (name, value)| options.setting(name, value))
    });
    let (store, client) = (server.postgres_store("keys").await, server.client().await);
    let ((running, _), (completed, token)) =
        (hold(&store, LASTING).await, hold(&store, LASTING).await);
    assert!(store.complete(completed, token, response("done")).await.unwrap());
    let read = async || {
        assert_eq!(poll(&store, running).await, Claim::Running(REQUEST));
        assert_eq!(poll(&store, completed).await, Claim::Completed(REQUEST, response("done")));
        assert_eq!(
            store.claim(running, OTHER_REQUEST, token, LASTING).await.unwrap(),
            Claim::Running(REQUEST)
        );
    };
    let marks = async || {
        let query = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text, pg_current_wal_insert_lsn()::text, \
                     (SELECT string_agg(xmax::text, ' ') FROM keys)";
        let row = client.query_one(query, &[]).await.unwrap();
        [0, 1, 2].map(|column| row.get::<_, String>(column))
    };

    // The first pass may set hint bits and prune.
    read().await;
    marks().await;
    let before = marks().await;
    for _ in 0..50 {
        read().await;
    }
    assert_eq!(marks().await, before);
    assert_eq!(before[2], "0 0");

    hold(&store, LASTING).await;
    assert!(
        marks().await.iter().zip(&before).all(|(now, before)| now != before),
        "a write moves every mark"
    );
}
