//! Changes the few parts of SQL that would reach the real clock past the functions of
//! `install.sql`, and notes those that nothing can be done about. Strings stay as they are, but for
//! a function's body and the name of a setting.

use std::collections::BTreeSet;

use super::timeouts::{NAMES, PREFIX};
use crate::wire::sql::{Token, tokens};

const CLOCK_KEYWORDS: [&str; 5] =
    ["current_timestamp", "localtimestamp", "current_time", "localtime", "current_date"];
const CLOCK_STRINGS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];

/// Names that are not simulated, after what they do.
const UNCONTROLLED: [(&str, &str); 3] = [
    (
        "uses the real clock",
        "timeofday pg_postmaster_start_time uuidv7 uuid_generate_v1 uuid_generate_v1mc \
         transaction_timeout client_connection_check_interval",
    ),
    ("draws real randomness", "gen_random_bytes gen_salt uuidv4 uuid_generate_v4 tablesample"),
    (
        "deals in real process ids",
        "pg_stat_activity pg_locks pg_blocking_pids pg_cancel_backend pg_terminate_backend",
    ),
];

/// What some SQL does that the harness has to know.
#[derive(Clone, Default)]
pub struct Traits {
    pub sets_timeouts: bool,
    /// Such a setting outlives `DISCARD ALL`, so its backend cannot be used again.
    pub invents_settings: bool,
    pub caveats: BTreeSet<String>,
}

pub fn rewrite(sql: &str, traits: &mut Traits) -> String {
    Rewriter { traits, is_body: false }.rewrite(sql)
}

struct Rewriter<'a> {
    traits: &'a mut Traits,
    is_body: bool,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, sql: &str) -> String {
        let (tokens, places): (Vec<_>, Vec<_>) = tokens(sql).unzip();
        let (mut out, mut copied, mut start) = (String::with_capacity(sql.len()), 0, 0);
        for (index, place) in places.into_iter().enumerate() {
            let (before, next) = (&tokens[start..index], tokens.get(index + 1));
            let replacement = match &tokens[index] {
                Token::Symbol(';') => {
                    start = index + 1;
                    None
                }
                Token::Symbol(_) => None,
                Token::Literal => self.string(&sql[place.clone()], before),
                name => self.name(name, before, next),
            };
            if let Some(replacement) = replacement {
                out.extend([&sql[copied..place.start], &replacement]);
                copied = place.end;
            }
        }
        out + &sql[copied..]
    }

    /// `before` is the rest of its statement so far.
    fn name(&mut self, token: &Token, before: &[Token], next: Option<&Token>) -> Option<String> {
        let (name, last) = (token.name()?, before.last());
        let is_call = next == Some(&Token::Symbol('('));
        let is_setting = match last.map_or("", Token::word) {
            "local" | "session" | "reset" | "show" => true,
            "set" => before.iter().all(|token| token.word() != "update"),
            _ => false,
        };
        self.traits.invents_settings |=
            name == "set_config" || is_setting && next == Some(&Token::Symbol('.'));
        let is_named = |(_, names): &&(&str, &str)| names.split(' ').any(|it| it == name);
        if let Some((what, _)) = UNCONTROLLED.iter().find(is_named) {
            self.warn(format!("`{name}` {what}"));
        } else if name == "age" && is_call {
            self.warn("`age` with one argument uses the real clock".to_owned());
        }
        let is_label = last.is_some_and(|it| it.word() == "as" || *it == Token::Symbol('.'));
        if CLOCK_KEYWORDS.contains(&token.word()) && !is_label {
            return Some(format!("pg_catalog.\"{name}\"{}", if is_call { "" } else { "()" }));
        }
        (is_setting && NAMES.contains(&name)).then(|| self.timeout(name))
    }

    fn string(&mut self, text: &str, before: &[Token]) -> Option<String> {
        let quote = match text.strip_prefix('$') {
            Some(rest) => &text[..rest.find('$')? + 2],
            None => "'",
        };
        let content = text.strip_prefix(quote)?.strip_suffix(quote)?;
        let word = |back: usize| before.iter().rev().nth(back).map_or("", Token::word);
        let is_routine = before.iter().any(|it| matches!(it.word(), "function" | "procedure"));
        let is_block = word(0) == "do" || word(2) == "do" && word(1) == "language";
        let lower = content.to_ascii_lowercase();
        let content = if is_block || is_routine && word(0) == "as" {
            let mut body = Rewriter { traits: self.traits, is_body: true };
            match quote {
                "'" => body.rewrite(&content.replace("''", "'")).replace('\'', "''"),
                _ => body.rewrite(content),
            }
        } else if matches!(word(1), "set_config" | "current_setting") && NAMES.contains(&&*lower) {
            self.timeout(&lower)
        } else {
            if CLOCK_STRINGS.contains(&lower.trim()) {
                self.warn(format!("the string '{}', as a time, uses the real clock", lower.trim()));
            }
            let mut names = NAMES.iter().chain(&CLOCK_KEYWORDS).filter(|_| self.is_body);
            if let Some(name) = names.find(|name| lower.contains(**name)) {
                self.warn(format!("`{name}` in a string that is run as SQL uses the real clock"));
            }
            return None;
        };
        Some(format!("{quote}{content}{quote}"))
    }

    fn timeout(&mut self, name: &str) -> String {
        self.traits.sets_timeouts = true;
        if self.is_body {
            self.warn(format!("`{name}` that is set in a function binds only later statements"));
        }
        format!("{PREFIX}{name}")
    }

    fn warn(&mut self, caveat: String) {
        self.traits.caveats.insert(caveat);
    }
}
