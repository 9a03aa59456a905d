//! The error for a setting that cannot be used.

use std::borrow::Cow;

/// An option has a value that cannot be used. The message names the option and says why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{option}` {problem}")]
pub struct OptionError {
    option: &'static str,
    problem: Cow<'static, str>,
}

impl OptionError {
    /// `problem` ends a sentence that the option's name begins. It must hold no secret.
    pub(crate) fn new(option: &'static str, problem: impl Into<Cow<'static, str>>) -> Self {
        Self { option, problem: problem.into() }
    }

    /// The option's name, such as `lease` or `channel`.
    pub fn option(&self) -> &'static str {
        self.option
    }
}
