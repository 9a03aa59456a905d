//! The faults that imitate a state of Valkey.

use idemlab::history::Fate::{self, Failed, Refused, Replied};
use idemlab::live::databases::{Database, Kind, Options};
use idemlab::terms::{self, FaultKind};
use idemlab::wire::resp::Value;
use libtest_mimic::Trial;

use super::{Proxy, Recorded};
use crate::link::Link;
use crate::trial::{block_on, needing};
use crate::valkey::Client;

/// One script for all operations: each argument names a step.
const SCRIPT: &str = "local result
for _, step in ipairs(ARGV) do
  if step == 'read' then result = {redis.call('GET', KEYS[1]), redis.call('GET', 'none'), 1.5}
  elseif step == 'write' then result = redis.call('set', KEYS[1], 'done')
  elseif step == 'try-write' then result = type(redis.pcall('DEL', KEYS[1]))
  elseif step == 'publish' then result = redis.call('PUBLISH', 'c', 'p') * 0
  elseif step == 'try-publish' then result = type(redis.pcall('PUBLISH', 'c', 'p'))
  elseif step == 'catch-publish' then result = pcall(redis.call, 'PUBLISH', 'c', 'p')
  elseif step == 'wrong-type' then redis.call('HGET', KEYS[1], 'f')
  elseif step == 'throw' then error('thrown')
  end
end
return result -- the end";

pub fn trials() -> Vec<Trial> {
    fn trial(name: &str, test: impl AsyncFnOnce(&mut Bench) + Send + 'static) -> Trial {
        let run = || block_on(async { test(&mut Bench::new().await).await });
        needing(Kind::Valkey, &format!("faults::valkey::{name}"), run)
    }
    vec![
        trial("refuse_writes_is_a_replica", replica),
        trial("fail_publish_and_refuse_subscribe_are_a_user_with_no_channels", no_channels),
        trial("forget_scripts_is_a_flush", flushed),
        trial("hang_publish_holds_only_a_script_that_publishes", hanging_script),
    ]
}

/// Commands are apart by `;`. `$text` and `$hash` stand for the script, and `$flagged` for it
/// behind a `#!lua` line.
async fn send(client: &mut Client, commands: &str) -> Vec<Value> {
    let word = |word: &str| match word {
        "$text" => SCRIPT.into(),
        "$flagged" => format!("#!lua\n{SCRIPT}").into(),
        "$hash" => sha1_smol::Sha1::from(SCRIPT).digest().to_string().into(),
        word => word.into(),
    };
    let command = |command: &str| command.split_whitespace().map(word).collect();
    client.pipeline(&Vec::from_iter(commands.split(';').map(command))).await
}

/// Errors are worded differently from version to version, so only their codes are compared.
fn outcome(value: Value) -> Value {
    match value {
        Value::Error(text) => {
            Value::error(text.split(|&byte| byte == b' ').next().unwrap().to_vec())
        }
        Value::Array(items) => Value::Array(items.into_iter().map(outcome).collect()),
        other => other,
    }
}

struct Bench {
    database: Database,
    admin: Client,
}

impl Bench {
    async fn new() -> Self {
        let database = Options::new(Kind::Valkey).launch().unwrap();
        Self { admin: Client::new(Link::real(&database).await), database }
    }

    fn proxy(&self) -> Proxy {
        Proxy::new(terms::Database::Valkey, self.database.address())
    }

    /// Plays `commands` under `fault`, and on the server between `enter` and `leave`.
    async fn compare(&mut self, commands: &str, fault: FaultKind, state: [&str; 2]) -> Recorded {
        let ([enter, leave], mut recorded) = (state, Vec::new());
        for hello in ["HELLO 2", "HELLO 3"] {
            let proxy = self.proxy();
            // On another connection than the one that runs it.
            send(&mut Client::new(proxy.link()), "SCRIPT LOAD $text").await;
            proxy.arm(fault);
            let got = self.play(proxy.link(), hello, "PING", commands).await;
            let expected =
                self.play(Link::real(&self.database).await, hello, enter, commands).await;
            send(&mut self.admin, leave).await;
            assert_eq!(got, expected, "{hello}: {commands}");
            recorded.push(proxy.recorded());
        }
        assert_eq!(recorded[0], recorded[1], "{commands}");
        recorded.remove(0)
    }

