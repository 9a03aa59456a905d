//! Finds the lines of a profile that make a scenario not applicable.

use crate::history::WorldKind;
use crate::profile::Profile;
use crate::scenario::Scenario;
use crate::terms::Pair;

/// `reason` ends with the keys that it is about, as in "duplicates do not wait (in_flight)".
pub(super) fn of(fleet: &[Profile], scenario: &Scenario, pair: Pair, reason: &str) -> Vec<String> {
    let Some((_, keys)) = reason.strip_suffix(')').and_then(|it| it.rsplit_once('(')) else {
        return Vec::new();
    };
    let is_key = |key: &&str| key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let is_in_the_way = |profile: &&Profile| {
        let obstacle = |&world| scenario.obstacle(std::slice::from_ref(*profile), pair, world);
        WorldKind::ALL.iter().filter_map(obstacle).any(|its_own| its_own == reason)
    };
    let defaults = Profile::new("", Vec::new());
    let mut lines = Vec::new();
    for profile in fleet.iter().filter(is_in_the_way) {
        let whose = if fleet.len() > 1 { format!(" in {}", profile.name) } else { String::new() };
        for key in keys.split(", ").filter(is_key) {
            lines.push(match value(profile, key) {
                None => format!("`{key}` is not set{whose}"),
                Some(it) if value(&defaults, key).as_ref() == Some(&it) => {
                    format!("`{key} = {it}`{whose}, which is the default")
                }
                Some(it) => format!("`{key} = {it}`{whose}"),
            });
        }
    }
    lines
}

/// At the top of the profile, or in one of its tables.
fn value(profile: &Profile, key: &str) -> Option<toml::Value> {
    let top = toml::Table::try_from(profile).ok()?;
    let mut tables = [&top].into_iter().chain(top.values().filter_map(toml::Value::as_table));
    tables.find_map(|table| table.get(key)).cloned()
}
