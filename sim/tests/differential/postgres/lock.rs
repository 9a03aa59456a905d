//! The simulated Postgres under a lock on its table.

use idemlab::live::databases::{Kind, Options};
use idemlab::simulated::postgres::Server;
use idemlab::wire::postgres::{Backend, BackendFrame};
use postgres_protocol::message::frontend;

use super::client::{Client, Flight, NAME, sql};
use super::{claim, won};
use crate::link::Link;

/// A session that has sent a claim, and the request that would cancel it.
async fn claiming(mut link: Link, token: &str) -> (Link, Flight) {
    link.send(&Flight::startup().0).await;
    let mut cancel = Flight::default();
    loop {
        match link.receive(BackendFrame::split).await.unwrap().message().unwrap() {
            Backend::BackendKeyData { process_id, secret } => {
                let secret = i32::from_be_bytes(secret.try_into().unwrap());
                frontend::cancel_request(process_id as i32, secret, &mut cancel.0);
            }
            Backend::ReadyForQuery(_) => break,
            _ => {}
        }
    }
    link.send(&claim(token, token).0).await;
    (link, cancel)
}

/// Two claims wait. One is cancelled, and the other's client leaves. Gives what the first is told.
async fn play(connect: impl AsyncFn() -> Link, both_wait: impl Future) -> Vec<String> {
    let (cancelled, cancel) = claiming(connect().await, "cancelled").await;
    let (abandoned, _) = claiming(connect().await, "abandoned").await;
    both_wait.await;
    drop(abandoned);
    connect().await.send(&cancel.0).await;
    Client(cancelled).answer().await
}

pub async fn cancelled() {
    let (database, server) = (Options::new(Kind::Postgres).launch().unwrap(), Server::new(NAME));
    let mut holder = Client::open(Link::real(&database).await).await;
    holder.exchange(&Flight::query(sql!("create_table"))).await;
    holder.exchange(&Flight::query(&format!("BEGIN; LOCK TABLE {NAME}"))).await;
    server.set_locked(true);

    let waiting = Flight::query("SELECT 'waiting ' || count(*) FROM pg_locks WHERE NOT granted");
    let mut until_waiting = async |count: u8| {
        let line = format!("Row waiting {count}");
        while !holder.exchange(&waiting).await.contains(&line) {}
    };
    let real = play(async || Link::real(&database).await, until_waiting(2)).await;
    assert!(real[0].contains("57014"), "{real:?}");
    assert_eq!(play(async || Client::link_to(&server), tokio::task::yield_now()).await, real);

    // The backend whose client left is still there, and its claim lands when the lock is given up.
    until_waiting(1).await;
    server.set_locked(false);
    let mut later = Client::open(Client::link_to(&server)).await;
    assert!(!won(&later.exchange(&claim("later", "later")).await));
}
