//! Three nodes, reached through the `redis` crate's cluster connection.

use std::sync::Arc;

use idemkeys::contract::{NotifierContract, StoreContract};
use idemkeys::valkey::{ValkeyNotifier, ValkeyStore};
use idemkeys::{Claim, Store};
use idemlab::live::databases::free_port;
use libtest_mimic::Trial;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;

use crate::support::backend::{Backend, PATIENT, Server};
use crate::support::*;

const RANGES: [(u16, u16); 3] = [(0, 5460), (5461, 10922), (10923, 16383)];

pub fn trials() -> Vec<Trial> {
    trials![[Need::Valkey]; keys_follow_a_slot_that_moves_and_both_contracts_hold]
}

async fn keys_follow_a_slot_that_moves_and_both_contracts_hold() {
    let nodes = start().await;
    let client = ClusterClient::builder([&*nodes[0].url])
        .connection_timeout(HANG)
        .response_timeout(HANG)
        .build()
        .unwrap();
    let connection = client.get_async_connection().await.unwrap();
    move_a_slot_under_running_keys(&nodes, connection.clone()).await;

    // Keys in one slot go in batches. Keys in many cannot, which the store finds out by itself.
    for (prefix, max_batch) in [("{one}", 64), ("many", 1)] {
        let store = ValkeyStore::builder().prefix(prefix).build_on(connection.clone()).unwrap();
        crate::batches::assert_serves_a_crowd(store.clone()).await;
        assert_eq!(store.max_batch(), max_batch);
    }

    StoreContract::new(ValkeyStore::builder().build_on(connection.clone()).unwrap())
        .seed(5)
        .check()
        .await
        .unwrap();
    for node in &nodes {
        assert!(node.command::<u32>("DBSIZE").await > 10, "keys spread over every node");
    }

    let subscriber = redis::Client::open(&*nodes[2].url).unwrap().get_async_pubsub().await.unwrap();
    let given = ValkeyNotifier::builder()
        .heartbeat(HANG, HANG)
        .listen(connection, Arc::new(subscriber.into()))
        .await
        .unwrap();
    NotifierContract::new(nodes[0].notifier("idempotency_keys", PATIENT).await, given)
        .check()
        .await
        .unwrap();
}

async fn start() -> Vec<Server> {
    let mut nodes: Vec<Server> = Vec::new();
    for (epoch, (first, last)) in (1..).zip(RANGES) {
        let bus = free_port().unwrap();
        let node = Backend::Valkey.launch(|options| {
            options
                .setting("cluster-enabled", "yes")
                .setting("cluster-port", bus)
                .setting("cluster-node-timeout", HANG.as_millis())
        });
        node.command::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}")).await;
        node.command::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {last}")).await;
        for earlier in &nodes {
            earlier
                .command::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.database.port()))
                .await;
        }
        nodes.push(node);
    }
    for node in &nodes {
        until(async || node.command::<String>("CLUSTER INFO").await.contains("cluster_state:ok"))
            .await;
    }
    nodes
}

async fn move_a_slot_under_running_keys(nodes: &[Server], connection: ClusterConnection) {
    // The braces put all of this store's keys in one slot.
    let store = ValkeyStore::builder().prefix("{moving}").build_on(connection).unwrap();
    let slot: u16 = nodes[0].command("CLUSTER KEYSLOT {moving}").await;
    let owner = RANGES.iter().position(|(_, last)| slot <= *last).unwrap();
    let [from, to, bystander] = [0, 1, 2].map(|offset| &nodes[(owner + offset) % 3]);
    let (from_id, to_id): (String, String) =
        (from.command("CLUSTER MYID").await, to.command("CLUSTER MYID").await);
    let keys = [hold(&store, LASTING).await, hold(&store, LASTING).await];

    to.command::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")).await;
    from.command::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")).await;
    for (moving, _) in keys {
        from.command::<()>(&format!(
            "MIGRATE 127.0.0.1 {} {{moving}}:{moving} 0 {}",
            to.database.port(),
            HANG.as_millis()
        ))
        .await;
        for (identity, _) in keys {
            assert_eq!(poll(&store, identity).await, Claim::Running(REQUEST));
        }
        assert_works(&store).await;
    }
    for node in [to, from, bystander] {
        node.command::<()>(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")).await;
    }

    for (identity, token) in keys {
        assert!(store.complete(identity, token, response("moved")).await.unwrap());
        assert_eq!(poll(&store, identity).await, Claim::Completed(REQUEST, response("moved")));
    }
    assert_eq!(to.command::<u32>(&format!("CLUSTER COUNTKEYSINSLOT {slot}")).await, 4);
}
