//! The commands that need no connection, and that a script can therefore call too.
//!
//! `SET` knows `NX`, `XX`, `GET`, `EX`, `PX` and `KEEPTTL`. The `EXPIRE` family takes no options.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;

use super::keyspace::{Hash, Keyspace};
use super::{Reply, integer, status, syntax_error};
use crate::simulated::switchboard::{Message, Switchboard};
use crate::wire::resp::Value;

const SECOND: i64 = 1000;
pub(super) const MANY: usize = usize::MAX;

/// The writes that can take memory, and the others.
const GROWING: [&str; 4] = ["hset", "hsetnx", "set", "setnx"];
const OTHER_WRITES: [&str; 7] =
    ["hdel", "del", "pexpire", "expire", "pexpireat", "persist", "flushall"];

/// What these commands act on.
#[derive(Debug, Default)]
pub(super) struct Data {
    pub(super) keyspace: RefCell<Keyspace>,
    pub(super) switchboard: Rc<Switchboard>,
    pub(super) is_full: Cell<bool>,
    /// The connection whose command or script is running.
    caller: Cell<u32>,
    /// Whether that script has begun to write. It is then let finish, even on a full server.
    has_written: Cell<bool>,
}

/// A name, how many arguments may follow it, and what it does with them.
pub(super) struct Command<Action>(
    pub(super) &'static str,
    pub(super) RangeInclusive<usize>,
    pub(super) Action,
);

impl<Action> Command<Action> {
    pub(super) fn find<'a>(commands: &'a [Self], name: &[u8]) -> Option<&'a Self> {
        commands.iter().find(|command| command.0.as_bytes().eq_ignore_ascii_case(name))
    }

    /// The action, if these are enough arguments for it and not too many.
    pub(super) fn accept(&self, arguments: &[Bytes]) -> Reply<&Action> {
        let Self(name, count, action) = self;
        count.contains(&arguments.len()).then_some(action).ok_or_else(|| wrong_count(name))
    }
}

pub(super) type DataAction = fn(&mut Keyspace, &Data, &[Bytes]) -> Reply;

/// The store's own commands come first, since the search is in order.
pub(super) const DATA_COMMANDS: &[Command<DataAction>] = &[
    Command("time", 0..=0, time),
    Command("pttl", 1..=1, |keys, _, args| Ok(life(keys, &args[0], 1))),
    Command("hset", 3..=MANY, hset),
    Command("hget", 2..=2, |keys, _, args| keys.with_hash(&args[0], |hash| field(hash, &args[1]))),
    Command("hmget", 2..=MANY, hmget),
    Command("hdel", 2..=MANY, hdel),
    Command("pexpire", 2..=2, |keys, _, args| expire(keys, args, "pexpire", keys.now, 1)),
    Command("del", 1..=MANY, |keys, _, args| Ok(count(args, |key| keys.remove(key)))),
    Command("publish", 2..=2, publish),
    Command("ping", 0..=1, |_, _, args| {
        Ok(args.first().cloned().map_or(status("PONG"), Value::Bulk))
    }),
    Command("echo", 1..=1, |_, _, args| Ok(Value::Bulk(args[0].clone()))),
    Command("exists", 1..=MANY, |keys, _, args| Ok(count(args, |key| keys.entry(key).is_some()))),
    Command("expire", 2..=2, |keys, _, args| expire(keys, args, "expire", keys.now, SECOND)),
    Command("pexpireat", 2..=2, |keys, _, args| expire(keys, args, "pexpireat", 0, 1)),
    Command("ttl", 1..=1, |keys, _, args| Ok(life(keys, &args[0], SECOND))),
    Command("persist", 1..=1, persist),
    Command("flushall", 0..=0, flush),
    Command("get", 1..=1, |keys, _, args| keys.string(&args[0]).map(bulk_or_null)),
    Command("set", 2..=MANY, set),
    Command("setnx", 2..=2, setnx),
    Command("hsetnx", 3..=3, hsetnx),
    Command("hexists", 2..=2, hexists),
    Command("hgetall", 1..=1, hgetall),
];

