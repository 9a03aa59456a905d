//! The commands on hashes.

use bytes::Bytes;

use super::Reply;
use super::commands::{Data, bulk_or_null, count, flag, wrong_count};
use super::keyspace::{Hash, Keyspace};
use crate::wire::resp::Value;

fn position(hash: &[(Bytes, Bytes)], name: &Bytes) -> Option<usize> {
    hash.iter().position(|(field, _)| field == name)
}

fn field(hash: &[(Bytes, Bytes)], name: &Bytes) -> Value {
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

/// `HSET` and `HMSET`.
pub(super) fn hset(keys: &mut Keyspace, args: &[Bytes], command: &str) -> Reply {
    let (pairs, []) = args[1..].as_chunks() else {
        return Err(wrong_count(command));
    };
    keys.write_hash(&args[0], |hash| count(pairs, |pair| put(hash, pair)))
}

pub(super) fn hsetnx(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    match position(keys.hash(&args[0])?, &args[1]) {
        Some(_) => Ok(flag(false)),
        None => hset(keys, args, "hsetnx"),
    }
}

pub(super) fn hexists(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    Ok(flag(position(keys.hash(&args[0])?, &args[1]).is_some()))
}

pub(super) fn hget(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    Ok(field(keys.hash(&args[0])?, &args[1]))
}

pub(super) fn hmget(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let hash = keys.hash(&args[0])?;
    Ok(Value::Array(args[1..].iter().map(|name| field(hash, name)).collect()))
}

pub(super) fn hgetall(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let pair = |(name, text)| (Value::Bulk(name), Value::Bulk(text));
    Ok(Value::Map(keys.hash(&args[0])?.iter().cloned().map(pair).collect()))
}

pub(super) fn hdel(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let hash = keys.hash(&args[0])?;
    if args[1..].iter().all(|name| position(hash, name).is_none()) {
        return Ok(Value::Integer(0));
    }
    keys.write_hash(&args[0], |hash| {
        count(&args[1..], |name| position(hash, name).map(|index| hash.remove(index)).is_some())
    })
}
