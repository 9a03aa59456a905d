//! Splits SQL into statements and tokens, as far as telling statements apart needs.
//!
//! Bad SQL is for the database to refuse: a quote or comment with no end runs to the end of the text.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A keyword or a bare name, in lower case.
    Word(String),
    /// A name in double quotes, without them.
    Quoted(String),
    /// A string of any kind.
    Literal,
    /// Any other character that is not white space.
    Symbol(char),
}

impl Token {
    /// The keyword that it could be, or else nothing.
    pub fn word(&self) -> &str {
        if let Self::Word(word) = self { word } else { "" }
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Word(name) | Self::Quoted(name) = self { Some(name) } else { None }
    }
}

/// The text and tokens of each statement that is not empty.
pub fn statements(sql: &str) -> Vec<(&str, Vec<Token>)> {
    let (mut statements, mut tokens) = (Vec::new(), Vec::new());
    let (mut start, mut rest) = (sql, sql);
    // A rule's actions are in parentheses, and a function's body follows `BEGIN ATOMIC`. Both
    // hold semicolons of their own.
    let mut depth = 0_u32;
    while let Some(token) = next_token(&mut rest) {
        match (&token, token.word()) {
            (Token::Symbol(';'), _) if depth == 0 => {
                statements.push((&start[..start.len() - rest.len()], std::mem::take(&mut tokens)));
                start = rest;
                continue;
            }
            (_, "atomic") if tokens.last().map(Token::word) == Some("begin") => depth += 1,
            (Token::Symbol('('), _) | (_, "case") => depth += 1,
            (Token::Symbol(')'), _) | (_, "end") => depth = depth.saturating_sub(1),
            _ => {}
        }
        tokens.push(token);
    }
    statements.push((start, tokens));
    statements.retain(|(_, tokens)| !tokens.is_empty());
    statements
}

/// Each token, and where in `sql` it lies.
pub fn tokens(sql: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let mut rest = sql;
    std::iter::from_fn(move || {
        rest = skip_space_and_comments(rest);
        let start = sql.len() - rest.len();
        Some((next_token(&mut rest)?, start..sql.len() - rest.len()))
    })
}

fn next_token(rest: &mut &str) -> Option<Token> {
    let text = skip_space_and_comments(rest);
    let (token, length) = match text.chars().next()? {
        '\'' => (Token::Literal, quoted_length(text, false)),
        'e' | 'E' if text[1..].starts_with('\'') => {
            (Token::Literal, 1 + quoted_length(&text[1..], true))
        }
        '"' => {
            let length = quoted_length(text, false);
            let name = &text[1..length];
            (Token::Quoted(name.strip_suffix('"').unwrap_or(name).replace("\"\"", "\"")), length)
        }
        '$' => dollar_quoted_length(text)
            .map_or((Token::Symbol('$'), 1), |length| (Token::Literal, length)),
        first if starts_name(first) => {
            let length = text.find(|next| !continues_name(next) && next != '$');
            let length = length.unwrap_or(text.len());
            (Token::Word(text[..length].to_ascii_lowercase()), length)
        }
        symbol => (Token::Symbol(symbol), 1),
    };
    *rest = &text[length..];
    Some(token)
}

fn starts_name(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_' || !character.is_ascii()
}

fn continues_name(character: char) -> bool {
    starts_name(character) || character.is_ascii_digit()
}

fn skip_space_and_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        if text.starts_with("--") {
            text = &text[text.find(['\n', '\r']).unwrap_or(text.len())..];
        } else if text.starts_with("/*") {
            text = &text[block_comment_length(text)..];
        } else {
            return text;
        }
    }
}

/// Block comments nest.
fn block_comment_length(text: &str) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        match &text.as_bytes()[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    at
}

/// `text` starts with its quote, of which two in a row stand for one.
fn quoted_length(text: &str, has_backslash_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        let is_quote = byte == bytes[0];
        if is_quote && bytes.get(at + 1) != Some(&byte) {
            return at + 1;
        }
        at += if is_quote || (has_backslash_escapes && byte == b'\\') { 2 } else { 1 };
    }
    text.len()
}

/// Of `$tag$ … $tag$`. A parameter such as `$1` is none.
fn dollar_quoted_length(text: &str) -> Option<usize> {
    let (tag, body) = text[1..].split_once('$')?;
    let is_tag = tag.chars().next().is_none_or(starts_name) && tag.chars().all(continues_name);
    let quote = is_tag.then(|| &text[..tag.len() + 2])?;
    Some(body.find(quote).map_or(text.len(), |end| end + 2 * quote.len()))
}