impl Data {
    /// Begins a command from the connection `caller`, and moves the keyspace's time up to the present.
    pub(super) fn begin(&self, caller: u32) {
        self.caller.set(caller);
        self.has_written.set(false);
        self.keyspace.borrow_mut().now = self.switchboard.now().as_millis() as i64;
    }

    pub(super) fn is_replica(&self) -> bool {
        self.switchboard.demotions(self.caller.get()) > 0
    }

    pub(super) fn run(&self, name: &str, action: &DataAction, arguments: &[Bytes]) -> Reply {
        let grows = GROWING.contains(&name);
        if grows || OTHER_WRITES.contains(&name) {
            if self.is_replica() {
                return Err(Value::error("READONLY You can't write against a read only replica."));
            }
            if grows && self.is_full.get() && !self.has_written.get() {
                return Err(Value::error(
                    "OOM command not allowed when used memory > 'maxmemory'.",
                ));
            }
            self.has_written.set(true);
        }
        action(&mut self.keyspace.borrow_mut(), self, arguments)
    }
}

pub(super) fn wrong_count(name: &str) -> Value {
    Value::error(format!("ERR wrong number of arguments for '{name}' command"))
}

fn bulk_or_null(text: Option<Bytes>) -> Value {
    text.map_or(Value::Null, Value::Bulk)
}

fn flag(truth: bool) -> Value {
    Value::Integer(truth.into())
}

fn count<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> bool) -> Value {
    Value::Integer(items.into_iter().map(test).map(i64::from).sum())
}

fn time(keys: &mut Keyspace, _: &Data, _: &[Bytes]) -> Reply {
    let seconds_and_micros = [keys.now / SECOND, keys.now % SECOND * 1000];
    Ok(Value::Array(seconds_and_micros.map(|part| Value::bulk(part.to_string())).into()))
}

fn publish(_: &mut Keyspace, data: &Data, args: &[Bytes]) -> Reply {
    let message =
        Message { sender: data.caller.get(), channel: args[0].clone(), payload: args[1].clone() };
    Ok(Value::Integer(data.switchboard.publish(&message) as i64))
}

fn flush(keys: &mut Keyspace, _: &Data, _: &[Bytes]) -> Reply {
    keys.clear();
    Ok(Value::OK)
}

/// `amount` units of `unit` milliseconds after `base`.
fn end_after(base: i64, amount: i64, unit: i64) -> Option<i64> {
    base.checked_add(amount.checked_mul(unit)?)
}

fn invalid_expiry(command: &str) -> Value {
    Value::error(format!("ERR invalid expire time in '{command}' command"))
}

fn expire(keys: &mut Keyspace, args: &[Bytes], command: &str, base: i64, unit: i64) -> Reply {
    let end = end_after(base, integer(&args[1])?, unit).ok_or_else(|| invalid_expiry(command))?;
    if end <= keys.now {
        return Ok(flag(keys.remove(&args[0])));
    }
    let entry = keys.entry(&args[0]);
    Ok(flag(entry.map(|entry| entry.expires_at = Some(end)).is_some()))
}

fn life(keys: &mut Keyspace, key: &[u8], unit: i64) -> Value {
    Value::Integer(match keys.entry(key).map(|entry| entry.expires_at) {
        None => -2,
        Some(None) => -1,
        Some(Some(end)) => (end - keys.now + unit / 2) / unit,
    })
}

fn persist(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let former_end = keys.entry(&args[0]).and_then(|entry| entry.expires_at.take());
    Ok(flag(former_end.is_some()))
}

#[derive(Default)]
struct SetOptions<'a> {
    only_if_exists: Option<bool>,
    get: bool,
    keep_expiry: bool,
    /// An amount and its unit.
    life: Option<(&'a Bytes, i64)>,
}

