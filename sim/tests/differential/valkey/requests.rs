//! Draws commands from small pools of values, so that they collide often.
//!
//! A real server's clock cannot be set, so every lease and ttl has either ended already or lasts
//! whole hours.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::trial::pick;

pub type Words = Vec<Vec<u8>>;

pub const CLAIM: &str = include_str!("../../../../src/valkey/scripts/claim.lua");
const COMPLETE: &str = include_str!("../../../../src/valkey/scripts/complete.lua");
const RELEASE: &str = include_str!("../../../../src/valkey/scripts/release.lua");
const RENEW: &str = include_str!("../../../../src/valkey/scripts/renew.lua");
const CLAIM_BATCH: &str = include_str!("../../../../src/valkey/scripts/claim_batch.lua");
const UPDATE_BATCH: &str = include_str!("../../../../src/valkey/scripts/update_batch.lua");

/// The store's scripts and their arguments. A word that starts with `$` is drawn by [`fill`].
const STORE: [(&str, &str); 6] = [
    (CLAIM, "$fingerprint $token $ms $ms"),
    (CLAIM, "$fingerprint $token $ms $ms"),
    (CLAIM, "$fingerprint $token $ms $ms"),
    (COMPLETE, "$token 201 [] $bytes"),
    (RELEASE, "$token"),
    (RENEW, "$token $ms $ms"),
];

const BATCHES: [(&str, &str); 3] = [
    (CLAIM_BATCH, "$ms $ms 4 $fingerprint $token $fingerprint $token"),
    (UPDATE_BATCH, "$ms $ms complete $token 201 [] $bytes renew $token 0 0 0"),
    (UPDATE_BATCH, "$ms $ms release $token 0 0 0 complete $token 201 [] $bytes"),
];

const KEY_COMMANDS: &str = "GET $key, SET $key $bytes, set $key $bytes nx px $ms, \
    SET $key $bytes XX KEEPTTL, SET $key $bytes GET EX 7200, SET $key $bytes NX GET, \
    SETNX $key $bytes, DEL $key $key, EXISTS $key $key, PEXPIRE $key $ms, EXPIRE $key 7200, \
    PEXPIREAT $key 1, PTTL $key, PTTL $record, TTL $key, PERSIST $key, DEL $record, \
    HSET $key $field $bytes, HSET $key $field $bytes $field $bytes, HSETNX $key $field $bytes, \
    HGET $key $field, HMGET $key $field $field, HGETALL $key, HGETALL $record, \
    HDEL $key $field $field, HEXISTS $key $field, PUBLISH $channel $bytes, PING, ECHO $bytes, \
    HMSET $key $field $bytes, SETEX $key 7200 $bytes, PSETEX $key $ms $bytes, GETDEL $key, \
    MGET $key $key, INCR $key, INCRBY $key -7, UNLINK $key, EXPIREAT $key 1";

/// What only a connection itself can send, and two commands that spoil a transaction. A second
/// `MULTI` is left out, as versions differ on it.
const TRANSACTION_COMMANDS: &str = "EXEC, EXEC, EXEC, EXEC, DISCARD, UNWATCH, NOPE a, GET";

const CHANNEL_COMMANDS: &str = "SUBSCRIBE $channel, SUBSCRIBE $channel $channel, \
    UNSUBSCRIBE $channel, UNSUBSCRIBE $channel $channel, PING, PING $bytes, GET $key, EVAL x 0";

const ODD_COMMANDS: &str = "NOPE a b, GET, HSET $key a b c, PING a b, SET $key a NX XX, \
    SET $key a PX, SET $key a PX soon, SET $key a PX 5 KEEPTTL, PEXPIRE $key 007, \
    PEXPIRE $key 9223372036854775807, SELECT 0, SELECT 1, HELLO 4, CLIENT SETNAME a, CLIENT nope, \
    SCRIPT FLUSH, SCRIPT nope, SCRIPT LOAD, EVAL x 2 a, EVAL x -1, FLUSHALL, UNSUBSCRIBE, SUBSCRIBE";

