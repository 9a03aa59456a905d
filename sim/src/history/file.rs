//! A history as JSON Lines: the set-up with the format's version, then one event a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Event, History, Setup, Statement, Transcript, What};
use crate::source::FileError;
use crate::terms::ServerId;

/// The version of the format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 2;

const MAX_FILE_SIZE: u64 = 2 << 30;
const MAX_LINE_SIZE: u64 = 64 << 20;

#[derive(Serialize)]
struct FirstLine<'a> {
    format: u32,
    #[serde(flatten)]
    setup: &'a Setup,
}

/// Every later line.
#[derive(Serialize, Deserialize)]
struct Line<E, S, T> {
    #[serde(flatten)]
    event: E,
    #[serde(skip_serializing_if = "Option::is_none")]
    statement: Option<S>,
    /// The text of the statement's source, if no earlier line has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<T>,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

impl History {
    /// Writes the history as JSON Lines.
    pub fn write(&self, mut to: impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut to, &FirstLine { format: FORMAT, setup: &self.setup })?;
        let mut sources = self.transcript.sources.iter().enumerate().peekable();
        for (index, event) in self.events.iter().enumerate() {
            let statement = self.transcript.statements.get(&index);
            let used = statement.and_then(|statement| statement.source);
            let source = sources.next_if(|&(next, _)| used == Some(next)).map(|(_, text)| text);
            to.write_all(b"\n")?;
            serde_json::to_writer(&mut to, &Line { event, statement, source })?;
        }
        to.write_all(b"\n")?;
        to.flush()
    }

    /// Reads a saved history, and checks that it is whole and hangs together.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let refuse =
            |line: Option<usize>, problem: String| FileError::new(path.display(), line, problem);
        let file = File::open(path).map_err(|error| refuse(None, error.to_string()))?;
        if file.metadata().is_ok_and(|file| file.len() > MAX_FILE_SIZE) {
            return Err(refuse(
                None,
                format!("larger than the limit of {} GiB", MAX_FILE_SIZE >> 30),
            ));
        }
        let mut lines = Lines { from: BufReader::new(file), number: 0 };
        read(&mut lines).map_err(|problem| refuse(Some(lines.number.max(1)), problem))
    }
}

fn read(lines: &mut Lines) -> Result<History, String> {
    let first = lines.next()?.ok_or("the file is empty")?;
    let first = first.trim_start_matches('\u{feff}');
    let Version { format } = parse(first, "the first line of a history")?;
    if format > FORMAT {
        return Err(format!(
            "this history has format {format}, and this idemlab reads up to {FORMAT}: use a newer idemlab"
        ));
    }
    let mut setup: Setup = parse(first, "the first line of a history")?;
    // Format 1 did not spell out the reference's limits, and that reference ran on a late claim.
    for server in setup.servers.iter_mut().filter(|server| format == 1 && server.is_reference) {
        server.behaviour = server.behaviour.clone().strict();
        server.behaviour.confirms_late_claims = false;
    }
    if setup.servers.is_empty() {
        return Err("the history names no server".to_owned());
    }
    let mut ids = Ids { servers: setup.servers.len(), ..Ids::default() };
    let mut events: Vec<Event> = Vec::new();
    let mut transcript = Transcript::default();
    while let Some(line) = lines.next()? {
        let Line::<Event, Statement, String> { event, statement, source } =
            parse(&line, "an event")?;
        transcript.sources.extend(source);
        transcript.statements.extend(statement.map(|statement| (events.len(), statement)));
        match events.last() {
            Some(last) if last.what == What::End => return Err("an event follows `end`".to_owned()),
            Some(last) if last.at > event.at => return Err("time runs backwards".to_owned()),
            _ => ids.admit(&event.what)?,
        }
        events.push(event);
    }
    match events.last() {
        Some(last) if last.what == What::End => Ok(History { setup, events, transcript }),
        _ => Err("the history is cut off: it has no `end` event".to_owned()),
    }
}

fn parse<'a, T: Deserialize<'a>>(line: &'a str, what: &str) -> Result<T, String> {
    serde_json::from_str(line.trim_end()).map_err(|error| match error.is_eof() {
        true => "the history is cut off in the middle of this line".to_owned(),
        false => format!("not {what}: {error}"),
    })
}