    /// The replies, the data and how many messages were published.
    async fn play(&mut self, link: Link, hello: &str, enter: &str, commands: &str) -> Vec<Value> {
        let mut client = Client::new(link);
        send(&mut client, hello).await;
        send(&mut self.admin, &format!("SET k new; CONFIG RESETSTAT; {enter}")).await;
        let replies = send(&mut client, commands).await;
        let after = send(&mut self.admin, "GET k; INFO commandstats").await;
        let statistics = String::from_utf8_lossy(after[1].as_bytes().unwrap());
        let has_published = Value::Boolean(statistics.contains("cmdstat_publish:calls=1"));
        replies.into_iter().map(outcome).chain([after[0].clone(), has_published]).collect()
    }
}

async fn replica(bench: &mut Bench) {
    // Of a primary that nobody can be: nothing listens on port 0.
    let state = ["REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE"];
    for (commands, hits) in [
        ("GET k; SET k done; STRLEN k; SCAN 0; PUBLISH c p", 1),
        ("EVALSHA $hash 1 k read; EVAL $text 1 k; EVAL $text 1 k read publish", 0),
        ("EVAL $text 1 k wrong-type; EVAL $text 1 k throw; EVAL nonsense 0", 0),
        ("EVALSHA $hash 1 k publish write", 1),
        ("EVAL $text 1 k try-write", 1),
        ("EVAL $flagged 1 k read", 1),
        ("MULTI; GET k; DEL k; EXEC", 1),
        ("MULTI; EVALSHA $hash 1 k read; GET k; EVALSHA $hash 1 k write; EXEC", 1),
    ] {
        let recorded = bench.compare(commands, FaultKind::RefuseWrites, state).await;
        // Each script that waits for `EXEC` shares the hit.
        assert_eq!(recorded.hits.min(1), hits, "{commands}");
    }
}

async fn no_channels(bench: &mut Bench) {
    let state = ["ACL SETUSER default resetchannels", "ACL SETUSER default allchannels"];
    let cases: [(&str, &[Option<Fate>]); _] = [
        ("SET k done; PUBLISH c p; GET k", &[None]),
        ("EVALSHA $hash 1 k write; EVAL $text 1 k read", &[]),
        ("EVALSHA $hash 1 k write publish", &[Some(Failed)]),
        ("EVAL $text 1 k publish write", &[Some(Refused)]),
        ("EVAL $flagged 1 k write publish", &[Some(Failed)]),
        ("EVAL $text 1 k try-publish write", &[Some(Replied)]),
        ("EVAL $text 1 k write catch-publish", &[Some(Replied)]),
        ("MULTI; SET k done; PUBLISH c p; EXEC", &[Some(Refused)]),
        ("MULTI; PUBLISH c p; EXEC", &[None]),
        ("MULTI; SET k done; EVALSHA $hash 1 k publish; EXEC", &[Some(Failed)]),
    ];
    for (commands, announcements) in cases {
        let expected = Recorded { hits: announcements.len(), announcements: announcements.into() };
        let recorded = bench.compare(commands, FaultKind::FailPublish, state).await;
        assert_eq!(recorded, expected, "{commands}");
    }
    assert_eq!(bench.compare("SUBSCRIBE c d", FaultKind::RefuseSubscribe, state).await.hits, 1);
}

async fn flushed(bench: &mut Bench) {
    for commands in [
        "SCRIPT EXISTS $hash; SCRIPT LOAD $text; SCRIPT EXISTS $hash; EVALSHA $hash 1 k write",
        "EVALSHA $hash 1 k write; SCRIPT EXISTS $hash; EVAL $text 1 k; EVALSHA $hash 1 k read",
        "MULTI; EVALSHA $hash 1 k read; SET k done; EXEC",
        "SCRIPT EXISTS $hash; EVAL $text 1 k; SCRIPT EXISTS $hash",
    ] {
        let state = ["SCRIPT FLUSH", "SCRIPT FLUSH"];
        assert_eq!(bench.compare(commands, FaultKind::ForgetScripts, state).await.hits, 1);
    }
}

async fn hanging_script(bench: &mut Bench) {
    let proxy = bench.proxy();
    let (mut client, fault) = (Client::new(proxy.link()), proxy.arm(FaultKind::HangPublish));
    assert_eq!(send(&mut client, "EVAL $text 1 k write").await, [Value::OK]);
    let mut reply = std::pin::pin!(send(&mut client, "EVALSHA $hash 1 k publish"));
    tokio::select! {
        biased;
        early = &mut reply => panic!("the reply was not held: {early:?}"),
        () = proxy.hit() => proxy.layer.heal(fault),
    }
    assert_eq!(reply.await, [Value::Integer(0)]);
}
