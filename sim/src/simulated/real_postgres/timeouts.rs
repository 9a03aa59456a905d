//! The timeouts that Postgres would keep on the real clock.
//!
//! A session sets them under other names, which mean nothing to Postgres. So it still looks after
//! `SET LOCAL` and rollbacks, while the harness reads the values and keeps the time.

use std::time::Duration;

/// Goes before each of the [`NAMES`].
pub const PREFIX: &str = "idemlab.";
pub const NAMES: [&str; 5] = [
    "statement_timeout",
    "lock_timeout",
    "deadlock_timeout",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
];
const DEFAULTS: [&str; 5] = ["0", "0", "1s", "0", "0"];

/// One session's. `None` is no limit.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub statement: Option<Duration>,
    pub lock: Option<Duration>,
    pub deadlock: Option<Duration>,
    pub idle_in_transaction: Option<Duration>,
    pub idle: Option<Duration>,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self::read(&DEFAULTS).expect("the defaults are durations")
    }
}

impl Timeouts {
    /// The settings that the server is started with.
    pub fn defaults() -> impl Iterator<Item = (String, &'static str)> {
        NAMES.iter().map(|name| format!("{PREFIX}{name}")).zip(DEFAULTS)
    }

    /// From the values of the [`NAMES`], in order.
    pub fn read(values: &[impl AsRef<str>]) -> Result<Self, String> {
        let read = |index: usize| {
            let value = values.get(index).map_or("", AsRef::as_ref);
            let refusal =
                || format!("`{}` was set to `{value}`, which is no duration", NAMES[index]);
            duration(value).map(|it| Some(it).filter(|it| !it.is_zero())).ok_or_else(refusal)
        };
        Ok(Self {
            statement: read(0)?,
            lock: read(1)?,
            deadlock: read(2)?,
            idle_in_transaction: read(3)?,
            idle: read(4)?,
        })
    }
}

/// The lock timeout that `sql` sets for its own transaction, if it spells one out. That binds the
/// very statement that sets it, which is too soon for the harness to ask the session.
pub fn own_lock_timeout(sql: &str) -> Option<Duration> {
    let (_, arguments) = sql.split_once("set_config('lock_timeout',")?;
    let (value, is_local) = arguments.split_once(')')?.0.split_once(',')?;
    let value = duration(value.trim().strip_prefix('\'')?.strip_suffix('\'')?)?;
    let sets_no_other = sql.matches("set_config").count() == 1;
    (is_local.trim() == "true" && sets_no_other && !value.is_zero()).then_some(value)
}

/// As Postgres reads it: a number, and a unit unless that is milliseconds.
fn duration(text: &str) -> Option<Duration> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let millis = match &text.trim()[number.len()..] {
        "us" => 0.001,
        "" | "ms" => 1.0,
        "s" => 1e3,
        "min" => 60e3,
        "h" => 3_600e3,
        "d" => 86_400e3,
        _ => return None,
    };
    let millis = (number.trim().parse::<f64>().ok()? * millis).round();
    (0.0..=f64::from(i32::MAX)).contains(&millis).then(|| Duration::from_millis(millis as u64))
}
