//! Lua scripts: those that a run has seen, and a wrapper that shows and limits what one does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;

use super::READ_ONLY;
use super::commands::WRITES;
use crate::faults::dialect::{Conditions, Effects, Role};
use crate::faults::keys::Keys;
use crate::wire::resp::Value;

const NO_CHANNEL: &str = "ERR ACL failure in script: No permissions to access a channel";

/// The scripts that any connection of a run has sent, by hash. Clones share them.
///
/// Runs share a database, which may therefore have others. The proxy reports those as missing, as
/// a database of the run's own would, and so gets to see the text of every script that runs.
#[derive(Clone, Default)]
pub struct Scripts(Rc<RefCell<BTreeMap<String, Script>>>);

#[derive(Clone)]
pub struct Script {
    pub text: Bytes,
    /// A script that has only run in the wrapper is not in the database's cache.
    pub is_cached: bool,
    pub mentions_publish: bool,
}

impl Scripts {
    /// Gives the script's hash.
    pub fn add(&self, text: &Bytes) -> String {
        let hash = sha1_smol::Sha1::from(text).digest().to_string();
        self.0.borrow_mut().entry(hash.clone()).or_insert_with(|| Script {
            text: text.clone(),
            is_cached: false,
            mentions_publish: text.windows(7).any(|word| word.eq_ignore_ascii_case(b"publish")),
        });
        hash
    }

    pub fn get(&self, hash: &str) -> Option<Script> {
        self.0.borrow().get(hash).cloned()
    }

    pub fn mark_cached(&self, hash: &str) {
        self.0.borrow_mut().entry(hash.to_owned()).and_modify(|script| script.is_cached = true);
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}

impl Script {
    /// Its `#!lua` line, which may be empty, and the rest.
    fn split_shebang(&self) -> (&[u8], &[u8]) {
        let end = self.text.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        self.text.split_at(if self.text.starts_with(b"#!") { end } else { 0 })
    }

    /// A replica refuses a script with a `#!lua` line before it runs, unless that has `no-writes`.
    /// Any other it refuses at the first write.
    pub fn role(&self) -> Role {
        match String::from_utf8_lossy(self.split_shebang().0) {
            shebang if shebang.is_empty() => Role::Call,
            shebang if shebang.contains("no-writes") => Role::Read,
            _ => Role::Write,
        }
    }

    /// A script that runs this one under `conditions`. [`unwrap`] reads its reply.
    pub fn wrapped(&self, conditions: &Conditions) -> Bytes {
        let lua = |is_refused: bool, error: &str| match is_refused {
            true => format!("[[{error}]]"),
            false => "nil".to_owned(),
        };
        let write_error = lua(conditions.write_error.is_some(), READ_ONLY);
        let publish_error = lua(conditions.refuses_announcements, NO_CHANNEL);
        let (shebang, body) = self.split_shebang();
        // On the script's first line, so that the line numbers in its errors stay right.
        let before = "local real, redis, server = redis local function script() ";
        let after = format!(
            "\nend\nlocal writes, write_error, publish_error = \
             ' {WRITES} ', {write_error}, {publish_error}\n{}",
            include_str!("wrapper.lua")
        );
        [shebang, before.as_bytes(), body, after.as_bytes()].concat().into()
    }
}

/// Replaces the wrapper's reply with the script's own, and adds what the script did to `effects`.
/// A script that did not compile has no report.
pub fn unwrap(reply: &mut Value, effects: &mut Effects, keys: &mut Keys) {
    let Some([tried_to_write, wrote, was_refused, Value::Array(messages), result @ ..]) =
        reply.as_items()
    else {
        return;
    };
    let is_set = |flag: &Value| *flag == Value::Integer(1);
    effects.tried_to_write |= is_set(tried_to_write);
    effects.may_have_written |= is_set(wrote);
    effects.was_refused |= is_set(was_refused);
    for words in messages.iter().filter_map(Value::as_items) {
        let words = words.iter().filter_map(Value::as_bytes).map(|word| &word[..]);
        effects.announced.push(keys.first_in(words));
    }
    *reply = result.first().cloned().unwrap_or(Value::Null);
}
