//! One connection: its protocol version, its subscriptions, and the commands that only it can send.

use std::ops::ControlFlow;

use bytes::{Bytes, BytesMut};

use super::commands::{Command, DATA_COMMANDS, DataAction, MANY, wrong_count};
use super::transaction::Transaction;
use super::{Reply, Server, integer, lacks};
use crate::simulated::switchboard::{Line, Session};
use crate::wire::WireError;
use crate::wire::resp::{Protocol, Splitter, Value};

/// `SUBSCRIBE` and `UNSUBSCRIBE` give one reply for each channel, so an action gives a list.
type SessionAction = fn(&mut ValkeySession<'_>, &[Bytes]) -> Reply<Vec<Value>>;

const SESSION_COMMANDS: &[Command<SessionAction>] = &[
    Command("evalsha", 2..=MANY, |session, args| session.evalsha(args).map(one)),
    Command("eval", 2..=MANY, |session, args| session.eval(args).map(one)),
    Command("script", 1..=MANY, |session, args| session.script(args).map(one)),
    Command("subscribe", 1..=MANY, |session, args| Ok(session.subscribe(args))),
    Command("unsubscribe", 0..=MANY, |session, args| Ok(session.unsubscribe(args))),
    Command("hello", 0..=1, |session, args| session.hello(args.first()).map(one)),
    Command("select", 1..=1, |_, args| select(&args[0]).map(one)),
    Command("client", 1..=MANY, |_, args| client(&args[0]).map(one)),
    Command("quit", 0..=MANY, |session, _| Ok(one(session.quit()))),
    Command("multi", 0..=0, |session, _| session.transaction.open().map(one)),
    Command("exec", 0..=0, |session, _| session.exec().map(one)),
    Command("discard", 0..=0, |session, _| session.transaction.discard().map(one)),
    Command("watch", 1..=MANY, |session, keys| {
        session.transaction.watch(&session.server.data, keys).map(one)
    }),
    Command("unwatch", 0..=0, |session, _| session.transaction.unwatch().map(one)),
];

/// These take effect at once, even after `MULTI`.
const NEVER_QUEUED: [&str; 5] = ["multi", "exec", "discard", "watch", "quit"];

pub(super) struct ValkeySession<'a> {
    line: &'a Line,
    server: &'a Server,
    splitter: Splitter,
    protocol: Protocol,
    transaction: Transaction,
    flow: ControlFlow<()>,
}

impl Session for ValkeySession<'_> {
    fn answer(&mut self, input: &mut BytesMut, out: &mut BytesMut) -> ControlFlow<()> {
        if let Err(error) = self.answer_frames(input, out) {
            Value::error(format!("ERR Protocol error: {error}")).encode(self.protocol, out);
            return ControlFlow::Break(());
        }
        self.flow
    }

    fn deliver(&mut self, out: &mut BytesMut) {
        for message in self.line.take_messages() {
            self.push(message.channel, message.payload, out);
        }
    }
}

impl<'a> ValkeySession<'a> {
    pub(super) fn new(line: &'a Line, server: &'a Server) -> Self {
        Self {
            line,
            server,
            splitter: Splitter::commands(),
            protocol: Protocol::default(),
            transaction: Transaction::default(),
            flow: ControlFlow::Continue(()),
        }
    }

    fn answer_frames(&mut self, input: &mut BytesMut, out: &mut BytesMut) -> Result<(), WireError> {
        while self.flow.is_continue()
            && let Some(frame) = self.splitter.split(input)?
        {
            self.respond(&frame.arguments()?, out);
        }
        Ok(())
    }

    /// Answers one command.
    pub(super) fn respond(&mut self, words: &[Bytes], out: &mut BytesMut) {
        let [name, arguments @ ..] = words else { return };
        self.server.data.begin(self.line.id);
        let replies = self.queue_or_run(name, arguments);
        for reply in replies.inspect_err(|_| self.transaction.note_error()).unwrap_or_else(one) {
            match (reply, self.protocol) {
                (Value::Null, Protocol::Resp2) if name.eq_ignore_ascii_case(b"exec") => {
                    out.extend_from_slice(b"*-1\r\n")
                }
                (reply, protocol) => reply.encode(protocol, out),
            }
        }
        self.deliver(out);
    }