const ODD_SCRIPTS: [&str; 27] = [
    "return {true, false, 1.9, -1.9, 'a', {ok = 'fine'}, {err = 'MY fault'}, {{}}, nil, 2}",
    "return {KEYS[1], #KEYS, #ARGV}",
    "return",
    r#"return cjson.encode({1, 2.5, 1767225600000, 'a/"\n\255', true, cjson.null, {}, {k = {1}}})"#,
    r#"local t = cjson.decode('{"a":[7,"\\u00e9\\n\255"],"b":null}'); return {t.a, t.b == cjson.null}"#,
    r#"return cjson.decode('"\\ud83d\\ude00 \\\\u0041"')"#,
    "return cjson.decode('{')",
    "return cjson.encode(cjson.encode)",
    "return false",
    "not Lua",
    "leak = 1",
    "return io",
    "return 1 + {}",
    "error('boom')",
    "error({err = 'MY fault'})",
    "return redis.error_reply('oneword')",
    "return redis.status_reply('FINE')",
    "return redis.call()",
    "return redis.call('NOPE')",
    "return redis.call('GET')",
    "return redis.call('GET', {})",
    "return redis.call('SUBSCRIBE', 'a')",
    "return {redis.call('ECHO', 1767225600000), redis.call('ECHO', -0.5)}",
    "return {pcall(redis.call, 'HGET', KEYS[1], 'a')}",
    "return type(redis.pcall('GET', KEYS[1]))",
    "redis.call('SET', KEYS[1], 'kept'); error('after a write')",
    "local a = redis.call('TIME'); return {#a, a[1] + 0 > 1.7e9, a[2] + 0 < 1e6}",
];

/// A command for a connection that does not subscribe.
pub fn draw(random: &mut ChaCha8Rng) -> Words {
    match random.random_range(0..20) {
        0..2 => {
            let (script, arguments) = pick(random, &BATCHES);
            script_call(random, script, &format!("2 $record $record {arguments}"))
        }
        2..8 => {
            let (script, arguments) = pick(random, &STORE);
            script_call(random, script, &format!("1 $record {arguments}"))
        }
        8..14 => one_of(random, KEY_COMMANDS),
        14..16 => {
            let mut words = words("EVAL", "return redis.call(unpack(ARGV))", "0");
            words.extend(one_of(random, KEY_COMMANDS));
            words
        }
        16 => fill(random, "PUBLISH $channel $bytes"),
        17 => one_of(random, ODD_COMMANDS),
        _ => {
            let script = pick(random, &ODD_SCRIPTS);
            script_call(random, script, "1 $key")
        }
    }
}

/// A command for a connection that makes transactions, and has one open or not.
pub fn draw_for_transactions(random: &mut ChaCha8Rng, is_open: bool) -> Words {
    match random.random_range(0..10) {
        0..3 if !is_open => fill(random, "MULTI"),
        3..7 if !is_open => fill(random, "WATCH $key"),
        0..3 | 7 => one_of(random, TRANSACTION_COMMANDS),
        _ => draw_on_keys(random),
    }
}

/// A command that reads or changes a key, by itself or from a script.
pub fn draw_on_keys(random: &mut ChaCha8Rng) -> Words {
    let script = words("EVAL", "return redis.call(unpack(ARGV))", "0");
    let script = if random.random_ratio(1, 5) { script } else { Vec::new() };
    [script, one_of(random, KEY_COMMANDS)].concat()
}

/// A command for a connection that subscribes.
pub fn draw_for_subscriber(random: &mut ChaCha8Rng) -> Words {
    one_of(random, CHANNEL_COMMANDS)
}

/// A command whose second word may hold spaces.
pub fn words(name: &str, second: &str, rest: &str) -> Words {
    [name, second].into_iter().chain(rest.split_whitespace()).map(Vec::from).collect()
}

fn script_call(random: &mut ChaCha8Rng, script: &str, arguments: &str) -> Words {
    let sha = sha1_smol::Sha1::from(script).digest().to_string();
    let call = match random.random_range(0..20) {
        0 => return vec!["SCRIPT".into(), "LOAD".into(), script.into()],
        1 => return words("SCRIPT", "EXISTS", &sha),
        2..10 => words("EVALSHA", &sha, ""),
        _ => words("EVAL", script, ""),
    };
    [call, fill(random, arguments)].concat()
}

fn one_of(random: &mut ChaCha8Rng, templates: &str) -> Words {
    let template = pick(random, &templates.split(',').collect::<Vec<_>>());
    fill(random, template)
}

fn fill(random: &mut ChaCha8Rng, template: &str) -> Words {
    let draw_word = |word| {
        let choices: &[&str] = match word {
            "$bytes" => return random.random::<[u8; 4]>()[random.random_range(0..=4)..].to_vec(),
            "$key" => &["a", "b", "c"],
            "$record" => &["record:1", "record:2", "record:1", "record:2", "a"],
            "$field" => &["x", "y"],
            "$channel" => &["keys", "Keys"],
            "$fingerprint" => &["f", "f", "f", "g"],
            "$token" => &["first", "second"],
            "$ms" => &["-3600000", "3600000", "3600000", "7200000"],
            _ => &[word],
        };
        pick(random, choices).into()
    };
    template.split_whitespace().map(draw_word).collect()
}
