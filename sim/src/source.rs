//! Reads the TOML files that people write, and says where in one a mistake is.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::terms::unknown;

/// The largest scenario or profile, in bytes.
pub const MAX_FILE_SIZE: u64 = 4 << 20;

/// A file that cannot be used, and why.
#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {problem}", line.map(|line| format!(":{line}")).unwrap_or_default())]
#[non_exhaustive]
pub struct FileError {
    /// The file, as the user named it.
    pub file: String,
    /// The line, counted from 1, if the problem has one.
    pub line: Option<usize>,
    /// What is wrong.
    pub problem: String,
}

impl FileError {
    pub(crate) fn new(file: impl Display, line: Option<usize>, problem: impl Display) -> Self {
        Self { file: file.to_string(), line, problem: problem.to_string() }
    }
}

/// A text file and its name.
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        Self::read_up_to(path, MAX_FILE_SIZE)
    }

    pub fn read_up_to(path: &Path, max_bytes: u64) -> Result<Self, FileError> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
            .map_err(|error| FileError::new(&name, None, error))?;
        if bytes.len() as u64 > max_bytes {
            let problem = format!("larger than the limit of {} MiB", max_bytes >> 20);
            return Err(FileError::new(name, None, problem));
        }
        let text = String::from_utf8(bytes)
            .map_err(|error| FileError::new(&name, None, format!("save it as UTF-8: {error}")))?;
        Ok(Self { name, text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        toml::from_str(&self.text).map_err(|error| match error.span() {
            Some(span) => self.error_at(span.start, with_nearest_name(error.message())),
            None => self.error(error.message()),
        })
    }

    pub fn error(&self, problem: impl Display) -> FileError {
        FileError::new(&self.name, None, problem)
    }

    pub fn error_at(&self, offset: usize, problem: impl Display) -> FileError {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        FileError::new(&self.name, Some(line), problem)
    }

    /// An error on the line that sets `key`.
    pub fn error_at_key(&self, key: &str, problem: impl Display) -> FileError {
        let sets_key = |line: &str| line.split('=').next().is_some_and(|left| left.trim() == key);
        FileError::new(&self.name, self.text.lines().position(sets_key).map(|n| n + 1), problem)
    }
}

/// Turns serde's list of every valid name into the nearest one.
pub(crate) fn with_nearest_name(message: &str) -> String {
    let what = match message {
        _ if message.starts_with("unknown field") => "key",
        _ if message.starts_with("unknown variant") => "name",
        _ => return message.trim_end().replace('\n', " "),
    };
    let mut quoted = message.split('`').skip(1).step_by(2);
    unknown(what, quoted.next().unwrap_or_default(), quoted)
}
