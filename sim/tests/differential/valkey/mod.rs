//! The simulated Valkey answers as a real Valkey or Redis does, in RESP2 and in RESP3.

mod requests;
mod states;
mod transactions;

use std::collections::BTreeSet;
use std::time::Duration;

use idemlab::live::databases::{Database, Kind, Options};
use idemlab::simulated::valkey::Server;
use idemlab::wire::resp::{Protocol, Splitter, Value};
use libtest_mimic::Trial;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::requests::{CLAIM, Words, words};
use self::states::{demoted, full};
use crate::link::Link;
use crate::trial::{assert_all_seen, block_on, block_on_paused, needing, plain, seeds};

const COMMANDS_PER_SEED: usize = 600;

/// Follows every command as a `PING`, since the number of replies and pushes is not known.
const FENCE: &str = "end of the exchange";

pub fn trials() -> Vec<Trial> {
    let real = |name, test: fn()| needing(Kind::Valkey, name, test);
    vec![
        real("valkey::seeded_commands_get_the_same_answers", || block_on(seeded_commands())),
        real("valkey::a_restart_looks_the_same", || block_on(restart())),
        real("valkey::a_full_server_refuses_the_same", || block_on(full())),
        real("valkey::a_demoted_node_refuses_and_hears_the_same", || block_on(demoted())),
        real("valkey::seeded_transactions_end_the_same", || block_on(transactions::seeded())),
        plain("valkey::a_watched_key_that_ends_has_changed", || {
            block_on_paused(transactions::watched_end())
        }),
        plain("valkey::a_key_stays_through_its_last_millisecond", || block_on_paused(exact_end())),
        plain("valkey::a_runaway_script_fails_alone", || block_on(runaway_scripts())),
    ]
}

pub struct Client(Link, Splitter);

impl Client {
    pub fn new(link: Link) -> Self {
        Self(link, Splitter::replies())
    }

    fn of(server: &Server) -> Self {
        let server = server.clone();
        Self::new(Link::simulated(async move |stream| server.serve(stream).await))
    }

    /// Everything that has arrived by the end of this command's replies.
    async fn exchange(&mut self, command: &Words) -> Vec<Value> {
        self.pipeline(std::slice::from_ref(command)).await
    }

    /// The one reply to `command`. Inside `MULTI`, a `PING` after it would be queued.
    async fn ask(&mut self, command: &Words) -> Value {
        self.0.send(&encode(command)).await;
        self.0.receive(|buffer| self.1.split(buffer)).await.unwrap().value().unwrap()
    }

    /// Like `exchange`, for commands that are sent together.
    pub async fn pipeline(&mut self, commands: &[Words]) -> Vec<Value> {
        let fence = Value::bulk(FENCE);
        let ping = words("PING", FENCE, "");
        self.0.send(&Vec::from_iter(commands.iter().chain([&ping]).flat_map(encode))).await;
        let mut values = Vec::new();
        while let Some(frame) = self.0.receive(|buffer| self.1.split(buffer)).await {
            let value = frame.value().unwrap();
            if value.as_items().and_then(<[Value]>::last).unwrap_or(&value) == &fence {
                return values;
            }
            values.push(value);
        }
        values.push(Value::error("closed"));
        values
    }
}

fn encode(words: &Words) -> bytes::Bytes {
    Value::Array(words.iter().cloned().map(Value::bulk).collect()).to_bytes(Protocol::Resp2)
}

/// A connection to each server.
struct Twins {
    real: Client,
    simulated: Client,
}

impl Twins {
    async fn open(database: &Database, server: &Server, version: &str) -> Self {
        let real = Client::new(Link::real(database).await);
        let mut twins = Self { real, simulated: Client::of(server) };
        for client in [&mut twins.real, &mut twins.simulated] {
            let hello = client.exchange(&words("HELLO", version, "")).await;
            assert_eq!(matches!(hello[0], Value::Map(_)), version == "3");
        }
        twins
    }

    async fn agree_on(&mut self, command: &Words, place: &str) -> String {
        let is_script = command.iter().any(|word| word.starts_with(b"EVAL") || word == b"LOAD");
        let show = |values: Vec<Value>| {
            let settled = values.into_iter().map(|value| settle(value, is_script));
            format!("{:?}", settled.collect::<Vec<_>>())
        };
        let real = show(self.real.exchange(command).await);
        let shown: Vec<_> = command.iter().map(|word| String::from_utf8_lossy(word)).collect();
        assert_eq!(show(self.simulated.exchange(command).await), real, "{place}: {shown:?}");
        real
    }
}

