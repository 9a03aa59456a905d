//! Lua scripts: the cache, the interpreter, and the conversions between Lua values and replies.
//!
//! Scripts see RESP2, and have no `cmsgpack`, `struct`, `bit` or `math.random`. An error does not name
//! the script's line. One that runs on and on is failed, where a real server would go `BUSY`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, VmState};

use super::commands::{Command, DATA_COMMANDS, Data};
use super::{Reply, lacks};
use crate::wire::MAX_DEPTH;
use crate::wire::resp::Value;

const INSTRUCTIONS_PER_CHECK: u32 = 100_000;
const MAX_CHECKS: u32 = 100;

#[derive(Debug, Default)]
pub(super) struct Scripts {
    /// By SHA-1, in lower-case hex.
    cache: BTreeMap<Vec<u8>, Function>,
    /// Started by the first script, since a server that only passes messages needs none.
    interpreter: Option<Interpreter>,
}

impl Scripts {
    /// Compiles and caches a script, and returns its SHA-1.
    pub(super) fn load(&mut self, data: &Rc<Data>, source: &[u8]) -> Reply<Bytes> {
        let interpreter = match &self.interpreter {
            Some(interpreter) => interpreter,
            None => self.interpreter.insert(Interpreter::new(data.clone()).map_err(lua_error)?),
        };
        let sha = sha1_smol::Sha1::from(source).digest().to_string().into_bytes();
        if !self.cache.contains_key(&sha) {
            self.cache.insert(sha.clone(), interpreter.compile(source).map_err(lua_error)?);
        }
        Ok(sha.into())
    }

    pub(super) fn has(&self, sha: &[u8]) -> bool {
        self.cache.contains_key(&sha.to_ascii_lowercase())
    }

    pub(super) fn flush(&mut self) {
        self.cache.clear();
    }

    pub(super) fn run(&self, sha: &[u8], keys: &[Bytes], arguments: &[Bytes]) -> Reply {
        let script = self.cache.get(&sha.to_ascii_lowercase());
        let Some((script, interpreter)) = script.zip(self.interpreter.as_ref()) else {
            return Err(Value::error("NOSCRIPT No matching script."));
        };
        interpreter.run(script, keys, arguments).map_err(lua_error)
    }
}

#[derive(Debug)]
struct Interpreter {
    lua: Lua,
    globals: Table,
    runner: Function,
    checks_left: Rc<Cell<u32>>,
}

impl Interpreter {
    fn new(data: Rc<Data>) -> mlua::Result<Self> {
        let libraries = StdLib::MATH | StdLib::STRING | StdLib::TABLE;
        let lua = Lua::new_with(libraries, LuaOptions::default())?;
        let command = lua.create_function(move |lua, words: MultiValue| {
            let (Ok(reply) | Err(reply)) = call_from_script(&data, &words);
            to_lua(lua, reply)
        })?;
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name("@sandbox");
        let (globals, runner) = sandbox.call((command, super::cjson::library(&lua)?))?;
        let checks_left = limit_instructions(&lua)?;
        Ok(Self { lua, globals, runner, checks_left })
    }

    fn compile(&self, source: &[u8]) -> mlua::Result<Function> {
        let chunk = self.lua.load(source).set_name("@user_script");
        let chunk = chunk.set_mode(mlua::chunk::ChunkMode::Text);
        chunk.set_environment(self.globals.clone()).into_function()
    }

    fn run(&self, script: &Function, keys: &[Bytes], arguments: &[Bytes]) -> mlua::Result<Value> {
        let list = |items: &[Bytes]| {
            let strings = items.iter().map(|item| mlua::BString::from(&item[..]));
            self.lua.create_sequence_from(strings)
        };
        self.checks_left.set(MAX_CHECKS);
        let result = self.runner.call((script, list(keys)?, list(arguments)?))?;
        from_lua(result, MAX_DEPTH)
    }
}