impl<'a> SetOptions<'a> {
    fn read(mut words: std::slice::Iter<'a, Bytes>) -> Option<Self> {
        let mut options = Self::default();
        while let Some(word) = words.next() {
            let expiry_is_open = !options.keep_expiry && options.life.is_none();
            match &word.to_ascii_uppercase()[..] {
                b"NX" if options.only_if_exists != Some(true) => {
                    options.only_if_exists = Some(false)
                }
                b"XX" if options.only_if_exists != Some(false) => {
                    options.only_if_exists = Some(true)
                }
                b"GET" => options.get = true,
                b"KEEPTTL" if expiry_is_open => options.keep_expiry = true,
                b"PX" if expiry_is_open => options.life = Some((words.next()?, 1)),
                b"EX" if expiry_is_open => options.life = Some((words.next()?, SECOND)),
                _ => return None,
            }
        }
        Some(options)
    }

    fn end(&self, now: i64) -> Reply<Option<i64>> {
        let Some((amount, unit)) = self.life else {
            return Ok(None);
        };
        let end = end_after(now, integer(amount)?, unit).filter(|&end| end > now);
        end.map(Some).ok_or_else(|| invalid_expiry("set"))
    }
}

fn set(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let (key, options) = (&args[0], SetOptions::read(args[2..].iter()));
    let options = options.ok_or_else(syntax_error)?;
    let end = options.end(keys.now)?;
    let former_text = options.get.then(|| keys.string(key)).transpose()?;
    let former_end = keys.entry(key).map(|entry| entry.expires_at);
    let applies = options.only_if_exists.is_none_or(|wanted| wanted == former_end.is_some());
    if applies {
        let end = if options.keep_expiry { former_end.flatten() } else { end };
        keys.set_string(key, args[1].clone(), end);
    }
    Ok(former_text.map_or(if applies { Value::OK } else { Value::Null }, bulk_or_null))
}

fn setnx(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let is_new = keys.entry(&args[0]).is_none();
    if is_new {
        keys.set_string(&args[0], args[1].clone(), None);
    }
    Ok(flag(is_new))
}

fn position(hash: &Hash, name: &Bytes) -> Option<usize> {
    hash.iter().position(|(field, _)| field == name)
}

fn field(hash: &Hash, name: &Bytes) -> Value {
    bulk_or_null(position(hash, name).map(|index| hash[index].1.clone()))
}

/// Says whether the field is new.
fn put(hash: &mut Hash, [name, text]: &[Bytes; 2]) -> bool {
    let index = position(hash, name);
    match index {
        Some(index) => hash[index].1 = text.clone(),
        None => hash.push((name.clone(), text.clone())),
    }
    index.is_none()
}

fn hset(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let (pairs, []) = args[1..].as_chunks() else {
        return Err(wrong_count("hset"));
    };
    keys.with_hash(&args[0], |hash| count(pairs, |pair| put(hash, pair)))
}

fn hsetnx(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let pair = [args[1].clone(), args[2].clone()];
    keys.with_hash(&args[0], |hash| flag(position(hash, &args[1]).is_none() && put(hash, &pair)))
}

fn hexists(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    keys.with_hash(&args[0], |hash| flag(position(hash, &args[1]).is_some()))
}

fn hmget(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    keys.with_hash(&args[0], |hash| {
        Value::Array(args[1..].iter().map(|name| field(hash, name)).collect())
    })
}

fn hgetall(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let pair = |(name, text)| (Value::Bulk(name), Value::Bulk(text));
    keys.with_hash(&args[0], |hash| Value::Map(hash.iter().cloned().map(pair).collect()))
}

fn hdel(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    keys.with_hash(&args[0], |hash| {
        count(&args[1..], |name| position(hash, name).map(|index| hash.remove(index)).is_some())
    })
}
