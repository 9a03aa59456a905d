//! Reads a client's commands, and rewrites each for the conditions that it is to meet.

use bytes::{Bytes, BytesMut};

use super::commands::role_of;
use super::scripts::{Script, Scripts};
use super::{NO_CHANNEL, READ_ONLY, quotes};
use crate::faults::REFUSED_COMMAND;
use crate::faults::dialect::{Announces, Conditions, Request, Role};
use crate::faults::keys::Keys;
use crate::faults::quote::Quote;
use crate::history::RequestId;
use crate::wire::WireError;
use crate::wire::resp::{Protocol, Splitter, Value};

/// No script has it.
const UNKNOWN_HASH: &[u8] = &[b'0'; 40];

pub struct Command {
    /// In lower case.
    pub name: String,
    /// With the name first.
    pub words: Vec<Bytes>,
    raw: Bytes,
    /// What it is to the database, even inside a transaction.
    pub role: Role,
    /// The hash of the script that it runs or loads.
    hash: Option<String>,
}

/// What was sent in a command's place.
#[derive(Clone, Copy, PartialEq)]
pub enum Rewritten {
    No,
    /// A command that must fail. This is the error that the client gets.
    ToFail(&'static str),
    Wrapped,
}

/// What is known of an open `MULTI`.
#[derive(Default)]
struct Transaction {
    /// Its keys, which its `EXEC` does not name.
    about: Vec<RequestId>,
    uses_store: bool,
}

pub struct RequestReader {
    splitter: Splitter,
    transaction: Option<Transaction>,
}

impl RequestReader {
    pub fn new() -> Self {
        Self { splitter: Splitter::commands(), transaction: None }
    }

    pub fn read(
        &mut self,
        buffer: &mut BytesMut,
        keys: &mut Keys,
        scripts: &Scripts,
    ) -> Result<Option<(Request, Command)>, WireError> {
        let Some(frame) = self.splitter.split(buffer)? else { return Ok(None) };
        let words = frame.arguments().unwrap_or_default();
        let name = words.first().map(lower).unwrap_or_default();
        let mut request = Request { is_closed: !words.is_empty(), ..Request::default() };
        let role = if words.is_empty() { Role::Housekeeping } else { role_of(&name) };
        let mut command = Command { name, words, raw: frame.raw().clone(), role, hash: None };
        command.note_scripts(&mut request, scripts);
        request.role = command.role;
        let arguments = command.words.iter().skip(1).map(|word| &word[..]);
        if request.role == Role::Announce {
            request.about.extend(keys.first_in(arguments));
            request.announces = Announces::Always;
        } else if request.role > Role::Announce {
            keys.add_all_in(arguments, &mut request.about);
        }
        self.follow_transaction(&command.name, &mut request);
        Ok(Some((request, command)))
    }

    fn follow_transaction(&mut self, name: &str, request: &mut Request) {
        if let Some(transaction) = &mut self.transaction {
            transaction.about.extend(&request.about);
            if request.about.is_empty() {
                request.about.clone_from(&transaction.about);
                request.name_each_key_once();
            }
            match (request.role, name) {
                // If this is refused, so is the whole transaction.
                (Role::Announce, _) if transaction.uses_store => request.role = Role::Read,
                (_, "exec") if !transaction.uses_store => request.role = Role::Housekeeping,
                (role, _) => transaction.uses_store |= role >= Role::Read,
            }
        }
        match name {
            "multi" => self.transaction = Some(Transaction::default()),
            "exec" | "discard" | "reset" => self.transaction = None,
            _ => {}
        }
    }
}

impl Command {
    pub fn quote(&self, scripts: &Scripts) -> Quote {
        let script = self.hash.as_ref().and_then(|hash| scripts.get(hash));
        quotes::command(&self.name, &self.words, script.map(|it| it.text))
    }

