//! The simulated Valkey when it is full, and after a failover.

use std::time::Duration;

use idemlab::live::databases::{Database, Kind, Options};
use idemlab::simulated::valkey::Server;
use idemlab::wire::resp::Value;

use super::Client;
use crate::link::Link;

/// Runs each argument as a command on the key `h`.
const SCRIPT: &str = "for _, verb in ipairs(ARGV) do
  if verb == 'HSET' then redis.call(verb, 'h', 'f', 'v') else redis.call(verb, 'h', 'f') end
end
return 1";
const WRITES_AND_READS: &str = "HSET h f v; SET k v; HGET h f; PUBLISH other p; EVAL $script 0 HSET; \
    EVAL $script 0 HGET; EVAL $script 0 HGET HSET; EVAL $script 0 HDEL HSET; PEXPIRE h 9000; DEL h; \
    MULTI; HSET h f v; EXEC; WATCH h; UNWATCH";

/// Commands are apart by `;`. Of an error only the code is kept, as versions word them differently.
async fn send(client: &mut Client, commands: &str) -> Vec<Value> {
    let word = |word: &str| if word == "$script" { SCRIPT.into() } else { word.into() };
    let command = |command: &str| command.split_whitespace().map(word).collect();
    let replies = client.pipeline(&Vec::from_iter(commands.split(';').map(command))).await;
    let code = |reply| match reply {
        Value::Error(text) => {
            let text = String::from_utf8_lossy(&text);
            Value::error(
                ["EXECABORT", "OOM", "READONLY"]
                    .into_iter()
                    .find(|it| text.contains(it))
                    .expect(&text),
            )
        }
        other => other,
    };
    replies.into_iter().map(code).collect()
}

async fn connect(database: &Database) -> Client {
    Client::new(Link::real(database).await)
}

pub async fn full() {
    let (database, server) = (Options::new(Kind::Valkey).launch().unwrap(), Server::new());
    let mut real = connect(&database).await;
    send(&mut real, "CONFIG SET maxmemory 1").await;
    server.set_full(true);
    let expected = send(&mut real, WRITES_AND_READS).await;
    assert_eq!([&expected[4], &expected[7]], [&Value::error("OOM"), &Value::Integer(1)]);
    assert_eq!(send(&mut Client::of(&server), WRITES_AND_READS).await, expected);
}

pub async fn demoted() {
    let launch =
        || Options::new(Kind::Valkey).setting("repl-diskless-sync-delay", 0).launch().unwrap();
    let (old, new, server) = (launch(), launch(), Server::new());
    let mut real_old = [connect(&old).await, connect(&old).await];
    let mut simulated_old = [Client::of(&server), Client::of(&server)];
    for client in &mut simulated_old {
        send(client, "PING").await;
    }
    server.fail_over();
    send(&mut real_old[0], &format!("REPLICAOF 127.0.0.1 {}", new.port())).await;
    // Replication is reported only when asked for.
    let mut primary = connect(&new).await;
    while send(&mut primary, "SET synced 1; WAIT 1 100").await[1] != Value::Integer(1) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    let real = play(real_old, [primary, connect(&new).await], "SET synced 2; WAIT 1 0").await;
    assert!(real.contains(&Value::error("READONLY")));
    assert_eq!(play(simulated_old, [Client::of(&server), Client::of(&server)], "PING").await, real);
}

/// On each node one client speaks and another listens. `catch_up` waits for the replica.
async fn play(old: [Client; 2], new: [Client; 2], catch_up: &str) -> Vec<Value> {
    let ([mut old, mut old_listener], [mut new, mut new_listener]) = (old, new);
    let mut seen = send(&mut old, WRITES_AND_READS).await;
    for listener in [&mut old_listener, &mut new_listener] {
        send(listener, "SUBSCRIBE c").await;
    }
    seen.extend(send(&mut old, "PUBLISH c from-the-replica").await);
    seen.extend(send(&mut new, "PUBLISH c from-the-primary").await);
    send(&mut new, catch_up).await;
    for listener in [&mut old_listener, &mut new_listener] {
        seen.extend(send(listener, "PING").await);
    }
    seen
}
