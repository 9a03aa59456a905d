//! `MULTI` and `WATCH`, on connections that get in each other's way.

use std::collections::BTreeSet;
use std::time::Duration;

use idemlab::simulated::valkey::Server;
use idemlab::wire::resp::Value;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::requests::{Words, draw_for_transactions, draw_on_keys, words};
use super::{COMMANDS_PER_SEED, Client, Twins, launch, settle};
use crate::trial::{assert_all_seen, seeds};

pub async fn seeded() {
    let (database, mut answers) = (launch(), BTreeSet::new());
    for seed in seeds() {
        let (server, mut random) = (Server::new(), ChaCha8Rng::seed_from_u64(seed));
        let version = if seed.is_multiple_of(2) { "2" } else { "3" };
        let mut clients = Vec::new();
        for _ in 0..3 {
            clients.push((Twins::open(&database, &server, version).await, false));
        }
        clients[0].0.agree_on(&vec!["FLUSHALL".into()], "tidying").await;
        for step in 0..COMMANDS_PER_SEED {
            let which = random.random_range(0..clients.len());
            let (twins, is_open) = &mut clients[which];
            let command = match which {
                0 => draw_on_keys(&mut random),
                _ => draw_for_transactions(&mut random, *is_open),
            };
            let name = String::from_utf8_lossy(&command[0]).into_owned();
            *is_open = name == "MULTI" || *is_open && name != "EXEC" && name != "DISCARD";
            let answer = agree_on(twins, &command, &format!("seed {seed}, step {step}")).await;
            answers.insert(format!("{name} {answer}"));
        }
    }
    let endings =
        ["EXEC Array([Simple", "EXEC Null", "EXECABORT", "EXEC Array([Error", "DISCARD Simple"];
    assert_all_seen(&answers, &[&endings[..], &["QUEUED", "DISCARD Error"]].concat());
}

/// Of an error only the code is compared, as a script's may be among a transaction's replies.
async fn agree_on(twins: &mut Twins, command: &Words, place: &str) -> String {
    let real = settle(twins.real.ask(command).await, true);
    let shown = Vec::from_iter(command.iter().map(|word| String::from_utf8_lossy(word)));
    assert_eq!(settle(twins.simulated.ask(command).await, true), real, "{place}: {shown:?}");
    format!("{real:?}")
}

pub async fn watched_end() {
    let mut client = Client::of(&Server::new());
    let ran = || Value::Array(Vec::new());
    for (before_watch, after_watch, outcome) in
        [(0, 50, ran()), (0, 51, Value::Null), (51, 9, ran())]
    {
        client.ask(&words("SET", "key", "value PX 50")).await;
        tokio::time::advance(Duration::from_millis(before_watch)).await;
        client.ask(&words("WATCH", "key", "")).await;
        tokio::time::advance(Duration::from_millis(after_watch)).await;
        client.ask(&vec!["MULTI".into()]).await;
        assert_eq!(client.ask(&vec!["EXEC".into()]).await, outcome);
    }
}
