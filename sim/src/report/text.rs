//! Words and figures as reports spell them, and the one place where foreign text is made inert.

use std::time::Duration;

/// The most characters kept of a message, a reason or a note.
pub(super) const MAX_SENTENCE: usize = 2_000;

/// One line of visible text. What would steer a terminal, reorder its neighbours or be illegal in
/// XML is spelt out, as in `\n` or `\u{1b}`.
pub(super) fn plain(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// Like [`plain`], but the lines stay lines.
pub(super) fn plain_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| plain(&line.replace('\t', "    ")))).join("\n")
}

/// At most `limit` characters from the start.
pub(super) fn clip(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// At most `limit` characters from the end.
pub(super) fn tail(text: &str, limit: usize) -> String {
    match text.char_indices().nth_back(limit - 1) {
        Some((start, _)) if start > 0 => format!("…{}", &text[start..]),
        _ => text.to_owned(),
    }
}

/// Lines of about `width` characters, broken between words.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// `1,234,567`
pub(super) fn number(n: u64) -> String {
    match n {
        ..1_000 => n.to_string(),
        _ => format!("{},{:03}", number(n / 1_000), n % 1_000),
    }
}

/// `1 run`, `2 runs`
pub(super) fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// The first `limit` of `names`, and how many more there are.
pub(super) fn some_of(names: &[String], limit: usize) -> String {
    match names.len().saturating_sub(limit) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..limit].join(", ")),
    }
}

/// A length of time, in the unit that suits it and to three digits or so.
pub(super) fn span(length: Duration) -> String {
    let seconds = length.as_secs_f64();
    let (value, unit) = match length.as_secs() {
        0 => (seconds * 1e3, "ms"),
        1..600 => (seconds, "s"),
        600..7200 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    let scale = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{} {unit}", (value * scale).round() / scale)
}

/// A moment in a run, to the millisecond.
pub(super) fn moment(at: Duration) -> String {
    format!("{:.3} s", at.as_secs_f64())
}
