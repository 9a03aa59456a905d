//! Replication and failover between two real Valkeys, which are both on this machine.

use std::time::Duration;

use redis::RedisError;
use redis::aio::MultiplexedConnection as Node;

use super::valkey::{configure, connect, failed};
use super::{Address, PATIENCE};
use crate::live::LiveError;

/// Makes `new` a replica of `old`, and has the two change places.
pub(super) async fn fail_over(old: &Address, new: &Address) -> Result<(), LiveError> {
    let (mut primary, mut replica) = (connect(old).await?, connect(new).await?);
    in_time("fail Valkey over", async {
        replicate(&mut replica, &mut primary, old).await?;
        let mut command = redis::cmd("FAILOVER");
        command.arg("TO").arg("127.0.0.1").arg(new.port()).exec_async(&mut primary).await?;
        let demoted = ["master_link_status:up", "master_failover_state:no-failover"];
        until_info_has(&mut primary, &demoted).await
    })
    .await
}

/// Gives `new` the data that `old` has now, and nothing that is written later.
pub(super) async fn detach(old: &Address, new: &Address) -> Result<(), LiveError> {
    let (mut primary, mut replica) = (connect(old).await?, connect(new).await?);
    in_time("detach a replica of Valkey", async {
        replicate(&mut replica, &mut primary, old).await?;
        redis::cmd("REPLICAOF").arg("NO").arg("ONE").exec_async(&mut replica).await
    })
    .await
}

/// Makes `old` a replica of `new`, which discards what only `old` had.
pub(super) async fn promote(old: &Address, new: &Address) -> Result<(), LiveError> {
    let (mut demoted, mut primary) = (connect(old).await?, connect(new).await?);
    in_time("promote a replica of Valkey", replicate(&mut demoted, &mut primary, new)).await
}

async fn replicate(replica: &mut Node, primary: &mut Node, at: &Address) -> Result<(), RedisError> {
    for node in [&mut *primary, &mut *replica] {
        configure(node, "repl-diskless-sync-delay", 0).await?;
    }
    redis::cmd("REPLICAOF").arg("127.0.0.1").arg(at.port()).exec_async(replica).await?;
    // A server that is still writing its first append-only file refuses to shut down.
    let in_sync = ["master_link_status:up", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"];
    until_info_has(replica, &in_sync).await?;
    until_info_has(primary, &["state=online"]).await
}

async fn in_time(
    action: &str,
    work: impl Future<Output = Result<(), RedisError>>,
) -> Result<(), LiveError> {
    let late = |_| LiveError::Backing(format!("could not {action} in {} s", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?.map_err(failed(action))
}

/// Valkey tells of replication only when asked.
async fn until_info_has(node: &mut Node, wanted: &[&str]) -> Result<(), RedisError> {
    loop {
        let info: String = redis::cmd("INFO").query_async(node).await?;
        if wanted.iter().all(|line| info.contains(line)) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
