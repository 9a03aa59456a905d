//! The names that scenarios, profiles, histories and reports share.

pub mod duration;
mod fault;
mod http;
mod pair;
mod rule;
mod second_run;
pub(crate) mod size;
pub mod zones;

pub use self::http::{Encoding, Method};
pub use fault::{Fault, FaultKind, Site};
pub use pair::{Database, Notifier, Pair};
pub use rule::Rule;
pub use second_run::SecondRunCause;
pub use size::Size;

/// A server of the fleet, counted from 1.
pub type ServerId = u8;

/// Stands for the harness where it writes a record itself, as a flawless server would.
pub const HARNESS: ServerId = 0;

/// Declares an enum whose variants have one name in files, flags and reports, and whose doc
/// comments are what `idemlab list` prints.
macro_rules! named {
    (
        $(#[$meta:meta])*
        pub enum $type:ident { $($(#[doc = $doc:literal])+ $variant:ident = $name:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $type { $($(#[doc = $doc])+ #[serde(rename = $name)] $variant,)+ }

        impl $type {
            /// Every value, in the order of declaration.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The name in files, flags and reports.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            /// What it means, in a sentence or two.
            pub fn about(self) -> &'static str {
                match self { $(Self::$variant => concat!($($doc),+).trim_start()),+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let names = Self::ALL.iter().map(|value| value.name());
                let found = Self::ALL.iter().find(|value| value.name() == text);
                found.copied().ok_or_else(|| $crate::terms::unknown("name", text, names))
            }
        }
    };
}
pub(crate) use named;

/// Says that `text` is not a known `what`. Offers the nearest of `names` if it is close, and
/// otherwise lists them if they are few.
pub fn unknown<'a>(what: &str, text: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    /// Two letters in three are right.
    const CLOSE: f64 = 0.66;
    const MAX_LISTED: usize = 12;

    let shown: String = text.chars().take(80).collect();
    let (typed, names) = (shown.to_lowercase(), Vec::from_iter(names));
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let is_cut_short = typed.len() >= 4 && name.contains(&typed);
        let likeness = strsim::normalized_damerau_levenshtein(&typed, &name);
        if is_cut_short { CLOSE + likeness * (1.0 - CLOSE) } else { likeness }
    };
    let nearest = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest {
        Some(name) if likeness(name) >= CLOSE => format!("; did you mean `{name}`?"),
        Some(_) if names.len() <= MAX_LISTED => format!("; expected `{}`", names.join("`, `")),
        _ => String::new(),
    };
    format!("unknown {what} `{shown}`{hint}")
}

/// A command line that a POSIX shell splits back into `words`.
pub fn shell_words<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> String {
    let quote = |word: W| shlex::try_quote(word.as_ref()).map(String::from).unwrap_or_default();
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
