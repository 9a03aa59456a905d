//! The commands on strings. `SET` knows `NX`, `XX`, `GET`, `EX`, `PX` and `KEEPTTL`.

use bytes::Bytes;

use super::commands::{Data, SECOND, bulk_or_null, end_after, flag, invalid_expiry};
use super::keyspace::Keyspace;
use super::{Reply, integer, syntax_error};
use crate::wire::resp::Value;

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

pub(super) fn set(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let (key, options) = (&args[0], SetOptions::read(args[2..].iter()));
    let options = options.ok_or_else(syntax_error)?;
    let end = options.end(keys.now)?;
    let former_text = options.get.then(|| keys.string(key)).transpose()?;
    let former_end = keys.entry(key).map(|entry| entry.expires_at());
    let applies = options.only_if_exists.is_none_or(|wanted| wanted == former_end.is_some());
    if applies {
        let end = if options.keep_expiry { former_end.flatten() } else { end };
        keys.set_string(key, args[1].clone(), end);
    }
    Ok(former_text.map_or(if applies { Value::OK } else { Value::Null }, bulk_or_null))
}

pub(super) fn setnx(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let is_new = keys.entry(&args[0]).is_none();
    if is_new {
        keys.set_string(&args[0], args[1].clone(), None);
    }
    Ok(flag(is_new))
}

/// `SETEX` and `PSETEX`, whose lives are in units of `unit` milliseconds.
pub(super) fn setex(keys: &mut Keyspace, args: &[Bytes], command: &str, unit: i64) -> Reply {
    let end = end_after(keys.now, integer(&args[1])?, unit).filter(|&end| end > keys.now);
    keys.set_string(&args[0], args[2].clone(), Some(end.ok_or_else(|| invalid_expiry(command))?));
    Ok(Value::OK)
}

pub(super) fn getdel(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let text = keys.string(&args[0])?;
    keys.remove(&args[0]);
    Ok(bulk_or_null(text))
}

pub(super) fn mget(keys: &mut Keyspace, _: &Data, args: &[Bytes]) -> Reply {
    let text = |key: &Bytes| bulk_or_null(keys.string(key).unwrap_or(None));
    Ok(Value::Array(args.iter().map(text).collect()))
}

pub(super) fn increment(keys: &mut Keyspace, key: &Bytes, by: i64) -> Reply {
    let former = keys.string(key)?.map_or(Ok(0), |text| integer(&text))?;
    let overflow = || Value::error("ERR increment or decrement would overflow");
    let sum = former.checked_add(by).ok_or_else(overflow)?;
    let end = keys.entry(key).and_then(|entry| entry.expires_at());
    keys.set_string(key, sum.to_string().into(), end);
    Ok(Value::Integer(sum))
}
