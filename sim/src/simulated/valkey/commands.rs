//! The commands that need no connection, and that a script can therefore call too.
//!
//! The `EXPIRE` family takes no options.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;

use super::hashes::{hdel, hexists, hget, hgetall, hmget, hset, hsetnx};
use super::keyspace::Keyspace;
use super::strings::{getdel, increment, mget, set, setex, setnx};
use super::{Reply, integer, status};
use crate::simulated::switchboard::{Message, Switchboard};
use crate::wire::resp::Value;

pub(super) const SECOND: i64 = 1000;
pub(super) const MANY: usize = usize::MAX;

/// The writes that can take memory, and the others.
const GROWING: &[&str] =
    &["hset", "hmset", "hsetnx", "set", "setnx", "setex", "psetex", "incr", "incrby"];
const OTHER_WRITES: &[&str] = &[
    "hdel",
    "del",
    "unlink",
    "getdel",
    "pexpire",
    "expire",
    "pexpireat",
    "expireat",
    "persist",
    "flushall",
];

/// What these commands act on.
#[derive(Debug, Default)]
pub(super) struct Data {
    pub(super) keyspace: RefCell<Keyspace>,
    pub(super) switchboard: Rc<Switchboard>,
    pub(super) is_full: Cell<bool>,
    /// The connection whose command or script is running.
    caller: Cell<u32>,
    /// Whether that script or transaction has begun to write. It is then let finish, even on a full server.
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
    Command("hset", 3..=MANY, |keys, _, args| hset(keys, args, "hset")),
    Command("hget", 2..=2, hget),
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
    Command("hmset", 3..=MANY, |keys, _, args| hset(keys, args, "hmset").map(|_| Value::OK)),
    Command("setex", 3..=3, |keys, _, args| setex(keys, args, "setex", SECOND)),
    Command("psetex", 3..=3, |keys, _, args| setex(keys, args, "psetex", 1)),
    Command("getdel", 1..=1, getdel),
    Command("mget", 1..=MANY, mget),
    Command("incr", 1..=1, |keys, _, args| increment(keys, &args[0], 1)),
    Command("incrby", 2..=2, |keys, _, args| increment(keys, &args[0], integer(&args[1])?)),
    Command("unlink", 1..=MANY, |keys, _, args| Ok(count(args, |key| keys.remove(key)))),
    Command("expireat", 2..=2, |keys, _, args| expire(keys, args, "expireat", 0, SECOND)),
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

    /// Refuses a write on a replica, and one that can take memory on a full server.
    pub(super) fn admit(&self, name: &str) -> Reply<()> {
        if is_write(name) && self.is_replica() {
            return Err(Value::error("READONLY You can't write against a read only replica."));
        }
        if GROWING.contains(&name) { self.find_room() } else { Ok(()) }
    }

    pub(super) fn find_room(&self) -> Reply<()> {
        match self.is_full.get() && !self.has_written.get() {
            true => Err(Value::error("OOM command not allowed when used memory > 'maxmemory'.")),
            false => Ok(()),
        }
    }

    pub(super) fn run(&self, name: &str, action: &DataAction, arguments: &[Bytes]) -> Reply {
        self.admit(name)?;
        self.has_written.set(self.has_written.get() || is_write(name));
        action(&mut self.keyspace.borrow_mut(), self, arguments)
    }
}

fn is_write(name: &str) -> bool {
    GROWING.contains(&name) || OTHER_WRITES.contains(&name)
}

pub(super) fn wrong_count(name: &str) -> Value {
    Value::error(format!("ERR wrong number of arguments for '{name}' command"))
}

pub(super) fn bulk_or_null(text: Option<Bytes>) -> Value {
    text.map_or(Value::Null, Value::Bulk)
}

pub(super) fn flag(truth: bool) -> Value {
    Value::Integer(truth.into())
}

pub(super) fn count<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> bool) -> Value {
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
pub(super) fn end_after(base: i64, amount: i64, unit: i64) -> Option<i64> {
    base.checked_add(amount.checked_mul(unit)?)
}

pub(super) fn invalid_expiry(command: &str) -> Value {
    Value::error(format!("ERR invalid expire time in '{command}' command"))
}

fn expire(keys: &mut Keyspace, args: &[Bytes], command: &str, base: i64, unit: i64) -> Reply {
    let end = end_after(base, integer(&args[1])?, unit).ok_or_else(|| invalid_expiry(command))?;
    if end <= keys.now {
        return Ok(flag(keys.remove(&args[0])));
    }
    Ok(flag(keys.set_end(&args[0], Some(end))))
}

fn life(keys: &mut Keyspace, key: &[u8], unit: i64) -> Value {
    Value::Integer(match keys.entry(key).map(|entry| entry.expires_at()) {
        None => -2,
        Some(None) => -1,
        Some(Some(end)) => (end - keys.now + unit / 2) / unit,
    })
}

fn persist(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let former_end = keys.entry(&args[0]).and_then(|entry| entry.expires_at());
    Ok(flag(former_end.is_some() && keys.set_end(&args[0], None)))
}