/// Removes what depends on the clock, and the wording of scripts' errors, which each version changes.
fn settle(value: Value, is_script: bool) -> Value {
    let each = |items: Vec<Value>| items.into_iter().map(|item| settle(item, is_script)).collect();
    let is_time = |text: &[u8]| text.len() == 13 && text.iter().all(u8::is_ascii_digit);
    match value {
        Value::Error(text) if is_script => {
            Value::error(text.split(|&byte| byte == b' ').next().unwrap().to_vec())
        }
        Value::Integer(ms @ 100_000..) => Value::bulk(format!("{:.0} h in ms", ms as f64 / 3.6e6)),
        Value::Integer(s @ 1000..) => Value::bulk(format!("{:.0} h in s", s as f64 / 3.6e3)),
        Value::Bulk(text) if is_time(&text) => Value::bulk("a time"),
        Value::Array(items) => Value::Array(each(items)),
        Value::Map(pairs) => Value::Map(
            pairs.into_iter().map(|(key, item)| (key, settle(item, is_script))).collect(),
        ),
        other => other,
    }
}

fn launch() -> Database {
    Options::new(Kind::Valkey).setting("databases", 1).launch().unwrap()
}

async fn seeded_commands() {
    let database = launch();
    let mut answers = BTreeSet::new();
    for seed in seeds() {
        play_seed(&database, seed, &mut answers).await;
    }
    let store = ["running", "completed", "a time", "2 h in ms"];
    let channels = ["Push([Bulk(b\"message", "Array([Bulk(b\"message", "pong", "Can't execute"];
    let errors = ["NOSCRIPT", "WRONGTYPE", "wrong number", "invalid expire"];
    assert_all_seen(&answers, &[&store[..], &channels, &errors].concat());
}

async fn play_seed(database: &Database, seed: u64, answers: &mut BTreeSet<String>) {
    let (server, mut random) = (Server::new(), ChaCha8Rng::seed_from_u64(seed));
    let version = if seed.is_multiple_of(2) { "2" } else { "3" };
    let mut writer = Twins::open(database, &server, version).await;
    let mut subscriber = Twins::open(database, &server, version).await;
    for step in 0..COMMANDS_PER_SEED {
        let (twins, command) = match random.random_range(0..8) {
            0 => (&mut subscriber, requests::draw_for_subscriber(&mut random)),
            _ => (&mut writer, requests::draw(&mut random)),
        };
        answers.insert(twins.agree_on(&command, &format!("seed {seed}, step {step}")).await);
    }
    // The real server goes on to the next seed.
    subscriber.agree_on(&words("UNSUBSCRIBE", "keys", "Keys"), "tidying").await;
    writer.agree_on(&words("SCRIPT", "FLUSH", ""), "tidying").await;
    writer.agree_on(&vec!["FLUSHALL".into()], "tidying").await;
}

async fn restart() {
    const CLAIMED: &str = "Integer(1)";
    let (database, server) = (launch(), Server::new());
    let sha = sha1_smol::Sha1::from(CLAIM).digest().to_string();
    let claim = |how, script, token| words(how, script, &format!("1 key f {token} 600000 3600000"));
    let mut twins = Twins::open(&database, &server, "2").await;
    assert!(twins.agree_on(&claim("EVAL", CLAIM, "first"), "before").await.contains(CLAIMED));

    for (loses_data, outcome) in [(false, "running"), (true, CLAIMED)] {
        database.stop().unwrap();
        server.stop();
        assert!(twins.agree_on(&words("GET", "key", ""), "stopped").await.contains("closed"));
        if loses_data {
            database.lose_data().unwrap();
            server.lose_data();
        }
        database.start().unwrap();
        server.start();
        twins = Twins::open(&database, &server, "2").await;
        let by_sha = twins.agree_on(&claim("EVALSHA", &sha, "second"), "after").await;
        assert!(by_sha.contains("NOSCRIPT"));
        assert!(twins.agree_on(&claim("EVAL", CLAIM, "second"), "after").await.contains(outcome));
    }
}

async fn exact_end() {
    let mut client = Client::of(&Server::new());
    client.exchange(&words("SET", "key", "value PX 50")).await;
    for (step_ms, life) in [(49, 1), (1, 0), (1, -2)] {
        tokio::time::advance(Duration::from_millis(step_ms)).await;
        assert_eq!(client.exchange(&words("PTTL", "key", "")).await, [Value::Integer(life)]);
    }
}

async fn runaway_scripts() {
    let mut client = Client::of(&Server::new());
    for (script, cause) in [
        ("while true do end", "ran for too long"),
        ("local t = {}; t[1] = t; return t", "stack limit"),
    ] {
        let answer = format!("{:?}", client.exchange(&words("EVAL", script, "0")).await);
        assert!(answer.starts_with("[Error") && answer.contains(cause), "{answer}");
        assert_eq!(client.exchange(&words("EVAL", "return 7", "0")).await, [Value::Integer(7)]);
    }
}
