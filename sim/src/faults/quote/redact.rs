//! Takes passwords out of text: those that the harness knows, and whatever looks like one.

/// What stands in a password's place.
pub const MASK: &str = "***";

const WORDS: [&str; 4] = ["password", "passwd", "pwd", "requirepass"];

pub fn mentions_password(text: &str) -> bool {
    end_of_first_word(text).is_some()
}

fn end_of_first_word(text: &str) -> Option<usize> {
    let lower = text.to_ascii_lowercase();
    WORDS.iter().filter_map(|word| Some(lower.find(word)? + word.len())).min()
}

/// `text` without `secrets`, the passwords of URLs, and all that follows a word such as `password`.
pub fn redact(text: &str, secrets: &[String]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let mut text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
    if text.contains("://") {
        text = Vec::from_iter(text.split("://").enumerate().map(without_login)).join("://");
    }
    // No rule says where a password ends in every language, so the rest goes too.
    if let Some(end) = end_of_first_word(&text).filter(|&end| end < text.len()) {
        text.replace_range(end.., &format!(" {MASK}"));
    }
    text
}

/// `part` follows `://`, unless it is the first.
fn without_login((index, part): (usize, &str)) -> String {
    let url = part.split(char::is_whitespace).next().unwrap_or_default();
    match url.rfind('@').filter(|_| index > 0) {
        Some(at) => format!("{MASK}{}", &part[at..]),
        None => part.to_owned(),
    }
}
