//! What passes between the harness and a server's process: its variables, and the lines on its
//! standard input and output. Both ends are here, so that they cannot drift apart.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use crate::scenario::{Connections, Options};
use crate::subject::Config;
use crate::terms::{Database, Pair};

/// The status with which the handler tells a server to throw.
pub(super) const THROW: u16 = 599;
pub(super) const HANDLER_URL: &str = "IK_HANDLER_URL";
pub(super) const STORE_ADDRESS: &str = "IK_STORE_ADDRESS";
const WORK_TABLE: &str = "IK_WORK_TABLE";

// These two, and the orders and remarks other than `listening`, are for built-in subjects only.
const RENEW: &str = "IDEMLAB_RENEW";
const CONNECTIONS: &str = "IDEMLAB_CONNECTIONS";
pub(super) const CLOSE_NOTIFIER: &str = "close-notifier";
pub(super) const REPLACE_NOTIFIER: &str = "replace-notifier";

/// Every variable, with an empty value where it must be unset.
pub(super) fn variables(config: &Config) -> Vec<(&'static str, String)> {
    let Options { lease, wait, ttl, renew, connections, exactly_once } = config.options;
    vec![
        ("IK_STORE", config.pair.store.to_string()),
        ("IK_NOTIFIER", config.pair.notifier.to_string()),
        ("DATABASE_URL", config.postgres_url.clone()),
        ("VALKEY_URL", config.valkey_url.clone()),
        ("IK_TABLE", config.table.clone()),
        ("IK_PREFIX", config.prefix.clone()),
        ("IK_CHANNEL", config.channel.clone()),
        (WORK_TABLE, if exactly_once { config.work_table.clone() } else { String::new() }),
        ("IK_LEASE_MS", lease.as_millis().to_string()),
        ("IK_WAIT_MS", wait.as_millis().to_string()),
        ("IK_TTL_MS", ttl.as_millis().to_string()),
        (RENEW, renew.to_string()),
        (CONNECTIONS, connections.to_string()),
    ]
}

/// Reads this process's variables. Names and durations that are unset take the protocol's defaults.
pub(super) fn config_from_variables() -> Result<Config, String> {
    let pair = Pair { store: required("IK_STORE")?, notifier: required("IK_NOTIFIER")? };
    let url = |database, name| if pair.uses(database) { required(name) } else { Ok(String::new()) };
    let named = |name| optional(name).map(|set| set.unwrap_or("idempotency_keys".to_owned()));
    let millis =
        |name, default| optional(name).map(|set| set.map_or(default, Duration::from_millis));
    let defaults = Options::default();
    let work_table: Option<String> = optional(WORK_TABLE)?;
    if work_table.is_some() && pair.store != Database::Postgres {
        return Err(format!("{WORK_TABLE} needs IK_STORE=postgres"));
    }
    Ok(Config {
        pair,
        postgres_url: url(Database::Postgres, "DATABASE_URL")?,
        valkey_url: url(Database::Valkey, "VALKEY_URL")?,
        table: named("IK_TABLE")?,
        prefix: named("IK_PREFIX")?,
        channel: named("IK_CHANNEL")?,
        options: Options {
            lease: millis("IK_LEASE_MS", defaults.lease)?,
            wait: millis("IK_WAIT_MS", defaults.wait)?,
            ttl: millis("IK_TTL_MS", defaults.ttl)?,
            renew: optional(RENEW)?.unwrap_or(false),
            connections: optional(CONNECTIONS)?.unwrap_or(Connections::Address),
            exactly_once: work_table.is_some(),
        },
        work_table: work_table.unwrap_or_default(),
    })
}

pub(super) fn optional<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>, String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| value.to_string_lossy().parse()).transpose();
    parsed.map_err(|error| format!("{name}: {error}"))
}

fn required<T: FromStr<Err: Display>>(name: &str) -> Result<T, String> {
    let unset =
        || format!("{name} is not set; `idemlab conform` sets it for each server it starts");
    optional(name)?.ok_or_else(unset)
}

/// A line of standard output that is meant for the harness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remark<'a> {
    Listening(u16),
    /// The latest order has been carried out.
    Done,
    /// `on_error` was called with this kind.
    Reported(&'a str),
}

impl<'a> Remark<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["listening", port] => port.parse().ok().map(Self::Listening),
            ["idemlab:", "done"] => Some(Self::Done),
            ["idemlab:", "reported", kind] => Some(Self::Reported(kind)),
            _ => None,
        }
    }
}

impl Display for Remark<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Listening(port) => write!(f, "listening {port}"),
            Self::Done => f.write_str("idemlab: done"),
            Self::Reported(kind) => write!(f, "idemlab: reported {kind}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Remark;

    #[test]
    fn remarks_are_read_as_written_and_other_lines_are_not_remarks() {
        for remark in [Remark::Listening(8080), Remark::Done, Remark::Reported("lease-lost")] {
            assert_eq!(Remark::parse(&format!("{remark}\r\n")), Some(remark));
        }
        for line in ["", "listening", "listening on 80", "listening 70000", "not listening 80"] {
            assert_eq!(Remark::parse(line), None, "{line}");
        }
    }
}