    fn note_scripts(&mut self, request: &mut Request, scripts: &Scripts) {
        let subcommand = || self.words.get(1).map(lower).unwrap_or_default();
        match (self.name.as_str(), self.words.get(1..).unwrap_or_default()) {
            ("evalsha" | "evalsha_ro", [hash, ..]) => {
                request.scripts_named.push(self.hash.insert(lower(hash)).clone());
            }
            ("script", [_, hashes @ ..]) if subcommand() == "exists" => {
                request.scripts_named.extend(hashes.iter().map(lower));
            }
            ("script", _) if subcommand() == "flush" => scripts.clear(),
            ("script", [_, text]) if subcommand() == "load" => {
                request.script_sent = Some(scripts.add(text));
            }
            ("eval" | "eval_ro", [text, ..]) => request.script_sent = Some(scripts.add(text)),
            _ => {}
        }
        self.hash = self.hash.take().or_else(|| request.script_sent.clone());
        if let Some(script) = self.script(scripts) {
            self.role = script.role();
            if script.mentions_publish {
                request.announces = Announces::InScript;
            }
        }
    }

    /// The script that it runs, unless that is unknown or declared read-only by the command.
    fn script(&self, scripts: &Scripts) -> Option<Script> {
        let runs = matches!(self.name.as_str(), "eval" | "evalsha");
        scripts.get(self.hash.as_ref().filter(|_| runs)?)
    }

    /// The bytes for the database.
    pub fn rewrite(mut self, conditions: &Conditions, scripts: &Scripts) -> (Bytes, Rewritten) {
        let refusal = match self.role {
            Role::Write => conditions.write_error.map(|_| READ_ONLY),
            Role::Announce => conditions.refuses_announcements.then_some(NO_CHANNEL),
            Role::Subscribe => conditions.refuses_subscriptions.then_some(NO_CHANNEL),
            _ => None,
        };
        if let Some(error) = refusal {
            self.words = vec![REFUSED_COMMAND.into()];
            return (self.encode(), Rewritten::ToFail(error));
        }
        if self.hide_missing_scripts(conditions, scripts) {
            return (self.encode(), Rewritten::No);
        }
        let script = self.script(scripts);
        let is_watched = |script: &&Script| script.mentions_publish || conditions.watches_writes;
        if let Some(script) = script.as_ref().filter(is_watched) {
            return (self.evaluating(script.wrapped(conditions)), Rewritten::Wrapped);
        }
        self.hash.iter().for_each(|hash| scripts.mark_cached(hash));
        match script.filter(|script| !script.is_cached) {
            Some(script) => (self.evaluating(script.text), Rewritten::No),
            None => (self.raw, Rewritten::No),
        }
    }

    /// Replaces each hash that the database is to lack, and says whether there was one.
    fn hide_missing_scripts(&mut self, conditions: &Conditions, scripts: &Scripts) -> bool {
        let hashes = match (self.name.as_str(), &mut self.words[..]) {
            ("evalsha" | "evalsha_ro", [_, hash, ..]) => std::slice::from_mut(hash),
            ("script", [_, verb, hashes @ ..]) if lower(verb) == "exists" => hashes,
            _ => return false,
        };
        let is_missing = |hash: &String| {
            conditions.forgotten_scripts.contains(hash) || scripts.get(hash).is_none()
        };
        let missing = hashes.iter_mut().filter(|hash| is_missing(&lower(hash)));
        missing.map(|hash| *hash = Bytes::from_static(UNKNOWN_HASH)).count() > 0
    }

    /// An `EVAL` of `text`, with this command's keys and arguments.
    fn evaluating(mut self, text: Bytes) -> Bytes {
        self.words.splice(..2, ["EVAL".into(), text]);
        self.encode()
    }

    fn encode(self) -> Bytes {
        Value::Array(self.words.into_iter().map(Value::Bulk).collect()).to_bytes(Protocol::Resp2)
    }
}

fn lower(word: &Bytes) -> String {
    String::from_utf8(word.to_ascii_lowercase()).unwrap_or_default()
}
