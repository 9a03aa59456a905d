//! The time zones of a run. None is UTC and no two are equal, so a time that is stored with no zone
//! is wrong by hours. None has daylight saving, so a run is the same in every season.

use super::ServerId;

/// UTC+05:45. Valkey has no time zone.
pub const POSTGRES_TIME_ZONE: &str = "Asia/Kathmandu";

/// Server 1 is 3 hours behind UTC, server 2 is 3 ahead, server 3 is 4 behind, and so on.
pub fn of_server(server: ServerId) -> String {
    // These names have POSIX's signs, where plus is west.
    let sign = if server.is_multiple_of(2) { '-' } else { '+' };
    format!("Etc/GMT{sign}{}", 2 + server.div_ceil(2))
}
