//! Writes to the terminal or to a CI log. Text from a subject or a file must steer neither.

use std::io::{ErrorKind, Write};

use super::Error;

/// CI systems act on these wherever they stand in a line: GitHub's older form, Azure and TeamCity.
const COMMAND_MARKS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

/// Writes text to standard output.
pub fn print(text: impl AsRef<str>) -> Result<(), Error> {
    print_verbatim(&without_commands(text.as_ref()))
}

/// Writes JSON to standard output. A parser reads the same values as ever.
pub fn print_json(json: &serde_json::Value) -> Result<(), Error> {
    print_verbatim(&format!("{json}\n").replace("##", r"#\u0023"))
}

/// Writes the harness's own text. A reader that has seen enough, such as `head`, is no error.
pub fn print_verbatim(text: &str) -> Result<(), Error> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub fn print_error(error: &Error) {
    let text = without_commands(&plain_text(&error.to_string()));
    let _ = writeln!(std::io::stderr(), "error: {text}");
}

/// Spells out the characters that would steer a terminal.
pub fn plain_text(text: &str) -> String {
    let spell = |letter: char| match letter.is_control() && letter != '\n' {
        true => letter.escape_default().to_string(),
        false => letter.to_string(),
    };
    text.chars().map(spell).collect()
}

/// GitHub takes a line for a command if it starts with `::`, even after spaces.
pub fn without_commands(text: &str) -> String {
    let escape = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", r"\::", 1),
        false => line.to_owned(),
    };
    without_command_marks(text.split_inclusive(['\n', '\r']).map(escape).collect())
}

pub fn without_command_marks(text: String) -> String {
    COMMAND_MARKS.iter().fold(text, |text, mark| text.replace(mark, &mark.replace('[', r"\[")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_ci_would_act_on_is_changed() {
        let text = "a::b\n  ::error::x\r::stop-commands::y\nlog ##[group] ##vso[task] ## [";
        let safe = "a::b\n  \\::error::x\r\\::stop-commands::y\nlog ##\\[group] ##vso\\[task] ## [";
        assert_eq!(without_commands(text), safe);
    }
}
