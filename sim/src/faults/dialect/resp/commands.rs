//! Classifies a command by its name.

use crate::faults::dialect::Role;

/// The commands that Valkey flags as `write`, and so refuses on a replica.
pub const WRITES: &str = "append bitfield bitop blmove blmpop blpop brpop brpoplpush bzmpop \
    bzpopmax bzpopmin copy decr decrby del delifeq expire expireat flushall flushdb geoadd \
    georadius georadiusbymember geosearchstore getdel getex getset hdel hexpire hexpireat hgetdel \
    hgetex hincrby hincrbyfloat hmset hpersist hpexpire hpexpireat hset hsetex hsetnx incr incrby \
    incrbyfloat linsert lmove lmpop lpop lpush lpushx lrem lset ltrim migrate move mset msetex \
    msetnx persist pexpire pexpireat pfadd pfdebug pfmerge psetex rename renamenx restore \
    restore-asking rpop rpoplpush rpush rpushx sadd sdiffstore set setbit setex setnx setrange \
    sinterstore smove sort spop srem sunionstore swapdb unlink xack xadd xautoclaim xclaim xdel \
    xreadgroup xsetid xtrim zadd zdiffstore zincrby zinterstore zmpop zpopmax zpopmin zrangestore \
    zrem zremrangebylex zremrangebyrank zremrangebyscore zunionstore";

/// `command` is in lower case.
pub fn role_of(command: &str) -> Role {
    match command {
        "quit" => Role::Goodbye,
        "subscribe" | "psubscribe" | "ssubscribe" => Role::Subscribe,
        "unsubscribe" | "punsubscribe" | "sunsubscribe" => Role::Unsubscribe,
        "publish" | "spublish" => Role::Announce,
        "hello" | "auth" | "client" | "select" | "ping" | "echo" | "info" | "command"
        | "config" | "cluster" | "script" | "function" | "reset" | "role" | "time" => {
            Role::Housekeeping
        }
        "eval" | "evalsha" => Role::Call,
        // A replica refuses a function before it runs, unless it was declared with `no-writes`.
        "fcall" => Role::Write,
        _ if WRITES.split(' ').any(|write| write == command) => Role::Write,
        _ => Role::Read,
    }
}
