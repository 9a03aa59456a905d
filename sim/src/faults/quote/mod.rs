//! Writes what servers say to their databases, and the replies, into the run's transcript.
//!
//! Logging in and setting up a connection are never recorded. The rest is cut to a bounded size.

mod redact;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;

use bytes::Bytes;

use self::redact::{MASK, mentions_password, redact};
pub use self::value::Quoted;
use self::value::{Writer, clip};
use crate::history::{Recorder, Statement};

/// Later statements of a run are not recorded.
const MAX_STATEMENTS: usize = 50_000;
/// Nor are later sources. SQL that has its values in its text is a new source each time.
const MAX_SOURCE_BYTES_OF_A_RUN: usize = 8 << 20;
const MAX_SOURCE_BYTES: usize = 4_000;
/// How much of a source is searched for passwords. It is more than is kept, so none is cut in two.
const SEARCHED_BYTES: usize = 2 * MAX_SOURCE_BYTES;

/// The parts of a request that are worth showing.
#[derive(Default)]
pub struct Quote {
    /// The SQL statements, or the Lua script, that it runs.
    pub sources: Vec<Bytes>,
    /// The SQL's parameters, or the words of the command.
    pub values: Vec<Quoted>,
}

/// Keeps one run's transcript.
#[derive(Default)]
pub struct Transcriber {
    pub is_off: bool,
    /// The passwords that the harness gave to the subject.
    pub secrets: Vec<String>,
    /// Each source as it was sent, with its place in the transcript and whether it mentions a password.
    known: BTreeMap<Vec<u8>, (usize, bool)>,
    source_bytes: usize,
}

impl Transcriber {
    /// Notes that `quote` is what was sent at the event with index `event`.
    pub fn sent(&mut self, recorder: &Recorder, event: usize, quote: &Quote) {
        recorder.transcribe(|transcript| {
            let is_empty = quote.sources.is_empty() && quote.values.is_empty();
            if is_empty || transcript.statements.len() >= MAX_STATEMENTS {
                return;
            }
            // The recorder may have dropped all that came before.
            if transcript.sources.is_empty() {
                self.known.clear();
            }
            let source = self.source(&quote.sources, &mut transcript.sources);
            if source.is_none() && !quote.sources.is_empty() {
                return;
            }
            let mut writer = Writer::new(&self.secrets, String::new());
            match source {
                Some((_, true)) => writer.text += MASK,
                _ => quote.values.iter().for_each(|value| writer.word(value)),
            }
            let (source, values) = (source.map(|(index, _)| index), writer.text);
            transcript.statements.insert(event, Statement { source, values, reply: String::new() });
        });
    }

    /// Adds `part` to the reply to what was sent at `event`.
    pub fn replied(&self, recorder: &Recorder, event: usize, part: &Quoted) {
        recorder.transcribe(|transcript| {
            let Some(statement) = transcript.statements.get(&event) else { return };
            let is_secret = statement.values.contains(MASK)
                || transcript.source_of(statement).is_some_and(|source| source.contains(MASK));
            transcript.statements.entry(event).and_modify(|statement| {
                let mut writer = Writer::new(&self.secrets, std::mem::take(&mut statement.reply));
                // A reply can repeat what was sent.
                if is_secret {
                    writer.text = MASK.to_owned()
                } else {
                    writer.word(part)
                }
                statement.reply = writer.text;
            });
        });
    }

    fn source(&mut self, parts: &[Bytes], sources: &mut Vec<String>) -> Option<(usize, bool)> {
        let joined;
        let sent = match parts {
            [] => return None,
            [only] => &only[..],
            several => {
                joined = several.join(&b";\n"[..]);
                &joined[..]
            }
        };
        let sent = &sent[..sent.len().min(SEARCHED_BYTES)];
        if !self.known.contains_key(sent) && self.source_bytes < MAX_SOURCE_BYTES_OF_A_RUN {
            let text = String::from_utf8_lossy(sent);
            self.known.insert(sent.to_vec(), (sources.len(), mentions_password(&text)));
            self.source_bytes += sent.len();
            sources.push(clip(redact(text.trim(), &self.secrets), MAX_SOURCE_BYTES));
        }
        self.known.get(sent).copied()
    }
}