fn limit_instructions(lua: &Lua) -> mlua::Result<Rc<Cell<u32>>> {
    let checks_left = Rc::new(Cell::new(MAX_CHECKS));
    let in_hook = checks_left.clone();
    let every = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
    lua.set_hook(every, move |_, _| {
        let left = in_hook.get().checked_sub(1);
        in_hook.set(left.ok_or_else(|| mlua::Error::runtime("the script ran for too long"))?);
        Ok(VmState::Continue)
    })?;
    Ok(checks_left)
}

fn lua_error(error: mlua::Error) -> Value {
    Value::error(match error {
        mlua::Error::SyntaxError { message, .. } => {
            format!("ERR Error compiling script (new function): {message}")
        }
        other => format!("ERR {other}"),
    })
}

fn call_from_script(data: &Data, words: &MultiValue) -> Reply {
    let words: Vec<Bytes> = words.iter().map(to_word).collect::<Reply<_>>()?;
    let Some((name, arguments)) = words.split_first() else {
        return Err(Value::error("ERR Please specify at least one argument for this call"));
    };
    let Some(command) = Command::find(DATA_COMMANDS, name) else {
        lacks(name);
        return Err(Value::error("ERR Unknown command called from script"));
    };
    let wrong_count = |_| Value::error("ERR Wrong number of args calling command from script");
    data.run(command.0, command.accept(arguments).map_err(wrong_count)?, arguments)
}

fn to_word(value: &mlua::Value) -> Reply<Bytes> {
    match value {
        mlua::Value::String(text) => Ok(Bytes::copy_from_slice(&text.as_bytes())),
        mlua::Value::Integer(number) => Ok(number.to_string().into()),
        mlua::Value::Number(number) => Ok(number.to_string().into()),
        _ => Err(Value::error("ERR Command arguments must be strings or integers")),
    }
}

fn to_lua(lua: &Lua, reply: Value) -> mlua::Result<mlua::Value> {
    let labelled = |label, text| lua.create_table_from([(label, lua.create_string(text)?)]);
    let list = |items: Vec<Value>| {
        let items = items.into_iter().map(|item| to_lua(lua, item));
        lua.create_sequence_from(items.collect::<mlua::Result<Vec<_>>>()?)
    };
    Ok(mlua::Value::Table(match reply {
        Value::Simple(text) => labelled("ok", text)?,
        Value::Error(text) => labelled("err", text)?,
        Value::Array(items) => list(items)?,
        Value::Map(pairs) => list(pairs.into_iter().flat_map(<[Value; 2]>::from).collect())?,
        Value::Bulk(text) => return lua.create_string(text).map(mlua::Value::String),
        Value::Integer(number) => return Ok(mlua::Value::Number(number as f64)),
        _ => return Ok(mlua::Value::Boolean(false)),
    }))
}

fn from_lua(value: mlua::Value, depth_left: usize) -> mlua::Result<Value> {
    Ok(match value {
        mlua::Value::Boolean(true) => Value::Integer(1),
        mlua::Value::Integer(number) => Value::Integer(number),
        mlua::Value::Number(number) => Value::Integer(number as i64),
        mlua::Value::String(text) => Value::bulk(text.as_bytes().to_vec()),
        mlua::Value::Table(table) => from_table(&table, depth_left)?,
        _ => Value::Null,
    })
}

fn from_table(table: &Table, depth_left: usize) -> mlua::Result<Value> {
    if let mlua::Value::String(text) = table.raw_get("err")? {
        return Ok(Value::error(text.as_bytes().to_vec()));
    }
    if let mlua::Value::String(text) = table.raw_get("ok")? {
        return Ok(Value::Simple(text.as_bytes().to_vec().into()));
    }
    let too_deep = || mlua::Error::runtime("reached lua stack limit");
    let depth_left = depth_left.checked_sub(1).ok_or_else(too_deep)?;
    let items = table.sequence_values().map(|item| from_lua(item?, depth_left));
    items.collect::<mlua::Result<_>>().map(Value::Array)
}