    pub(super) fn push(&self, channel: Bytes, payload: Bytes, out: &mut BytesMut) {
        let push = ["message".into(), channel, payload];
        Value::Push(push.map(Value::Bulk).into()).encode(self.protocol, out);
    }

    fn queue_or_run(&mut self, name: &[u8], arguments: &[Bytes]) -> Reply<Vec<Value>> {
        let (name, action) = look_up(name, arguments)?;
        self.check_allowed(name)?;
        if self.transaction.is_open() && !NEVER_QUEUED.contains(&name) {
            return self.transaction.queue(&self.server.data, name, arguments).map(one);
        }
        self.run(name, action, arguments)
    }

    fn run(&mut self, name: &str, action: Action, arguments: &[Bytes]) -> Reply<Vec<Value>> {
        match action {
            Action::Session(action) => action(self, arguments),
            Action::Data(_) if self.only_listens() && name == "ping" => {
                let pong = ["pong".into(), arguments.first().cloned().unwrap_or_default()];
                Ok(one(Value::Array(pong.map(Value::Bulk).into())))
            }
            Action::Data(action) => self.server.data.run(name, &action, arguments).map(one),
        }
    }

    /// Time stands still in a transaction, and a command that fails does not stop the others.
    fn exec(&mut self) -> Reply {
        let Some(queue) = self.transaction.commit(&self.server.data)? else {
            return Ok(Value::Null);
        };
        let mut replies = Vec::new();
        for (name, arguments) in queue {
            let (_, action) = look_up(name.as_bytes(), &arguments)?;
            replies.extend(self.run(name, action, &arguments).unwrap_or_else(one));
        }
        Ok(Value::Array(replies))
    }

    /// RESP2 cannot tell a reply from a message, so a subscriber may do little else.
    fn only_listens(&self) -> bool {
        self.protocol == Protocol::Resp2 && !self.line.channels().borrow().is_empty()
    }

    fn check_allowed(&self, name: &str) -> Reply<()> {
        if self.only_listens() && !["subscribe", "unsubscribe", "ping", "quit"].contains(&name) {
            return Err(Value::error(format!(
                "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / \
                 QUIT / RESET are allowed in this context"
            )));
        }
        Ok(())
    }

    fn hello(&mut self, version: Option<&Bytes>) -> Reply {
        self.protocol = match version.map(|version| &version[..]) {
            None => self.protocol,
            Some(b"2") => Protocol::Resp2,
            Some(b"3") => Protocol::Resp3,
            Some(_) => return Err(Value::error("NOPROTO unsupported protocol version")),
        };
        let version = if self.protocol == Protocol::Resp3 { 3 } else { 2 };
        let facts = [
            ("server", Value::bulk("valkey")),
            ("version", Value::bulk("9.0.0")),
            ("proto", Value::Integer(version)),
            ("id", Value::Integer(self.line.id.into())),
            ("mode", Value::bulk("standalone")),
            ("role", Value::bulk(if self.server.data.is_replica() { "replica" } else { "master" })),
            ("modules", Value::Array(Vec::new())),
        ];
        Ok(Value::Map(facts.map(|(name, fact)| (Value::bulk(name), fact)).into()))
    }

    fn quit(&mut self) -> Value {
        self.flow = ControlFlow::Break(());
        Value::OK
    }

    fn subscribe(&self, channels: &[Bytes]) -> Vec<Value> {
        let subscribe = |channel: &Bytes| {
            self.line.channels().borrow_mut().insert(channel.clone());
            self.confirm("subscribe", Value::Bulk(channel.clone()))
        };
        channels.iter().map(subscribe).collect()
    }

    fn unsubscribe(&self, channels: &[Bytes]) -> Vec<Value> {
        let all: Vec<Bytes> = self.line.channels().borrow().iter().cloned().collect();
        let unsubscribe = |channel: &Bytes| {
            self.line.channels().borrow_mut().remove(channel);
            self.confirm("unsubscribe", Value::Bulk(channel.clone()))
        };
        match (channels, &all[..]) {
            ([], []) => one(self.confirm("unsubscribe", Value::Null)),
            ([], channels) | (channels, _) => channels.iter().map(unsubscribe).collect(),
        }
    }

