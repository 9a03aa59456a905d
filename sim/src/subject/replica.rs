//! A replica of a real Postgres that falls behind and is then promoted, in both worlds.
//!
//! It is a copy of every table, kept in one superuser's session. `run` sends SQL on that session,
//! and gives the first column of each row.

use std::time::Duration;

/// Time for the transactions that are under way to end.
const TRIES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(10);

/// Takes the copy.
pub async fn detach<E>(run: impl AsyncFn(&str) -> Result<Vec<String>, E>) -> Result<(), E> {
    run(include_str!("replica.sql")).await?;
    until_done(&run, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_temp.keep_copy(); COMMIT")
        .await
}

/// Puts the copy in the tables' place. While a transaction that has written stays open, that cannot
/// be done, and nothing is lost.
pub async fn promote<E>(run: impl AsyncFn(&str) -> Result<Vec<String>, E>) -> Result<(), E> {
    until_done(&run, "SELECT pg_temp.go_back_to_copy()").await?;
    run("DISCARD TEMP").await.map(drop)
}

async fn until_done<E>(
    run: &impl AsyncFn(&str) -> Result<Vec<String>, E>,
    sql: &str,
) -> Result<(), E> {
    for _ in 0..TRIES {
        if run(sql).await? == ["t"] {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}
