//! `cjson.encode`, `cjson.decode` and `cjson.null`, with the real library's defaults.
//!
//! The real one passes any bytes through. Here each byte is one character on its way through
//! `serde_json`, so an escape above `\u007f` is first spelt out as its UTF-8.

use mlua::{BString, Error, Lua, Result, Table, Value};
use serde_json::Value as Json;

use crate::wire::MAX_DEPTH;

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = lua.create_table()?;
    library.set("null", Value::NULL)?;
    let encode = |_: &Lua, value: Value| encode(&value, MAX_DEPTH).map(BString::from);
    library.set("encode", lua.create_function(encode)?)?;
    library.set("decode", lua.create_function(|lua, text: BString| decode(lua, &text))?)?;
    Ok(library)
}

fn encode(value: &Value, depth_left: usize) -> Result<Vec<u8>> {
    Ok(match value {
        Value::Nil | Value::LightUserData(_) => "null".into(),
        Value::Boolean(truth) => truth.to_string().into(),
        Value::Integer(number) => encode(&Value::Number(*number as f64), depth_left)?,
        // Like the real one, it keeps 14 digits.
        Value::Number(number) if number.is_finite() => {
            let rounded: f64 = format!("{number:.13e}").parse().map_err(Error::external)?;
            rounded.to_string().into()
        }
        Value::String(text) => {
            let text: String = text.as_bytes().iter().copied().map(char::from).collect();
            let quoted = Json::from(text).to_string().replace('/', r"\/");
            to_bytes(&quoted.replace('\x7f', r"\u007f"))
        }
        Value::Table(table) if depth_left > 0 => encode_table(table, depth_left - 1)?,
        other => return Err(Error::runtime(format!("Cannot serialise {}", other.type_name()))),
    })
}

fn encode_table(table: &Table, depth_left: usize) -> Result<Vec<u8>> {
    let pairs: Vec<(Value, Value)> = table.pairs().collect::<Result<_>>()?;
    let enclose =
        |open: &[u8], items: Vec<Vec<u8>>, close| [open, &items.join(&b','), close].concat();
    if !pairs.is_empty() && pairs.len() == table.raw_len() {
        let items = table.sequence_values().map(|item| encode(&item?, depth_left));
        return Ok(enclose(b"[", items.collect::<Result<_>>()?, b"]"));
    }
    let member = |(name, value): &(Value, Value)| {
        let name = match name {
            Value::String(_) => encode(name, depth_left)?,
            _ => [b"\"", &encode(name, 0)?[..], b"\""].concat(),
        };
        Ok([name, encode(value, depth_left)?].join(&b':'))
    };
    Ok(enclose(b"{", pairs.iter().map(member).collect::<Result<_>>()?, b"}"))
}

fn decode(lua: &Lua, mut bytes: &[u8]) -> Result<Value> {
    let mut text = String::new();
    while !bytes.is_empty() {
        let length = match bytes {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
        let piece;
        (piece, bytes) = bytes.split_at(length.min(bytes.len()));
        let read = || serde_json::from_slice::<String>(&[b"\"", piece, b"\""].concat()).ok();
        let wide = (length > 2).then(read).flatten().filter(|it| !it.is_ascii());
        text.extend(wide.as_ref().map_or(piece, String::as_bytes).iter().copied().map(char::from));
    }
    to_lua(lua, serde_json::from_str(&text).map_err(Error::external)?)
}

fn to_lua(lua: &Lua, json: Json) -> Result<Value> {
    let string = |text: &str| lua.create_string(to_bytes(text)).map(Value::String);
    Ok(match json {
        Json::Null => Value::NULL,
        Json::Bool(truth) => Value::Boolean(truth),
        Json::Number(number) => Value::Number(number.as_f64().unwrap_or_default()),
        Json::String(text) => string(&text)?,
        Json::Array(items) => {
            let items = items.into_iter().map(|item| to_lua(lua, item));
            Value::Table(lua.create_sequence_from(items.collect::<Result<Vec<_>>>()?)?)
        }
        Json::Object(members) => {
            let each = members.into_iter().map(|(name, it)| Ok((string(&name)?, to_lua(lua, it)?)));
            Value::Table(lua.create_table_from(each.collect::<Result<Vec<_>>>()?)?)
        }
    })
}

fn to_bytes(text: &str) -> Vec<u8> {
    text.chars().map(|byte| byte as u8).collect()
}