    fn confirm(&self, verb: &'static str, channel: Value) -> Value {
        let subscriptions = self.line.channels().borrow().len() as i64;
        Value::Push(vec![Value::bulk(verb), channel, Value::Integer(subscriptions)])
    }

    fn eval(&self, args: &[Bytes]) -> Reply {
        let (keys, arguments) = split_keys(args)?;
        let mut scripts = self.server.scripts.borrow_mut();
        let sha = scripts.load(&self.server.data, &args[0])?;
        scripts.run(&sha, keys, arguments)
    }

    fn evalsha(&self, args: &[Bytes]) -> Reply {
        let (keys, arguments) = split_keys(args)?;
        self.server.scripts.borrow().run(&args[0], keys, arguments)
    }

    fn script(&self, args: &[Bytes]) -> Reply {
        let mut scripts = self.server.scripts.borrow_mut();
        match (&args[0].to_ascii_lowercase()[..], &args[1..]) {
            (b"load", [source]) => scripts.load(&self.server.data, source).map(Value::Bulk),
            (b"load", _) => Err(wrong_count("script|load")),
            (b"exists", []) => Err(wrong_count("script|exists")),
            (b"exists", shas) => {
                let has = |sha: &Bytes| Value::Integer(scripts.has(sha).into());
                Ok(Value::Array(shas.iter().map(has).collect()))
            }
            (b"flush", _) => {
                scripts.flush();
                Ok(Value::OK)
            }
            _ => Err(unknown_subcommand("SCRIPT", &args[0])),
        }
    }
}

enum Action {
    Session(SessionAction),
    Data(DataAction),
}

/// A command's name in lower case and what it does, if it exists and can take these arguments.
fn look_up(name: &[u8], arguments: &[Bytes]) -> Reply<(&'static str, Action)> {
    if let Some(command) = Command::find(SESSION_COMMANDS, name) {
        return Ok((command.0, Action::Session(*command.accept(arguments)?)));
    }
    let command = Command::find(DATA_COMMANDS, name).ok_or_else(|| unknown(name, arguments))?;
    Ok((command.0, Action::Data(*command.accept(arguments)?)))
}

fn one(reply: Value) -> Vec<Value> {
    vec![reply]
}

/// The `KEYS` and `ARGV` that follow a script and its count of keys.
fn split_keys(args: &[Bytes]) -> Reply<(&[Bytes], &[Bytes])> {
    let count = usize::try_from(integer(&args[1])?);
    let count = count.map_err(|_| Value::error("ERR Number of keys can't be negative"))?;
    let too_many = || Value::error("ERR Number of keys can't be greater than number of args");
    args[2..].split_at_checked(count).ok_or_else(too_many)
}

fn select(database: &[u8]) -> Reply {
    match integer(database)? {
        0 => Ok(Value::OK),
        _ => Err(Value::error("ERR DB index is out of range")),
    }
}

/// Clients say who they are on connecting. Nothing here reads it back.
fn client(subcommand: &[u8]) -> Reply {
    match &subcommand.to_ascii_lowercase()[..] {
        b"setinfo" | b"setname" => Ok(Value::OK),
        _ => Err(unknown_subcommand("CLIENT", subcommand)),
    }
}

fn unknown(name: &[u8], arguments: &[Bytes]) -> Value {
    lacks(name);
    let quote = |word: &Bytes| format!("'{}' ", word.escape_ascii());
    let (name, arguments) = (name.escape_ascii(), String::from_iter(arguments.iter().map(quote)));
    Value::error(format!(
        "ERR unknown command '{name}', with args beginning with: {arguments:.128}"
    ))
}

fn unknown_subcommand(command: &str, name: &[u8]) -> Value {
    let name = name.escape_ascii();
    Value::error(format!("ERR unknown subcommand '{name}'. Try {command} HELP."))
}
