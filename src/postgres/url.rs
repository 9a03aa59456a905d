//! Reads a connection string as libpq does. Both forms become a list of options; `tokio-postgres`
//! reads those that it knows and means the same by. No error repeats text that could be part of a
//! password.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls_files::TlsFiles;
use crate::OptionError;
use crate::dial::Keepalive;

type Options = Vec<(String, String)>;

pub(super) fn parse(text: &str) -> Result<(Config, TlsFiles), OptionError> {
    let text = text.trim();
    if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
        return configure(split_pairs(text).ok_or_else(malformed)?, false);
    }
    // A password may hold a `?`, so the query is looked for after it.
    let (credentials, place) = text.split_at(text.find('@').unwrap_or(0));
    // `tokio-postgres` would take the rest of a query for a host's name, which errors then show.
    let ends_in_query = credentials.split_once('?').is_some_and(|(_, rest)| rest.contains('='));
    if ends_in_query || place.matches('@').count() > 1 {
        return Err(OptionError::new(
            "url",
            "has an `@` that may not end the credentials; in a name, password or option, write `@` as %40 and `?` as %3F",
        ));
    }
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let may_quote = !query.contains("password=");
    let before_query: Config =
        format!("{credentials}{place}").parse().map_err(|error| unreadable(&error, may_quote))?;
    let (mut config, files) = configure(split_query(query).ok_or_else(malformed)?, may_quote)?;
    fill_in(&mut config, &before_query);
    Ok((config, files))
}

fn split_query(query: &str) -> Option<Options> {
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    pairs
        .map(|pair| pair.split_once('=').and_then(|(name, value)| decode(name).zip(decode(value))))
        .collect()
}

/// A value runs to the next space, or is in single quotes. A backslash escapes any character.
fn split_pairs(mut text: &str) -> Option<Options> {
    let mut options = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=')?;
        let mut rest = rest.trim_start().chars();
        let is_quoted = rest.as_str().starts_with('\'') && rest.next().is_some();
        let mut value = String::new();
        loop {
            match rest.next() {
                None if is_quoted => return None,
                None => break,
                Some('\'') if is_quoted => break,
                Some(space) if space.is_whitespace() && !is_quoted => break,
                Some('\\') => value.extend(rest.next()),
                Some(other) => value.push(other),
            }
        }
        options.push((name.trim_end().to_owned(), value));
        text = rest.as_str().trim_start();
    }
    Some(options)
}

fn configure(options: Options, may_quote: bool) -> Result<(Config, TlsFiles), OptionError> {
    let (mut files, mut mode, mut others) = (TlsFiles::default(), None, String::new());
    let mut pass_on = |name: &str, value: &str| {
        let _ = write!(others, "{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
    };
    // These come first, so that the string's own replace them.
    let Keepalive { idle, interval, count } = Keepalive::DEFAULT;
    pass_on("keepalives_idle", &idle.as_secs().to_string());
    pass_on("keepalives_interval", &interval.unwrap_or_default().as_secs().to_string());
    pass_on("keepalives_retries", &count.unwrap_or_default().to_string());
    // Of two options with one name, the later counts.
    for (name, value) in options.into_iter().collect::<BTreeMap<_, _>>() {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed());
        }
        match (name.as_str(), value.as_str()) {
            ("sslmode", "verify-ca" | "verify-full") | ("sslrootcert", "system") => {
                mode = Some(SslMode::Require)
            }
            ("sslmode", "allow") => pass_on("sslmode", "prefer"),
            ("sslrootcert", _) => files.authorities = Some(value),
            ("sslcert", _) => files.certificate = Some(value),
            ("sslkey", _) => files.key = Some(value),
            ("keepalives_count", _) => pass_on("keepalives_retries", &value),
            _ => pass_on(&name, &value),
        }
    }
    let mut config: Config = others.parse().map_err(|error| unreadable(&error, may_quote))?;
    if let Some(mode) = mode {
        config.ssl_mode(mode);
    }
    // libpq counts this in milliseconds, and `tokio-postgres` has read it as seconds.
    if let Some(&timeout) = config.get_tcp_user_timeout() {
        config.tcp_user_timeout(timeout / 1000);
    }
    Ok((config, files))
}

/// Takes from the front of a URL whatever its query did not replace.
fn fill_in(config: &mut Config, front: &Config) {
    if let (None, Some(user)) = (config.get_user(), front.get_user()) {
        config.user(user);
    }
    if let (None, Some(password)) = (config.get_password(), front.get_password()) {
        config.password(password);
    }
    if let (None, Some(database)) = (config.get_dbname(), front.get_dbname()) {
        config.dbname(database);
    }
    if config.get_hosts().is_empty() {
        for host in front.get_hosts() {
            match host {
                Host::Tcp(name) => config.host(name),
                #[cfg(unix)]
                Host::Unix(folder) => config.host_path(folder),
            };
        }
    }
    if config.get_ports().is_empty() {
        for port in front.get_ports() {
            config.port(*port);
        }
    }
}

/// A badly quoted password reads as an unknown option, so only some causes are safe to repeat.
fn unreadable(error: &tokio_postgres::Error, may_quote: bool) -> OptionError {
    match error.source().map(ToString::to_string) {
        Some(cause) if may_quote || cause.starts_with("invalid value for option") => {
            OptionError::new("url", format!("cannot be read: {cause}"))
        }
        _ => malformed(),
    }
}

fn malformed() -> OptionError {
    OptionError::new(
        "url",
        "is neither a postgres:// URL nor `name=value` pairs, or has an unknown option or a badly quoted value",
    )
}