struct Lines {
    from: BufReader<File>,
    number: usize,
}

impl Lines {
    /// The next line that is not blank.
    fn next(&mut self) -> Result<Option<String>, String> {
        let mut line = String::new();
        while line.trim().is_empty() {
            line.clear();
            let read = (&mut self.from).take(MAX_LINE_SIZE).read_line(&mut line);
            if matches!(read, Ok(0)) {
                return Ok(None);
            }
            self.number += 1;
            if read.map_err(|error| error.to_string())? as u64 == MAX_LINE_SIZE {
                return Err(format!("the line is past the limit of {} MiB", MAX_LINE_SIZE >> 20));
            }
        }
        Ok(Some(line))
    }
}

/// How many of each thing there are so far. The judge indexes by id, and trusts this check.
#[derive(Default)]
struct Ids {
    servers: usize,
    requests: u32,
    runs: u32,
    calls: u32,
    faults: u32,
}

impl Ids {
    fn admit(&mut self, what: &What) -> Result<(), String> {
        use What::*;
        match what {
            Sent { request, server, .. } => {
                self.server(*server).and(new("request", *request, &mut self.requests))
            }
            RunStarted { run, request } => {
                self.about(Some(*request)).and(new("run", *run, &mut self.runs))
            }
            FaultArmed { fault, plan } => {
                self.server(plan.on.unwrap_or(1)).and(new("fault", *fault, &mut self.faults))
            }
            CallSent { call, server, about, batch } => self
                .server(*server)
                .and(self.about(*about))
                .and(new("call", *call, &mut self.calls))
                .and(batch.map_or(Ok(()), |first| old("call", first, self.calls))),
            Answered { request, .. }
            | Broken { request, .. }
            | Disconnected { request }
            | Expected { request, .. }
            | Inspected { request, .. } => self.about(Some(*request)),
            RunEnded { run, .. } | RunAbandoned { run } => old("run", *run, self.runs),
            FaultBegan { fault } | FaultEnded { fault } => old("fault", *fault, self.faults),
            FaultHit { fault, server, about } => {
                old("fault", *fault, self.faults).and(self.server(*server)).and(self.about(*about))
            }
            CallEnded { call, .. } => old("call", *call, self.calls),
            Announced { server, about, within } => self
                .server(*server)
                .and(self.about(*about))
                .and(within.map_or(Ok(()), |call| old("call", call, self.calls))),
            Notified { server, about, .. } => self.server(*server).and(self.about(*about)),
            Connected { server, .. }
            | ConnectionEnded { server, .. }
            | StaleConnectionUsed { server, .. }
            | SubscribeSent { server }
            | Subscribed { server }
            | Unsubscribed { server }
            | Reported { server, .. }
            | Crashed { server, .. }
            | Leaked { server, .. } => self.server(*server),
            Trial { waiters, held_by, .. } => waiters
                .iter()
                .try_for_each(|&waiter| self.about(Some(waiter)))
                .and(held_by.map_or(Ok(()), |fault| old("fault", fault, self.faults))),
            Load { requests, .. } | WorkCommitted { requests } => {
                requests.iter().try_for_each(|&it| self.about(Some(it)))
            }
            Overheard { .. } | Stalled { .. } | Unmet { .. } | Settling | End => Ok(()),
        }
    }

    fn server(&self, server: ServerId) -> Result<(), String> {
        match usize::from(server) <= self.servers {
            true => Ok(()),
            false => Err(format!("there is no server {server}")),
        }
    }

    fn about(&self, request: Option<u32>) -> Result<(), String> {
        request.map_or(Ok(()), |request| old("request", request, self.requests))
    }
}

fn new(what: &str, id: u32, count: &mut u32) -> Result<(), String> {
    if id != *count {
        return Err(format!("{what} {id} is out of turn: the next is {count}"));
    }
    *count += 1;
    Ok(())
}

fn old(what: &str, id: u32, count: u32) -> Result<(), String> {
    match id < count {
        true => Ok(()),
        false => Err(format!("no earlier event introduces {what} {id}")),
    }
}
