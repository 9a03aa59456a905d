//! Takes `${NAME}` values from the environment, and keeps them out of all output.
//!
//! A service can echo a secret in any encoding, so no search of its answers could be trusted.
//! Where there are secrets, its bodies and header values are therefore never quoted at all.

/// A piece of a secret that is this long is hidden too.
const TELLING_LENGTH: usize = 6;
const MAX_QUOTED_CHARS: usize = 160;

/// Text from the profile, both as it is sent and as it may be shown.
#[derive(Clone)]
pub(super) struct Text {
    pub sent: String,
    pub shown: String,
}

#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    /// Fills in each `${NAME}` of `written`.
    pub fn expand(&mut self, written: &str) -> Result<Text, String> {
        let mut pieces = written.split("${");
        let mut sent = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let is_name =
                |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let (name, rest) = piece
                .split_once('}')
                .filter(|(name, _)| !name.is_empty() && is_name(name))
                .ok_or("has a `${` that is not followed by a variable's name and `}`")?;
            // A value that was read from a file often ends in a line break.
            let value = std::env::var(name).unwrap_or_default().trim().to_owned();
            if value.is_empty() {
                return Err(format!(
                    "needs the environment variable {name}, which is unset or empty"
                ));
            }
            sent.extend([&value, rest]);
            self.0.push(value);
        }
        Ok(Text { sent, shown: written.to_owned() })
    }

    /// The same for a header. A credential that is written out in the file is a secret as well.
    pub fn expand_header(&mut self, name: &str, written: &str) -> Result<Text, String> {
        let name = name.to_ascii_lowercase();
        let words = ["auth", "cookie", "key", "password", "secret", "signature", "token"];
        if written.contains("${") || !words.iter().any(|word| name.contains(word)) {
            return self.expand(written);
        }
        self.0.push(written.to_owned());
        Ok(Text { sent: written.to_owned(), shown: "***".to_owned() })
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    /// The start of something that the service said, on one line, unless there are secrets.
    pub fn quote(&self, said: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(said);
        let start = String::from_iter(text.chars().take(MAX_QUOTED_CHARS));
        let more = if start.len() < text.len() { "…" } else { "" };
        let spelt = start.escape_debug().to_string().replace("\\\"", "\"");
        (!self.exist()).then(|| format!("`{spelt}{more}`"))
    }

    /// Hides each secret, and each telling piece of one, in an error or a name.
    pub fn mask(&self, text: &str) -> String {
        let lower = text.to_ascii_lowercase().into_bytes();
        let mut is_hidden = vec![false; lower.len()];
        for secret in self.0.iter().filter(|it| !it.is_empty()).map(|it| it.to_ascii_lowercase()) {
            let length = secret.len().min(TELLING_LENGTH);
            for (at, piece) in lower.windows(length).enumerate() {
                if secret.as_bytes().windows(length).any(|part| part == piece) {
                    is_hidden[at..at + length].fill(true);
                }
            }
        }
        let mut masked = String::new();
        for (at, letter) in text.char_indices() {
            match is_hidden[at] {
                true if masked.ends_with("***") => {}
                true => masked.push_str("***"),
                false => masked.push(if letter.is_control() { ' ' } else { letter }),
            }
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::Secrets;

    #[test]
    fn pieces_of_a_secret_are_hidden_in_any_case_and_nothing_is_quoted() {
        let secrets = Secrets(vec!["sk_live_51Hx9".to_owned(), "pin".to_owned()]);
        assert_eq!(secrets.mask("key SK_LIVE_51 for żółć, pin\n"), "key *** for żółć, *** ");
        assert_eq!(secrets.quote(b"c2tfbGl2ZV81MUh4OQ=="), None);
        assert_eq!(Secrets::default().quote(b"{\"a\":\n1}").unwrap(), "`{\"a\":\\n1}`");
    }
}
